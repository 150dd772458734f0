/* A loop tree as nested loops, for people. */
#pragma once

#include "schedule/loops/loop_tree.h"

/* The text lives in the loop tree's arena. */
const char *outline_loop_tree(const LoopTree *tree);
