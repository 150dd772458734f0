/* The worker gets one request for each candidate, so that a crash or a hang has one suspect. A candidate that
 * failed may have damaged the process, so it is always replaced, and the new process times the leader first.
 */
#include "measure/runner/runner.h"

#include "measure/bundle/probes.h"
#include "measure/runner/requests.h"

#include <string.h>

enum { LEADER_ATTEMPTS = 2 }; /* one mishap must not cost a task its best schedule */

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
} BundleRun;

static double model_bytes(const tuned_plan *plan) {
    double bytes = (double)(plan->memory_bytes + plan->weight_bytes);
    for (int t = 0; t < plan->input_count + plan->output_count; t++)
        bytes += (double)tuned_plan_buffers(plan)[tuned_plan_variants(plan)->first_buffer + t].bytes;
    return bytes;
}

static BundleRun bundle_run_new(const Runner *runner, const Bundle *bundle) {
    BundleRun run = {
        .worker = runner->worker, .bundle = bundle, .encoded = bundle_encode(bundle), .leader = -1};
    for (int b = 0; b < bundle->buffer_count; b++)
        run.memory_ms += MS_PER_BYTE * (double)bundle_buffer_bytes(&bundle->buffers[b]);
    run.memory_ms *= 1 + probes_count_draws(bundle);
    if (bundle_is_whole_model(bundle))
        run.memory_ms += MS_PER_BYTE * model_bytes(bundle->plan);
    return run;
}

static void bundle_run_clear(BundleRun *run) {
    g_bytes_unref(run->encoded);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BundleRun, bundle_run_clear)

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

static tn_status load(BundleRun *run, Error *err) {
    g_autoptr(GBytes) reply = NULL;
    WorkerResult result =
        worker_call(run->worker, REQUEST_LOAD, run->encoded, LOAD_MS + run->memory_ms, &reply, err);
    run->is_loaded = result == WORKER_ANSWERED;
    if (result == WORKER_CRASHED || result == WORKER_HUNG)
        error_prefix(err, "cannot load the candidates' code");
    if (!run->is_loaded)
        worker_stop(run->worker);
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

static WorkerResult ask(const BundleRun *run, int kind, int index, GBytes **reply, Error *err) {
    g_autoptr(GBytes) request = g_bytes_new(&index, sizeof index);
    double run_ms =
        run->leader_ms > 0 ? LEADER_RUNS_PER_TRIAL * run->leader_ms : SCALAR_MS_PER_FLOP * run->bundle->flops;
    return worker_call(run->worker, kind, request, run->memory_ms + run_ms, reply, err);
}

static tn_status run_trial(BundleRun *run, int candidate, Measurement *measurement, Error *err) {
    g_autoptr(GBytes) reply = NULL;
    WorkerResult result = ask(run, REQUEST_TRIAL, candidate, &reply, err);
    if (result == WORKER_CANCELLED || result == WORKER_UNAVAILABLE)
        return worker_status(result);
    if (result != WORKER_ANSWERED || !read_measurement(reply, 0, measurement)) {
        if (result == WORKER_ANSWERED)
            error_format(err, "the worker's reply is damaged");
        *measurement = (Measurement){.outcome = result == WORKER_HUNG ? OUTCOME_TIMEOUT : OUTCOME_CRASH};
        g_strlcpy(measurement->error, err->message, sizeof measurement->error);
    }
    if (measurement->outcome != OUTCOME_OK) {
        worker_stop(run->worker);
        run->is_loaded = false;
    }
    return TN_OK;
}

/* A leader that keeps failing loses its place to the next candidate that works. */
static tn_status make_ready(BundleRun *run, Error *err) {
    for (int attempt = 0; !run->is_loaded; attempt++) {
        TRY(load(run, err));
        if (attempt == LEADER_ATTEMPTS)
            run->leader = -1;
        if (run->leader < 0)
            break;
        Measurement again;
        TRY(run_trial(run, run->leader, &again, err));
        run->leader_ms = again.timing.latency_ms;
    }
    return TN_OK;
}

static tn_status time_model(BundleRun *run, MeasurementSink *sink, void *context, Error *err) {
    const Bundle *bundle = run->bundle;
    double turn_ms = RUNS_PER_TURN * bundle->model.expected_ms + MIN_TURN_MS;
    double allowed_ms = bundle->model.rounds * bundle->plan->variant_count * turn_ms + run->memory_ms;
    g_autoptr(GBytes) reply = NULL;
    TRY(load(run, err));
    worker_limit_replies(run->worker, (size_t)bundle->candidate_count * sizeof(Measurement));
    TRY(worker_status(worker_call(run->worker, REQUEST_MODEL, NULL, allowed_ms, &reply, err)));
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
    g_auto(BundleRun) run = bundle_run_new(runner, bundle);
    if (bundle_is_whole_model(bundle))
        return time_model(&run, sink, context, err);
    bool has_incumbent = bundle->incumbent_ms > 0;
    run.leader = has_incumbent ? 0 : -1;
    run.leader_comparable_ms = bundle->incumbent_ms;
    for (int c = has_incumbent; c < bundle->candidate_count; c++) {
        Measurement measurement;
        TRY(make_ready(&run, err));
        TRY(run_trial(&run, c, &measurement, err));
        const Timing *timing = &measurement.timing;
        measurement.comparable_ms =
            timing->ratio > 0 ? timing->ratio * run.leader_comparable_ms : timing->latency_ms;
        if (timing->leads) {
            run.leader = c;
            run.leader_ms = timing->latency_ms;
            run.leader_comparable_ms = measurement.comparable_ms;
        }
        sink(context, bundle->candidates[c].id, &measurement);
    }
    return TN_OK;
}

tn_status runner_compute(Runner *runner, Arena *arena, Bundle *bundle, Error *err) {
    g_auto(BundleRun) run = bundle_run_new(runner, bundle);
    g_autoptr(GBytes) done = NULL;
    TRY(load(&run, err));
    TRY(worker_status(ask(&run, REQUEST_RUN, 0, &done, err)));
    for (int b = 0; b < bundle->buffer_count; b++) {
        g_autoptr(GBytes) values = NULL;
        if (bundle->buffers[b].role != ROLE_OUTPUT)
            continue;
        size_t bytes = bundle_buffer_bytes(&bundle->buffers[b]);
        worker_limit_replies(runner->worker, MAX(bytes, sizeof(Measurement)));
        TRY(worker_status(ask(&run, REQUEST_BUFFER, b, &values, err)));
        if (g_bytes_get_size(values) != bytes)
            return error_set(err, "the worker's reply is damaged");
        bundle->buffers[b].expected =
            arena_copy(arena, g_bytes_get_data(values, NULL), g_bytes_get_size(values));
    }
    return TN_OK;
}
