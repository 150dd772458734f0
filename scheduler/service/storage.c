/* The service's database when it takes no writes: another program has locked it, its disk is full, or it has
 * been deleted or replaced.
 *
 * The loop never waits for a lock. Whatever needs a write stays with its owner, who tries again: a result
 * with its runner, a submission with its client, and the rest with its job. Each tick checks whether the lock
 * is free. */
#include "scheduler/service/state.h"

#include "db/submissions.h"

static const char WAIT_IS_OVER[] = "the database is free again";

static void tell(const ServiceWatcher *watcher, const char *line) {
    if (watcher->notice)
        watcher->notice(watcher->context, line);
    else if (watcher->log)
        watcher->log(watcher->context, line);
}

tn_status service_open_database(const char *path, const ServiceWatcher *watcher, double deadline_ms,
                                Database **db, Error *err) {
    bool is_locked = false, has_waited = false;
    while (db_open_live(path, db, &is_locked, err) != TN_OK) {
        if (!is_locked || machine_now_ms() > deadline_ms)
            return TN_FAILED;
        if (!has_waited)
            tell(watcher, SERVICE_LOCKED_MESSAGE);
        has_waited = true;
        uv_sleep(TICK_MS);
    }

    if (has_waited)
        tell(watcher, WAIT_IS_OVER);
    return TN_OK;
}

bool service_is_locked_out(const Service *service) {
    return db_is_locked(service->db);
}

tn_status service_check_database(Service *service, Error *err) {
    return db_check_presence(service->db, err);
}

void storage_store_endings(Service *service) {
    while (service->unstored->len) {
        const UnstoredEnd *ending = &g_array_index(service->unstored, UnstoredEnd, 0);
        if (db_end_job(service->db, ending->job, job_end_name(ending->end), ending->message, ending->closes,
                       &(Error){0}) != TN_OK)
            return;
        g_array_remove_index(service->unstored, 0);
    }
}

void storage_add_ending(Service *service, int64_t job, JobEnd end, bool closes, const char *message) {
    UnstoredEnd ending = {job, end, closes, g_strdup(message)};
    g_array_append_val(service->unstored, ending);
    storage_store_endings(service);
}

void storage_forget_ending(Service *service, int64_t job) {
    for (guint e = service->unstored->len; e-- > 0;)
        if (g_array_index(service->unstored, UnstoredEnd, e).job == job)
            g_array_remove_index(service->unstored, e);
}

static void fail_all_jobs(Service *service, const Error *cause) {
    if (!service->has_told_of_loss)
        service_log(service, "%s; try: %s", cause->message, cause->hint);
    service->has_told_of_loss = true;

    while (service->active_jobs->len)
        active_job_survives(service->active_jobs->pdata[0], TN_FAILED, cause);
}

static void retry_work_items(ActiveJob *active) {
    for (guint i = active->work_items->len; i-- > 0 && !active->has_ended;) {
        WorkItem *item = active->work_items->pdata[i];
        if (item->stage == WORK_STORING)
            work_item_release(item);
    }
}

void storage_tick(Service *service, bool does_chores) {
    Error err;
    if (service_check_database(service, &err) != TN_OK) {
        fail_all_jobs(service, &err);
        return;
    }

    bool was_locked = service_is_locked_out(service);
    if (db_catch_up(service->db, &err) != TN_OK)
        service_log(service, "the jobs' progress is not stored: %s", err.message);
    for (guint j = service->active_jobs->len; j-- > 0 && !service_is_locked_out(service);)
        retry_work_items(service->active_jobs->pdata[j]);
    if (was_locked || does_chores)
        storage_store_endings(service);

    bool is_locked = service_is_locked_out(service);
    if (is_locked != service->has_told_of_lock)
        tell(&service->options->watcher, is_locked ? SERVICE_LOCKED_MESSAGE : WAIT_IS_OVER);
    service->has_told_of_lock = is_locked;
}
