/* A search of all of a space's programs with no measurement, guided by the estimate and the pretrained trees.
 * It finds default schedules. Private to this folder. */
#pragma once

#include "costmodel/model.h"
#include "tuner/search/evolve.h"

enum { STATIC_SEARCH_SEED = 1 /* of every default schedule */ };

/* How many times the usual number of generations a program needs. */
double static_search_effort(const TeProgram *program);

/* Returns the best candidate, and leaves good ones in the pool, of every program but the fast products. */
const SearchCandidate *static_search(Pool *pool);
/* The same for any one program, in an empty pool, and by the estimate at the rates that a job's model has
 * fitted. Null if it found no legal schedule. */
const SearchCandidate *static_search_of_program(Pool *pool, const CostModel *model, int program);
