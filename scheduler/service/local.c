/* The measuring runs on a background thread, which passes each result to the loop through a mailbox. It then
 * waits until the result is stored, because the storing would disturb the next timing. */
#include "scheduler/service/local.h"

#include "scheduler/service/background_thread.h"

#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    uv_async_t signal;
    GMutex lock;
    GCond emptied;
    int64_t trial;
    const Measurement *result; /* null when empty */
} Mailbox;

struct LocalRunner {
    Fleet *fleet;
    FleetRunner *fleet_runner; /* null once it is closed */
    WorkerOptions workers;
    Runner *runner;
    BackgroundThread timing;
    Mailbox mailbox;
    bool is_postponed; /* the result in the mailbox waits for the database */
    int64_t lease;
    GBytes *bundle;
};

static void post_result(void *context, int64_t trial, const Measurement *result) {
    Mailbox *mailbox = context;
    g_mutex_lock(&mailbox->lock);
    mailbox->trial = trial;
    mailbox->result = result;
    uv_async_send(&mailbox->signal);
    while (mailbox->result)
        g_cond_wait(&mailbox->emptied, &mailbox->lock);
    g_mutex_unlock(&mailbox->lock);
}

static void on_mail(uv_async_t *handle) {
    LocalRunner *local = handle->data;
    Mailbox *mailbox = &local->mailbox;
    g_mutex_lock(&mailbox->lock);
    local->is_postponed = mailbox->result && local->fleet_runner &&
                          fleet_report(local->fleet, local->fleet_runner, local->lease, mailbox->trial,
                                       mailbox->result, &(Error){0}) == RESULT_POSTPONED;
    if (!local->is_postponed) {
        mailbox->result = NULL;
        g_cond_signal(&mailbox->emptied);
    }
    g_mutex_unlock(&mailbox->lock);
}

static tn_status measure(void *context, Error *err) {
    LocalRunner *local = context;
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle;
    TRY(bundle_decode(arena, local->bundle, &bundle, err));
    return runner_measure(local->runner, &bundle, post_result, &local->mailbox, err);
}

/* A callback must not call the fleet, so this one does nothing, and local_advance finds the lease later. */
static void on_grant(void *context, const LeaseGrant *grant) {
    (void)context;
    (void)grant;
}

static void on_measured(void *context) {
    LocalRunner *local = context;
    g_clear_pointer(&local->bundle, g_bytes_unref);
    eventfd_read(local->workers.cancel_fd, &(eventfd_t){0});
    if (!local->fleet_runner) {
        uv_close((uv_handle_t *)&local->mailbox.signal, NULL);
        return;
    }

    fleet_end_lease(local->fleet, local->fleet_runner, local->lease,
                    local->timing.status == TN_OK ? NULL : local->timing.error.message);
    fleet_ask(local->fleet, local->fleet_runner, on_grant, NULL);
}

tn_status local_new(Service *service, LocalRunner **result, Error *err) {
    FleetRunner *fleet_runner = NULL;
    TRY(fleet_join(service->fleet, service->options->local, &fleet_runner, err));
    fleet_runner->is_local = true;

    LocalRunner *local = *result = g_new0(LocalRunner, 1);
    *local = (LocalRunner){
        service->fleet,
        fleet_runner,
        {service->options->worker_program, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), WORKER_PATIENCE_MS},
        .timing = {measure, on_measured, .context = local}};
    background_init(&local->timing, service->loop);
    uv_async_init(service->loop, &local->mailbox.signal, on_mail);
    local->mailbox.signal.data = local;

    fleet_ask(local->fleet, fleet_runner, on_grant, NULL);
    return TN_OK;
}

static void report_again(LocalRunner *local) {
    if (local->is_postponed)
        uv_async_send(&local->mailbox.signal);
}

void local_advance(LocalRunner *local) {
    report_again(local);

    int64_t lease = fleet_runner_lease(local->fleet_runner);
    if (background_is_running(&local->timing)) {
        if (lease != local->lease)
            eventfd_write(local->workers.cancel_fd, 1);
    } else if (lease) {
        local->lease = lease;
        local->bundle = fleet_runner_bundle(local->fleet_runner, lease);
        local->runner = local->runner ? local->runner : runner_new(&local->workers);
        background_start(&local->timing);
    } else if (!local->fleet_runner->request.callback) {
        fleet_ask(local->fleet, local->fleet_runner, on_grant, NULL);
    }
}

void local_trim(LocalRunner *local) {
    if (!background_is_running(&local->timing))
        g_clear_pointer(&local->runner, runner_free);
}

void local_close(LocalRunner *local) {
    local->fleet_runner = NULL;
    report_again(local);
    eventfd_write(local->workers.cancel_fd, 1);
    if (!background_is_running(&local->timing))
        uv_close((uv_handle_t *)&local->mailbox.signal, NULL);
    background_close(&local->timing);
}

void local_free(LocalRunner *local) {
    local_trim(local);
    close(local->workers.cancel_fd);
    g_free(local);
}
