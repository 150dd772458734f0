/* Some trials of one task, on their way from the job through the search and the measurer. The job owns it,
 * and one thread uses it at a time. */
#pragma once

#include "measure/compile/bundler.h"
#include "tuner/search/search.h"

/* A finished trial that the search has not seen yet. */
typedef struct {
    int task;
    double comparable_ms; /* 0 for a failure */
    char schedule[];
} Observation;

typedef struct {
    Arena *arena; /* lives as long as the batch */

    /* Set by job_plan. */
    int task, wanted, round;
    bool descends; /* the job or the task is near its end */
    GPtrArray *observations;

    /* Set by job_brief. */
    PriorRecord *precedents;
    uint64_t *tried; /* the digests of schedules whose records the search has not seen */
    int precedent_count, tried_count;

    /* Set by the search. */
    Proposal *proposals;
    int proposed;

    /* Set by job_dispatch. */
    Order order;
    int64_t incumbent; /* its trial, or 0 */
} Batch;
