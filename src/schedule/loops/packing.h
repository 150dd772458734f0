/* Which schedules of a task can share one copy of its weights. */
#pragma once

#include "schedule/loops/loop_tree.h"

/* A text that two loop trees of one task have in common only if they read the same constants in place, and
 * either's kernel can run on what the other's `prepare` wrote. It lives in the tree's arena. */
const char *loop_tree_packing(const LoopTree *tree);
