/* While the caller's thread measures, another sends heartbeats. Whichever learns that the lease is over makes
 * over_fd readable, which ends all that either is waiting for. */
#include "rpc/lease.h"

#include "rpc/protocol.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { HTTP_CONFLICT = 409, HTTP_GONE = 410 };
static const double RETRY_SECONDS = 0.25, MIN_SILENCE_SECONDS = 5;
/* A request is retried for this many heartbeat intervals, which is well beyond the silence after which a
 * daemon forgets a runner. */
static const double HEARTBEATS_OF_OUTAGE = 10;
/* The request that ends a lease is retried only briefly, since asking for the next lease also ends this
 * one. */
static const double END_OUTAGE_SECONDS = 2;

typedef struct {
    const JoinedRunner *joined;
    const LeaseOffer *offer;
    double outage_seconds; /* for which a request is tried again */
    LeaseTally tally;
    tn_status status; /* of the first result that was not taken */
    Error error;
} HeldLease;

tn_status lease_read_offer(Arena *arena, const cJSON *object, LeaseOffer *offer, Error *err) {
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, "trials");
    int64_t *trials = ARENA_NEW(arena, int64_t, cJSON_GetArraySize(list));
    *offer =
        (LeaseOffer){.is_calibration = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(object, "calibration")),
                     .trials = trials};
    TRY(protocol_read_id(cJSON_GetObjectItemCaseSensitive(object, "lease"), "lease", &offer->id, err));
    if (!cJSON_IsArray(list))
        return error_set(err, "\"trials\" must be given, as an array");
    for (const cJSON *item = list->child; item; item = item->next)
        TRY(protocol_read_id(item, "trials", &trials[offer->trial_count++], err));
    return TN_OK;
}

bool joined_runner_sleep(const JoinedRunner *joined, double seconds) {
    return TEMP_FAILURE_RETRY(
               poll(&(struct pollfd){joined->cancel_fd, POLLIN, 0}, 1, (int)ceil(1e3 * seconds))) == 0;
}

static double silence_seconds(const JoinedRunner *joined) {
    return fmax(2 * joined->heartbeat_seconds, MIN_SILENCE_SECONDS);
}

static bool says_lease_is_gone(const Client *client) {
    return client_status(client) == HTTP_CONFLICT || client_status(client) == HTTP_GONE;
}

static void *keep_alive(void *context) {
    const HeldLease *lease = context;
    const JoinedRunner *joined = lease->joined;
    g_autofree char *path = g_strconcat(joined->path, "/heartbeat", NULL);
    Request request = {"POST", path, NULL, silence_seconds(joined)};
    while (joined_runner_sleep(joined, joined->heartbeat_seconds)) {
        g_autoptr(cJSON) reply = NULL;
        Error ignored;
        int64_t held = 0;
        bool is_answered = client_json(joined->heartbeat_client, &request, &reply, &ignored) == TN_OK &&
                           protocol_read_id(cJSON_GetObjectItemCaseSensitive(reply, "lease"), "lease", &held,
                                            &ignored) == TN_OK;
        if (is_answered ? held != lease->offer->id : says_lease_is_gone(joined->heartbeat_client))
            eventfd_write(joined->over_fd, 1);
    }
    return NULL;
}

/* Posts `body`, or else gets `*bytes`. A lease's requests are idempotent, so they are retried through an
 * outage. */
static tn_status call(const HeldLease *lease, const char *route, const cJSON *body, GBytes **bytes,
                      Error *err) {
    const JoinedRunner *joined = lease->joined;
    g_autofree char *path =
        g_strdup_printf("%s/leases/%" G_GINT64_FORMAT "/%s", joined->path, lease->offer->id, route);
    Request request = {body ? "POST" : "GET", path, body, silence_seconds(joined)};
    double last_try_ms = machine_now_ms() + 1e3 * lease->outage_seconds;
    for (;;) {
        g_autoptr(cJSON) reply = NULL;
        tn_status status = body ? client_json(joined->client, &request, &reply, err)
                                : client_bytes(joined->client, &request, bytes, err);
        if (status != TN_FAILED)
            return status;
        if (!client_may_retry(joined->client))
            return says_lease_is_gone(joined->client) ? TN_INTERRUPTED : TN_FAILED;
        if (client_is_postponed(joined->client)) /* waiting for a lock is no outage, however long */
            last_try_ms = machine_now_ms() + 1e3 * lease->outage_seconds;
        if (machine_now_ms() > last_try_ms || !joined_runner_sleep(joined, RETRY_SECONDS))
            return TN_INTERRUPTED;
    }
}

static void report(void *context, int64_t trial, const Measurement *measurement) {
    HeldLease *lease = context;
    if (lease->status != TN_OK)
        return;
    g_autoptr(cJSON) result = protocol_write_result(trial, measurement);
    lease->status = call(lease, "results", result, NULL, &lease->error);
    if (lease->status == TN_OK)
        lease->tally.results++;
    else
        eventfd_write(lease->joined->over_fd, 1);
}

static tn_status fetch_bundle(const HeldLease *lease, Arena *arena, Bundle *bundle, Error *err) {
    const LeaseOffer *offer = lease->offer;
    g_autoptr(GBytes) bytes = NULL;
    TRY(call(lease, "bundle", NULL, &bytes, err));
    TRY(bundle_decode(arena, bytes, bundle, err));

    if (bundle->plan->threads > lease->joined->cores)
        return error_set(err, "the bundle needs %d threads, and this runner has cores for %d",
                         bundle->plan->threads, lease->joined->cores);

    int first = bundle->incumbent_ms > 0;
    if (bundle->candidate_count - first != offer->trial_count)
        return error_set(err, "the bundle holds %d trials, and its lease names %d",
                         bundle->candidate_count - first, offer->trial_count);
    for (int t = 0; t < offer->trial_count; t++)
        bundle->candidates[first + t].id = offer->trials[t];
    return TN_OK;
}

static tn_status measure(HeldLease *lease, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle;
    TRY(fetch_bundle(lease, arena, &bundle, err));
    tn_status status = runner_measure(lease->joined->runner, &bundle, report, lease, err);
    lease->tally.trials = bundle_is_whole_model(&bundle) ? 0 : lease->tally.results;
    if (lease->status == TN_OK)
        return status;
    *err = lease->error;
    return lease->status;
}

static void end(HeldLease *lease, const char *failure) {
    g_autoptr(cJSON) body = cJSON_CreateObject();
    g_autofree char *valid = failure ? g_utf8_make_valid(failure, -1) : NULL;
    if (valid)
        cJSON_AddStringToObject(body, "error", valid);
    lease->outage_seconds = END_OUTAGE_SECONDS;
    call(lease, "end", body, NULL, &(Error){0});
}

tn_status lease_serve(const JoinedRunner *joined, const LeaseOffer *offer, LeaseTally *tally, Error *err) {
    HeldLease lease = {
        .joined = joined, .offer = offer, .outage_seconds = HEARTBEATS_OF_OUTAGE * joined->heartbeat_seconds};
    GThread *heartbeat = g_thread_new("heartbeat", keep_alive, &lease);
    tn_status status = measure(&lease, err);
    eventfd_write(joined->over_fd, 1);
    g_thread_join(heartbeat);
    eventfd_read(joined->over_fd, &(eventfd_t){0});

    if (status != TN_INTERRUPTED)
        end(&lease, status == TN_OK ? NULL : err->message);
    *tally = lease.tally;
    return status;
}
