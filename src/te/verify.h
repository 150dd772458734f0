/* What makes a program safe to compile. */
#pragma once

#include "te/program.h"

/* Checks limits, types and order, and proves that each load stays inside its tensor wherever its guards hold.
 * An index that itself holds a load is exempt: it is checked when the program runs. */
MUST_USE tn_status te_verify(const TeProgram *program, Error *err);

/* The same for one tensor, which may read the first `readable` tensors of the program. */
MUST_USE tn_status te_verify_tensor(const TeProgram *program, const TeTensor *tensor, int readable,
                                    Error *err);

/* Whether an operation is defined on operands of this type. */
bool te_accepts(TeOp op, DType type);
