/* A schedule carried over to a program of other shapes, or with other stages around its reductions. Private
 * to this folder. */
#pragma once

#include "tuner/search/evolve.h"

/* Each stage takes the place, loops and packs of its counterpart, fitted to its own extents. Tries the
 * space's programs from `first_program` on, until one corresponds and comes out legal. Null if none does, or
 * if the pool has the result. */
SearchCandidate *pool_add_transfer(Pool *pool, const Schedule *foreign, int first_program,
                                   const char *origin);

/* How unlike two programs' shapes are: the sum of the logarithms of their corresponding extents' ratios.
 * Infinite if they do not correspond. */
double program_distance(const TeProgram *one, const TeProgram *other);
