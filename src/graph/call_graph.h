/* Which task runs on which buffers, and in what order. A call graph knows no schedules and no addresses: with
 * a kernel for each task, plan/planner.h turns it into a plan that can run. */
#pragma once

#include "te/program.h"

typedef enum { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_CONSTANT, BUFFER_TEMPORARY } BufferKind;

/* The tensor of the model's file whose values some memory holds. */
typedef struct {
    const char *name; /* null if there is none */
    Shape shape;
    int order[SHAPE_MAX_RANK]; /* its dimensions, outermost in memory first */
} ModelTensor;

/* Memory, which a task may see under another shape of the same size. It is dense unless it is a part. */
typedef struct {
    BufferKind kind;
    const char *name; /* any text */
    DType type;
    Shape shape;
    const void *data;   /* BUFFER_CONSTANT; null for a .te file's `const` that was given no values */
    ModelTensor tensor; /* of an output or a temporary */
    /* A temporary may be a part of an earlier one, which is no part itself. */
    bool is_part;
    int whole;
    int64_t offset, pitch; /* in elements; the pitch is that of each argument that it is passed as */
} Buffer;

typedef struct {
    int task;
    const int *buffers; /* one for each of the task's te_arguments */
    int buffer_count;
    const char *nodes;         /* the names of the model's nodes that it computes, for people */
    const char *operator_type; /* of the one that does most of its work, such as "Conv" */
} Call;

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
