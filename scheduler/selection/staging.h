/* Makes a bundle of a whole model. Each line-up gets the memory plan that apply-best would give it. */
#pragma once

#include "measure/compile/builder.h"
#include "scheduler/job/workload.h"

/* `lineups` has a compiled item for each line-up and task, line-up after line-up. Sets the candidates, whose
 * ids count from 1, and all of the contest but its rounds and expected time. They live in `arena`. */
void staging_plan(Arena *arena, const Workload *workload, const BuildItem *const lineups[], int lineup_count,
                  Bundle *bundle);
