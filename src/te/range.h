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

/* Numbers between which the index stays at all points and all sizes, whatever the guards. */
SizeBounds te_index_bounds(const TeTensor *stage, const TeExpr *index);

/* open_range.c: the same proof where sizes are open. */

typedef enum { TE_ALWAYS_INSIDE, TE_SOMETIMES_INSIDE, TE_NEVER_INSIDE, TE_UNBOUNDED } TeVerdict;

/* Whether an index stays on one side of a limit. */
typedef struct {
    TeVerdict verdict;
    Size reach;  /* the index's bound on that side */
    Size margin; /* by which that bound is inside; the index is inside where this is at least 0 */
    Size slack;  /* at least 0 there, and also wherever the load never happens */
} TeReach;

/* Fills reaches[0] for 0 <= index, and reaches[1] for index < extent. */
void te_find_reaches(const TeTensor *stage, const TeGuard *guards, const TeExpr *index, Size extent,
                     TeReach reaches[2]);
