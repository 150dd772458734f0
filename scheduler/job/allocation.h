/* Which task gets the next trials: the one on which they are expected to save the model most time. */
#pragma once

#include "graph/model.h"
#include "schedule/target/target.h"

/* A task's history and its limits, from which the gain of further trials is estimated. */
typedef struct {
    const Task *task;
    double worth;                 /* of a millisecond off one call; it starts as the task's weight */
    double compute_ms, memory_ms; /* its roofline: the least time for each, on a typical machine */
    size_t derived_bytes;         /* of weights that are computed from its own; see search_estimate_work */
    double latency_ms;            /* of its best schedule; 0 if it has none */
    int trials;                   /* finished, in any job */
    int pending;                  /* reserved by a batch, and not finished */
    bool is_closed;               /* it can have no more trials */
    bool is_deferred;             /* for now, it gets trials only until it has a schedule that works */
    bool lacks_default; /* it has other jobs' records, but none of its default schedule in this model */
    double least_ms;    /* the least comparable latency so far */
    double recent_gain; /* the fraction of its latency that a trial has lately taken off */
    double late_gains;  /* the sum of those fractions, each times the number of its trial */
    int trials_since_gain;
} TaskProgress;

TaskProgress task_progress_new(const Task *task, const Target *target, int threads);

/* Whether its next trial is that of its default schedule. */
bool task_progress_is_untried(const TaskProgress *progress);

/* Counts a finished trial. A latency of 0 is a failure. */
void task_progress_add_trial(TaskProgress *progress, double comparable_ms);

/* The fraction of the model's latency that twice as many trials are expected to take off. */
double allocation_gain_of_doubling(const TaskProgress tasks[], int count);

/* The index of the task, or -1 if all are closed. Untried tasks come first, the largest of
 * them before the others. */
int allocation_choose(const TaskProgress tasks[], int count);

/* The same by round robin: the open task with the fewest trials. */
int allocation_take_turns(const TaskProgress tasks[], int count);
