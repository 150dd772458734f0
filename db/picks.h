/* Picks: the schedules that whole-model selection chose for a job's tasks. They hold for that model only,
 * where they are used in place of the tasks' best records. */
#pragma once

#include "db/jobs.h"

typedef struct {
    const char *schedule; /* null if the task has no pick */
    double latency_ms;    /* of one call, inside the model */
    int trials;           /* that the job had made by then */
    bool is_current;      /* the task has had no new best record since */
    const char *sizes;
    double untuned_ms; /* of one call, in the model with all default schedules; 0 if that is not known */
} Pick;

/* One for each of the job's tasks, in `arena`. */
MUST_USE tn_status db_picks(Database *db, Arena *arena, const StoredJob *job, Pick **picks, Error *err);

/* The same for a model whose typical sizes may not be those that it was tuned for. It takes the newest job
 * with these keys and weights that has picks, and ignores the tasks' sizes. */
MUST_USE tn_status db_picks_at_any_sizes(Database *db, Arena *arena, const StoredJob *model, Pick **picks,
                                         Error *err);

/* Replaces the job's picks in one transaction. `incumbents` has, by task, the trial that was best when the
 * selection began, which also gives the sizes. */
MUST_USE tn_status db_store_picks(Database *db, int64_t job, const Pick picks[], const int64_t incumbents[],
                                  int count, Error *err);
