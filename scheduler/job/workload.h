/* What tuning needs of a model. It leaves the weights out, so that their memory can be given back. */
#pragma once

#include "graph/traffic.h"
#include "scheduler/job/stripped_graph.h"

enum { MAX_NODES_BYTES = 4096 }; /* of one task's names */

typedef struct {
    const char *name; /* for people */
    const Task *tasks;
    int task_count;
    size_t weight_bytes; /* of the constants that a run reads */
    CallGraph graph;     /* stripped */
    Traffic traffic;
    const char *const *nodes; /* by task, as task_nodes_of gives them; null if none are known */
} Workload;

/* The result lives in `arena`, and does not point into the model. */
Workload workload_of(Arena *arena, const char *name, const Model *model);
Workload workload_copy(Arena *arena, const Workload *workload);

/* Whether they have the same tasks with the same weights, in any order, and call them at the same sizes. */
bool workload_equal(const Workload *one, const Workload *other);
