/* Reading best records. All results live in the arena that is passed. */
#pragma once

#include "db/database.h"

/* A task's best record in one setting and at one set of sizes: the incumbent, which a candidate must be
 * confirmed to beat. */
typedef struct {
    int64_t trial;        /* 0 if the task has none */
    const char *schedule; /* null if the task has none */
    Setting setting;
    double latency_ms;    /* smoothed over its latest timings, in `cache_mode` */
    double comparable_ms; /* see Record in db/history.h */
    const char *cache_mode, *runner, *sizes;
} BestRecord;

/* The distinct settings in which any of these tasks has a best record, in a fixed order. A member of `wanted`
 * that is null or 0 matches everything. */
MUST_USE tn_status db_settings(Database *db, Arena *arena, const char *const task_keys[], int task_count,
                               const Setting *wanted, Setting **settings, int *count, Error *err);

/* The keys of the tasks of every job in this setting, also of those that have no record yet; then null. */
MUST_USE tn_status db_tasks_in_setting(Database *db, Arena *arena, const Setting *setting, const char ***keys,
                                       Error *err);

MUST_USE tn_status db_best(Database *db, Arena *arena, TaskIn task, BestRecord *best, Error *err);

/* One for each set of sizes at which the task has any. Those with most trials come first. */
MUST_USE tn_status db_best_at_all_sizes(Database *db, Arena *arena, const char *task_key,
                                        const Setting *setting, BestRecord **records, int *count, Error *err);

/* The task's best records in other settings of the same precision, nearest first: an equal target counts
 * most, then the device, then the thread count. Those of one setting are together. */
MUST_USE tn_status db_best_elsewhere(Database *db, Arena *arena, const char *task_key, const Setting *setting,
                                     BestRecord **records, int *count, Error *err);

/* The task's schedules that crashed or gave a wrong result in this setting, at any sizes; then null. */
MUST_USE tn_status db_faulty_schedules(Database *db, Arena *arena, const char *task_key,
                                       const Setting *setting, const char ***schedules, Error *err);

/* A best schedule that a search found for some task. */
typedef struct {
    const char *task_text, *schedule, *sizes;
    bool is_of_other_setting;
} NearRecord;

/* Prior records for a search to start from: the best schedules of the tasks that are nearest to this one in
 * FLOPs, and its own in other settings or at other sizes. Their number is bounded, however large the
 * database. */
MUST_USE tn_status db_best_nearby(Database *db, Arena *arena, TaskIn task, NearRecord **records, int *count,
                                  Error *err);
