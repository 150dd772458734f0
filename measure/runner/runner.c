/* The worker gets one request for each candidate, so that a crash or a hang has one suspect. A candidate that
 * failed may have damaged the process, so it is always replaced, and the leader is seated in the new one. */
#include "measure/runner/runner.h"

#include "measure/bundle/probes.h"
#include "measure/runner/requests.h"

#include <string.h>

enum { SEATING_ATTEMPTS = 2 }; /* one mishap must not cost a task its best schedule */

/* What a request may take, on top of the worker's patience. Each is some ten times the usual. */
static const double LOAD_MS = 20000, MS_PER_BYTE = 4e-5, SCALAR_MS_PER_FLOP = 5e-5,
                    LEADER_RUNS_PER_TRIAL = 150, RUNS_PER_TURN = 20, MIN_TURN_MS = 100;

struct Runner {
    Worker *worker;
};

/* The parent's view of one bundle. */
typedef struct {
    Worker *worker;
    const Bundle *bundle;
    GBytes *encoded;
    double memory_ms; /* allowed for filling, packing and comparing */
    bool is_loaded;
    int leader; /* -1 for none */
    double leader_ms, leader_comparable_ms;
} Session;

static Session session_new(const Runner *runner, const Bundle *bundle) {
    Session session = {
        .worker = runner->worker, .bundle = bundle, .encoded = bundle_encode(bundle), .leader = -1};
    for (int b = 0; b < bundle->buffer_count; b++)
        session.memory_ms += MS_PER_BYTE * (double)bundle_buffer_bytes(&bundle->buffers[b]);
    session.memory_ms *= 1 + probes_count_draws(bundle);
    return session;
}

