/* A result goes to the loop, and its sender waits until it is stored: even that would disturb a timing. */
#include "scheduler/service/local.h"

#include "scheduler/service/activity.h"

#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    uv_async_t bell;
    GMutex lock;
    GCond emptied;
    int64_t trial;
    const Measurement *result; /* null when empty */
} Mailbox;

struct LocalRunner {
    Fleet *fleet;
    Member *member; /* null once it is closed */
    WorkerOptions workers;
    Runner *runner;
    Activity timing;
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
    uv_async_send(&mailbox->bell);
    while (mailbox->result)
        g_cond_wait(&mailbox->emptied, &mailbox->lock);
    g_mutex_unlock(&mailbox->lock);
}

static void on_mail(uv_async_t *handle) {
    LocalRunner *local = handle->data;
    Mailbox *mailbox = &local->mailbox;
    g_mutex_lock(&mailbox->lock);
    local->is_postponed = mailbox->result && local->member &&
                          fleet_report(local->fleet, local->member, local->lease, mailbox->trial,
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

/* local_advance sees the lease, at a time when it may call the fleet. */
static void on_offer(void *context, const Offer *offer) {
    (void)context;
    (void)offer;
}

static void on_measured(void *context) {
    LocalRunner *local = context;
    g_clear_pointer(&local->bundle, g_bytes_unref);
    eventfd_read(local->workers.cancel_fd, &(eventfd_t){0});
    if (!local->member) {
        uv_close((uv_handle_t *)&local->mailbox.bell, NULL);
        return;
    }
    fleet_end_lease(local->fleet, local->member, local->lease,
                    local->timing.status == TN_OK ? NULL : local->timing.error.message);
    fleet_ask(local->fleet, local->member, on_offer, NULL);
}

tn_status local_new(Service *service, LocalRunner **result, Error *err) {
    Member *member = NULL;
    TRY(fleet_join(service->fleet, service->options->local, &member, err));
    member->is_local = true;
    LocalRunner *local = *result = g_new0(LocalRunner, 1);
    *local = (LocalRunner){
        service->fleet,
        member,
        {service->options->worker_program, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), WORKER_PATIENCE_MS},
        .timing = {measure, on_measured, .context = local}};
    activity_init(&local->timing, service->loop);
    uv_async_init(service->loop, &local->mailbox.bell, on_mail);
    local->mailbox.bell.data = local;
    fleet_ask(local->fleet, member, on_offer, NULL);
    return TN_OK;
}

static void report_again(LocalRunner *local) {
    if (local->is_postponed)
        uv_async_send(&local->mailbox.bell);
}

void local_advance(LocalRunner *local) {
    report_again(local);

    int64_t lease = member_lease(local->member);
    if (activity_is_running(&local->timing)) {
        if (lease != local->lease)
            eventfd_write(local->workers.cancel_fd, 1);
    } else if (lease) {
        local->lease = lease;
        local->bundle = member_bundle(local->member, lease);
        local->runner = local->runner ? local->runner : runner_new(&local->workers);
        activity_start(&local->timing);
    } else if (!local->member->callback) {
        fleet_ask(local->fleet, local->member, on_offer, NULL);
    }
}

void local_rest(LocalRunner *local) {
    if (!activity_is_running(&local->timing))
        g_clear_pointer(&local->runner, runner_free);
}

void local_close(LocalRunner *local) {
    local->member = NULL;
    report_again(local);
    eventfd_write(local->workers.cancel_fd, 1);
    if (!activity_is_running(&local->timing))
        uv_close((uv_handle_t *)&local->mailbox.bell, NULL);
    activity_close(&local->timing);
}

void local_free(LocalRunner *local) {
    local_rest(local);
    close(local->workers.cancel_fd);
    g_free(local);
}
