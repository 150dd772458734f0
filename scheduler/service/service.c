/* Starts and stops the service, and handles its two events: a wake-up, which starts whatever may start, and
 * the timer's tick. */
#include "scheduler/service/state.h"

#include "db/submissions.h"
#include "scheduler/service/calibration_kernel.h"
#include "scheduler/service/local.h"
#include "scheduler/service/worker_threads.h"

#include <malloc.h>

/* Showing progress disturbs a timing on the same cores a little, so during one it is shown only this
 * often. */
static const double MAX_QUIET_MS = 2000;

void service_log(const Service *service, const char *format, ...) {
    const ServiceWatcher *watcher = &service->options->watcher;
    va_list values;
    va_start(values, format);
    g_autofree char *line = g_strdup_vprintf(format, values);
    va_end(values);
    if (watcher->log)
        watcher->log(watcher->context, line);
}

void service_wake(Service *service) {
    if (!service->is_stopping)
        uv_async_send(&service->wake);
}

ActiveJob *service_find_job(const Service *service, int64_t id) {
    for (guint j = 0; j < service->active_jobs->len; j++)
        if (((ActiveJob *)service->active_jobs->pdata[j])->id == id)
            return service->active_jobs->pdata[j];
    return NULL;
}

void service_retire(Service *service, ActiveJob *active) {
    active->has_ended = true;
    g_ptr_array_remove(service->active_jobs, active);
    g_ptr_array_add(service->ended, active);
    lease_recall_all(service->fleet, active);
    service_wake(service);
}

static void free_ended_jobs(Service *service) {
    for (guint j = service->ended->len; j-- > 0;)
        if (!worker_threads_cancel(service->worker_threads, service->ended->pdata[j]))
            g_ptr_array_remove_index(service->ended, j);
}

static void on_wake(uv_async_t *handle) {
    Service *service = handle->data;
    free_ended_jobs(service);
    admission_advance(service);
    dispatch_advance(service);
    if (service->local)
        local_advance(service->local);
}

static void store_state(ActiveJob *active, bool is_waiting) {
    Error err;
    if (is_waiting == active->is_waiting)
        return;

    active->is_waiting = is_waiting;
    g_autofree char *need = is_waiting ? report_waiting(active) : NULL;
    service_log(active->service, "job %" G_GINT64_FORMAT " is %s", active->id, need ? need : "running");
    active_job_survives(
        active, db_set_job_state(active->service->db, active->id, is_waiting ? "waiting" : "running", &err),
        &err);
}

/* Brings a job's stored state and its used time up to date. A watched job has somebody waiting at a terminal,
 * so its time limit is wall-clock time. A daemon's job is charged only while it has a runner and can store
 * results. */
static void tick_job(ActiveJob *active, double elapsed_ms, bool does_chores) {
    Service *service = active->service;
    Error err;
    bool is_waiting = !active->started || !fleet_count_serving(service->fleet, active);
    if ((does_chores || is_waiting != active->is_waiting) && active_job_end_if_cancelled(active))
        return;
    store_state(active, is_waiting);

    if (active->is_watched || (!active->is_waiting && !service_is_locked_out(service)))
        active->used_seconds += elapsed_ms / 1e3;
    if (active->asked.time_limit_seconds > 0 && does_chores && active->outlives && !active->is_waiting)
        active_job_survives(active, db_set_used_seconds(service->db, active->id, active->used_seconds, &err),
                            &err);

    if (!dispatch_is_timing_here(service) || machine_now_ms() - active->notified_ms > MAX_QUIET_MS)
        active_job_notify(active);
}

/* Gives memory back if no job is running, since a daemon may be idle for weeks. */
static void trim_if_idle(Service *service) {
    for (guint j = 0; j < service->active_jobs->len; j++)
        if (!((ActiveJob *)service->active_jobs->pdata[j])->is_waiting)
            return;

    worker_threads_trim(service->worker_threads);
    if (service->local)
        local_trim(service->local);
    malloc_trim(0);
}

static void on_tick(uv_timer_t *handle) {
    Service *service = handle->data;
    bool does_chores = ++service->ticks % TICKS_PER_CHORE == 0;
    double elapsed_ms = machine_now_ms() - service->ticked_ms;
    service->ticked_ms += elapsed_ms;

    storage_tick(service, does_chores);
    fleet_tick(service->fleet, TICK_MS);
    dispatch_tick(service, TICK_MS);
    for (guint j = service->active_jobs->len; j-- > 0;)
        tick_job(service->active_jobs->pdata[j], elapsed_ms, does_chores);
    if (does_chores)
        trim_if_idle(service);
    service_wake(service);
}

static void ending_clear(void *ending) {
    g_free(((UnstoredEnd *)ending)->message);
}

tn_status service_new(uv_loop_t *loop, Database *db, const ServiceOptions *options, Service **result,
                      Error *err) {
    Service *service = *result = g_new0(Service, 1);
    *service = (Service){.loop = loop,
                         .db = db,
                         .options = options,
                         .machine = machine_describe(),
                         .active_jobs = g_ptr_array_new(),
                         .ended = g_ptr_array_new_with_free_func((GDestroyNotify)active_job_free),
                         .unstored = g_array_new(FALSE, FALSE, sizeof(UnstoredEnd)),
                         .ticked_ms = machine_now_ms()};
    g_array_set_clear_func(service->unstored, ending_clear);

    uv_async_init(loop, &service->wake, on_wake);
    uv_timer_init(loop, &service->tick);
    service->wake.data = service->tick.data = service;
    uv_timer_start(&service->tick, on_tick, TICK_MS, TICK_MS);

    service->fleet = fleet_new(service);
    service->calibration_kernels = calibration_kernels_new();
    service->worker_threads = worker_threads_new(service);
    return options->local ? local_new(service, &service->local, err) : TN_OK;
}

void service_stop(Service *service) {
    if (service->is_stopping)
        return;
    service->is_stopping = true;

    while (service->active_jobs->len)
        active_job_end(service->active_jobs->pdata[0], JOB_INTERRUPTED);
    storage_store_endings(service);

    if (service->local)
        local_close(service->local);
    fleet_dismiss_all(service->fleet);
    worker_threads_close(service->worker_threads);
    uv_close((uv_handle_t *)&service->wake, NULL);
    uv_close((uv_handle_t *)&service->tick, NULL);
}

void service_free(Service *service) {
    g_clear_pointer(&service->local, local_free);
    worker_threads_free(service->worker_threads);
    g_ptr_array_unref(service->calibration_kernels);
    fleet_free(service->fleet);
    g_ptr_array_unref(service->active_jobs);
    g_ptr_array_unref(service->ended);
    g_array_unref(service->unstored);
    g_free(service);
}

const ServiceTotals *service_totals(const Service *service) {
    return &service->totals;
}

Fleet *service_fleet(Service *service) {
    return service->fleet;
}
