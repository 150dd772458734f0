/* Which task gets the next trials: the one on which they are expected to save the model most time. */
#pragma once

#include "graph/model.h"
#include "schedule/target/target.h"

/* What is known of a task's chances. */
typedef struct {
    const Task *task;
    double compute_ms, memory_ms; /* the two sides of its roofline, on a typical machine */
    size_t derived_bytes;         /* see WorkEstimate */
    double latency_ms;            /* of its best schedule; 0 if it has none */
    int trials;                   /* finished, in any job */
    int pending;                  /* planned and not finished */
    bool is_closed;               /* it can have no more trials */
    double least_ms;              /* the least comparable latency so far */
    double recent_gain;           /* the fraction of its latency that a trial has lately taken off */
    int trials_since_gain;
} Prospect;

Prospect prospect_new(const Task *task, const Target *target, int threads);

/* Counts a finished trial. A latency of 0 is a failure. */
void prospect_add_trial(Prospect *prospect, double comparable_ms);

/* The index of the task, or -1 if all are closed. Tasks that have had no trial come first, the largest of
 * them before the others. */
int allocation_choose(const Prospect prospects[], int count);

/* The same for tasks that take turns, whatever their chances. */
int allocation_take_turns(const Prospect prospects[], int count);
