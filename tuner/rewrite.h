/* Rules that offer another program for the same task. Each returns null where it does not apply. A result has
 * the task's arguments, perhaps under other shapes, and lives in `arena`. */
#pragma once

#include "te/program.h"

/* Joins neighbouring axes that every access walks as one, such as a pointwise convolution's rows and columns,
 * so that tiles can run across them. */
const TeProgram *rewrite_merge_axes(Arena *arena, const TeProgram *program);

/* Sums a long reduction with few results in parts, which threads can share. */
const TeProgram *rewrite_split_reduction(Arena *arena, const TeProgram *program);
