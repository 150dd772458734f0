/* The sizes at which a model's typical requests call each of its tasks, and how much each of them matters. A
 * request is one of the model's typical sets of sizes, or one of its variants. */
#pragma once

#include "graph/model.h"
#include "te/size_values.h"

enum { MAX_POINTS_OF_A_TASK = 4 };

/* A task at one set of sizes. It also stands for the calls at sizes close to them. */
typedef struct {
    int task;
    SizeValues sizes; /* they pass size_values_check_timable */
    /* How many calls at these sizes the average request amounts to. Every variant counts in full. */
    double calls;
    /* What a millisecond off one call is worth. It is `calls`, but with small requests counting more, since a
     * user judges each request by its own time. */
    double worth;
} TrafficPoint;

typedef struct {
    /* Task after task, and each task's from the smallest up. A task with fixed sizes has one. An open task
     * that the typical requests call only on empty tensors has none. */
    const TrafficPoint *points;
    int count;
} Traffic;

/* The result lives in `arena`. */
Traffic traffic_of(Arena *arena, const Model *model);

/* The part of it that belongs to one task. */
Traffic traffic_of_task(Traffic traffic, int task);

/* By task: the FLOPs of its average call, at open_sizes_usual. The result lives in `arena`. */
double *traffic_usual_flops(Arena *arena, const Model *model);

/* The values of the call's task's symbols, at those of a TypicalSizes. One that overflows is -1. */
SizeValues call_sizes_at(const CallGraph *graph, const Call *call, const int64_t values[]);
/* How often a request makes the call, which is once outside branches and loops. */
double call_repeats(const CallGraph *graph, const Call *call, const TypicalSizes *request);
