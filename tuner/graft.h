/* A schedule carried over to a program of other shapes, or with other stages around its reductions. Private
 * to this folder. */
#pragma once

#include "tuner/space.h"

/* Each stage takes the place, loops and packs of its counterpart, fitted to its own extents. Null if the
 * reductions of that program of the space do not correspond to the schedule's, or the result is illegal. */
Plan *space_graft(const Space *space, Arena *arena, const Schedule *foreign, int number);

/* How unlike two programs' shapes are: the sum of the logarithms of their corresponding extents' ratios.
 * Infinite if they do not correspond. */
double program_distance(const TeProgram *one, const TeProgram *other);
