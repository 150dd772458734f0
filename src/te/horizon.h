/* The test `column <= row + lead` of two axes, which holds on one side of a diagonal, as a causal mask does.
 * The lead is never negative, so each row has its first column. */
#pragma once

#include "te/expr.h"

typedef struct {
    int row, column; /* axes */
    Size lead;
} Horizon;

/* Whether the condition is such a test, in any arrangement of sums and differences. */
bool te_find_horizon(const TeExpr *condition, Horizon *horizon);
const TeExpr *te_horizon_test(Arena *arena, const Horizon *horizon);
bool te_horizon_equal(const Horizon *a, const Horizon *b);

/* From the axes of a stage to the dimensions of what it loads, and back. False unless each of the two axes is
 * the whole index of a dimension. */
bool te_horizon_of_load(const Horizon *horizon, const TeExpr *load, Horizon *loaded);
bool te_horizon_of_reader(const Horizon *loaded, const TeExpr *load, Horizon *horizon);
