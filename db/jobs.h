/* Writing jobs and their trials. Each function is one transaction, and is right when other processes work on
 * the same job or the same tasks. db_open_live says what it means that one is deferred. */
#pragma once

#include "db/database.h"

/* A task with open sizes has one of these for each set of sizes at which the job tunes it. */
typedef struct {
    const char *key, *name, *text;
    int weight;
    double flops;
    const char *sizes; /* as in TaskIn */
    double calls;      /* at those sizes, in the average request */
    /* These are for people, and no part of a job's identity. The texts may be null. */
    int number; /* as `tuned tasks` has it */
    const char *shapes, *nodes;
} StoredTask;

/* A job is identified by its tasks' keys, weights, sizes and calls, and its setting. */
typedef struct {
    const char *model; /* for people */
    const StoredTask *tasks;
    int task_count;
    Setting setting;
    int trials_wanted;
} StoredJob;

typedef struct {
    int trials_done;
    int rounds;     /* batches so far */
    double seconds; /* in total, however often it was resumed */
} JobTotals;

typedef struct {
    const char *task_key, *sizes, *schedule, *origin, *runner, *cache_mode;
    const char *status, *error;               /* "ok" and null, or a word for the failure and its details */
    double latency_ms, comparable_ms, spread; /* NaN for a failure */
    double predicted_ms;
    uint64_t code_digest; /* 0 if it did not compile */
    int repeats, round;
    /* Whether it was confirmed to beat trial `incumbent` (0 if the task had no best). It becomes the best
     * only if that trial still is, since another process may have replaced it. */
    bool wins;
    int64_t incumbent;
} StoredTrial;

/* Finds or creates the job, and marks it as running. */
MUST_USE tn_status db_start_job(Database *db, const StoredJob *job, int64_t *id, JobTotals *totals,
                                Error *err);

/* Private to db/: the same inside a transaction, and the part of a job's identity that its tasks decide. Its
 * first DB_MODEL_HASH_DIGITS leave their sizes out. */
enum { DB_MODEL_HASH_DIGITS = 64 };
MUST_USE tn_status db_insert_job(Database *db, const StoredJob *job, int64_t *id, JobTotals *totals,
                                 Error *err);
char *db_hash_tasks(const StoredJob *job);
/* Private too: what stands for a schedule in `records`. The caller frees it. */
char *db_hash_schedule(const char *schedule);

/* Deferred. */
MUST_USE tn_status db_set_job_state(Database *db, int64_t job, const char *state, Error *err);

/* Stores the trial, unless its schedule has a record at its sizes or the job has `trial_limit` trials. Sets
 * `*trials_done` to the job's count either way. */
MUST_USE tn_status db_add_trial(Database *db, int64_t job, int trial_limit, const StoredTrial *trial,
                                int *trials_done, Error *err);

/* Updates the latency of a best record. Does nothing if the trial is no longer best. Deferred. */
MUST_USE tn_status db_retime_best(Database *db, int64_t trial, double latency_ms, const char *cache_mode,
                                  Error *err);

/* `estimated_ms` is NaN while some task has no time, and so is `untuned_ms` if it is not known. Deferred. */
MUST_USE tn_status db_add_progress(Database *db, int64_t job, int trials, double seconds, double estimated_ms,
                                   double untuned_ms, Error *err);
