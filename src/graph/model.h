/* A model as the tuner and apply-best see it: distinct tasks, and the calls of them that compute it. */
#pragma once

#include "te/program.h"

typedef struct Task {
    const char *key;
    const char *name;         /* for people, such as "conv2d_bias_relu"; no part of the key */
    const TeProgram *program; /* canonical */
    int weight;               /* how many calls run it, in all variants */
    double flops;             /* of one call */
    /* The same layer in an earlier variant, whose way of packing the weights this task's default schedule
     * follows; or null. It comes earlier in the same array, and has no sibling itself. */
    const struct Task *sibling;
} Task;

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
    const int *buffers;        /* one for each of the task's te_arguments */
    const char *nodes;         /* the names of the model's nodes that it computes, for people */
    const char *operator_type; /* of the one that does most of its work, such as "Conv" */
} Call;

/* Each output and temporary is written by exactly one call (an empty one by none, and a concatenation through
 * the parts that cover it); later calls may read either. A variant is the model under one set of shapes.
 * Variants share tasks and constants, and nothing else. */
typedef struct {
    Arena *arena; /* owns the model */
    Task *tasks;  /* in order of first call */
    Buffer *buffers;
    Call *calls;      /* in running order, variant after variant */
    int *first_calls; /* by variant, and then call_count */
    /* Distinct buffers, in the model's order: `input_count` and `output_count` for each variant. */
    int *inputs, *outputs;
    int task_count, buffer_count, call_count, input_count, output_count, variant_count;
    const char **weight_files; /* beside the model's own file; null-terminated, or null */
    GSList *values; /* the GBytes behind the constants, which are too large to copy into the arena */
} Model;

static inline const int *model_inputs(const Model *model, int variant) {
    return model->inputs + (ptrdiff_t)variant * model->input_count;
}

static inline const int *model_outputs(const Model *model, int variant) {
    return model->outputs + (ptrdiff_t)variant * model->output_count;
}

/* The buffer that owns the memory: itself, or the one that it is a part of. */
static inline int model_whole(const Model *model, int buffer) {
    return model->buffers[buffer].is_part ? model->buffers[buffer].whole : buffer;
}

void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)
