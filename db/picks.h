/* The schedules that won when a job's whole model was timed. They belong to that model, and take precedence
 * over its tasks' best records. */
#pragma once

#include "db/jobs.h"

typedef struct {
    const char *schedule; /* null if the task has no pick */
    double latency_ms;    /* of one call, inside the model */
    int trials;           /* that the job had made by then */
    bool is_current;      /* the task's best record is still the one that took part */
} Pick;

/* One for each of the job's tasks, in `arena`. It reads only their keys and weights, and the setting. */
MUST_USE tn_status db_picks(Database *db, Arena *arena, const StoredJob *job, Pick **picks, Error *err);

/* Replaces them in one transaction. `rivals` has, by task, the trial that was best when the timing began. */
MUST_USE tn_status db_store_picks(Database *db, int64_t job, const Pick picks[], const int64_t rivals[],
                                  int count, Error *err);
