#include "scheduler/service/lanes.h"

#include "scheduler/service/activity.h"
#include "scheduler/service/calibration.h"

#include <sys/eventfd.h>
#include <unistd.h>

enum {
    LANES = 2,
    MAX_BUILDERS = 8,        /* each holds a copy of LLVM's state */
    RUNNERS_PER_RESERVE = 4, /* a built batch ages while it waits, so few are kept ready */
};
static const double PROBE_RETRY_MS = 10000;

/* The calibration kernel for one architecture. */
typedef struct {
    Arena *arena; /* owns this */
    const char *architecture;
    enum { PROBE_WANTED, PROBE_BUILDING, PROBE_READY, PROBE_FAILED } state;
    Bundle bundle;
    const char *problem;
    double failed_ms;
} Probe;

typedef struct {
    Service *service;
    Activity activity;
    Parcel *parcel; /* or, on a lane that builds, a probe */
    Probe *probe;
    WorkerOptions workers;
    Builder *builder;
    GArray *failures; /* of candidates that did not compile */
} Lane;

struct Lanes {
    Service *service;
    Lane searches[LANES], builds[LANES];
    GPtrArray *probes;
};

static tn_status search(void *context, Error *err) {
    const Parcel *parcel = ((Lane *)context)->parcel;
    return proposer_fill(parcel->run->proposer, parcel->batch, err);
}

static void on_searched(void *context) {
    Lane *lane = context;
    Parcel *parcel = g_steal_pointer(&lane->parcel);
    parcel->run->spent.search_ms += lane->activity.elapsed_ms;
    lane->service->totals.search_ms += lane->activity.elapsed_ms;
    parcel->stage = PARCEL_SEARCHED;
    run_survives(parcel->run, lane->activity.status, &lane->activity.error);
    service_wake(lane->service);
}

static void keep_failure(void *failures, int64_t trial, const Measurement *result) {
    FailedTrial failure = {trial, "local", *result};
    g_array_append_val((GArray *)failures, failure);
}

static tn_status build(void *context, Error *err) {
    Lane *lane = context;
    BundlerTools tools = {lane->builder, &lane->workers};
    if (lane->probe)
        return calibration_build(&tools, lane->probe->arena, lane->probe->architecture, &lane->probe->bundle,
                                 err);
    Parcel *parcel = lane->parcel;
    if (!parcel->batch)
        return selection_build(parcel->run->selection, lane->builder, &parcel->bundle, err);
    return bundler_make(parcel->run->bundler, &tools, parcel->arena, &parcel->batch->order, keep_failure,
                        lane->failures, &parcel->bundle, err);
}

static void finish_parcel(Lane *lane, Parcel *parcel) {
    Run *run = parcel->run;
    run->spent.build_ms += lane->activity.elapsed_ms;
    run->served_ms += lane->activity.elapsed_ms;
    if (parcel->batch)
        run->has_reference[parcel->batch->task] |= lane->activity.status == TN_OK;

    parcel->unstored_count = (int)lane->failures->len;
    if (parcel->unstored_count)
        parcel->unstored =
            arena_copy(parcel->arena, lane->failures->data, lane->failures->len * sizeof(FailedTrial));

    if (lane->activity.status != TN_OK)
        parcel_abandon(parcel, lane->activity.error.message);
    else if (run->has_ended || parcel_drop_twins(parcel, &(Error){0}) == TN_OK)
        parcel_release(parcel);
}

static void finish_probe(const Lane *lane, Probe *probe) {
    probe->state = lane->activity.status == TN_OK ? PROBE_READY : PROBE_FAILED;
    probe->problem = arena_printf(probe->arena, "%s", lane->activity.error.message);
    probe->failed_ms = machine_now_ms();
}

static void on_built(void *context) {
    Lane *lane = context;
    eventfd_read(lane->workers.cancel_fd, &(eventfd_t){0});
    lane->service->totals.build_ms += lane->activity.elapsed_ms;
    if (lane->probe)
        finish_probe(lane, g_steal_pointer(&lane->probe));
    else
        finish_parcel(lane, g_steal_pointer(&lane->parcel));
    g_array_set_size(lane->failures, 0);
    service_wake(lane->service);
}

static void probe_free(void *probe) {
    arena_free(((Probe *)probe)->arena);
}

Lanes *lanes_new(Service *service) {
    Lanes *lanes = g_new0(Lanes, 1);
    lanes->service = service;
    lanes->probes = g_ptr_array_new_with_free_func(probe_free);
    for (int l = 0; l < LANES; l++) {
        lanes->searches[l] =
            (Lane){service, .activity = {search, on_searched, .context = &lanes->searches[l]}};
        lanes->builds[l] = (Lane){service, .activity = {build, on_built, .context = &lanes->builds[l]},
                                  .workers = {service->options->worker_program,
                                              eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), WORKER_PATIENCE_MS},
                                  .failures = g_array_new(FALSE, FALSE, sizeof(FailedTrial))};
        activity_init(&lanes->searches[l].activity, service->loop);
        activity_init(&lanes->builds[l].activity, service->loop);
    }
    return lanes;
}

void lanes_close(Lanes *lanes) {
    for (int l = 0; l < LANES; l++) {
        eventfd_write(lanes->builds[l].workers.cancel_fd, 1);
        activity_close(&lanes->searches[l].activity);
        activity_close(&lanes->builds[l].activity);
    }
}

