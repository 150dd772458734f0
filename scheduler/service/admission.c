/* Admission control: which of the waiting jobs may start. Jobs that have no work or no time left end here. */
#include "scheduler/service/identity.h"

#include <math.h>

enum { MAX_RUNNING_JOBS = 16 /* each keeps its searches, cost model and references in memory */ };

/* A new job starts with the `served_ms` of the least served running job. With more it would wait for the
 * others, and with less it would shut them out. */
static void start(ActiveJob *active) {
    const GPtrArray *jobs = active->service->active_jobs;
    double least_ms = INFINITY;
    for (guint j = 0; j < jobs->len; j++) {
        const ActiveJob *other = jobs->pdata[j];
        if (other->started && !other->is_waiting)
            least_ms = fmin(least_ms, other->served_ms);
    }
    active->served_ms = isfinite(least_ms) ? least_ms : 0;
    active_job_start(active);
}

static bool suits_running_job(const Service *service, FleetRunner *runner) {
    for (guint j = 0; j < service->active_jobs->len; j++) {
        const ActiveJob *active = service->active_jobs->pdata[j];
        if (active->started && fleet_runner_suits(runner, active))
            return true;
    }
    return false;
}

/* Whether a runner that serves this job suits no running job. The job may then start beyond MAX_RUNNING_JOBS,
 * or a long queue for one device would leave the other devices idle. */
static bool has_unused_runner(const ActiveJob *active) {
    const GPtrArray *runners = active->service->fleet->runners;
    for (guint r = 0; r < runners->len; r++)
        if (fleet_runner_serves(runners->pdata[r], active) &&
            !suits_running_job(active->service, runners->pdata[r]))
            return true;
    return false;
}

/* Starts the job if its turn has come, and counts it in `*running`. A job with no trials left need not wait
 * for a turn: it is opened only to be ended, or for its whole-model selection. */
static void admit(ActiveJob *active, int *running) {
    const FleetRunner *runner = fleet_first_serving(active, NULL);
    Error err;
    if (runner && !active_job_is_bound(active) &&
        !active_job_has_stored(active, identity_bind(active, runner, &err), &err))
        return;

    bool has_turn = runner && (*running < MAX_RUNNING_JOBS || has_unused_runner(active));
    if (has_turn && active_job_end_if_cancelled(active))
        return;

    bool is_spent = !active_job_has_trials_left(active);
    if (active_job_is_bound(active) && (is_spent || has_turn)) {
        start(active);
        *running += !is_spent;
    }
}

void admission_advance(Service *service) {
    g_autoptr(GPtrArray) jobs = g_ptr_array_copy(service->active_jobs, NULL, NULL);
    int running = 0;
    for (guint j = 0; j < jobs->len; j++)
        running += ((ActiveJob *)jobs->pdata[j])->started && fleet_first_serving(jobs->pdata[j], NULL);

    for (guint j = 0; j < jobs->len; j++) {
        ActiveJob *active = jobs->pdata[j];
        if (!active->started && !service_is_locked_out(service))
            admit(active, &running);

        /* Whether whole-model selection is still due is known only once the job has started. So a job that a
         * locked database keeps from starting is not taken to be done. */
        bool is_held_back = !active->started && service_is_locked_out(service);
        if (!is_held_back && !active_job_has_work_left(active))
            active_job_end(active, JOB_DONE);
        else if (active_job_is_out_of_time(active))
            active_job_end(active, JOB_OUT_OF_TIME);
    }
}
