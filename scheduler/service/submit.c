/* How jobs enter the service, from a client or from the database, and how a client cancels one. */
#include "db/submissions.h"
#include "scheduler/service/identity.h"

static Submission with_defaults(const Submission *given, const Submission *defaults) {
    Submission full = *given;
    full.target = full.target ? full.target : defaults->target;
    full.device = full.device ? full.device : defaults->device;
    full.precision = full.precision ? full.precision : defaults->precision;
    full.threads = full.threads ? full.threads : defaults->threads;
    full.trials = full.trials != SUBMISSION_NO_TRIALS ? full.trials : defaults->trials;
    full.time_limit_seconds =
        full.time_limit_seconds > 0 ? full.time_limit_seconds : defaults->time_limit_seconds;
    full.search = full.search.batch ? full.search : defaults->search;
    if (!full.has_seed)
        full.seed = defaults->has_seed ? defaults->seed : g_random_int();
    full.has_seed = true;
    return full;
}

tn_status service_submit(Service *service, const Submission *submission, bool outlives, int64_t *id,
                         Error *err) {
    if (service->is_stopping)
        return error_set(err, "the daemon is stopping");
    TRY(service_check_database(service, err));

    Submission full = with_defaults(submission, &service->options->defaults);
    g_autoptr(ActiveJob) active = NULL;
    if (active_job_new(service, &full, &active, err) != TN_OK)
        return TN_USAGE;
    active->outlives = outlives;
    active->is_watched = !outlives;
    if (!active_job_is_bound(active))
        TRY(identity_choose_setting(active, err));

    ActiveJob *duplicate = NULL;
    TRY(identity_store(active, &duplicate, err));
    const ActiveJob *kept = duplicate ? duplicate : active;
    *id = kept->id;
    service_log(service, "job %" G_GINT64_FORMAT " is submitted: %s for %s, %d trials", kept->id,
                active->spec.workload->name, kept->target.name, kept->spec.trials);
    if (!duplicate && !fleet_count_serving(service->fleet, active) && active_job_has_trials_left(active)) {
        g_autofree char *need = report_waiting(active);
        service_log(service, "job %" G_GINT64_FORMAT " is %s", active->id, need);
    }

    if (!duplicate)
        g_ptr_array_add(service->active_jobs, g_steal_pointer(&active));

    /* The client's reply must not say that the job waits if it can start, or has nothing left to do. */
    if (outlives)
        admission_advance(service);
    service_wake(service);
    return TN_OK;
}

static tn_status resume_job(Service *service, int64_t id, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(cJSON) object = NULL;
    g_autoptr(ActiveJob) active = NULL;
    StoredSubmission stored;
    Submission submission;
    JobRow *row = NULL;
    int count = 0;

    TRY(db_submission(service->db, arena, id, &stored, err));
    TRY(db_jobs(service->db, arena, id, &row, &count, err));
    TRY(json_parse_object(stored.request, &object, err));
    TRY(submission_from_json(arena, object, &submission, err));
    submission = with_defaults(&submission, &(Submission){.target = service->options->defaults.target,
                                                          .precision = service->options->defaults.precision,
                                                          .search = service->options->defaults.search});

    TRY(active_job_new(service, &submission, &active, err));
    identity_fill_setting(active, row->setting.device, row->setting.threads);
    active->id = id;
    active->outlives = true;
    active->trials_before = row->trials_done;
    active->used_seconds = stored.used_seconds;

    service_log(service, "job %" G_GINT64_FORMAT " goes on: %s, after %d of %d trials", id, row->model,
                row->trials_done, active->spec.trials);
    g_ptr_array_add(service->active_jobs, g_steal_pointer(&active));
    return TN_OK;
}

/* One job that cannot be read does not keep the daemon from the others. */
tn_status service_resume(Service *service, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    int64_t *ids = NULL;
    int count = 0;
    TRY(db_open_jobs(service->db, arena, &ids, &count, err));
    for (int j = 0; j < count; j++) {
        if (resume_job(service, ids[j], err) == TN_OK)
            continue;
        service_log(service, "job %" G_GINT64_FORMAT " cannot go on: %s", ids[j], err->message);
        storage_add_ending(service, ids[j], JOB_FAILED, true, err->message);
    }
    service_wake(service);
    return TN_OK;
}

tn_status service_cancel(Service *service, int64_t id, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    JobReport job;
    TRY(service_job(service, arena, id, &job, err));

    ActiveJob *active = service_find_job(service, job.id);
    if (active)
        active_job_end(active, JOB_CANCELLED);
    else if (!job.has_ended) /* a process that is running it will read this */
        TRY(db_end_job(service->db, job.id, job_end_name(JOB_CANCELLED), "", true, err));
    return TN_OK;
}