void lanes_rest(Lanes *lanes) {
    for (Lane *lane = lanes->builds; lane < lanes->builds + LANES; lane++)
        if (!activity_is_running(&lane->activity))
            g_clear_pointer(&lane->builder, builder_free);
}

void lanes_free(Lanes *lanes) {
    lanes_rest(lanes);
    for (int l = 0; l < LANES; l++) {
        close(lanes->builds[l].workers.cancel_fd);
        g_array_unref(lanes->builds[l].failures);
    }
    g_ptr_array_unref(lanes->probes);
    g_free(lanes);
}

bool lanes_are_busy(const Lanes *lanes) {
    for (int l = 0; l < LANES; l++)
        if (activity_is_running(&lanes->searches[l].activity) ||
            activity_is_running(&lanes->builds[l].activity))
            return true;
    return false;
}

bool lanes_drop(Lanes *lanes, const Run *run) {
    bool is_used = false;
    for (int l = 0; l < LANES; l++) {
        const Parcel *searched = lanes->searches[l].parcel, *built = lanes->builds[l].parcel;
        if (built && built->run == run)
            eventfd_write(lanes->builds[l].workers.cancel_fd, 1);
        is_used |= (built && built->run == run) || (searched && searched->run == run);
    }
    return is_used;
}

static Probe *find_probe(Lanes *lanes, const char *architecture) {
    for (guint p = 0; p < lanes->probes->len; p++)
        if (g_str_equal(((Probe *)lanes->probes->pdata[p])->architecture, architecture))
            return lanes->probes->pdata[p];
    Arena *arena = arena_new();
    Probe *probe = ARENA_NEW(arena, Probe, 1);
    *probe = (Probe){arena, .architecture = arena_printf(arena, "%s", architecture)};
    g_ptr_array_add(lanes->probes, probe);
    return probe;
}

const Bundle *lanes_calibration(Lanes *lanes, const char *architecture, const char **problem) {
    Probe *probe = find_probe(lanes, architecture);
    if (probe->state == PROBE_FAILED && machine_now_ms() > probe->failed_ms + PROBE_RETRY_MS)
        probe->state = PROBE_WANTED;
    *problem = probe->state == PROBE_FAILED ? probe->problem : NULL;
    return probe->state == PROBE_READY ? &probe->bundle : NULL;
}

static Lane *free_lane(Lane lanes[]) {
    for (int l = 0; l < LANES; l++)
        if (!activity_is_running(&lanes[l].activity))
            return &lanes[l];
    return NULL;
}

static void start_build(Lane *lane) {
    if (!lane->builder)
        lane->builder = builder_new(&lane->workers, MIN(machine_cpus(), MAX_BUILDERS));
    activity_start(&lane->activity);
}

static void build_probes(Lanes *lanes) {
    Lane *lane = NULL;
    for (guint p = 0; p < lanes->probes->len && (lane = free_lane(lanes->builds)); p++) {
        Probe *probe = lanes->probes->pdata[p];
        if (probe->state != PROBE_WANTED)
            continue;
        probe->state = PROBE_BUILDING;
        lane->probe = probe;
        start_build(lane);
    }
}

static void build_next(Lanes *lanes, Run *run, int runners) {
    Lane *lane = free_lane(lanes->builds);
    if (!lane || run_count_parcels(run, PARCEL_BUILDING) ||
        run_count_parcels(run, PARCEL_READY) > runners / RUNNERS_PER_RESERVE)
        return;
    for (guint p = 0; p < run->parcels->len; p++) {
        Parcel *parcel = run->parcels->pdata[p];
        Error err;
        if (parcel->stage != PARCEL_SEARCHED)
            continue;
        if (parcel->batch && !run_survives(run, job_dispatch(run->job, parcel->batch, &err), &err))
            return;
        if (parcel->batch && !parcel->batch->order.count) {
            parcel_release(parcel);
            return;
        }
        parcel->stage = PARCEL_BUILDING;
        parcel->started_ms = machine_now_ms();
        lane->parcel = parcel;
        start_build(lane);
        return;
    }
}

static void search_next(Lanes *lanes, Run *run) {
    Lane *lane = free_lane(lanes->searches);
    if (!lane || run_count_parcels(run, PARCEL_SEARCHING) || run_count_parcels(run, PARCEL_SEARCHED))
        return;
    if ((lane->parcel = run_plan(run)))
        activity_start(&lane->activity);
}

static int compare_service(const void *a, const void *b) {
    const Run *one = *(Run *const *)a, *other = *(Run *const *)b;
    return (one->served_ms > other->served_ms) - (one->served_ms < other->served_ms);
}

void lanes_fill(Lanes *lanes) {
    build_probes(lanes);
    g_autoptr(GPtrArray) runs = g_ptr_array_copy(lanes->service->runs, NULL, NULL);
    g_ptr_array_sort(runs, compare_service);
    for (guint r = 0; r < runs->len; r++) {
        Run *run = runs->pdata[r];
        int runners = run->job ? fleet_count_serving(lanes->service->fleet, run) : 0;
        if (runners)
            build_next(lanes, run, runners);
        if (runners && !run->has_ended)
            search_next(lanes, run);
    }
}
