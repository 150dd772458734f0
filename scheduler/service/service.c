#include "scheduler/service/state.h"

#include "db/submissions.h"
#include "scheduler/service/lanes.h"
#include "scheduler/service/local.h"

#include <malloc.h>

/* Showing progress disturbs a timing on the same cores a little, so then it waits for this long. */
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

Run *service_find_run(const Service *service, int64_t id) {
    for (guint r = 0; r < service->runs->len; r++)
        if (((Run *)service->runs->pdata[r])->id == id)
            return service->runs->pdata[r];
    return NULL;
}

void service_retire(Service *service, Run *run) {
    run->has_ended = true;
    g_ptr_array_remove(service->runs, run);
    g_ptr_array_add(service->ended, run);
    fleet_recall(service->fleet, run);
    service_wake(service);
}

static void free_ended_runs(Service *service) {
    for (guint r = service->ended->len; r-- > 0;)
        if (!lanes_drop(service->lanes, service->ended->pdata[r]))
            g_ptr_array_remove_index(service->ended, r);
}

static void on_wake(uv_async_t *handle) {
    Service *service = handle->data;
    free_ended_runs(service);
    admission_advance(service);
    dispatch_advance(service);
    if (service->local)
        local_advance(service->local);
}

static void store_state(Run *run, bool is_waiting) {
    Error err;
    if (is_waiting == run->is_waiting)
        return;
    run->is_waiting = is_waiting;
    g_autofree char *need = is_waiting ? report_waiting(run) : NULL;
    service_log(run->service, "job %" G_GINT64_FORMAT " is %s", run->id, need ? need : "running");
    run_survives(run, db_set_job_state(run->service->db, run->id, is_waiting ? "waiting" : "running", &err),
                 &err);
}

/* Somebody who waits at a terminal means the time on the clock. A submitted job counts only the time in which
 * it has a runner and can store results. */
static void tend(Run *run, double elapsed_ms, bool does_chores) {
    Service *service = run->service;
    Error err;
    bool is_waiting = !run->job || !fleet_count_serving(service->fleet, run);
    if ((does_chores || is_waiting != run->is_waiting) && run_obeys_cancellation(run))
        return;
    store_state(run, is_waiting);
    if (run->is_watched || (!run->is_waiting && !service_is_locked_out(service)))
        run->used_seconds += elapsed_ms / 1e3;
    if (run->asked.time_limit_seconds > 0 && does_chores && run->outlives && !run->is_waiting)
        run_survives(run, db_set_used_seconds(service->db, run->id, run->used_seconds, &err), &err);
    if (!dispatch_is_timing_here(service) || machine_now_ms() - run->notified_ms > MAX_QUIET_MS)
        run_notify(run);
}

/* A daemon may be idle for weeks. */
static void rest(Service *service) {
    for (guint r = 0; r < service->runs->len; r++)
        if (!((Run *)service->runs->pdata[r])->is_waiting)
            return;
    lanes_rest(service->lanes);
    if (service->local)
        local_rest(service->local);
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
    for (guint r = service->runs->len; r-- > 0;)
        tend(service->runs->pdata[r], elapsed_ms, does_chores);
    if (does_chores)
        rest(service);
    service_wake(service);
}

static void ending_clear(void *ending) {
    g_free(((Ending *)ending)->message);
}

tn_status service_new(uv_loop_t *loop, Database *db, const ServiceOptions *options, Service **result,
                      Error *err) {
    Service *service = *result = g_new0(Service, 1);
    *service = (Service){.loop = loop,
                         .db = db,
                         .options = options,
                         .machine = machine_describe(),
                         .runs = g_ptr_array_new(),
                         .ended = g_ptr_array_new_with_free_func((GDestroyNotify)run_free),
                         .unstored = g_array_new(FALSE, FALSE, sizeof(Ending)),
                         .ticked_ms = machine_now_ms()};
    g_array_set_clear_func(service->unstored, ending_clear);
    uv_async_init(loop, &service->wake, on_wake);
    uv_timer_init(loop, &service->tick);
    service->wake.data = service->tick.data = service;
    uv_timer_start(&service->tick, on_tick, TICK_MS, TICK_MS);
    service->fleet = fleet_new(service);
    service->lanes = lanes_new(service);
    return options->local ? local_new(service, &service->local, err) : TN_OK;
}

void service_stop(Service *service) {
    if (service->is_stopping)
        return;
    service->is_stopping = true;
    while (service->runs->len)
        run_end(service->runs->pdata[0], JOB_INTERRUPTED);
    storage_store_endings(service);
    if (service->local)
        local_close(service->local);
    fleet_dismiss_all(service->fleet);
    lanes_close(service->lanes);
    uv_close((uv_handle_t *)&service->wake, NULL);
    uv_close((uv_handle_t *)&service->tick, NULL);
}

void service_free(Service *service) {
    g_clear_pointer(&service->local, local_free);
    lanes_free(service->lanes);
    fleet_free(service->fleet);
    g_ptr_array_unref(service->runs);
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
