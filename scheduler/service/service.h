/* Runs tuning jobs on a fleet of runners, for `tuned MODEL` and for the daemon alike.
 *
 *     a job:          submitted -> waiting for a runner -> running -> whole-model selection -> ended
 *
 *     its work items: SEARCHING -> SEARCHED -> BUILDING -> READY <-> LEASED -> closed
 *                     on a search              on a build            to a runner, which
 *                     thread                   thread                reports each trial
 *
 * A work item is a batch of trials, or the job's whole-model selection. One libuv loop owns all the state.
 * Each event changes some of it and wakes the service, which then starts whatever may start. Whatever blocks
 * runs on other threads, so every call here is quick. All calls belong to the loop's thread. */
#pragma once

#include "db/job_tasks.h"
#include "measure/process/machine.h"
#include "scheduler/job/job.h"
#include "scheduler/job/submission.h"

#include <uv.h>

typedef struct Service Service;
typedef struct Fleet Fleet;

/* Wall-clock time that a job has had of each kind of work, since it was started. */
typedef struct {
    double total_ms, search_ms, build_ms, timing_ms;
} Durations;

/* What a job is busy with. */
typedef struct {
    const char *text; /* such as "measuring task 3 (conv)"; null if it waits, or has ended */
    double elapsed_ms;
} JobActivity;

/* Each may be null, and is called on the loop. None may call the service. */
typedef struct {
    void *context;
    void (*log)(void *context, const char *line); /* it may quote any bytes of a model or a runner */
    /* These two are only about jobs that were submitted without `outlives`. `progress` is called when such a
     * job starts, and whenever it may have advanced. While this machine times a candidate, it is called only
     * every few seconds. */
    void (*progress)(void *context, const JobStatus *status, const Durations *spent,
                     const JobActivity *activity);
    /* `status` is null if the job never ran, and `cause` unless it failed. */
    void (*ended)(void *context, const JobStatus *status, const Durations *spent, JobEnd end,
                  const Error *cause);
    /* Gets the lines that say why no job advances, such as a locked database. If it is null, `log` does. */
    void (*notice)(void *context, const char *line);
} ServiceWatcher;

typedef struct {
    const char *worker_program; /* see WorkerOptions */
    Submission defaults;        /* its target, precision, trials and search are set */
    const MachineInfo *local;   /* this machine as a runner, or null */
    bool has_fleet;             /* other runners may join, so all are calibrated */
    double runner_timeout_ms;   /* of silence, before a runner's work goes to another */
    ServiceWatcher watcher;
} ServiceOptions;

#define SERVICE_LOCKED_MESSAGE "waiting for another program to release its lock on the database"

/* Opens a database for a service. While another program keeps it from being opened, this tells the watcher
 * and waits, until machine_now_ms passes the deadline. */
MUST_USE tn_status service_open_database(const char *path, const ServiceWatcher *watcher, double deadline_ms,
                                         Database **db, Error *err);

/* Borrows all three. `*service` needs stopping and freeing even after a failure. */
MUST_USE tn_status service_new(uv_loop_t *loop, Database *db, const ServiceOptions *options,
                               Service **service, Error *err);

/* Resumes the submitted jobs that have not ended. */
MUST_USE tn_status service_resume(Service *service, Error *err);

/* Interrupts all jobs, dismisses the runners, and lets the loop end once the threads have. */
void service_stop(Service *service);

/* After the loop has ended. */
void service_free(Service *service);

/* Whether something waits for another program's lock on the database. A submission or a cancellation that has
 * just failed for that reason has changed nothing, and can be tried again. */
bool service_is_locked_out(const Service *service);

/* Fails if the database has been deleted or replaced. All jobs have then failed, and no other can start. */
MUST_USE tn_status service_check_database(Service *service, Error *err);

/* Creates the job, or continues the one that has the same tasks and setting. A job that `outlives` this
 * process is resumed by the next service_resume. TN_USAGE is a fault of the submission, and TN_FAILED one of
 * the database. */
MUST_USE tn_status service_submit(Service *service, const Submission *submission, bool outlives, int64_t *id,
                                  Error *err);

/* A job that has ended stays as it is. TN_USAGE: there is no such job. */
MUST_USE tn_status service_cancel(Service *service, int64_t id, Error *err);

typedef struct {
    int64_t id;
    const char *model;
    Setting setting; /* its device is "" and its threads are 0 until a runner decides them */
    /* "waiting" or "running"; or, once it has ended, "done", "exhausted", "stopped", "interrupted",
     * "cancelled" or "failed". */
    const char *state;
    bool has_ended;
    const char *message; /* what it waits for, why it ended early, or what it has left undone; or "" */
    JobActivity activity;
    int trials_done, trials_wanted;
    double seconds, estimated_ms, untuned_ms; /* a latency that is not known is 0 */
    int runners;                              /* that can measure for it now */
    TaskRow *tasks;                           /* from service_job only */
    int task_count;
} JobReport;

/* Results live in `arena`. TN_USAGE: there is no such job. */
MUST_USE tn_status service_job(Service *service, Arena *arena, int64_t id, JobReport *report, Error *err);
MUST_USE tn_status service_jobs(Service *service, Arena *arena, JobReport **reports, int *count, Error *err);

/* Since the service began. */
typedef struct {
    int64_t trials[OUTCOME_COUNT];
    int64_t leases, leases_lost, results_ignored;
    double search_ms, build_ms, timing_ms;
} ServiceTotals;

const ServiceTotals *service_totals(const Service *service);
Fleet *service_fleet(Service *service);
