/* Small changes to a schedule, for evolution. Private to this folder. */
#pragma once

#include "tuner/sketch/space.h"

/* A changed copy of the parent's schedule, completed and planned. Null if it turns out illegal. `mate` is for
 * crossover. `*origin` receives the change's name. */
LoopTree *mutate(const Space *space, Arena *arena, const LoopTree *parent, const Schedule *mate,
                 const char **origin);
