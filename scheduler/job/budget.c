/* Cuts a job's budget of trials into batches. allocation.c chooses each batch's task. */
#include "scheduler/job/state.h"

#include <math.h>

enum {
    /* Batches shrink with the budget, so that an average task is chosen this often... */
    BATCHES_PER_TASK = 3,
    /* ...but each batch costs a link and a timing of the incumbent, which fewer trials would not repay. */
    SMALLEST_BATCH = 4,
    /* A task gets a descent after this many trials with no gain, and again after each as many more. */
    DESCENT_AFTER_TRIALS = 24,
};
/* In this last share of a job's trials, every batch starts with a descent. */
static const double DESCENT_SHARE = 0.1;
/* A library holds one packing of a task's weights for all its sizes. In this first share of a job's trials,
 * one set of sizes searches for that packing, and the others wait, since their records might have another. */
static const double PACKING_SHARE = 0.3;

void job_forecast(Job *job, double trials) {
    job->trials_in_time = job->status.trials_done + trials;
}

static int likely_total(const Job *job) {
    return (int)fmin(job->spec->trials, job->trials_in_time);
}

/* A task's first batch is its default schedule alone, so that a model's time is known early and cheaply. */
static int batch_size(const Job *job, const TaskProgress *progress) {
    if (task_progress_is_untried(progress))
        return 1;
    int share = likely_total(job) / (BATCHES_PER_TASK * job->spec->sized.count);
    return MIN(job->spec->batch_limit, MAX(share, SMALLEST_BATCH));
}

/* Whether the task's next batch starts with a descent, that is, with single changes to its best schedule.
 * That happens in the last part of the job's budget, and whenever the task has stopped improving. `committed`
 * counts the job's finished and reserved trials. */
static bool take_descent(Job *job, int t, int committed) {
    const TaskProgress *progress = &job->progress[t];
    int *descended_at = &job->states[t].descended_at;
    if (likely_total(job) - committed > DESCENT_SHARE * likely_total(job) &&
        MIN(progress->trials_since_gain, progress->trials - *descended_at) < DESCENT_AFTER_TRIALS)
        return false;
    *descended_at = progress->trials + progress->pending + job->spec->batch_limit;
    return true;
}

static int choose_task(Job *job) {
    for (int t = 0; t < job->spec->sized.count; t++)
        job->progress[t].is_deferred = job->spec->sized.items[t].awaits_packing && !job->has_settled_packing;
    return (job->spec->without & PART_SCHEDULER ? allocation_take_turns
                                                : allocation_choose)(job->progress, job->spec->sized.count);
}

TrialBatch *job_reserve_batch(Job *job) {
    int committed = job->status.trials_done;
    for (int t = 0; t < job->spec->sized.count; t++)
        committed += job->progress[t].pending;

    /* Each default that is not known yet may need a trial, so the last ones wait for the open batches'
     * answers. */
    int left = job->spec->trials - committed, spare = left - job_count_unknown_defaults(job);
    if (left <= 0 || (spare <= 0 && job->batches->len > 0))
        return NULL;
    job->has_settled_packing =
        job->has_settled_packing || committed >= PACKING_SHARE * likely_total(job) || choose_task(job) < 0;
    int t = choose_task(job);
    if (t < 0)
        return NULL;

    Arena *arena = arena_new();
    TrialBatch *batch = ARENA_NEW(arena, TrialBatch, 1);
    int size = batch_size(job, &job->progress[t]), wanted = CLAMP(spare, 1, size);
    *batch = (TrialBatch){.arena = arena,
                          .task = t,
                          .reserved = wanted,
                          .round = ++job->rounds,
                          .request = {.wanted = wanted,
                                      .descends = take_descent(job, t, committed),
                                      .settles_packing = job->has_settled_packing,
                                      .observations = job->observations},
                          .proposals = {.items = ARENA_NEW(arena, Proposal, wanted)}};

    job->observations = g_ptr_array_new_with_free_func(g_free);
    job->progress[t].pending += batch->reserved;
    job->progress[t].lacks_default = false;
    job_ask_for_defaults(job, batch, left);
    g_ptr_array_add(job->batches, batch);
    return batch;
}

void job_unreserve(Job *job, TrialBatch *batch, int trials) {
    batch->reserved -= trials;
    job->progress[batch->task].pending -= trials;
}
