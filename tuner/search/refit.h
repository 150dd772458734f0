/* One schedule of an open task at other sizes than it was found for. The task's typical sizes say which.
 * Private to this folder. */
#pragma once

#include "tuner/search/evolve.h"

/* What decides which schedules can be in one kernel. */
typedef struct {
    const char *packing; /* loop_tree_packing; null for a schedule that is illegal */
    bool is_guarded;
    size_t prepared_bytes;
} WeightLayout;

/* The packing lives in `arena`. */
WeightLayout weight_layout_of(Arena *arena, const TeProgram *task, const char *schedule);

/* As loop_tree_needs_few_rows; false for a schedule that is illegal. */
bool schedule_needs_few_rows(const TeProgram *task, const char *schedule);

/* By the estimate and the pretrained trees; infinite for a schedule that is illegal. */
double estimate_schedule_ms(const TeProgram *task, const char *schedule, const Target *target, int threads);

/* Adds the schedule to the pool as it is, and also with its tiles cut down to the pool's sizes. */
void pool_add_fitted(Pool *pool, const char *schedule, const char *origin);

/* Improves a legal schedule by a short search that keeps its packing. The result lives in `arena`. */
const char *refit_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                           int threads);

/* A schedule for another target or thread count, repaired for this one; or null. */
const char *repair_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                            int threads);
