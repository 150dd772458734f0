/* A model as the tuner and apply-best see it: distinct tasks, and the calls of them that compute it. */
#pragma once

#include "graph/call_graph.h"

typedef struct Task {
    const char *key;
    const char *name;         /* for people, such as "conv2d_bias_relu"; no part of the key */
    const TeProgram *program; /* canonical; the typical values of its symbols are those of its first call */
    int weight;               /* how many calls run it, in all variants */
    double flops;             /* of one call, at those values */
    /* The same layer in an earlier variant, whose way of packing the weights this task's default schedule
     * follows; or null. It comes earlier in the same array, and has no sibling itself. */
    const struct Task *sibling;
} Task;

/* A file of weights beside the model's own. */
typedef struct {
    const char *location; /* as the model names it */
    const char *path;     /* without links */
} WeightFile;

typedef struct {
    Arena *arena; /* owns the model */
    Task *tasks;  /* in order of first call */
    int task_count;
    CallGraph graph;
    WeightFile *weight_files;
    int weight_file_count;
    GSList *values; /* the GBytes behind the constants, which are too large to copy into the arena */
} Model;

void model_free(Model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Model, model_free)
