#include "scheduler/service/active_job.h"

#include "scheduler/service/state.h"

/* With less than this left of its time limit, a job is out of time. */
static const double SHORTEST_USEFUL_SECONDS = 1e-3;

static const char *copy_text(Arena *arena, const char *text) {
    return text ? arena_printf(arena, "%s", text) : NULL;
}

tn_status active_job_new(Service *service, const Submission *submission, ActiveJob **result, Error *err) {
    Arena *arena = arena_new();
    g_autoptr(ActiveJob) active = ARENA_NEW(arena, ActiveJob, 1);
    *active = (ActiveJob){
        .service = service, .arena = arena, .asked = *submission, .work_items = g_ptr_array_new()};

    Submission *asked = &active->asked;
    asked->workload = workload_copy(arena, &submission->workload);
    asked->target = copy_text(arena, asked->target);
    asked->device = copy_text(arena, asked->device);
    asked->precision = copy_text(arena, asked->precision);

    TRY(target_from_description(asked->target, &active->target, err));
    active->spec =
        (JobSpec){&asked->workload,
                  &active->target,
                  {active->target.name, asked->threads, asked->device ? asked->device : "", asked->precision},
                  asked->trials,
                  asked->search.batch,
                  asked->search.without,
                  sized_tasks_of(arena, &asked->workload)};
    *result = g_steal_pointer(&active);
    return TN_OK;
}

void active_job_free(ActiveJob *active) {
    g_ptr_array_unref(active->work_items);
    g_clear_pointer(&active->selection, selection_free);
    if (active->started) {
        job_free(active->started->job);
        proposer_free(active->started->proposer);
        bundler_free(active->started->bundler);
    }
    arena_free(active->arena);
}

bool active_job_is_bound(const ActiveJob *active) {
    return *active->spec.setting.device && active->spec.setting.threads;
}

bool active_job_has_trials_left(ActiveJob *active) {
    int done = active->started ? active_job_status(active)->trials_done : active->trials_before;
    return done < active->spec.trials && active->spec.sized.count;
}

bool active_job_wants_selection(ActiveJob *active) {
    const JobStatus *status = active_job_status(active);
    return status && active->spec.workload->graph.call_count && !(active->spec.without & PART_SELECTION) &&
           status->timed_tasks == active->spec.workload->task_count && status->has_all_times &&
           status->trials_done && !status->has_picks && !active->has_had_selection;
}

/* A job's records are complete without whole-model selection, so it does not wait for a runner just for
 * that. */
bool active_job_has_work_left(ActiveJob *active) {
    return active_job_has_trials_left(active) || work_item_count(active, WORK_STORING) ||
           (active_job_wants_selection(active) && fleet_count_serving(active->service->fleet, active));
}

bool active_job_is_out_of_time(const ActiveJob *active) {
    return active->asked.time_limit_seconds > 0 &&
           active->used_seconds + SHORTEST_USEFUL_SECONDS >= active->asked.time_limit_seconds;
}

const Durations *active_job_time_spent(ActiveJob *active) {
    active->spent.total_ms = active->started ? machine_now_ms() - active->started->started_ms : 0;
    return &active->spent;
}

void active_job_notify(ActiveJob *active) {
    const ServiceWatcher *watcher = &active->service->options->watcher;
    if (!active->is_watched || !active->started || active->has_ended || !watcher->progress)
        return;

    g_autoptr(Arena) arena = arena_new();
    JobActivity activity = report_activity(arena, active);
    watcher->progress(watcher->context, active_job_status(active), active_job_time_spent(active), &activity);
    active->notified_ms = machine_now_ms();
}

const JobStatus *active_job_status(const ActiveJob *active) {
    return active->started ? job_status(active->started->job) : NULL;
}

void active_job_start(ActiveJob *active) {
    const JobSpec *spec = &active->spec;
    g_autoptr(Job) job = NULL;
    Error err;
    if (!active_job_has_stored(active, job_open(active->service->db, spec, &job, &err), &err))
        return;

    StartedJob *started = active->started = ARENA_NEW(active->arena, StartedJob, 1);
    *started = (StartedJob){.job = g_steal_pointer(&job),
                            .proposer = proposer_new(spec->sized, spec->target, spec->setting.threads,
                                                     &active->asked.search, active->asked.seed),
                            .bundler = bundler_new(spec->target, spec->setting.threads),
                            .has_reference = ARENA_NEW(active->arena, bool, spec->sized.count),
                            .lethal_streaks = ARENA_NEW(active->arena, int, spec->sized.count),
                            .seconds_before = active->used_seconds};
    started->started_ms = machine_now_ms();
    active->is_waiting = false;

    service_log(active->service,
                "job %" G_GINT64_FORMAT " starts on device %s with --threads %d, after %d trials", active->id,
                spec->setting.device, spec->setting.threads, active_job_status(active)->trials_done);
    active_job_notify(active);
}
