/* Private to scheduler/: the service's parts. Each event changes some state and wakes the service, which then
 * starts whatever may start. */
#pragma once

#include "scheduler/service/member.h"

enum { TICK_MS = 200, TICKS_PER_CHORE = 25 };

typedef struct Lanes Lanes;
typedef struct LocalRunner LocalRunner;

struct Service {
    uv_loop_t *loop;
    Database *db;
    const ServiceOptions *options;
    MachineInfo machine; /* on which it searches and builds */
    Fleet *fleet;
    Lanes *lanes;
    LocalRunner *local; /* or null */
    GPtrArray *runs;    /* in the order of submission */
    GPtrArray *ended;   /* runs that are not freed yet */
    GArray *unstored;   /* of Ending */
    ServiceTotals totals;
    bool is_builders_turn; /* a runner on these cores has just had its own */
    bool is_stopping;
    bool has_told_of_lock, has_told_of_loss; /* of the database */
    int64_t ticks;
    double ticked_ms;
    uv_async_t wake;
    uv_timer_t tick;
};

/* The end of a job, kept until the database takes it: a full disk may well be its cause. */
typedef struct {
    int64_t job;
    JobEnd end;
    bool closes;
    char *message;
} Ending;

void service_wake(Service *service);
void service_log(const Service *service, const char *format, ...) PRINTF_LIKE(2);
Run *service_find_run(const Service *service, int64_t id);

/* Takes the run out of service, without a word to the database. */
void service_retire(Service *service, Run *run);

/* storage.c: stores what the database could not take before, and ends the jobs if it has gone. */
void storage_tick(Service *service, bool does_chores);
void storage_store_endings(Service *service);
void service_store_ending(Service *service, int64_t job, JobEnd end, bool closes, const char *message);
void service_forget_ending(Service *service, int64_t job);

/* admission.c: gives waiting jobs a device, and starts those that have a runner. */
void admission_advance(Service *service);

/* dispatch.c: hands out leases, and decides when this machine's cores may search and build. */
void dispatch_advance(Service *service);
void dispatch_tick(Service *service, double elapsed_ms);
bool dispatch_is_timing_here(const Service *service);

/* report.c: what a job that does not run is waiting for. The caller frees it. */
char *report_waiting(const Run *run);

/* report.c: the work that the run has been at for longest. Its text lives in `arena`. */
JobActivity report_activity(Arena *arena, const Run *run);
