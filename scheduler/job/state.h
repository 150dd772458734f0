/* Private to scheduler/job: the inside of a Job, and what the files that implement job.h share. */
#pragma once

#include "costmodel/limit.h"
#include "db/history.h"
#include "db/job_tasks.h"
#include "scheduler/job/allocation.h"
#include "scheduler/job/job.h"

/* A task's best record, which is the incumbent that new candidates are timed against. */
typedef struct {
    int64_t record; /* 0 if the task has none */
    char *schedule;
    double comparable_ms;
    bool is_cold; /* its latency was last measured with cold caches */
} TaskBest;

/* The schedule that a task has in this job's model if it is not tuned. */
typedef struct {
    bool is_asked_for;    /* in some batch's request */
    const char *schedule; /* null if it is not known */
    bool has_record;
    RecordTime time;
} TaskDefault;

/* What the job knows of a task, beyond its TaskStatus and TaskProgress. */
typedef struct {
    TaskBest best;
    TaskDefault untuned;
    Load load;             /* of its pick, or else of its best schedule */
    int64_t last_record;   /* the newest that the job has read */
    bool has_unread;       /* the job read only a sample of the older records */
    int duplicates_in_row; /* candidates since the last one with new machine code */
    int descended_at;      /* the task's trial count at the end of its latest descent */
} TaskState;

struct Job {
    Arena *arena; /* owns this */
    Database *db;
    const JobSpec *spec;
    int64_t id;
    size_t weight_bytes;   /* that one inference of the tuned model is likely to read */
    double seconds_before; /* that the job had taken when it was opened */
    double started_ms;
    JobStatus status;

    /* Each has an entry for every task. */
    TaskStatus *tasks;
    TaskProgress *progress;
    TaskState *states;

    Rates rates;                /* from the latest batch's search */
    bool has_rates;             /* there has been one */
    bool has_settled_packing;   /* see budget.c */
    int rounds;                 /* batches so far */
    double trials_in_time;      /* the total that it is likely to have when its time is up */
    GPtrArray *batches;         /* that are open */
    GPtrArray *observations;    /* for the next batch's request */
    GHashTable *pending_trials; /* by id: those that were issued and have no result yet */
    int64_t last_trial_id;
};

/* The word in the database's `cache_mode` column. */
static inline const char *job_cache_mode(bool is_cold) {
    return is_cold ? "cold" : "warm";
}

static inline TaskIn job_task_in_setting(const Job *job, int t) {
    return (TaskIn){job->tasks[t].sized->task.key, &job->spec->setting, job->tasks[t].sized->sizes_text};
}

/* job.c: adds a point to the job's curve of estimated latency over trials. */
MUST_USE tn_status job_store_progress(Job *job, Error *err);

/* records.c: reads a sample of the records that task `t` has when the job is opened. */
MUST_USE tn_status job_read_history(Job *job, int t, Error *err);

/* records.c: reads the task's new records, whichever process wrote them, and its best. */
MUST_USE tn_status job_read_new_records(Job *job, int t, Error *err);

/* records.c: takes the tasks' latencies from the last whole-model selection, if no trial has come since. */
MUST_USE tn_status job_read_picks(Job *job, Error *err);

/* records.c: sets the latency of the task's best schedule, and scales the default schedule's to match. */
void job_set_latency(Job *job, int t, double latency_ms);

/* untuned.c: looks for the record of the task's default schedule, unless it has that. */
MUST_USE tn_status job_read_default(Job *job, int t, Error *err);

/* untuned.c: takes `schedule` as the task's default. */
MUST_USE tn_status job_set_default(Job *job, int t, const char *schedule, Error *err);

/* untuned.c: the tasks that have records, but whose default schedule the job does not know yet. */
int job_count_unknown_defaults(const Job *job);

/* untuned.c: adds questions to a new batch's request, with `trials_left` to go; and takes what the search has
 * said about default schedules. */
void job_ask_for_defaults(Job *job, TrialBatch *batch, int trials_left);
MUST_USE tn_status job_take_defaults(Job *job, const TrialBatch *batch, Error *err);

/* limits.c: notes the schedule that a library would have for the task now. */
void job_note_load(Job *job, int t, const char *schedule);

/* limits.c: works out what limits each task, and stores what has changed. */
MUST_USE tn_status job_update_limits(Job *job, Error *err);

/* budget.c: takes trials out of the batch's reservation, because they are finished or will not be made. */
void job_unreserve(Job *job, TrialBatch *batch, int trials);
