/* From a submission to a job that runs. A job's identity includes its device and threads. Where those are
 * left to a runner that has not come, the job gets its id without them, and if they then turn out to be
 * another job's, it joins that one. */
#include "db/submissions.h"
#include "scheduler/service/state.h"

#include <math.h>

enum { MAX_RUNNING_JOBS = 16 /* each keeps its searches, cost model and references in memory */ };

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

static void take_setting(Run *run, const char *device, int threads) {
    Setting *setting = &run->spec.setting;
    setting->device = *setting->device ? setting->device : arena_printf(run->arena, "%s", device);
    setting->threads = setting->threads ? setting->threads : threads;
}

/* The runner that has been there longest, which is this machine if it can. */
static const Member *first_serving(const Run *run, const Setting *setting) {
    const Fleet *fleet = run->service->fleet;
    for (guint m = 0; m < fleet->members->len; m++) {
        Member *member = fleet->members->pdata[m];
        if (member_serves(member, run) &&
            (!setting || (g_str_equal(setting->device, member->machine.device) &&
                          setting->threads <= CPU_COUNT(&member->machine.cpus))))
            return member;
    }
    return NULL;
}

/* The same request means the same job as before, unless that has ended and the runners that are here are of
 * another kind or have too few cores for it. Alone, this machine decides. */
static tn_status choose_setting(Run *run, Error *err) {
    Service *service = run->service;
    g_autoptr(Arena) arena = arena_new();
    StoredJob asked = job_describe(arena, &run->spec);
    int64_t id = 0;
    JobRow *earlier = NULL;
    int count = 0;
    if (service->options->has_fleet)
        TRY(db_find_submitted(service->db, &asked, &id, err));
    if (id)
        TRY(db_jobs(service->db, arena, id, &earlier, &count, err));
    const Member *runner = first_serving(run, NULL);
    if (count && (!runner || service_find_run(service, earlier->id) || first_serving(run, &earlier->setting)))
        take_setting(run, earlier->setting.device, earlier->setting.threads);
    else if (runner)
        take_setting(run, runner->machine.device, machine_default_threads(&runner->machine));
    return TN_OK;
}

static Run *find_twin(const Run *run) {
    const Setting *setting = &run->spec.setting;
    for (guint r = 0; r < run->service->runs->len; r++) {
        Run *other = run->service->runs->pdata[r];
        const Setting *theirs = &other->spec.setting;
        if (other == run || other->spec.workload->task_count != run->spec.workload->task_count ||
            theirs->threads != setting->threads || !g_str_equal(theirs->device, setting->device) ||
            !g_str_equal(theirs->target, setting->target) ||
            !g_str_equal(theirs->precision, setting->precision))
            continue;
        if (workload_equal(other->spec.workload, run->spec.workload))
            return other;
    }
    return NULL;
}

static tn_status store(Run *run, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    run->asked.trials = run->spec.trials;
    g_autoptr(cJSON) object = run->outlives ? submission_to_json(&run->asked) : NULL;
    g_autofree char *request = object ? cJSON_PrintUnformatted(object) : NULL;
    StoredSubmission submission = {request, run->asked.threads, run->asked.device ? run->asked.device : "",
                                   run->used_seconds};
    StoredJob job = job_describe(arena, &run->spec);
    JobTotals totals;
    TRY(db_submit_job(run->service->db, &job, request ? &submission : NULL, &run->id, &totals, err));
    service_forget_ending(run->service, run->id);
    run->trials_before = totals.trials_done;
    run->is_waiting = true;
    return TN_OK;
}

/* A job that is open takes the larger of two budgets, so that nobody cuts another's job short by accident. */
static tn_status merge_into(Run *twin, const Run *run, Error *err) {
    Run before = *twin;
    if (!g_str_equal(twin->asked.workload.name, run->asked.workload.name))
        twin->asked.workload.name = arena_printf(twin->arena, "%s", run->asked.workload.name);
    twin->spec.trials = MAX(twin->spec.trials, run->spec.trials);
    twin->asked.time_limit_seconds =
        twin->asked.time_limit_seconds > 0 && run->asked.time_limit_seconds > 0
            ? fmax(twin->asked.time_limit_seconds, twin->used_seconds + run->asked.time_limit_seconds)
            : 0;
    twin->is_closing = false;
    twin->outlives |= run->outlives;
    twin->is_watched |= run->is_watched;

    tn_status status = store(twin, err);
    if (status != TN_OK)
        *twin = before;
    return status;
}

tn_status service_submit(Service *service, const Submission *submission, bool outlives, int64_t *id,
                         Error *err) {
    if (service->is_stopping)
        return error_set(err, "the daemon is stopping");
    TRY(service_check_database(service, err));
    Submission full = with_defaults(submission, &service->options->defaults);
    g_autoptr(Run) run = NULL;
    if (run_new(service, &full, &run, err) != TN_OK)
        return TN_USAGE;
    run->outlives = outlives;
    run->is_watched = !outlives;
    if (!run_is_bound(run))
        TRY(choose_setting(run, err));
    Run *twin = find_twin(run);
    TRY(twin ? merge_into(twin, run, err) : store(run, err));
    const Run *job = twin ? twin : run;
    *id = job->id;
    service_log(service, "job %" G_GINT64_FORMAT " is submitted: %s for %s, %d trials", job->id,
                run->spec.workload->name, job->target.name, job->spec.trials);
    if (!twin && !fleet_count_serving(service->fleet, run) && run_has_trials_left(run)) {
        g_autofree char *need = report_waiting(run);
        service_log(service, "job %" G_GINT64_FORMAT " is %s", run->id, need);
    }
    if (!twin)
        g_ptr_array_add(service->runs, g_steal_pointer(&run));
    /* The client's reply must not say that the job waits if it can start, or has nothing left to do. */
    if (outlives)
        admission_advance(service);
    service_wake(service);
    return TN_OK;
}

