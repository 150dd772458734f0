/* Shorthand for the arithmetic on positions that image operators do. */
#pragma once

#include "onnx/operators/op.h"

static inline const TeExpr *plus(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_ADD, a, b);
}

static inline const TeExpr *minus(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_SUB, a, b);
}

static inline const TeExpr *times(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_MUL, a, b);
}

static inline const TeExpr *both(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_AND, a, b);
}

/* `a how b`, for an index and for a value of any type. */
static inline const TeExpr *by_index(Op *op, const TeExpr *a, TeOp how, int64_t b) {
    if (b == 1 && (how == TE_DIV || how == TE_MOD))
        return how == TE_DIV ? a : te_index(op->arena, 0);
    return te_binary(op->arena, how, a, te_index(op->arena, b));
}

static inline const TeExpr *by_number(Op *op, const TeExpr *a, TeOp how, double b) {
    return te_binary(op->arena, how, a, te_number(op->arena, a->type, b));
}

static inline const TeExpr *clamped(Op *op, const TeExpr *value, double min, double max) {
    return by_number(op, by_number(op, value, TE_MAX, min), TE_MIN, max);
}

/* Whether `index` is in [0, length). */
static inline const TeExpr *is_below(Op *op, const TeExpr *index, int64_t length) {
    return both(op, by_index(op, index, TE_GE, 0), by_index(op, index, TE_LT, length));
}

static inline const TeExpr *or_zero(Op *op, const TeExpr *condition, const TeExpr *value) {
    return te_select(op->arena, condition, value, te_number(op->arena, value->type, 0));
}

static inline const TeExpr *always(Op *op) {
    return te_number(op->arena, DTYPE_BOOL, 1);
}

static inline const TeExpr *flat_index(Op *op, const Shape *shape, const TeExpr *const at[]) {
    const TeExpr *flat = te_index(op->arena, 0);
    for (int d = 0; d < shape->rank; d++)
        flat = plus(op, op_affine(op, flat, shape->dims[d], 0), at[d]);
    return flat;
}

/* Adds a reduction axis to a stage of `rank` dimensions. */
static inline const TeExpr *reduce_over(Op *op, Stage *stage, int rank, int64_t extent) {
    stage->reduce_extents[stage->reduce_count] = extent;
    return te_axis(op->arena, rank + stage->reduce_count++);
}
