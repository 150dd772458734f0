/* Which task runs on which buffers, and in what order. A call graph knows no schedules and no addresses: with
 * a kernel for each task, plan/planner.h turns it into a plan that can run. */
#pragma once

#include "te/program.h"

typedef enum { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_CONSTANT, BUFFER_TEMPORARY } BufferKind;

/* The tensor of the model's file whose values some memory holds. */
typedef struct {
    const char *name; /* null if there is none */
    SymShape shape;
    int order[SHAPE_MAX_RANK]; /* its dimensions, outermost in memory first */
} ModelTensor;

/* Memory, which a task may see under another shape of the same size. It is dense unless it is a part. */
typedef struct {
    BufferKind kind;
    const char *name; /* any text */
    DType type;
    SymShape shape;     /* a constant's is fixed */
    const void *data;   /* BUFFER_CONSTANT; null for a .te file's `const` that was given no values */
    ModelTensor tensor; /* of an output or a temporary */
    /* A temporary may be a part of an earlier one, which is no part itself. */
    bool is_part;
    int whole;
    Size offset;   /* in elements */
    int64_t pitch; /* that of each argument that it is passed as */
} Buffer;

/* Of a buffer whose shape is fixed. */
static inline size_t buffer_bytes(const Buffer *buffer) {
    return (size_t)size_value(sym_shape_bytes(&buffer->shape, buffer->type));
}

typedef struct {
    int task;
    const int *buffers; /* one for each of the task's te_arguments */
    int buffer_count;
    const Size *sizes; /* one for each of the task's te_symbols, in the symbols of the model */
    int size_count;
    const char *nodes;         /* the names of the model's nodes that it computes, for people */
    const char *operator_type; /* of the one that does most of its work, such as "Conv" */
} Call;

/* What a model needs of its open sizes, since it could not be proved: left <= right, or left == right. */
typedef struct {
    Size left, right;
    bool is_equality;
    const char *reason; /* for people, such as `node "up" (Concat) joins them` */
} SizeCondition;

/* Values of a model's symbols that are worth tuning for. */
typedef struct {
    const int64_t *values; /* by symbol */
    double share;          /* of all runs; the shares add up to 1 */
} TypicalSizes;

/* A dimension that has a name in the model's file, and that the operators made equal to another size. */
typedef struct {
    const char *name;
    Size size;
} SizeAlias;

/* A model whose sizes are all fixed has none of these. */
typedef struct {
    /* At most TE_MAX_SYMBOLS. Each is one symbol, with its range, and is named as users know it. For each,
     * some dimension of an input is a * symbol + b with numbers a > 0 and b, which is how a run's shapes give
     * it a value. */
    const Size *symbols;
    const SizeCondition *conditions; /* those of the tasks too */
    const TypicalSizes *typical;     /* at least one set */
    const SizeAlias *aliases;
    int symbol_count, condition_count, typical_count, alias_count;
} OpenSizes;

/* The values of the symbols that stand for a model's runs: the typical ones with the largest share. Of equal
 * shares the middle one, since a spread of sizes may start with its extremes. */
static inline const int64_t *open_sizes_usual(const OpenSizes *open) {
    const TypicalSizes *usual = &open->typical[open->typical_count / 2];
    for (int t = 0; t < open->typical_count; t++)
        usual = open->typical[t].share > usual->share ? &open->typical[t] : usual;
    return usual->values;
}

/* Each output and temporary is written by exactly one call (an empty one by none, and a concatenation through
 * the parts that cover it); later calls may read either. A variant is the model under one set of shapes.
 * Variants share tasks and constants, and nothing else. */
typedef struct {
    Buffer *buffers;
    Call *calls;      /* in running order, variant after variant */
    int *first_calls; /* by variant, and then call_count */
    /* Distinct buffers, in the model's order: `input_count` and `output_count` for each variant. */
    int *inputs, *outputs;
    int buffer_count, call_count, input_count, output_count, variant_count;
    OpenSizes open;               /* a model with several variants has no open sizes */
    const double *variant_shares; /* of all runs, adding up to 1; null if the user gave none */
} CallGraph;

static inline const int *call_graph_inputs(const CallGraph *graph, int variant) {
    return graph->inputs + (ptrdiff_t)variant * graph->input_count;
}

static inline const int *call_graph_outputs(const CallGraph *graph, int variant) {
    return graph->outputs + (ptrdiff_t)variant * graph->output_count;
}

/* The buffer that owns the memory: itself, or the one that it is a part of. */
static inline int call_graph_whole(const CallGraph *graph, int buffer) {
    return graph->buffers[buffer].is_part ? graph->buffers[buffer].whole : buffer;
}
