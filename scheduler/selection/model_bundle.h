/* Makes a bundle of a whole model. The planner gives each configuration the memory layout that apply-best
 * would, but without teams: each call is timed by itself. */
#pragma once

#include "measure/compile/builder.h"
#include "scheduler/job/workload.h"

/* `items` has a compiled item for each configuration and task, configuration after configuration. The
 * candidates' ids count from 1. The caller adds the library, the rounds and the expected time. The result
 * lives in `arena`. */
Bundle model_bundle_new(Arena *arena, const Workload *workload, int threads, const BuildItem *const items[],
                        int configuration_count);
