#include "scheduler/service/identity.h"

#include "db/submissions.h"

#include <math.h>

void identity_fill_setting(ActiveJob *active, const char *device, int threads) {
    Setting *setting = &active->spec.setting;
    setting->device = *setting->device ? setting->device : arena_printf(active->arena, "%s", device);
    setting->threads = setting->threads ? setting->threads : threads;
}

/* Repeating a submission continues the same job, so an earlier job's setting comes first. The exception is an
 * earlier job that has ended, when the runners that are here now are of another kind or have too few cores
 * for it. A service without a fleet always takes this machine's setting. */
tn_status identity_choose_setting(ActiveJob *active, Error *err) {
    Service *service = active->service;
    g_autoptr(Arena) arena = arena_new();
    StoredJob asked = job_describe(arena, &active->spec);
    int64_t id = 0;
    JobRow *earlier = NULL;
    int count = 0;
    if (service->options->has_fleet)
        TRY(db_find_submitted(service->db, &asked, &id, err));
    if (id)
        TRY(db_jobs(service->db, arena, id, &earlier, &count, err));

    const FleetRunner *runner = fleet_first_serving(active, NULL);
    if (count &&
        (!runner || service_find_job(service, earlier->id) || fleet_first_serving(active, &earlier->setting)))
        identity_fill_setting(active, earlier->setting.device, earlier->setting.threads);
    else if (runner)
        identity_fill_setting(active, runner->machine.device, machine_default_threads(&runner->machine));
    return TN_OK;
}

static ActiveJob *find_duplicate(const ActiveJob *active) {
    const Setting *setting = &active->spec.setting;
    for (guint j = 0; j < active->service->active_jobs->len; j++) {
        ActiveJob *other = active->service->active_jobs->pdata[j];
        const Setting *theirs = &other->spec.setting;
        if (other == active || other->spec.workload->task_count != active->spec.workload->task_count ||
            theirs->threads != setting->threads || !g_str_equal(theirs->device, setting->device) ||
            !g_str_equal(theirs->target, setting->target) ||
            !g_str_equal(theirs->precision, setting->precision))
            continue;
        if (workload_equal(other->spec.workload, active->spec.workload))
            return other;
    }
    return NULL;
}

static tn_status store(ActiveJob *active, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    active->asked.trials = active->spec.trials;
    g_autoptr(cJSON) object = active->outlives ? submission_to_json(&active->asked) : NULL;
    g_autofree char *request = object ? cJSON_PrintUnformatted(object) : NULL;
    StoredSubmission submission = {request, active->asked.threads,
                                   active->asked.device ? active->asked.device : "", active->used_seconds};

    StoredJob job = job_describe(arena, &active->spec);
    JobTotals totals;
    TRY(db_submit_job(active->service->db, &job, request ? &submission : NULL, &active->id, &totals, err));

    storage_forget_ending(active->service, active->id);
    active->trials_before = totals.trials_done;
    active->is_waiting = true;
    return TN_OK;
}

/* The job takes the larger of the two budgets and time limits, so that nobody cuts another's job short by
 * accident. */
static tn_status merge_into(ActiveJob *duplicate, const ActiveJob *active, Error *err) {
    ActiveJob before = *duplicate;
    if (!g_str_equal(duplicate->asked.workload.name, active->asked.workload.name))
        duplicate->asked.workload.name = arena_printf(duplicate->arena, "%s", active->asked.workload.name);
    duplicate->spec.trials = MAX(duplicate->spec.trials, active->spec.trials);
    duplicate->asked.time_limit_seconds =
        duplicate->asked.time_limit_seconds > 0 && active->asked.time_limit_seconds > 0
            ? fmax(duplicate->asked.time_limit_seconds,
                   duplicate->used_seconds + active->asked.time_limit_seconds)
            : 0;
    duplicate->is_closing = false;
    duplicate->outlives |= active->outlives;
    duplicate->is_watched |= active->is_watched;

    tn_status status = store(duplicate, err);
    if (status != TN_OK)
        *duplicate = before;
    return status;
}

tn_status identity_store(ActiveJob *active, ActiveJob **duplicate, Error *err) {
    *duplicate = find_duplicate(active);
    return *duplicate ? merge_into(*duplicate, active, err) : store(active, err);
}

static tn_status store_binding(ActiveJob *active, Error *err) {
    Service *service = active->service;
    int64_t first_id = active->id;
    bool is_bound = false;
    TRY(db_bind_job(service->db, active->id, &active->spec.setting, &is_bound, err));
    if (is_bound)
        return TN_OK;

    ActiveJob *duplicate = NULL;
    TRY(identity_store(active, &duplicate, err));
    int64_t id = duplicate ? duplicate->id : active->id;
    TRY(db_join_job(service->db, first_id, id, err));
    service_log(service, "job %" G_GINT64_FORMAT " turns out to be job %" G_GINT64_FORMAT, first_id, id);
    if (duplicate)
        service_retire(service, active);
    return TN_OK;
}

tn_status identity_bind(ActiveJob *active, const FleetRunner *runner, Error *err) {
    Setting before = active->spec.setting;
    identity_fill_setting(active, runner->machine.device, machine_default_threads(&runner->machine));
    tn_status status = store_binding(active, err);
    if (status != TN_OK)
        active->spec.setting = before;
    return status;
}
