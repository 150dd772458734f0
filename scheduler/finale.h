/* The end of a job: its tasks' leading schedules are timed inside the whole model, where caches and cores are
 * as the neighbouring calls leave them. In the heats, each task's challengers meet its defender, which is
 * what the last finale picked. In the final, the winners together meet the defenders together and the
 * default schedules together.
 *
 * Like a job, it never waits: its driver builds a bundle, has it measured, and hands in the results. */
#pragma once

#include "scheduler/job.h"

typedef struct Finale Finale;

/* For a job that has a best schedule for every task. Borrows the job. */
MUST_USE tn_status finale_open(Database *db, Job *job, Finale **finale, Error *err);
void finale_free(Finale *finale);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Finale, finale_free)

/* Lives as long as the finale. */
Arena *finale_arena(Finale *finale);

/* About how long one would take, where building a candidate takes `build_ms`. */
double finale_duration_ms(const JobStatus *status, double build_ms);

/* Makes the next bundle, in its arena. Any thread may, since it touches neither job nor database. */
MUST_USE tn_status finale_build(Finale *finale, Builder *builder, Bundle *bundle, Error *err);

/* Takes the result of one of the bundle's candidates. Results count only if one runner sends them all. */
void finale_accept(Finale *finale, int64_t id, const Measurement *result);

typedef enum {
    FINALE_MEASURE, /* the bundle, since results are missing or were disturbed */
    FINALE_BUILD,   /* the next bundle */
    FINALE_STORE,   /* the picks */
    FINALE_GIVE_UP, /* every timing was disturbed; `problem` says how */
} FinaleStep;

/* Says what to do next. Call it when the bundle is built, and when a runner has let go of it. */
FinaleStep finale_advance(Finale *finale, Error *problem);

/* After a failure, finale_advance asks for this again. */
MUST_USE tn_status finale_store(Finale *finale, Error *err);
