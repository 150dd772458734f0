/* Small changes to a schedule, for evolution. Private to this folder. */
#pragma once

#include "tuner/space.h"

/* A changed copy of the parent's schedule, completed and planned. Null if it turns out illegal. `mate` is for
 * crossover. `*origin` receives the change's name. */
Plan *mutate(const Space *space, Arena *arena, const Plan *parent, const Schedule *mate, const char **origin);
