#include "scheduler/service/run.h"

#include "db/submissions.h"
#include "scheduler/service/state.h"

#include <math.h>

static const double SHORTEST_USEFUL_SECONDS = 1e-3;
/* Under a time limit, a selection gets this many times what it should need, if that is within this share. */
static const double SELECTION_MARGIN = 1.5, MAX_SELECTION_SHARE = 0.25;

static const char *copy_text(Arena *arena, const char *text) {
    return text ? arena_printf(arena, "%s", text) : NULL;
}

tn_status run_new(Service *service, const Submission *submission, Run **result, Error *err) {
    Arena *arena = arena_new();
    g_autoptr(Run) run = ARENA_NEW(arena, Run, 1);
    *run = (Run){.service = service, .arena = arena, .asked = *submission, .parcels = g_ptr_array_new()};
    Submission *asked = &run->asked;
    asked->workload = workload_copy(arena, &submission->workload);
    asked->target = copy_text(arena, asked->target);
    asked->device = copy_text(arena, asked->device);
    asked->precision = copy_text(arena, asked->precision);
    TRY(target_from_description(asked->target, &run->target, err));
    run->spec =
        (JobSpec){&asked->workload,
                  &run->target,
                  {run->target.name, asked->threads, asked->device ? asked->device : "", asked->precision},
                  asked->trials,
                  asked->search.batch,
                  asked->search.without};
    *result = g_steal_pointer(&run);
    return TN_OK;
}

void run_free(Run *run) {
    g_ptr_array_unref(run->parcels);
    g_clear_pointer(&run->selection, selection_free);
    g_clear_pointer(&run->job, job_free);
    g_clear_pointer(&run->proposer, proposer_free);
    g_clear_pointer(&run->bundler, bundler_free);
    arena_free(run->arena);
}

bool run_is_bound(const Run *run) {
    return *run->spec.setting.device && run->spec.setting.threads;
}

bool run_has_trials_left(Run *run) {
    int done = run->job ? job_status(run->job)->trials_done : run->trials_before;
    return done < run->spec.trials && run->spec.workload->task_count;
}

static bool wants_selection(Run *run) {
    const JobStatus *status = run->job ? job_status(run->job) : NULL;
    return status && run->spec.workload->outline.call_count && !(run->spec.without & PART_SELECTION) &&
           status->timed_tasks == run->spec.workload->task_count && status->trials_done &&
           !status->has_picks && !run->has_had_selection;
}

/* The records are complete without a selection, so no job waits for a runner to hold one. */
bool run_has_work_left(Run *run) {
    return run_has_trials_left(run) || run_count_parcels(run, PARCEL_STORING) ||
           (wants_selection(run) && fleet_count_serving(run->service->fleet, run));
}

/* What is kept back of the time limit. */
static double selection_seconds(Run *run) {
    const JobStatus *status = job_status(run->job);
    double build_ms = run->spent.build_ms / MAX(status->trials_done - status->trials_before, 1);
    double seconds = SELECTION_MARGIN * selection_duration_ms(status, build_ms) / 1e3;
    return wants_selection(run) && seconds < MAX_SELECTION_SHARE * run->asked.time_limit_seconds ? seconds
                                                                                                 : 0;
}

static void plan_for_time_limit(Run *run) {
    const JobStatus *status = job_status(run->job);
    int made = status->trials_done - status->trials_before;
    double kept_back = selection_seconds(run),
           left = run->asked.time_limit_seconds - run->used_seconds - kept_back;
    run->is_closing |= kept_back > 0 && left < 0;
    if (run->asked.time_limit_seconds <= 0)
        job_forecast(run->job, INFINITY);
    else if (made)
        job_forecast(run->job, fmax(left, 0) * made / (run->used_seconds - run->seconds_before));
}

bool run_is_out_of_time(const Run *run) {
    return run->asked.time_limit_seconds > 0 &&
           run->used_seconds + SHORTEST_USEFUL_SECONDS >= run->asked.time_limit_seconds;
}

static const Durations *time_spent(Run *run) {
    run->spent.total_ms = run->job ? machine_now_ms() - run->started_ms : 0;
    return &run->spent;
}

void run_notify(Run *run) {
    const ServiceWatcher *watcher = &run->service->options->watcher;
    if (!run->is_watched || !run->job || run->has_ended || !watcher->progress)
        return;

    g_autoptr(Arena) arena = arena_new();
    JobActivity activity = report_activity(arena, run);
    watcher->progress(watcher->context, job_status(run->job), time_spent(run), &activity);
    run->notified_ms = machine_now_ms();
}

