/* What becomes of a bundle between its building and its last result. */
#include "scheduler/service/state.h"

#include <string.h>

enum {
    STRIKES = 3,            /* runners that one candidate may take with it */
    LETHAL_STREAK_LIMIT = 3 /* then the fault is the task's, and no candidate's */
};

/* The trials that have no result. */
static const BundleCandidate *open_trials(const Parcel *parcel, int *count) {
    int first = parcel->bundle.incumbent_ms > 0;
    *count = parcel->bundle.candidate_count - first;
    return *count ? parcel->bundle.candidates + first : NULL;
}

static void remove_trial(Parcel *parcel, int64_t trial) {
    Bundle *bundle = &parcel->bundle;
    for (int c = bundle->incumbent_ms > 0; c < bundle->candidate_count; c++) {
        if (bundle->candidates[c].id != trial)
            continue;
        bundle->candidate_count--;
        memmove(bundle->candidates + c, bundle->candidates + c + 1,
                (size_t)(bundle->candidate_count - c) * sizeof *bundle->candidates);
        parcel->strikes = 0;
        return;
    }
}

tn_status parcel_drop_twins(Parcel *parcel, Error *err) {
    const Bundle *bundle = &parcel->bundle;
    for (int c = bundle->incumbent_ms > 0; parcel->batch && c < bundle->candidate_count;) {
        const BundleCandidate *trial = &bundle->candidates[c];
        bool is_twin = false;
        if (!run_survives(parcel->run,
                          job_note_code(parcel->run->job, trial->id, trial->code_digest, &is_twin, err), err))
            return TN_FAILED;
        if (is_twin)
            remove_trial(parcel, trial->id);
        else
            c++;
    }
    return TN_OK;
}

tn_status parcel_accept(Parcel *parcel, int64_t trial, const char *runner, const Measurement *result,
                        Error *err) {
    Run *run = parcel->run;
    if (!parcel->batch) {
        selection_accept(run->selection, trial, result);
        return TN_OK;
    }
    if (!run_has_stored(run, job_accept(run->job, trial, runner, result, err), err))
        return TN_FAILED;
    remove_trial(parcel, trial);
    run->service->totals.trials[result->outcome]++;
    if (result->outcome == OUTCOME_OK)
        run->lethal_streaks[parcel->batch->task] = 0;
    return TN_OK;
}

static void parcel_close(Parcel *parcel) {
    Run *run = parcel->run;
    Error err;
    g_ptr_array_remove(run->parcels, parcel);
    run_survives(run, job_close_batch(run->job, parcel->batch, &err), &err);
    service_wake(run->service);
}

/* `problem` is why it was given up, or null. */
static void end_selection(Parcel *parcel, const char *problem) {
    Run *run = parcel->run;
    if (problem) {
        service_log(run->service, "job %" G_GINT64_FORMAT " cannot time its whole model: %s", run->id,
                    problem);
        job_note_selection_problem(run->job, problem);
    }
    g_ptr_array_remove(run->parcels, parcel);
    g_clear_pointer(&run->selection, selection_free);
    run->has_had_selection = true;
    service_wake(run->service);
}

static void release_selection(Parcel *parcel) {
    Run *run = parcel->run;
    Error err;
    if (run->has_ended)
        return;

    switch (selection_advance(run->selection, &err)) {
    case SELECTION_MEASURE: parcel->stage = PARCEL_READY; break;
    case SELECTION_BUILD: parcel->stage = PARCEL_SEARCHED; break;
    case SELECTION_GIVE_UP: end_selection(parcel, err.message); break;
    case SELECTION_STORE:
        parcel->stage = PARCEL_STORING;
        if (run_has_stored(run, selection_store(run->selection, &err), &err))
            end_selection(parcel, NULL);
        break;
    }
}

static tn_status store_failed_trials(Parcel *parcel, Error *err) {
    for (; parcel->unstored_count && !parcel->run->has_ended; parcel->unstored++, parcel->unstored_count--)
        TRY(parcel_accept(parcel, parcel->unstored->trial, parcel->unstored->runner,
                          &parcel->unstored->result, err));
    return TN_OK;
}

void parcel_release(Parcel *parcel) {
    if (!parcel->batch) {
        release_selection(parcel);
        return;
    }

    parcel->stage = PARCEL_STORING;
    if (store_failed_trials(parcel, &(Error){0}) != TN_OK)
        return;

    int left = 0;
    open_trials(parcel, &left);
    parcel->stage = PARCEL_READY;
    if (!parcel->run->has_ended &&
        (!left || job_status(parcel->run->job)->tasks[parcel->batch->task].problem))
        parcel_close(parcel);
}

void parcel_abandon(Parcel *parcel, const char *problem) {
    Run *run = parcel->run;
    if (run->has_ended)
        return;
    if (!parcel->batch) {
        end_selection(parcel, problem);
        return;
    }
    service_log(run->service, "job %" G_GINT64_FORMAT " gives up task %d: %s", run->id, parcel->batch->task,
                problem);
    job_abandon_task(run->job, parcel->batch->task, problem);
    if (!run->abandonment.message[0])
        error_format(&run->abandonment, "%s", problem);
    parcel->stage = PARCEL_READY;
    for (guint p = run->parcels->len; p-- > 0 && !run->has_ended;)
        if (((Parcel *)run->parcels->pdata[p])->stage == PARCEL_READY)
            parcel_release(run->parcels->pdata[p]);
}

/* Results come one at a time and in order, so the suspect is the first trial that has none. */
void parcel_blame(Parcel *parcel, const char *lost_runner) {
    Run *run = parcel->run;
    int left = 0;
    const BundleCandidate *suspect = open_trials(parcel, &left);
    if (!left || ++parcel->strikes < STRIKES) {
        parcel_release(parcel);
        return;
    }
    if (!parcel->batch) {
        parcel_abandon(parcel, "one runner after another was lost on it");
        return;
    }

    FailedTrial verdict = {
        suspect->id, arena_printf(parcel->arena, "%s", lost_runner), {.outcome = OUTCOME_CRASH}};
    g_snprintf(verdict.result.error, sizeof verdict.result.error,
               "given up: %d runners were lost while they measured it", STRIKES);
    service_log(run->service, "job %" G_GINT64_FORMAT ": a candidate is %s", run->id, verdict.result.error);
    parcel->unstored = arena_copy(parcel->arena, &verdict, sizeof verdict);
    parcel->unstored_count = 1;

    if (++run->lethal_streaks[parcel->batch->task] < LETHAL_STREAK_LIMIT)
        parcel_release(parcel);
    else
        parcel_abandon(parcel, "runners are lost on one candidate of it after another");
}
