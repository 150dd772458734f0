/* A service's jobs: what they were asked to do, and how they stand. Until a job has a runner, its device may
 * be "" and its threads 0. Results live in the arena that is passed. */
#pragma once

#include "db/jobs.h"

typedef struct {
    const char *request; /* all that is needed to take the job up again */
    int asked_threads;   /* before a runner filled them in */
    const char *asked_device;
    double used_seconds; /* of its time limit */
} StoredSubmission;

typedef struct {
    int64_t id;
    const char *model, *state, *message;
    Setting setting;
    int trials_done, trials_wanted;
    double seconds, estimated_ms, untuned_ms; /* a latency that is not known is 0 */
} JobRow;

/* Like db_start_job, but the job is marked as waiting. With a `submission` it is also open, which means that
 * a service resumes it, until db_end_job closes it. */
MUST_USE tn_status db_submit_job(Database *db, const StoredJob *job, const StoredSubmission *submission,
                                 int64_t *id, JobTotals *totals, Error *err);

/* The job that was last submitted with these tasks and this setting as it was asked for, or 0. */
MUST_USE tn_status db_find_submitted(Database *db, const StoredJob *asked, int64_t *id, Error *err);

/* Gives a job its device and threads, unless it has others by now or another job has that identity. */
MUST_USE tn_status db_bind_job(Database *db, int64_t id, const Setting *setting, bool *is_bound, Error *err);

/* Makes `id` an alias of job `other`, unless it has its own device and threads by now. Deferred. */
MUST_USE tn_status db_join_job(Database *db, int64_t id, int64_t other, Error *err);

/* Deferred. */
MUST_USE tn_status db_set_used_seconds(Database *db, int64_t id, double seconds, Error *err);

/* If it `closes` the job, no service resumes it. */
MUST_USE tn_status db_end_job(Database *db, int64_t id, const char *state, const char *message, bool closes,
                              Error *err);

/* Oldest first. */
MUST_USE tn_status db_open_jobs(Database *db, Arena *arena, int64_t **ids, int *count, Error *err);
MUST_USE tn_status db_submission(Database *db, Arena *arena, int64_t id, StoredSubmission *submission,
                                 Error *err);

/* All jobs if `id` is 0; else the one that it stands for, or none. */
MUST_USE tn_status db_jobs(Database *db, Arena *arena, int64_t id, JobRow **jobs, int *count, Error *err);
