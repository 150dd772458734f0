/* What becomes of a work item between its building and its last result. */
#include "scheduler/service/work_item.h"

#include "scheduler/service/state.h"

#include <string.h>

enum {
    /* A candidate is recorded as a crash once this many runners were lost while they measured it. */
    MAX_LOST_RUNNERS = 3,
    /* After this many such candidates in a row, the fault is taken to be the task's, which is given up. */
    LETHAL_STREAK_LIMIT = 3,
};

int work_item_count(const ActiveJob *active, WorkStage stage) {
    int count = 0;
    for (guint i = 0; i < active->work_items->len; i++)
        count += ((const WorkItem *)active->work_items->pdata[i])->stage == stage;
    return count;
}

/* The trials that have no result. */
static const BundleCandidate *open_trials(const WorkItem *item, int *count) {
    int first = item->bundle.incumbent_ms > 0;
    *count = item->bundle.candidate_count - first;
    return *count ? item->bundle.candidates + first : NULL;
}

static void remove_trial(WorkItem *item, int64_t trial) {
    Bundle *bundle = &item->bundle;
    for (int c = bundle->incumbent_ms > 0; c < bundle->candidate_count; c++) {
        if (bundle->candidates[c].id != trial)
            continue;
        bundle->candidate_count--;
        memmove(bundle->candidates + c, bundle->candidates + c + 1,
                (size_t)(bundle->candidate_count - c) * sizeof *bundle->candidates);
        item->lost_runners = 0;
        return;
    }
}

tn_status work_item_drop_duplicates(WorkItem *item, Error *err) {
    const Bundle *bundle = &item->bundle;
    for (int c = bundle->incumbent_ms > 0; item->batch && c < bundle->candidate_count;) {
        const BundleCandidate *trial = &bundle->candidates[c];
        bool is_duplicate = false;
        if (!active_job_survives(
                item->owner,
                job_note_code(item->owner->started->job, trial->id, trial->code_digest, &is_duplicate, err),
                err))
            return TN_FAILED;
        if (is_duplicate)
            remove_trial(item, trial->id);
        else
            c++;
    }
    return TN_OK;
}

tn_status work_item_accept(WorkItem *item, int64_t trial, const char *runner, const Measurement *result,
                           Error *err) {
    ActiveJob *active = item->owner;
    if (!item->batch) {
        selection_accept(active->selection, trial, result);
        return TN_OK;
    }

    if (!active_job_has_stored(active, job_accept(active->started->job, trial, runner, result, err), err))
        return TN_FAILED;
    remove_trial(item, trial);
    active->service->totals.trials[result->outcome]++;
    if (result->outcome == OUTCOME_OK)
        active->started->lethal_streaks[item->batch->task] = 0;
    return TN_OK;
}

static void work_item_close(WorkItem *item) {
    ActiveJob *active = item->owner;
    Error err;
    g_ptr_array_remove(active->work_items, item);
    active_job_survives(active, job_close_batch(active->started->job, item->batch, &err), &err);
    service_wake(active->service);
}

/* `problem` is why it was given up, or null. */
static void end_selection(WorkItem *item, const char *problem) {
    ActiveJob *active = item->owner;
    if (problem) {
        service_log(active->service, "job %" G_GINT64_FORMAT " cannot time its whole model: %s", active->id,
                    problem);
        job_note_selection_problem(active->started->job, problem);
    }

    g_ptr_array_remove(active->work_items, item);
    g_clear_pointer(&active->selection, selection_free);
    active->has_had_selection = true;
    service_wake(active->service);
}

static void release_selection(WorkItem *item) {
    ActiveJob *active = item->owner;
    Error err;
    if (active->has_ended)
        return;

    switch (selection_advance(active->selection, &err)) {
    case SELECTION_MEASURE: item->stage = WORK_READY; break;
    case SELECTION_BUILD: item->stage = WORK_SEARCHED; break;
    case SELECTION_GIVE_UP: end_selection(item, err.message); break;
    case SELECTION_STORE:
        item->stage = WORK_STORING;
        if (active_job_has_stored(active, selection_store(active->selection, &err), &err))
            end_selection(item, NULL);
        break;
    }
}

static tn_status store_failed_trials(WorkItem *item, Error *err) {
    for (; item->unstored_count && !item->owner->has_ended; item->unstored++, item->unstored_count--)
        TRY(work_item_accept(item, item->unstored->trial, item->unstored->runner, &item->unstored->result,
                             err));
    return TN_OK;
}

void work_item_release(WorkItem *item) {
    if (!item->batch) {
        release_selection(item);
        return;
    }

    item->stage = WORK_STORING;
    if (store_failed_trials(item, &(Error){0}) != TN_OK)
        return;

    int left = 0;
    open_trials(item, &left);
    item->stage = WORK_READY;
    if (!item->owner->has_ended &&
        (!left || active_job_status(item->owner)->tasks[item->batch->task].problem))
        work_item_close(item);
}

void work_item_abandon(WorkItem *item, const char *problem) {
    ActiveJob *active = item->owner;
    if (active->has_ended)
        return;
    if (!item->batch) {
        end_selection(item, problem);
        return;
    }

    service_log(active->service, "job %" G_GINT64_FORMAT " gives up task %d: %s", active->id,
                active->spec.sized.items[item->batch->task].number, problem);
    job_abandon_task(active->started->job, item->batch->task, problem);
    if (!active->abandonment.message[0])
        error_format(&active->abandonment, "%s", problem);

    item->stage = WORK_READY;
    for (guint i = active->work_items->len; i-- > 0 && !active->has_ended;)
        if (((WorkItem *)active->work_items->pdata[i])->stage == WORK_READY)
            work_item_release(active->work_items->pdata[i]);
}

/* Results come one at a time and in order, so the suspect is the first trial that has none. */
void work_item_blame(WorkItem *item, const char *lost_runner) {
    ActiveJob *active = item->owner;
    int left = 0;
    const BundleCandidate *suspect = open_trials(item, &left);
    if (!left || ++item->lost_runners < MAX_LOST_RUNNERS) {
        work_item_release(item);
        return;
    }
    if (!item->batch) {
        work_item_abandon(item, "one runner after another was lost on it");
        return;
    }

    FailedTrial verdict = {
        suspect->id, arena_printf(item->arena, "%s", lost_runner), {.outcome = OUTCOME_CRASH}};
    g_snprintf(verdict.result.error, sizeof verdict.result.error,
               "given up: %d runners were lost while they measured it", MAX_LOST_RUNNERS);
    service_log(active->service, "job %" G_GINT64_FORMAT ": a candidate is %s", active->id,
                verdict.result.error);
    item->unstored = arena_copy(item->arena, &verdict, sizeof verdict);
    item->unstored_count = 1;

    if (++active->started->lethal_streaks[item->batch->task] < LETHAL_STREAK_LIMIT)
        work_item_release(item);
    else
        work_item_abandon(item, "runners are lost on one candidate of it after another");
}
