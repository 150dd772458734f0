/* How a tile uses the vector registers. Lowering and the cost model share this account. */
#pragma once

#include "schedule/plan.h"
#include "schedule/target.h"

/* The registers that one vector of the nest fills. */
int registers_per_value(const Nest *nest, const Target *target);

/* Unrolled reduction steps often load the same operands again. Keeping them saves loads while there are
 * registers to spare, and spills accumulators when there are none. Returns after how many unrolled points the
 * operands are to be forgotten, or 0 for never. */
int registers_fence_period(const Nest *nest, const Target *target);
