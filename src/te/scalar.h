/* What each operation means on single values: the one definition behind folding and the evaluator. */
#pragma once

#include "te/expr.h"

/* `type` is that of the operands. A unary operation ignores `b`. */
Scalar te_scalar_apply(TeOp op, DType type, Scalar a, Scalar b);
Scalar te_scalar_cast(DType from, DType to, Scalar value);
/* A Scalar does not keep every bit of a NaN. */
Scalar te_scalar_bitcast(DType from, DType to, Scalar value);

/* The value of an empty reduction: `reducer` is TE_ADD, TE_MUL, TE_MIN or TE_MAX. */
Scalar te_scalar_identity(TeOp reducer, DType type);
