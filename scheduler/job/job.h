/* A tuning job: a budget of trials, spent in batches on the tasks of one model. Each batch takes these steps:
 *
 *     job_reserve_batch     choose a task, and set some of the budget aside
 *     job_load_hints        look up prior records for the search
 *       (proposer_fill)     the caller has the search propose schedules
 *     job_issue_trials      give each proposal a trial id
 *       (bundler_make)      the caller compiles them
 *     job_note_code         for each trial: drop it if its machine code is a duplicate
 *       (runner_measure)    the caller has them checked and timed
 *     job_accept            for each trial: store its result, in any order
 *     job_close_batch       give the unanswered trials back to the budget
 *
 * A task with open sizes gets its trials at a few sets of them. So wherever a job numbers its tasks, it means
 * SizedTasks.
 *
 * The job itself never waits, searches or measures, and any number of its batches may be under way. All that
 * it knows of finished trials it reads back from the database, so a resumed job is like any other.
 *
 * A job belongs to one thread. */
#pragma once

#include "db/picks.h"
#include "scheduler/job/batch.h"
#include "scheduler/job/sized_task.h"

typedef struct Job Job;

typedef struct {
    const Workload *workload;
    const Target *target;
    Setting setting;
    int trials;       /* in total, however often the job is resumed */
    int batch_limit;  /* trials in a batch */
    unsigned without; /* the SearchParts that are turned off */
    SizedTasks sized; /* of the workload */
} JobSpec;

typedef enum { JOB_DONE, JOB_EXHAUSTED, JOB_OUT_OF_TIME, JOB_INTERRUPTED, JOB_CANCELLED, JOB_FAILED } JobEnd;

/* The word in the database's `state` column. */
const char *job_end_name(JobEnd end);

/* Counts cover the records of all jobs with this task, sizes and setting. */
typedef struct {
    const SizedTask *sized;
    double latency_ms;            /* of the best schedule; 0 if there is none */
    double default_ms;            /* of the default schedule, on the same scale; 0 if that is not known */
    const char *default_schedule; /* null if it has no time */
    const char *limit;            /* see limit_name; null if it has no time */
    int trials, failures;
    const char *problem; /* why it could not be measured, or null */
} TaskStatus;

typedef struct {
    int count;
    const char *example; /* the first one's details */
} FailureTally;

typedef struct {
    const JobSpec *spec;
    const TaskStatus *tasks;        /* one for each of spec->sized */
    int trials_done, trials_before; /* the job's count: now, and when it was opened */
    int timed_tasks;                /* of the model's, those that have a time at some of their sizes */
    bool has_all_times;             /* every task, at all of its sizes */
    double estimated_ms;            /* of the average request, as far as it has times */
    double untuned_ms; /* the same with default schedules; 0 if some task has a time but no default_ms */
    double gain_of_doubling; /* the fraction of that which twice the trials are expected to save */
    /* Whole-model selection came after the last trial, so the latencies are from inside the model. */
    bool has_picks;
    const char *selection_problem; /* why the whole model could not be timed, or null */
    const char *shortfall;         /* once it has ended: why it, or some task, has had no trial; or null */
    FailureTally failures[OUTCOME_COUNT];
} JobStatus;

/* The advice to stop, if further trials are unlikely to help; or null. */
const char *job_advice_to_stop(const JobStatus *status);

/* The job as the database knows it. The result lives in `arena`. */
StoredJob job_describe(Arena *arena, const JobSpec *spec);

/* Creates the job or resumes it. Borrows `db` and `spec`. */
MUST_USE tn_status job_open(Database *db, const JobSpec *spec, Job **job, Error *err);
void job_free(Job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Valid until the job next changes. */
const JobStatus *job_status(Job *job);

/* Says how many more trials fit into the job's time limit. Batch sizes and the final descent are then chosen
 * as for that smaller budget, but the job does not stop when it is reached. */
void job_forecast(Job *job, double trials);

/* Chooses a task, and sets some of the budget aside for it. Null if the budget is spent or reserved, or no
 * task can have more trials. Closing a batch may change that. */
TrialBatch *job_reserve_batch(Job *job);

/* Looks up the schedules that the batch's search may start from, and those that it must avoid. */
MUST_USE tn_status job_load_hints(Job *job, TrialBatch *batch, Error *err);

/* Gives trial ids to the batch's proposals, and writes its `order`. Proposals that have got a record since
 * the search began are left out. */
MUST_USE tn_status job_issue_trials(Job *job, TrialBatch *batch, Error *err);

/* Notes what a trial compiled to. If another trial of the task had the same machine code, it sets
 * `*is_duplicate`: the trial is then withdrawn, does not count, and must not be measured. */
MUST_USE tn_status job_note_code(Job *job, int64_t id, uint64_t digest, bool *is_duplicate, Error *err);

/* Stores a result. One for an id that was answered before, or whose batch is closed, is ignored. */
MUST_USE tn_status job_accept(Job *job, int64_t id, const char *runner, const Measurement *result,
                              Error *err);

/* Gives a task no more trials until the job is next opened. Nothing is recorded, since the cause may pass. */
void job_abandon_task(Job *job, int task, const char *problem);

/* Frees the batch, and returns its unanswered trials to the budget. */
MUST_USE tn_status job_close_batch(Job *job, TrialBatch *batch, Error *err);

/* Stores the schedules that whole-model selection picked (see db_store_picks), and takes their latencies as
 * the tasks'. The arrays go by the model's tasks, each at its sizes in the whole model. */
MUST_USE tn_status job_store_picks(Job *job, Pick picks[], const int64_t incumbents[], Error *err);

/* These copy their text into the JobStatus. */
void job_note_selection_problem(Job *job, const char *problem);
void job_note_shortfall(Job *job, const char *shortfall);
