/* Candidates from other tasks' best schedules, and this task's in other settings. Private to this folder. */
#pragma once

#include "tuner/evolve.h"
#include "tuner/search.h"

enum { MOST_TRANSFERS = 4 };

/* Fits the nearest precedents to the pool's space, and returns how many there are: the nearest come first. */
int transfer_precedents(Pool *pool, const Precedent precedents[], int count,
                        const Candidate *transfers[MOST_TRANSFERS]);
