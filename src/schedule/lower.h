/* Turns a plan into loop IR. */
#pragma once

#include "schedule/ir.h"
#include "schedule/target.h"

/* The target decides what is worth keeping in registers, and whether matrices become instructions or loops.
 * Both functions live in the plan's arena. */
const IrFunction *lower_kernel(Plan *plan, const Target *target);
const IrFunction *lower_prepare(Plan *plan, const Target *target);