void run_start(Run *run) {
    Error err;
    if (!run_has_stored(run, job_open(run->service->db, &run->spec, &run->job, &err), &err))
        return;
    const JobSpec *spec = &run->spec;
    run->is_waiting = false;
    run->proposer = proposer_new(spec->workload, spec->target, spec->setting.threads, &run->asked.search,
                                 run->asked.seed);
    run->bundler = bundler_new(spec->target, spec->setting.threads);
    run->has_reference = ARENA_NEW(run->arena, bool, spec->workload->task_count);
    run->lethal_streaks = ARENA_NEW(run->arena, int, spec->workload->task_count);
    run->started_ms = machine_now_ms();
    run->seconds_before = run->used_seconds;
    service_log(run->service,
                "job %" G_GINT64_FORMAT " starts on device %s with --threads %d, after %d trials", run->id,
                spec->setting.device, spec->setting.threads, job_status(run->job)->trials_done);
    run_notify(run);
}

/* A run that ended by itself may still have nothing to show. */
static bool is_fruitless(Run *run, Error *cause) {
    const JobStatus *status = job_status(run->job);
    if (run->abandonment.message[0] && status->trials_done == status->trials_before) {
        *cause = run->abandonment;
        error_prefix(cause, "%s: nothing could be measured", run->spec.workload->name);
        return true;
    }
    error_format(cause, "%s: every trial failed", run->spec.workload->name);
    error_format_hint(cause, "a larger --trials, or see the causes: SELECT status, error FROM trials");
    return status->trials_done && !status->timed_tasks;
}

/* A task that was given up has a reason of its own. */
static void note_shortfall(Run *run, JobEnd end) {
    const JobStatus *status = job_status(run->job);
    int untried = 0, count = run->spec.workload->task_count;
    for (int t = 0; t < count; t++)
        untried += !status->tasks[t].trials && !status->tasks[t].problem;
    bool was_too_short = end == JOB_OUT_OF_TIME && status->trials_done == status->trials_before;
    if (!untried && !was_too_short)
        return;

    g_autoptr(Arena) arena = arena_new();
    const char *what = was_too_short ? "no trial was made"
                                     : arena_printf(arena, "no trial for %d of %d tasks", untried, count);
    const char *work =
        service_is_locked_out(run->service) ? SERVICE_LOCKED_MESSAGE : report_activity(arena, run).text;
    const char *why = end == JOB_DONE ? "the trials ran out first, and a larger --trials reaches further"
                      : end == JOB_EXHAUSTED ? "the search found no schedule"
                      : work                 ? arena_printf(arena, "the time ran out while %s", work)
                                             : "the time ran out first";
    job_note_shortfall(run->job, arena_printf(arena, "%s: %s", what, why));
}

static const char *reason_to_end(Run *run, JobEnd end) {
    if (end == JOB_OUT_OF_TIME)
        return "the time limit was reached";
    if (end == JOB_EXHAUSTED)
        return "no task has a schedule left to try";
    if (end != JOB_DONE)
        return NULL;
    if (!run->spec.workload->task_count)
        return "the model has nothing to tune";
    bool is_idle = !run->job || job_status(run->job)->trials_done == job_status(run->job)->trials_before;
    return is_idle ? "it had all its trials already, and a larger --trials tunes on" : NULL;
}

static void append_clause(GString *text, const char *lead, const char *clause) {
    if (clause && *clause)
        g_string_append_printf(text, "%s%s%s", text->len ? "; " : "", lead, clause);
}

static char *explain_end(Run *run, JobEnd end, const Error *cause) {
    if (end == JOB_FAILED)
        return g_strconcat(cause->message, *cause->hint ? "; try: " : "", cause->hint, NULL);

    GString *text = g_string_new(NULL);
    append_clause(text, "", reason_to_end(run, end));
    append_clause(text, "a task could not be measured: ", run->abandonment.message);
    if (run->job) {
        append_clause(text, "", job_status(run->job)->shortfall);
        append_clause(text, "the whole model could not be timed: ", job_status(run->job)->selection_problem);
    }
    return g_string_free(text, FALSE);
}

