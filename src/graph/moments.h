/* A call graph's calls and controls as one sequence, and when each buffer is alive in it. */
#pragma once

#include "graph/call_graph.h"

typedef struct {
    const Call *call;       /* of a task or a routine; or null */
    const Control *control; /* null for the call of a task */
    const int *buffers;
    int buffer_count;
} Moment;

static inline int moment_count(const CallGraph *graph) {
    return graph->call_count + graph->control_count;
}

/* Where a variant starts, or for `variant_count` where the last ends. */
static inline int moment_of_variant(const CallGraph *graph, int variant) {
    return graph->first_calls[variant] + (graph->control_count ? graph->first_controls[variant] : 0);
}

static inline int moment_of_control(const CallGraph *graph, int control) {
    return graph->controls[control].call + control;
}

/* The result lives in `arena`, here and below. */
Moment *moments_of(Arena *arena, const CallGraph *graph);

/* Moments, both included. */
typedef struct {
    bool is_used;
    int first, last;
} Lifetime;

/* By buffer; a part's counts for its whole. An input is alive from the start, and an output to the end. What
 * enters a loop or leaves it is alive throughout. */
Lifetime *moments_find_lifetimes(Arena *arena, const CallGraph *graph, const Moment moments[]);
