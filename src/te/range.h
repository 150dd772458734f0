/* Bounds on an index, given the selects around it. Sound, and exact for the common kinds of guard. */
#pragma once

#include "te/program.h"

/* A condition that is known to hold, or not to hold, in a list from the innermost outwards. */
typedef struct TeGuard TeGuard;
struct TeGuard {
    const TeExpr *condition;
    bool holds;
    const TeGuard *outer;
};

/* Whether 0 <= index < extent can be proved at all points of `stage` at which the guards are met. */
bool te_prove_in_range(const TeTensor *stage, const TeGuard *guards, const TeExpr *index, int64_t extent);