/* Closing a batch stores the job's progress. Those that a thread is working on go with the job. */
static tn_status close_built_parcels(Run *run, Error *err) {
    for (guint p = run->parcels->len; p-- > 0;) {
        Parcel *parcel = run->parcels->pdata[p];
        if (parcel->stage < PARCEL_READY || !parcel->batch)
            continue;
        g_ptr_array_remove_index(run->parcels, p);
        TRY(job_close_batch(run->job, parcel->batch, err));
    }
    return TN_OK;
}

static void finish(Run *run, JobEnd end, Error cause) {
    Service *service = run->service;
    const ServiceWatcher *watcher = &service->options->watcher;
    service_retire(service, run);
    Error closing;
    if ((close_built_parcels(run, &closing) != TN_OK || service_check_database(service, &closing) != TN_OK) &&
        end != JOB_FAILED) {
        end = JOB_FAILED;
        cause = closing;
    }
    g_autofree char *message = explain_end(run, end, &cause);
    service_log(service, "job %" G_GINT64_FORMAT " %s%s%s", run->id, job_end_name(end), *message ? ": " : "",
                message);
    service_store_ending(service, run->id, end, run->outlives && end != JOB_INTERRUPTED, message);
    if (run->is_watched && watcher->ended)
        watcher->ended(watcher->context, run->job ? job_status(run->job) : NULL, time_spent(run), end,
                       end == JOB_FAILED ? &cause : NULL);
}

void run_end(Run *run, JobEnd end) {
    Error cause = {0};
    if (run->has_ended)
        return;
    bool is_judged = run->job && end != JOB_INTERRUPTED && end != JOB_CANCELLED;
    if (is_judged && is_fruitless(run, &cause))
        end = JOB_FAILED;
    else if (is_judged)
        note_shortfall(run, end);
    finish(run, end, cause);
}

bool run_survives(Run *run, tn_status status, const Error *cause) {
    if (status != TN_OK && !run->has_ended)
        finish(run, JOB_FAILED, *cause);
    return !run->has_ended;
}

bool run_has_stored(Run *run, tn_status status, const Error *cause) {
    if (status != TN_OK && service_is_locked_out(run->service))
        return false;
    return run_survives(run, status, cause);
}

bool run_obeys_cancellation(Run *run) {
    g_autoptr(Arena) arena = arena_new();
    JobRow *row = NULL;
    int count = 0;
    if (db_jobs(run->service->db, arena, run->id, &row, &count, &(Error){0}) != TN_OK || !count ||
        !g_str_equal(row->state, job_end_name(JOB_CANCELLED)))
        return false;
    run_end(run, JOB_CANCELLED);
    return true;
}

int run_count_parcels(const Run *run, ParcelStage stage) {
    int count = 0;
    for (guint p = 0; p < run->parcels->len; p++)
        count += ((const Parcel *)run->parcels->pdata[p])->stage == stage;
    return count;
}

/* Its parcel needs no search. */
static void begin_selection(Run *run) {
    Error err;
    if (!run_survives(run, selection_open(run->service->db, run->job, &run->selection, &err), &err))
        return;
    Parcel *parcel = ARENA_NEW(run->arena, Parcel, 1);
    *parcel = (Parcel){.run = run, .arena = selection_arena(run->selection), .stage = PARCEL_SEARCHED};
    g_ptr_array_add(run->parcels, parcel);
    service_wake(run->service);
}

static void wind_up(Run *run) {
    if (wants_selection(run))
        begin_selection(run);
    else if (!run_has_trials_left(run))
        run_end(run, JOB_DONE);
    else
        run_end(run, run->is_closing ? JOB_OUT_OF_TIME : JOB_EXHAUSTED);
}

Parcel *run_plan(Run *run) {
    plan_for_time_limit(run);
    Batch *batch = run->is_closing || run->selection ? NULL : job_plan(run->job);
    if (!batch) {
        if (!run->parcels->len)
            wind_up(run);
        return NULL;
    }
    Error err;
    run->has_had_selection = false;
    if (!run_survives(run, job_brief(run->job, batch, &err), &err))
        return NULL;
    Parcel *parcel = ARENA_NEW(batch->arena, Parcel, 1);
    *parcel = (Parcel){.run = run,
                       .arena = batch->arena,
                       .batch = batch,
                       .stage = PARCEL_SEARCHING,
                       .started_ms = machine_now_ms()};
    g_ptr_array_add(run->parcels, parcel);
    return parcel;
}
