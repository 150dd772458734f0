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

static inline const TeExpr *by_size(Op *op, const TeExpr *a, TeOp how, Size b) {
    return te_binary(op->arena, how, a, op_size_as(op, a->type, b));
}

static inline const TeExpr *clamped(Op *op, const TeExpr *value, int64_t min, Size max) {
    return by_size(op, by_number(op, value, TE_MAX, (double)min), TE_MIN, max);
}

/* Whether `index` is in [0, length). */
static inline const TeExpr *is_below(Op *op, const TeExpr *index, Size length) {
    return both(op, by_index(op, index, TE_GE, 0), by_size(op, index, TE_LT, length));
}

static inline const TeExpr *or_zero(Op *op, const TeExpr *condition, const TeExpr *value) {
    return te_select(op->arena, condition, value, te_number(op->arena, value->type, 0));
}

static inline const TeExpr *always(Op *op) {
    return te_number(op->arena, DTYPE_BOOL, 1);
}

static inline const TeExpr *flat_index(Op *op, const SymShape *shape, const TeExpr *const at[]) {
    const TeExpr *flat = te_index(op->arena, 0);
    for (int d = 0; d < shape->rank; d++)
        flat = plus(op, by_size(op, flat, TE_MUL, shape->dims[d]), at[d]);
    return flat;
}

/* Adds a reduction axis to a stage of `rank` dimensions. */
static inline const TeExpr *reduce_over(Op *op, Stage *stage, int rank, Size extent) {
    stage->reduce_extents[stage->reduce_count] = extent;
    return te_axis(op->arena, rank + stage->reduce_count++);
}