static tn_status resume_job(Service *service, int64_t id, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(cJSON) object = NULL;
    g_autoptr(Run) run = NULL;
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
    TRY(run_new(service, &submission, &run, err));
    take_setting(run, row->setting.device, row->setting.threads);
    run->id = id;
    run->outlives = true;
    run->trials_before = row->trials_done;
    run->used_seconds = stored.used_seconds;
    service_log(service, "job %" G_GINT64_FORMAT " goes on: %s, after %d of %d trials", id, row->model,
                row->trials_done, run->spec.trials);
    g_ptr_array_add(service->runs, g_steal_pointer(&run));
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
        service_store_ending(service, ids[j], JOB_FAILED, true, err->message);
    }
    service_wake(service);
    return TN_OK;
}

tn_status service_cancel(Service *service, int64_t id, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    JobReport job;
    TRY(service_job(service, arena, id, &job, err));
    Run *run = service_find_run(service, job.id);
    if (run)
        run_end(run, JOB_CANCELLED);
    else if (!job.has_ended) /* if the process that has it is alive, it will see this */
        TRY(db_end_job(service->db, job.id, job_end_name(JOB_CANCELLED), "", true, err));
    return TN_OK;
}

static tn_status store_binding(Run *run, Error *err) {
    Service *service = run->service;
    int64_t first_id = run->id;
    bool is_bound = false;
    TRY(db_bind_job(service->db, run->id, &run->spec.setting, &is_bound, err));
    if (is_bound)
        return TN_OK;
    Run *twin = find_twin(run);
    TRY(twin ? merge_into(twin, run, err) : store(run, err));
    int64_t id = twin ? twin->id : run->id;
    TRY(db_join_job(service->db, first_id, id, err));
    service_log(service, "job %" G_GINT64_FORMAT " turns out to be job %" G_GINT64_FORMAT, first_id, id);
    if (twin)
        service_retire(service, run);
    return TN_OK;
}

static tn_status bind_to(Run *run, const Member *runner, Error *err) {
    Setting before = run->spec.setting;
    take_setting(run, runner->machine.device, machine_default_threads(&runner->machine));
    tn_status status = store_binding(run, err);
    if (status != TN_OK)
        run->spec.setting = before;
    return status;
}

/* A newcomer is level with the least served, so that it neither waits for the others nor shuts them out. */
static void start(Run *run) {
    const GPtrArray *runs = run->service->runs;
    double least_ms = INFINITY;
    for (guint r = 0; r < runs->len; r++) {
        const Run *other = runs->pdata[r];
        if (other->job && !other->is_waiting)
            least_ms = fmin(least_ms, other->served_ms);
    }
    run->served_ms = isfinite(least_ms) ? least_ms : 0;
    run_start(run);
}

static bool is_employed(const Service *service, Member *member) {
    for (guint r = 0; r < service->runs->len; r++) {
        const Run *run = service->runs->pdata[r];
        if (run->job && member_suits(member, run))
            return true;
    }
    return false;
}

/* The limit on running jobs gives way, or a queue for one device would leave every other idle. */
static bool has_unemployed_runner(const Run *run) {
    const GPtrArray *members = run->service->fleet->members;
    for (guint m = 0; m < members->len; m++)
        if (member_serves(members->pdata[m], run) && !is_employed(run->service, members->pdata[m]))
            return true;
    return false;
}

/* Starts the run if its turn has come, and counts it in `*running`. */
static void admit(Run *run, int *running) {
    const Member *runner = first_serving(run, NULL);
    Error err;
    if (runner && !run_is_bound(run) && !run_has_stored(run, bind_to(run, runner, &err), &err))
        return;

    bool has_turn = runner && (*running < MAX_RUNNING_JOBS || has_unemployed_runner(run));
    if (has_turn && run_obeys_cancellation(run))
        return;

    bool is_spent = !run_has_trials_left(run);
    if (run_is_bound(run) && (is_spent || has_turn)) {
        start(run);
        *running += !is_spent;
    }
}

void admission_advance(Service *service) {
    g_autoptr(GPtrArray) runs = g_ptr_array_copy(service->runs, NULL, NULL);
    int running = 0;
    for (guint r = 0; r < runs->len; r++)
        running += ((Run *)runs->pdata[r])->job && first_serving(runs->pdata[r], NULL);

    for (guint r = 0; r < runs->len; r++) {
        Run *run = runs->pdata[r];
        if (!run->job && !service_is_locked_out(service))
            admit(run, &running);

        /* Until its job is open, nobody knows whether the whole model is still to be timed. */
        bool is_held_back = !run->job && service_is_locked_out(service);
        if (!is_held_back && !run_has_work_left(run))
            run_end(run, JOB_DONE);
        else if (run_is_out_of_time(run))
            run_end(run, JOB_OUT_OF_TIME);
    }
}
