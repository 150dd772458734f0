/* A fixture with a service whose runners the test plays, and whose timeouts the test triggers. Batches are
 * really searched for and built. */
#pragma once

#include "db/submissions.h"
#include "scheduler/service/state.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"
#include "tests/scheduler/tasks.h"

#include <math.h>

#define FILE_NAME "t.db"

enum { TIMEOUT_MS = 600000 }; /* so long that only the test's own ticks reach it */

static Error err;
static Arena *arena;
static Database *db;
static uv_loop_t loop;
static ServiceOptions options;
static Service *service;
static Fleet *fleet;

/* A runner that measures nothing, and reports made-up times. */
typedef struct {
    char id[FLEET_RUNNER_ID_DIGITS + 1];
    double calibration_ms;
    bool is_asking, is_calibration;
    int64_t lease, trials[64];
    int count;
} FakeRunner;

static inline void start(void) {
    ASSERT_OK(db_open_live(FILE_NAME, &db, &(bool){false}, &err));
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    ASSERT_OK(service_new(&loop, db, &options, &service, &err));
    ASSERT_OK(service_resume(service, &err));
    fleet = service_fleet(service);
}

static inline void stop(void) {
    service_stop(service);
    uv_run(&loop, UV_RUN_DEFAULT);
    service_free(service);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
    db_close(db);
}

static inline void set_up(void) {
    folder_enter();
    arena = arena_new();
    options = (ServiceOptions){FAULTY_WORKER, .has_fleet = true, .runner_timeout_ms = TIMEOUT_MS,
                               .defaults = {.target = "llvm-avx2",
                                            .precision = "f32",
                                            .trials = 9,
                                            .has_seed = true,
                                            .search = {4, 16, 1, 25, 0}}};
    start();
}

static inline void tear_down(void) {
    stop();
    arena_free(arena);
    folder_leave();
}

static inline int64_t submit(int size, const char *device, int threads, int trials) {
    Task task = matmul_task(arena, "matmul", size, 1);
    int64_t id = 0;
    Submission submission = {workload_with(arena, "model", &task, 1, 0), .device = device, .threads = threads,
                             .trials = trials};
    ASSERT_OK(service_submit(service, &submission, true, &id, &err));
    return id;
}

static inline JobReport job_of(int64_t id) {
    JobReport job;
    ASSERT_OK(service_job(service, arena, id, &job, &err));
    return job;
}

static inline MachineInfo machine_of(const char *name, const char *device) {
    MachineInfo machine = {.architecture = "x86_64", .features = "avx2,fma,f16c"};
    g_strlcpy(machine.name, name, sizeof machine.name);
    g_strlcpy(machine.host, name, sizeof machine.host);
    g_strlcpy(machine.device, device, sizeof machine.device);
    CPU_SET(0, &machine.cpus);
    CPU_SET(1, &machine.cpus);
    return machine;
}

static inline FakeRunner *join_as(MachineInfo machine, double calibration_ms) {
    FleetRunner *runner = NULL;
    FakeRunner *fake = ARENA_NEW(arena, FakeRunner, 1);
    ASSERT_OK(fleet_join(fleet, &machine, &runner, &err));
    g_strlcpy(fake->id, fleet_runner_id(runner), sizeof fake->id);
    fake->calibration_ms = calibration_ms;
    return fake;
}

static inline FakeRunner *join(const char *name, const char *device) {
    return join_as(machine_of(name, device), 1);
}

static inline void on_grant(void *context, const LeaseGrant *grant) {
    FakeRunner *fake = context;
    fake->is_asking = false;
    if (!grant)
        return;
    fake->lease = grant->id;
    fake->is_calibration = grant->is_calibration;
    fake->count = grant->trial_count;
    memcpy(fake->trials, grant->trials, (size_t)grant->trial_count * sizeof *grant->trials);
}

static inline FleetRunner *fleet_runner_of(const FakeRunner *fake) {
    return fleet_hear(fleet, fake->id);
}

static inline ResultReceipt report(const FakeRunner *fake, int t) {
    double ms = fake->is_calibration ? fake->calibration_ms : 1 / (double)fake->trials[t];
    Measurement result = {.timing = {ms, .repeats = 1, .ratio = 0.9, .leads = true}, .comparable_ms = ms};
    return fleet_report(fleet, fleet_runner_of(fake), fake->lease, fake->trials[t], &result, &err);
}

static inline void end_lease(FakeRunner *fake, const char *failure) {
    fleet_end_lease(fleet, fleet_runner_of(fake), fake->lease, failure);
    fake->lease = 0;
}

static inline void finish_lease(FakeRunner *fake) {
    for (int t = 0; t < fake->count; t++)
        ck_assert_int_eq(report(fake, t), RESULT_STORED);
    end_lease(fake, NULL);
}

/* Finishes a calibration lease if the runner has one, and asks for a lease if it has none. */
static inline void poll_once(FakeRunner *fake) {
    if (fake->lease && fake->is_calibration)
        finish_lease(fake);
    if (fake->lease || fake->is_asking)
        return;
    fake->is_asking = true;
    fleet_ask(fleet, fleet_runner_of(fake), on_grant, fake);
}

/* Runs the loop until the runner holds a lease on trials, and fetches its bundle. */
static inline void take_lease(FakeRunner *fake) {
    while (!fake->lease || fake->is_calibration) {
        poll_once(fake);
        uv_run(&loop, UV_RUN_ONCE);
    }
    g_bytes_unref(fleet_runner_bundle(fleet_runner_of(fake), fake->lease));
}

/* Has each runner finish its lease and ask for another, and runs the loop once. A null ends the list. */
static inline void play(FakeRunner *const fakes[]) {
    for (FakeRunner *const *fake = fakes; *fake; fake++) {
        if ((*fake)->lease)
            finish_lease(*fake);
        poll_once(*fake);
    }
    uv_run(&loop, UV_RUN_ONCE);
}

#define PLAY_UNTIL(condition, ...)                                                                           \
    while (!(condition))                                                                                     \
    play((FakeRunner *[]){__VA_ARGS__, NULL})

static inline const char *state_of(int runner) {
    return fleet_runners(fleet, arena, &(int){0})[runner].state;
}

/* Makes every runner time out. */
static inline void fall_silent(void) {
    fleet_tick(fleet, TIMEOUT_MS + 1);
}
