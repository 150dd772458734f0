/* Candidates from other tasks' best schedules, and this task's in other settings. Private to this folder. */
#pragma once

#include "tuner/search/evolve.h"
#include "tuner/search/search.h"

enum { MAX_TRANSFERS = 4 };

/* Fits the nearest precedents to the pool's space, and returns how many there are: the nearest come first. */
int transfer_precedents(Pool *pool, const Precedent precedents[], int count,
                        const Candidate *transfers[MAX_TRANSFERS]);
