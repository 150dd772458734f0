/* Interval arithmetic by the accuracy contract (docs/accuracy.md): the values that an operation may give,
 * under any schedule. An operation that must round correctly gives one value for single operands. */
#pragma once

#include "te/expr.h"

typedef struct {
    Scalar low, high; /* for floats, low is above high if only NaN may come */
    bool may_be_nan;
    /* It comes from a sum with trained weights, into which the scales and terms that follow may be folded. */
    bool follows_weights;
} Interval;

Interval interval_of(DType type, Scalar value);
Interval interval_anything(DType type);
Interval interval_hull(DType type, Interval a, Interval b);
bool interval_is_single(DType type, Interval interval);
bool interval_is_anything(DType type, Interval interval);
bool interval_holds(DType type, Interval interval, Scalar value);
/* "3", "within [1, 2]" or "NaN". */
const char *interval_text(Arena *arena, DType type, Interval interval);

/* Of floats: moves each finite end outward by a share of its size, and by an amount. */
Interval interval_widen(Interval interval, double share, double amount);
/* Takes in what rounding to bf16, or undoing that, can make of its values. */
Interval interval_widen_for_bf16(Interval interval);
/* The relative error of one rounding to f32 or f64. */
double interval_unit(DType type);

/* As te_scalar_apply, te_scalar_cast and te_scalar_bitcast. */
Interval interval_apply(TeOp op, DType type, Interval a, Interval b);
Interval interval_cast(DType from, DType to, Interval value);
Interval interval_bitcast(DType from, DType to, Interval value);
