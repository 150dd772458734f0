/* A model as the tuner and apply-best see it: distinct tasks, and the calls of them that compute it. */
#pragma once

#include "te/program.h"

typedef struct {
    const char *key;
    const char *name;         /* for people, such as "conv2d_bias_relu"; no part of the key */
    const TeProgram *program; /* canonical */
    int weight;               /* how many calls run it */
    double flops;             /* of one call */
} Task;

typedef enum { BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_CONSTANT, BUFFER_TEMPORARY } BufferKind;

/* Dense memory. A task may see it under another shape of the same size. */
typedef struct {
    BufferKind kind;
    const char *name; /* any text */
    DType type;
    Shape shape;
    const void *data; /* BUFFER_CONSTANT; null for a .te file's `const` that was given no values */
} Buffer;

typedef struct {
    int task;
    const int *buffers; /* one for each of the task's te_arguments */
    const char *nodes;  /* the names of the model's nodes that it computes, for people */
} Call;

/* Each output and temporary is written by exactly one call (an empty one by none); later calls may read
 * either. */
typedef struct {
    Arena *arena; /* owns the model */
    Task *tasks;  /* in order of first call */
    Buffer *buffers;
    Call *calls;           /* in running order */
    int *inputs, *outputs; /* distinct buffers, in the model's order */
    int task_count, buffer_count, call_count, input_count, output_count;
    GSList *values; /* the GBytes behind the constants, which are too large to copy into the arena */
} Model;

void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)
