/* Private to scheduler/service: the inside of a Service, and what its files call in each other. */
#pragma once

#include "scheduler/service/fleet_state.h"

/* The service has a timer for timeouts and retries. Every so many ticks it also does the slower chores, such
 * as looking for cancellations in the database and giving back memory. */
enum { TICK_MS = 200, TICKS_PER_CHORE = 25 };

typedef struct WorkerThreads WorkerThreads;
typedef struct LocalRunner LocalRunner;

struct Service {
    uv_loop_t *loop;
    Database *db;
    const ServiceOptions *options;
    MachineInfo machine; /* on which it searches and builds */
    Fleet *fleet;
    WorkerThreads *worker_threads;
    GPtrArray *calibration_kernels;
    LocalRunner *local;     /* or null */
    GPtrArray *active_jobs; /* of ActiveJob, in the order of submission */
    GPtrArray *ended;       /* of ActiveJob: those that a thread may still use */
    GArray *unstored;       /* of UnstoredEnd */
    ServiceTotals totals;
    bool is_builders_turn; /* a runner on these cores has ended a lease, so searching and building go next */
    bool is_stopping;
    bool has_told_of_lock, has_told_of_loss; /* the watcher knows that the database is locked, or gone */
    int64_t ticks;
    double ticked_ms;
    uv_async_t wake;
    uv_timer_t tick;
};

/* The end of a job, kept until the database takes it: a full disk may well be its cause. */
typedef struct {
    int64_t job;
    JobEnd end;
    bool closes; /* no later service is to resume the job */
    char *message;
} UnstoredEnd;

void service_wake(Service *service);
void service_log(const Service *service, const char *format, ...) PRINTF_LIKE(2);
ActiveJob *service_find_job(const Service *service, int64_t id);

/* Moves the job to `ended` and takes back its leases. It writes nothing to the database. */
void service_retire(Service *service, ActiveJob *active);

/* storage.c: stores what the database could not take before, and ends the jobs if it has gone. */
void storage_tick(Service *service, bool does_chores);

/* storage.c: queues the end of a job and tries to store it, tries the queue again, or drops a queued end. */
void storage_add_ending(Service *service, int64_t job, JobEnd end, bool closes, const char *message);
void storage_store_endings(Service *service);
void storage_forget_ending(Service *service, int64_t job);

/* admission.c: gives waiting jobs a device, and starts those that have a runner. */
void admission_advance(Service *service);

/* dispatch.c: hands out leases, and decides when this machine's cores may search and build. */
void dispatch_advance(Service *service);
void dispatch_tick(Service *service, double elapsed_ms);
bool dispatch_is_timing_here(const Service *service);

/* job_report.c: what a job that does not run is waiting for. The caller frees it. */
char *report_waiting(const ActiveJob *active);

/* job_report.c: the job's work that has been under way for longest. Its text lives in `arena`. */
JobActivity report_activity(Arena *arena, const ActiveJob *active);
