/* Small changes to a schedule, for evolution. Private to this folder. */
#pragma once

#include "tuner/sketch/space.h"

/* Applies a random mutator to a copy of the parent's schedule, and repairs the result. Null if that turns out
 * illegal. `mate` is for crossover. `*origin` receives the mutator's name. The result borrows from the
 * parent. */
LoopTree *mutate(const Space *space, Arena *arena, const LoopTree *parent, const Schedule *mate,
                 const char **origin);

int mutator_count(void);
const char *mutator_name(int number);