static void session_clear(Session *session) {
    g_bytes_unref(session->encoded);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

Runner *runner_new(const WorkerOptions *options) {
    Runner *runner = g_new0(Runner, 1);
    runner->worker = worker_new(options, RUNNER_ROLE);
    worker_limit_replies(runner->worker, sizeof(Measurement));
    return runner;
}

void runner_free(Runner *runner) {
    worker_free(runner->worker);
    g_free(runner);
}

void runner_use_forker(Runner *runner, Forker *forker) {
    worker_use_forker(runner->worker, forker);
}

tn_status runner_start(Runner *runner, bool *is_confined, Error *err) {
    g_autoptr(GBytes) reply = NULL;
    TRY(worker_status(worker_call(runner->worker, REQUEST_START, NULL, LOAD_MS, &reply, err)));
    *is_confined = g_bytes_get_size(reply) > 0;
    return TN_OK;
}

static tn_status load(Session *session, Error *err) {
    g_autoptr(GBytes) reply = NULL;
    WorkerResult result = worker_call(session->worker, REQUEST_LOAD, session->encoded,
                                      LOAD_MS + session->memory_ms, &reply, err);
    session->is_loaded = result == WORKER_ANSWERED;
    if (result == WORKER_CRASHED || result == WORKER_HUNG)
        error_prefix(err, "cannot load the candidates' code");
    if (!session->is_loaded)
        worker_stop(session->worker);
    return worker_status(result);
}

/* The worker shares its memory with the candidates, so its reply may be anything. */
static bool read_measurement(GBytes *reply, int index, Measurement *measurement) {
    size_t size = sizeof *measurement;
    const unsigned char *bytes = g_bytes_get_region(reply, size, (size_t)index * size, 1);
    if (!bytes || bytes[offsetof(Measurement, is_cold)] > 1 || bytes[offsetof(Measurement, timing.leads)] > 1)
        return false;
    memcpy(measurement, bytes, size);
    measurement->error[sizeof measurement->error - 1] = '\0';
    return measurement->outcome == OUTCOME_WRONG_RESULT ||
           (measurement->outcome == OUTCOME_OK && measurement->timing.latency_ms > 0);
}

static WorkerResult ask(const Session *session, int kind, int index, GBytes **reply, Error *err) {
    g_autoptr(GBytes) request = g_bytes_new(&index, sizeof index);
    double run_ms = session->leader_ms > 0 ? LEADER_RUNS_PER_TRIAL * session->leader_ms
                                           : SCALAR_MS_PER_FLOP * session->bundle->flops;
    return worker_call(session->worker, kind, request, session->memory_ms + run_ms, reply, err);
}

static tn_status run_trial(Session *session, int candidate, Measurement *measurement, Error *err) {
    g_autoptr(GBytes) reply = NULL;
    WorkerResult result = ask(session, REQUEST_TRIAL, candidate, &reply, err);
    if (result == WORKER_CANCELLED || result == WORKER_UNAVAILABLE)
        return worker_status(result);
    if (result != WORKER_ANSWERED || !read_measurement(reply, 0, measurement)) {
        if (result == WORKER_ANSWERED)
            error_format(err, "the worker's reply is damaged");
        *measurement = (Measurement){.outcome = result == WORKER_HUNG ? OUTCOME_TIMEOUT : OUTCOME_CRASH};
        g_strlcpy(measurement->error, err->message, sizeof measurement->error);
    }
    if (measurement->outcome != OUTCOME_OK) {
        worker_stop(session->worker);
        session->is_loaded = false;
    }
    return TN_OK;
}

/* A leader that keeps failing loses its place to the next candidate that works. */
static tn_status make_ready(Session *session, Error *err) {
    for (int attempt = 0; !session->is_loaded; attempt++) {
        TRY(load(session, err));
        if (attempt == SEATING_ATTEMPTS)
            session->leader = -1;
        if (session->leader < 0)
            break;
        Measurement seated;
        TRY(run_trial(session, session->leader, &seated, err));
        session->leader_ms = seated.timing.latency_ms;
    }
    return TN_OK;
}

static tn_status hold_contest(Session *session, MeasurementSink *sink, void *context, Error *err) {
    const Bundle *bundle = session->bundle;
    const Contest *contest = &bundle->contest;
    double allowed_ms =
        contest->rounds * contest->lineup_count * (RUNS_PER_TURN * contest->expected_ms + MIN_TURN_MS);
    for (Area area = 0; area < AREA_COUNT; area++)
        allowed_ms += MS_PER_BYTE * (double)contest->area_bytes[area];
    g_autoptr(GBytes) reply = NULL;
    TRY(load(session, err));
    worker_limit_replies(session->worker, (size_t)bundle->candidate_count * sizeof(Measurement));
    TRY(worker_status(worker_call(session->worker, REQUEST_CONTEST, NULL, allowed_ms, &reply, err)));
    for (int c = 0; c < bundle->candidate_count; c++) {
        Measurement measurement;
        if (!read_measurement(reply, c, &measurement))
            return error_set(err, "the worker's reply is damaged");
        sink(context, bundle->candidates[c].id, &measurement);
    }
    return TN_OK;
}

tn_status runner_measure(Runner *runner, const Bundle *bundle, MeasurementSink *sink, void *context,
                         Error *err) {
    g_auto(Session) session = session_new(runner, bundle);
    if (bundle->contest.lineup_count)
        return hold_contest(&session, sink, context, err);
    bool has_incumbent = bundle->incumbent_ms > 0;
    session.leader = has_incumbent ? 0 : -1;
    session.leader_comparable_ms = bundle->incumbent_ms;
    for (int c = has_incumbent; c < bundle->candidate_count; c++) {
        Measurement measurement;
        TRY(make_ready(&session, err));
        TRY(run_trial(&session, c, &measurement, err));
        const Timing *timing = &measurement.timing;
        measurement.comparable_ms =
            timing->ratio > 0 ? timing->ratio * session.leader_comparable_ms : timing->latency_ms;
        if (timing->leads) {
            session.leader = c;
            session.leader_ms = timing->latency_ms;
            session.leader_comparable_ms = measurement.comparable_ms;
        }
        sink(context, bundle->candidates[c].id, &measurement);
    }
    return TN_OK;
}

tn_status runner_compute(Runner *runner, Arena *arena, Bundle *bundle, Error *err) {
    g_auto(Session) session = session_new(runner, bundle);
    g_autoptr(GBytes) done = NULL;
    TRY(load(&session, err));
    TRY(worker_status(ask(&session, REQUEST_RUN, 0, &done, err)));
    for (int b = 0; b < bundle->buffer_count; b++) {
        g_autoptr(GBytes) values = NULL;
        if (bundle->buffers[b].role != ROLE_OUTPUT)
            continue;
        size_t bytes = bundle_buffer_bytes(&bundle->buffers[b]);
        worker_limit_replies(runner->worker, MAX(bytes, sizeof(Measurement)));
        TRY(worker_status(ask(&session, REQUEST_BUFFER, b, &values, err)));
        if (g_bytes_get_size(values) != bytes)
            return error_set(err, "the worker's reply is damaged");
        bundle->buffers[b].expected =
            arena_copy(arena, g_bytes_get_data(values, NULL), g_bytes_get_size(values));
    }
    return TN_OK;
}
