/* What a running job does next, given its time limit: another batch, whole-model selection, or its end. */
#include "scheduler/service/state.h"

#include <math.h>

/* Under a time limit, SELECTION_MARGIN times the selection's expected duration is kept back for it. If that
 * is more than MAX_SELECTION_SHARE of the limit, nothing is kept back, and the trials get all the time. */
static const double SELECTION_MARGIN = 1.5, MAX_SELECTION_SHARE = 0.25;

/* The part of the time limit that is kept back for whole-model selection, or 0. */
static double selection_seconds(ActiveJob *active) {
    const JobStatus *status = active_job_status(active);
    double build_ms = active->spent.build_ms / MAX(status->trials_done - status->trials_before, 1);
    double seconds = SELECTION_MARGIN * selection_duration_ms(status, build_ms) / 1e3;
    return active_job_wants_selection(active) &&
                   seconds < MAX_SELECTION_SHARE * active->asked.time_limit_seconds
               ? seconds
               : 0;
}

/* Tells the job how many more trials fit into its time limit at the rate so far, and stops its batches when
 * only the selection's time is left. */
static void apply_time_limit(ActiveJob *active) {
    const JobStatus *status = active_job_status(active);
    int made = status->trials_done - status->trials_before;
    double kept_back = selection_seconds(active),
           left = active->asked.time_limit_seconds - active->used_seconds - kept_back;
    active->is_closing |= kept_back > 0 && left < 0;

    if (active->asked.time_limit_seconds <= 0)
        job_forecast(active->started->job, INFINITY);
    else if (made)
        job_forecast(active->started->job,
                     fmax(left, 0) * made / (active->used_seconds - active->started->seconds_before));
}

/* A selection's work item needs no search, so it goes straight to a build thread. */
static void begin_selection(ActiveJob *active) {
    Error err;
    if (!active_job_survives(
            active, selection_open(active->service->db, active->started->job, &active->selection, &err),
            &err))
        return;

    WorkItem *item = ARENA_NEW(active->arena, WorkItem, 1);
    *item = (WorkItem){.owner = active, .arena = selection_arena(active->selection), .stage = WORK_SEARCHED};
    g_ptr_array_add(active->work_items, item);
    service_wake(active->service);
}

/* For a job that needs no more batches, and has none under way. */
static void wind_up(ActiveJob *active) {
    if (active_job_wants_selection(active))
        begin_selection(active);
    else if (!active_job_has_trials_left(active))
        active_job_end(active, JOB_DONE);
    else
        active_job_end(active, active->is_closing ? JOB_OUT_OF_TIME : JOB_EXHAUSTED);
}

WorkItem *work_item_next(ActiveJob *active) {
    apply_time_limit(active);
    TrialBatch *batch =
        active->is_closing || active->selection ? NULL : job_reserve_batch(active->started->job);
    if (!batch) {
        if (!active->work_items->len)
            wind_up(active);
        return NULL;
    }

    Error err;
    active->has_had_selection = false;
    if (!active_job_survives(active, job_load_hints(active->started->job, batch, &err), &err))
        return NULL;

    WorkItem *item = ARENA_NEW(batch->arena, WorkItem, 1);
    *item = (WorkItem){.owner = active,
                       .arena = batch->arena,
                       .batch = batch,
                       .stage = WORK_SEARCHING,
                       .started_ms = machine_now_ms()};
    g_ptr_array_add(active->work_items, item);
    return item;
}
