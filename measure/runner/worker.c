/* A runner's worker process: it confines itself, and then checks and times what runner.c sends. */
#include "base/cpu.h"
#include "measure/harness/checking.h"
#include "measure/harness/model_timing.h"
#include "measure/harness/sampling.h"
#include "measure/process/confine.h"
#include "measure/runner/requests.h"
#include "measure/runner/runner.h"

#include <math.h>
#include <unistd.h>

/* A candidate that is so many times slower than another, and takes so long, will never be used, and is spared
 * the hard data. */
static const double HOPELESS_RATIO = 10, HOPELESS_MS = 5;

typedef struct {
    bool is_ready; /* for foreign code */
    bool is_confined;
    Harness harness;
    Arena *arena; /* of the bundle */
    Bundle bundle;
    bool is_loaded;
    TrialSet trials;
    Race race;
    double least_first_ms; /* of the bundle's candidates so far, in their checks */
} RunWorker;

static tn_status get_ready(RunWorker *worker, Error *err) {
    confine_drop_inheritance();
    TRY(harness_open(&worker->harness, err));
    worker->is_confined = confine_process(err) == TN_OK;
    worker->is_ready = worker->is_confined || cpu_is_emulated();
    return worker->is_ready ? TN_OK : TN_FAILED;
}

static void unload(RunWorker *worker) {
    worker->is_loaded = false;
    harness_unload(&worker->harness);
}

static tn_status serve_load(RunWorker *worker, GBytes *request, Error *err) {
    unload(worker);
    arena_free(worker->arena);
    worker->arena = arena_new();
    TRY(bundle_decode(worker->arena, request, &worker->bundle, err));

    bool is_model = bundle_is_whole_model(&worker->bundle);
    if (is_model)
        trial_set_clear(&worker->trials); /* to make room for the model's weights */
    TRY(harness_load(&worker->harness, &worker->bundle, err));
    if (!is_model)
        TRY(trial_set_load(&worker->trials, &worker->harness, err));

    worker->race = (Race){.sample = sampling_take, .context = &worker->trials, .leader = -1};
    worker->least_first_ms = INFINITY;
    worker->is_loaded = true;
    return TN_OK;
}

static tn_status check(RunWorker *worker, int candidate, TimeSample *first, Error *err) {
    TRY(checking_run(&worker->trials, candidate, worker->race.leader, first, err));
    worker->least_first_ms = fmin(worker->least_first_ms, first->ms);
    bool is_hopeless =
        !first->is_disturbed && first->ms > fmax(HOPELESS_RATIO * worker->least_first_ms, HOPELESS_MS);
    return is_hopeless ? TN_OK : checking_run_hard(&worker->trials, candidate, err);
}

static GBytes *serve_trial(RunWorker *worker, int candidate) {
    Measurement measurement = {.is_cold = trial_set_is_cold(&worker->trials)};
    Error fault;
    TimeSample first;
    if (check(worker, candidate, &first, &fault) == TN_OK) {
        measurement.timing = race_enter(&worker->race, candidate, first);
    } else {
        measurement.outcome = OUTCOME_WRONG_RESULT;
        g_strlcpy(measurement.error, fault.message, sizeof measurement.error);
    }
    return g_bytes_new(&measurement, sizeof measurement);
}

static tn_status serve_model(RunWorker *worker, GBytes **reply, Error *err) {
    int count = worker->bundle.candidate_count;
    Measurement *results = ARENA_NEW(worker->arena, Measurement, count);
    tn_status status = model_timing_run(&worker->harness, results, err);
    unload(worker); /* an idle worker should not hold a model's memory */
    TRY(status);
    *reply = g_bytes_new_static(results, (size_t)count * sizeof *results);
    return TN_OK;
}

static tn_status serve(void *context, int kind, GBytes *request, GBytes **reply, Error *err) {
    RunWorker *worker = context;
    if (!worker->is_ready)
        TRY(get_ready(worker, err));
    if (kind == REQUEST_START) {
        *reply = worker->is_confined ? g_bytes_new_static("", 1) : NULL;
        return TN_OK;
    }
    if (kind == REQUEST_LOAD)
        return serve_load(worker, request, err);
    if (!worker->is_loaded)
        return error_set(err, "the worker was ended from outside");
    if (kind == REQUEST_MODEL)
        return serve_model(worker, reply, err);
    int index = *(const int *)g_bytes_get_data(request, NULL);
    if (kind == REQUEST_RUN)
        return checking_run(&worker->trials, index, -1, &(TimeSample){0}, err);
    if (kind == REQUEST_TRIAL)
        *reply = serve_trial(worker, index);
    else
        *reply = g_bytes_new_static(worker->trials.memory.buffers[index],
                                    bundle_buffer_bytes(&worker->bundle.buffers[index]));
    return TN_OK;
}

tn_status runner_serve(Error *err) {
    RunWorker worker = {.arena = arena_new()};
    tn_status status = worker_serve("tuned-run", serve, &worker, err);
    if (worker.is_ready)
        _exit((int)status); /* exit handlers may need what is now forbidden */
    arena_free(worker.arena);
    return status;
}
