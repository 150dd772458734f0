/* Whole-model selection, at the end of a job: its tasks' fastest schedules are timed inside the whole model,
 * where caches and cores are as the neighbouring calls leave them. A configuration is the model with one
 * schedule for each task, and the baseline is the configuration that the last selection picked.
 *
 * The first pass finds, task by task, the schedules that beat the baseline's. The second pass times those
 * winners together, against the baseline and against the default schedules.
 *
 * A model with open sizes is timed at its most common ones, and each task's pick holds for those.
 *
 * Like a job, it never waits: its driver builds a bundle, has it measured, and hands in the results. */
#pragma once

#include "scheduler/job/job.h"

typedef struct Selection Selection;

/* For a job that has a best schedule for every task. Borrows the job. */
MUST_USE tn_status selection_open(Database *db, Job *job, Selection **selection, Error *err);
void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)

/* Lives as long as the selection. */
Arena *selection_arena(Selection *selection);

/* About how long one would take, where building a candidate takes `build_ms`. */
double selection_duration_ms(const JobStatus *status, double build_ms);

/* Makes the next bundle, in its arena. Any thread may, since it touches neither job nor database. */
MUST_USE tn_status selection_build(Selection *selection, Builder *builder, Bundle *bundle, Error *err);

/* Takes the result of one of the bundle's candidates. Results count only if one runner sends them all. */
void selection_accept(Selection *selection, int64_t id, const Measurement *result);

typedef enum {
    SELECTION_MEASURE, /* the bundle, since results are missing or were disturbed */
    SELECTION_BUILD,   /* the next bundle */
    SELECTION_STORE,   /* the picks */
    SELECTION_GIVE_UP, /* every timing was disturbed; `problem` says how */
} SelectionStep;

/* Says what to do next. Call it when the bundle is built, and when a runner has let go of it. */
SelectionStep selection_advance(Selection *selection, Error *problem);

/* After a failure, selection_advance asks for this again. */
MUST_USE tn_status selection_store(Selection *selection, Error *err);
