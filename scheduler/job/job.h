/* A tuning job as a state machine: plan a batch, dispatch it, accept its results, close it. It never waits,
 * searches or measures; whoever drives it does, and may have any number of batches under way. All that it
 * knows of finished trials it reads back from the database, so a resumed job is like any other.
 *
 * A job belongs to one thread. */
#pragma once

#include "db/picks.h"
#include "scheduler/job/batch.h"
#include "scheduler/job/workload.h"

typedef struct Job Job;

typedef struct {
    const Workload *workload;
    const Target *target;
    Setting setting;
    int trials;       /* the total over all its runs */
    int batch_limit;  /* trials in a batch */
    unsigned without; /* SearchParts */
} JobSpec;

typedef enum { JOB_DONE, JOB_EXHAUSTED, JOB_OUT_OF_TIME, JOB_INTERRUPTED, JOB_CANCELLED, JOB_FAILED } JobEnd;

/* The word in the database's `state` column. */
const char *job_end_name(JobEnd end);

/* Counts cover the records of all jobs with this task and setting. */
typedef struct {
    const Task *task;
    double latency_ms;            /* of the best schedule; 0 if there is none */
    double default_ms;            /* of the default schedule, on the same scale; 0 if it has no time */
    const char *default_schedule; /* null if it has no time */
    int trials, failures;
    const char *problem; /* why it could not be measured, or null */
} TaskStatus;

typedef struct {
    int count;
    const char *example; /* the first one's details */
} FailureTally;

typedef struct {
    const JobSpec *spec;
    const TaskStatus *tasks;
    int trials_done, trials_before; /* the job's: now, and when this run began */
    int timed_tasks;
    double estimated_ms; /* the sum over the timed tasks */
    bool has_picks; /* a selection came after the last trial, and the latencies are from inside the model */
    bool has_raced_defaults; /* that selection was in this run, and the defaults' times are from it too */
    const char *selection_problem; /* why the whole model could not be timed, or null */
    const char *shortfall;         /* once it has ended: why it, or some task, has had no trial; or null */
    FailureTally failures[OUTCOME_COUNT];
} JobStatus;

/* The job as the database knows it. The result lives in `arena`. */
StoredJob job_describe(Arena *arena, const JobSpec *spec);

/* Creates the job or resumes it. Borrows `db` and `spec`. */
MUST_USE tn_status job_open(Database *db, const JobSpec *spec, Job **job, Error *err);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Valid until the job next changes. */
const JobStatus *job_status(Job *job);

/* Says how many more trials the job has time for. Its batches are then those of such a budget, but it goes
 * on to its own. */
void job_forecast(Job *job, double trials);

/* Sets aside some of the budget for a task. Null if nothing is left to plan until a batch is closed. */
Batch *job_plan(Job *job);

/* Looks up the schedules that the batch's search may start from, and those that it must avoid. */
MUST_USE tn_status job_brief(Job *job, Batch *batch, Error *err);

/* Gives ids to the batch's proposals, and writes its order. Those that have a record by now are left out. */
MUST_USE tn_status job_dispatch(Job *job, Batch *batch, Error *err);

/* Notes what a trial compiled to. If the task has met that machine code before, it sets `*is_twin`: this is
 * no trial then, and must not be measured. */
MUST_USE tn_status job_note_code(Job *job, int64_t id, uint64_t digest, bool *is_twin, Error *err);

/* Stores a result. One for an id that was answered before, or whose batch is closed, is ignored. */
MUST_USE tn_status job_accept(Job *job, int64_t id, const char *runner, const Measurement *result,
                              Error *err);

/* Gives a task no more trials in this run. Nothing is recorded, since the cause may pass. */
void job_abandon_task(Job *job, int task, const char *problem);

/* Frees the batch, and returns its unanswered trials to the budget. */
MUST_USE tn_status job_close_batch(Job *job, Batch *batch, Error *err);

/* Stores what a selection found (see db_store_picks), and takes its latencies for the tasks'. For each task,
 * `gains` has the default schedule's time over the pick's, or 0. */
MUST_USE tn_status job_store_picks(Job *job, Pick picks[], const int64_t rivals[], const double gains[],
                                   Error *err);
void job_note_selection_problem(Job *job, const char *problem);
void job_note_shortfall(Job *job, const char *shortfall);
