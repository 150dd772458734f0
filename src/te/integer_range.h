/* What an expression's own form says about the values of a narrow integer. */
#pragma once

#include "te/program.h"

typedef struct {
    int32_t low, high;
} IntegerRange;

/* Of a type; it is cut off at the ends of an i32. */
IntegerRange te_type_range(DType type);

/* The range of its type, narrowed by masks, shifts and clamps with literals. It looks into the stages that
 * the expression loads. */
IntegerRange te_integer_range(const TeProgram *program, const TeExpr *expr);

/* Whether each value in the range is one of this integer type. */
bool te_range_fits(IntegerRange range, DType type);
