/* Chooses the calls that run side by side, each branch on a team of threads (runtime/plan.h). That pays where
 * a kernel is too small for all threads, so that most of its time goes to barriers and uneven shares. */
#pragma once

#include "graph/model.h"
#include "plan/draft.h"

/* The time of a call on 1, 2... threads, from index 1 on, at the model's usual sizes; or null if unknown. */
typedef const double *CallTimes(void *context, const Call *call);

/* By call; zeros for those in no group. The result lives in `arena`. */
tuned_team *teams_choose(Arena *arena, const Model *model, int threads, CallTimes *times_of, void *context);

/* Adds a step that is 1 where the teams' open sizes are near those that they were balanced for, or else 0. */
int teams_add_condition(SizeProgram *program, const CallGraph *graph, const tuned_team teams[]);
