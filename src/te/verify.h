/* What makes a program safe to compile. */
#pragma once

#include "te/program.h"

/* Checks limits, types and order, and proves that each load stays inside its tensor wherever its guards hold.
 * An index that itself holds a load is exempt: it is checked when the program runs. A load that stays inside
 * only for some values of open sizes is accepted, and becomes one of te_conditions. */
MUST_USE tn_status te_verify(const TeProgram *program, Error *err);

/* The same for one tensor, which may read the first `readable` tensors of the program. */
MUST_USE tn_status te_verify_tensor(const TeProgram *program, const TeTensor *tensor, int readable,
                                    Error *err);

/* What a verified program with open sizes needs of them, since it could not be proved. */
typedef struct {
    Size slack;     /* must be at least 0 */
    Size margin;    /* the same, but without the cases in which nothing is computed; it is shorter */
    bool is_extent; /* or else it keeps a load inside its tensor */
} TeCondition;

/* That no extent is negative, and that every load stays inside its tensor. The caller unrefs the array of
 * TeCondition. */
GArray *te_conditions(const TeProgram *program);

/* Whether an operation is defined on operands of this type. */
bool te_accepts(TeOp op, DType type);
