/* Which task runs on which buffers, and in what order. A call graph knows no schedules and no addresses: with
 * a kernel for each task, plan/planner.h turns it into a plan that can run.
 *
 * Controls stand between the calls. They call routines, give values to dynamic sizes, and jump. What reads
 * only the calls sees each task once, as if every branch were taken and every loop made one trip. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/plan.h"
#include "te/program.h"

typedef enum {
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_CONSTANT,
    BUFFER_TEMPORARY,
    BUFFER_NEW_ROWS, /* of a state that is written in place */
} BufferKind;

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
    int entry;     /* as in the ControlRegion that it belongs to */
    bool may_grow; /* copies fill it before its shape is known, and may make it larger than that */
} Buffer;

/* Of a buffer whose shape is fixed. */
static inline size_t buffer_bytes(const Buffer *buffer) {
    return (size_t)size_value(sym_shape_bytes(&buffer->shape, buffer->type));
}

/* The model's own calls, or those of a branch or a loop. */
typedef struct {
    int entry;    /* 1 + the update with which it starts; 0 for the model's own */
    Size trips;   /* of all loops around it, multiplied; this and `share` are set if `entry` is */
    double share; /* a guess at how often the branches around it are taken */
} ControlRegion;

typedef struct {
    int task;
    const int *buffers; /* one for each of the task's te_arguments */
    int buffer_count;
    const Size *sizes; /* one for each of the task's te_symbols, in the symbols of the model */
    int size_count;
    const char *nodes;         /* the names of the model's nodes that it computes, for people */
    const char *operator_type; /* of the one that does most of its work, such as "Conv" */
    ControlRegion region;
} Call;

/* What a model needs of its open sizes, since it could not be proved: left <= right, or left == right. */
typedef struct {
    Size left, right;
    bool is_equality;
    const char *reason; /* for people, such as `node "up" (Concat) joins them` */
} SizeCondition;

/* Values of a model's symbols that are worth tuning for. */
typedef struct {
    const int64_t *values; /* by symbol, and then by dynamic size */
    double share;          /* of all runs; the shares add up to 1 */
    const double *repeats; /* by call: how often a run makes it, if that was observed; or null */
} TypicalSizes;

/* A symbol that gets its value during a run. */
typedef struct {
    Size symbol;        /* the run fails if the value is outside its range */
    Size form;          /* and also if it differs from this: the symbol itself, or a size in earlier ones */
    Size bound;         /* the most that it can be, in earlier symbols; or invalid */
    Size guess;         /* a typical value, likewise */
    const char *origin; /* for people, such as `node "nms" (NonMaxSuppression)` */
    const char *reason; /* for its range or form, as in a SizeCondition; or null */
    int update;         /* the control at which a new value takes effect */
} DynamicSize;

/* One of runtime/routine.h, or the call of a user's function of this name. */
typedef struct {
    const char *name;
    tuned_kernel *function; /* null for the user's */
    const char *nodes; /* for the user's: C that initialises an array of tuned_node from `args` and `sizes` */
} Routine;

typedef struct {
    Size from_offset, to_offset, bytes;
} CopyRange;

/* Those of runtime/plan.h, and the call of a routine. */
typedef enum {
    CONTROL_ROUTINE,
    CONTROL_SET,
    CONTROL_READ, /* from its one buffer */
    CONTROL_UPDATE,
    CONTROL_JUMP,
    CONTROL_COPY, /* from its first buffer to its second */
    CONTROL_DRAW, /* into its one buffer */
} ControlKind;

typedef struct {
    ControlKind kind;
    int call; /* it comes before this one */
    const int *buffers;
    int buffer_count;
    union {
        struct {
            Call call; /* without a task; its last buffers are the results */
            const Routine *routine;
            int result_count;
            Size shared_bytes, thread_bytes; /* of scratch memory */
        } routine;
        struct {
            Size symbol, value;
        } set;
        struct {
            Size symbol;
            int64_t element;
        } read;
        struct {
            const SizeCondition *conditions; /* that must hold from here on */
            int condition_count;
        } update;
        struct {
            Size unless; /* this is above 0 */
            int target;  /* a control */
        } jump;
        CopyRange copy;
    };
} Control;

/* A dimension that has a name in the model's file, and that the operators made equal to another size. */
typedef struct {
    const char *name;
    Size size;
} SizeAlias;

/* A model whose sizes are all fixed has none of these. One may have only dynamic sizes, and typical values of
 * those. */
typedef struct {
    /* At most TE_MAX_SYMBOLS. Each is one symbol, with its range, and is named as users know it. For each,
     * some dimension of an input is a * symbol + b with numbers a > 0 and b, which is how a run's shapes give
     * it a value. */
    const Size *symbols;
    const SizeCondition *conditions; /* those of the tasks too */
    const TypicalSizes *typical;     /* at least one set */
    const SizeAlias *aliases;
    int symbol_count, condition_count, typical_count, alias_count;
    const DynamicSize *dynamic; /* in the order of their updates */
    int dynamic_count;
} OpenSizes;

/* The values of the symbols that stand for a model's runs: the typical ones with the largest share. Of equal
 * shares the middle one, since a spread of sizes may start with its extremes. */
static inline const int64_t *open_sizes_usual(const OpenSizes *open) {
    const TypicalSizes *usual = &open->typical[open->typical_count / 2];
    for (int t = 0; t < open->typical_count; t++)
        usual = open->typical[t].share > usual->share ? &open->typical[t] : usual;
    return usual->values;
}

/* As in a tuned_state and its tuned_placement. If it is written in place, no call uses its input, and calls
 * only read its output, which has the dimension `axis` outermost in memory. */
typedef struct {
    uint32_t carried;
    int axis;
    int rows, starts; /* buffers, or -1 */
    tuned_placement_kind placement;
} ModelState;

/* Each output and temporary is written by exactly one call (an empty one by none, and a concatenation through
 * the parts that cover it), or else by controls; later calls may read either. A variant is the model under
 * one set of shapes. Variants share tasks and constants, and nothing else. */
typedef struct {
    Buffer *buffers;
    Call *calls;      /* in running order, variant after variant */
    int *first_calls; /* by variant, and then call_count */
    /* Distinct buffers, in the model's order: `input_count` and `output_count` for each variant. */
    int *inputs, *outputs;
    int buffer_count, call_count, input_count, output_count, variant_count;
    OpenSizes open;               /* a model with several variants has only dynamic sizes */
    const double *variant_shares; /* of all runs, adding up to 1; null if the user gave none */
    Control *controls;            /* in order, variant after variant */
    int *first_controls;          /* as `first_calls`, if there are any */
    int control_count;
    ModelState *states; /* they have the last inputs and the last outputs; there is then one variant */
    int state_count;
} CallGraph;

/* The state that has this input, or null. */
static inline const ModelState *call_graph_state(const CallGraph *graph, int input) {
    int state = input - (graph->input_count - graph->state_count);
    return state < 0 ? NULL : &graph->states[state];
}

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
