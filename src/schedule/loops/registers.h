/* How a tile uses the vector registers. Lowering and the cost model share this account.
 *
 * Unrolled points often load the same operand. Keeping it from its first use to its last saves loads while
 * there are registers to spare, and spills accumulators when there are none. So operands are shared only
 * within the longest stretch of points whose values fit. */
#pragma once

#include "schedule/loops/loop_tree.h"
#include "schedule/target/target.h"

typedef struct {
    int width;        /* the registers that one vector fills */
    int fence_period; /* after this many unrolled points, an ir_fence makes operands be loaded again */
    int registers;    /* the most that are in use at once */
    int *loads;       /* by access: how many the host makes in a full tile's unrolled loops */
    bool pins_sums; /* they fit, but only just, so their multiply-adds must keep their order and registers */
} RegisterUse;

RegisterUse registers_count(LoopTree *tree, const Nest *nest, const Target *target);
