/* A runner's worker process: it confines itself, and then checks and times what runner.c sends. */
#include "base/cpu.h"
#include "measure/harness/contest.h"
#include "measure/process/confine.h"
#include "measure/runner/requests.h"
#include "measure/runner/runner.h"

#include <math.h>
#include <unistd.h>

/* A candidate that is so many times slower than another, and takes so long, will never be used, and is spared
 * the hard data. */
static const double HOPELESS_RATIO = 10, HOPELESS_MS = 5;

typedef struct {
    Rig *rig; /* null until the process is ready for foreign code */
    bool is_confined;
    Arena *arena;
    Bundle bundle;
    bool is_loaded;
    Race race;
    double least_first_ms; /* of the bundle's candidates so far, in their checks */
} Server;

static tn_status get_ready(Server *server, Error *err) {
    g_autoptr(Rig) rig = NULL;
    confine_drop_inheritance();
    TRY(rig_new(&rig, err));
    server->is_confined = confine_process(err) == TN_OK;
    if (!server->is_confined && !cpu_is_emulated())
        return TN_FAILED;
    server->rig = g_steal_pointer(&rig);
    return TN_OK;
}

static tn_status serve_load(Server *server, GBytes *request, Error *err) {
    server->is_loaded = false;
    arena_free(server->arena);
    server->arena = arena_new();
    TRY(bundle_decode(server->arena, request, &server->bundle, err));
    TRY(rig_load(server->rig, &server->bundle, err));
    server->race = (Race){.sample = rig_sample, .context = server->rig, .leader = -1};
    server->least_first_ms = INFINITY;
    server->is_loaded = true;
    return TN_OK;
}

static tn_status check(Server *server, int candidate, Sample *first, Error *err) {
    TRY(rig_check(server->rig, candidate, server->race.leader, first, err));
    server->least_first_ms = fmin(server->least_first_ms, first->ms);
    bool is_hopeless =
        !first->is_disturbed && first->ms > fmax(HOPELESS_RATIO * server->least_first_ms, HOPELESS_MS);
    return is_hopeless ? TN_OK : rig_check_hard(server->rig, candidate, err);
}

static GBytes *serve_trial(Server *server, int candidate) {
    Measurement measurement = {.is_cold = rig_is_cold(server->rig)};
    Error fault;
    Sample first;
    if (check(server, candidate, &first, &fault) == TN_OK) {
        measurement.timing = race_enter(&server->race, candidate, first);
    } else {
        measurement.outcome = OUTCOME_WRONG_RESULT;
        g_strlcpy(measurement.error, fault.message, sizeof measurement.error);
    }
    return g_bytes_new(&measurement, sizeof measurement);
}

static tn_status serve_contest(Server *server, GBytes **reply, Error *err) {
    int count = server->bundle.candidate_count;
    Measurement *results = ARENA_NEW(server->arena, Measurement, count);
    TRY(contest_run(server->rig, &server->bundle, results, err));
    *reply = g_bytes_new_static(results, (size_t)count * sizeof *results);
    return TN_OK;
}

static tn_status serve(void *context, int kind, GBytes *request, GBytes **reply, Error *err) {
    Server *server = context;
    if (!server->rig)
        TRY(get_ready(server, err));
    if (kind == REQUEST_START) {
        *reply = server->is_confined ? g_bytes_new_static("", 1) : NULL;
        return TN_OK;
    }
    if (kind == REQUEST_LOAD)
        return serve_load(server, request, err);
    if (!server->is_loaded)
        return error_set(err, "the worker was ended from outside");
    if (kind == REQUEST_CONTEST)
        return serve_contest(server, reply, err);
    int index = *(const int *)g_bytes_get_data(request, NULL);
    if (kind == REQUEST_RUN)
        return rig_check(server->rig, index, -1, &(Sample){0}, err);
    if (kind == REQUEST_TRIAL)
        *reply = serve_trial(server, index);
    else
        *reply = g_bytes_new_static(rig_buffer(server->rig, index),
                                    bundle_buffer_bytes(&server->bundle.buffers[index]));
    return TN_OK;
}

tn_status runner_serve(Error *err) {
    Server server = {.arena = arena_new()};
    tn_status status = worker_serve("tuned-run", serve, &server, err);
    if (server.rig)
        _exit((int)status); /* exit handlers may need what is now forbidden */
    arena_free(server.arena);
    return status;
}
