/* A job's tasks as people see them, and what the job has found out about each. Results live in the arena that
 * is passed. */
#pragma once

#include "db/submissions.h"

typedef struct {
    StoredTask task; /* `shapes` and `nodes` are "" if they are not known */
    int trials;
    const char *schedule;          /* its pick, or else its best; "" if it has none */
    double latency_ms, untuned_ms; /* of that schedule and of the default one, on one scale; or 0 */
    bool is_cold;                  /* its best schedule was timed with cold weights */
    const char *limit;             /* see limit_name; "" if it is not known */
} TaskRow;

/* In the order of their numbers. */
MUST_USE tn_status db_job_tasks(Database *db, Arena *arena, const JobRow *job, TaskRow **tasks, int *count,
                                Error *err);

/* A record, as far as it takes to compare it with another of its task. */
typedef struct {
    double comparable_ms; /* 0 if there is no such record, or it is a failure */
    bool is_cold;
} RecordTime;

/* The default schedule's latency, on the scale on which the best schedule has `latency_ms`. It is 0 unless
 * both have been timed, and with the same caches. */
double db_untuned_ms(double latency_ms, RecordTime best, RecordTime untuned);

typedef struct {
    const char *schedule; /* null if there is no such record */
    RecordTime time;
} DefaultRecord;

/* The task's record of `schedule`; or, if that is null, of the one that db_set_default was last given. */
MUST_USE tn_status db_default_record(Database *db, Arena *arena, int64_t job, TaskIn task,
                                     const char *schedule, DefaultRecord *record, Error *err);

/* Notes which schedule the task has in the job's model if it is not tuned. Deferred. */
MUST_USE tn_status db_set_default(Database *db, int64_t job, TaskIn task, const char *schedule, Error *err);

/* `*limit` is null if none is stored. Setting it is deferred. */
MUST_USE tn_status db_limit(Database *db, Arena *arena, int64_t job, TaskIn task, const char **limit,
                            Error *err);
MUST_USE tn_status db_set_limit(Database *db, int64_t job, TaskIn task, const char *limit, Error *err);
