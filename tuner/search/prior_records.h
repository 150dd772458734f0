/* Candidates from other tasks' best schedules, and this task's in other settings. Private to this folder. */
#pragma once

#include "tuner/search/evolve.h"
#include "tuner/search/search.h"

enum { MAX_TRANSFERS = 4 };

/* Fits the nearest prior records to the pool's space, and returns how many there are: the nearest come
 * first. */
int transfer_prior_records(Pool *pool, const PriorRecord prior_records[], int count,
                           const SearchCandidate *transfers[MAX_TRANSFERS]);
