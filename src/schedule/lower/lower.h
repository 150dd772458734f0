/* Turns a loop tree into loop IR. */
#pragma once

#include "schedule/ir/ir.h"
#include "schedule/loops/loop_tree.h"
#include "schedule/target/target.h"

/* The target decides what is worth keeping in registers, and whether matrices become instructions or loops.
 * Both functions live in the loop tree's arena. */
const IrFunction *lower_kernel(LoopTree *tree, const Target *target);
const IrFunction *lower_prepare(LoopTree *tree, const Target *target);
