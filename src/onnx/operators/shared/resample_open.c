/* The tables of resample.c as stages. Each step rounds as it does there, so that ties fall the same way. */
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/resample.h"

static const TeExpr *real(Op *op, double value) {
    return te_number(op->arena, DTYPE_F64, value);
}

static const TeExpr *rounded(Op *op, const ResizeMethod *method, const TeExpr *value) {
    return method->is_double ? value : te_cast(op->arena, DTYPE_F64, te_cast(op->arena, DTYPE_F32, value));
}

static const TeExpr *step(Op *op, const ResizeMethod *method, const TeExpr *a, TeOp how, const TeExpr *b) {
    return rounded(op, method, expr_binary(op, a, how, b));
}

static const TeExpr *scale_of(Op *op, const ResizeAxis *stretch) {
    if (stretch->given_scale)
        return stretch->given_scale;
    if (!stretch->has_open_scale)
        return real(op, stretch->scale);
    return expr_with_size(op, op_size_as(op, DTYPE_F64, stretch->to), TE_DIV, stretch->from);
}

static const TeExpr *crop_position(Op *op, const ResizeMethod *method, const ResizeAxis *stretch,
                                   const TeExpr *at) {
    const TeExpr *start = stretch->given_start ? stretch->given_start : real(op, stretch->start);
    const TeExpr *end = stretch->given_end ? stretch->given_end : real(op, stretch->end);
    const TeExpr *last = op_size_as(op, DTYPE_F64, size_plus(stretch->from, -1));
    const TeExpr *gaps = op_size_as(op, DTYPE_F64, size_plus(stretch->to, -1));
    const TeExpr *middle = by_number(op, times(op, step(op, method, start, TE_ADD, end), last), TE_DIV, 2);
    const TeExpr *reach =
        step(op, method, step(op, method, at, TE_MUL, step(op, method, end, TE_SUB, start)), TE_MUL, last);
    const TeExpr *spread =
        plus(op, step(op, method, start, TE_MUL, last), step(op, method, reach, TE_DIV, gaps));
    const TeExpr *position = te_select(op->arena, by_number(op, gaps, TE_GT, 0), spread, middle);
    return clamped(op, rounded(op, method, position), -1, stretch->from);
}

/* Of element `axis 0`. */
static const TeExpr *position_of(Op *op, const ResizeMethod *method, const ResizeAxis *stretch) {
    const TeExpr *at = te_cast(op->arena, DTYPE_F64, expr_axis(op, 0)), *half = real(op, 0.5),
                 *one = real(op, 1);
    const TeExpr *from = op_size_as(op, DTYPE_F64, stretch->from),
                 *to = op_size_as(op, DTYPE_F64, stretch->to);
    const TeExpr *scale = rounded(op, method, scale_of(op, stretch));
    const TeExpr *centre = step(op, method, plus(op, at, half), TE_DIV, scale), *position = NULL;
    switch (method->mapping) {
    case MAP_HALF_PIXEL_SYMMETRIC: {
        const TeExpr *share = step(op, method, to, TE_DIV, step(op, method, scale, TE_MUL, from));
        const TeExpr *offset = step(op, method, times(op, from, half), TE_MUL, minus(op, one, share));
        return step(op, method, step(op, method, offset, TE_ADD, centre), TE_SUB, half);
    }
    case MAP_PYTORCH_HALF_PIXEL: position = step(op, method, centre, TE_SUB, half); break;
    case MAP_ALIGN_CORNERS:
        position =
            step(op, method, step(op, method, at, TE_MUL, minus(op, from, one)), TE_DIV, minus(op, to, one));
        break;
    case MAP_CROP: return crop_position(op, method, stretch, at);
    case MAP_ASYMMETRIC: return step(op, method, at, TE_DIV, scale);
    case MAP_TF_HALF_PIXEL: /* a scale of 1 leaves the axis alone */
        return te_select(op->arena, expr_binary(op, scale, TE_EQ, one), at, centre);
    default: return step(op, method, centre, TE_SUB, half);
    }
    return or_zero(op, by_index(op, te_size(op->arena, stretch->to), TE_GT, 1), position);
}

static const TeExpr *look_up(Op *op, const ResizeAxis *stretch, const TeExpr *index, int d) {
    return EXPR_AT(op, op_map(op, &(SymShape){1, {stretch->to}}, index), expr_axis(op, d));
}

const TeExpr *resample_open_is_inside(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d) {
    const TeExpr *x = position_of(op, method, stretch);
    return look_up(op, stretch,
                   both(op, by_number(op, x, TE_GE, 0), by_size(op, x, TE_LE, size_plus(stretch->from, -1))),
                   d);
}

const TeExpr *resample_open_nearest(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d) {
    Arena *arena = op->arena;
    const TeExpr *x = position_of(op, method, stretch);
    const TeExpr *below = te_unary(arena, TE_FLOOR, x), *above = te_unary(arena, TE_CEIL, x);
    const TeExpr *choices[] = {
        [ROUND_PREFER_FLOOR] = te_unary(arena, TE_CEIL, by_number(op, x, TE_SUB, 0.5 + TIE_DISTANCE)),
        te_unary(arena, TE_FLOOR, by_number(op, x, TE_ADD, 0.5 + TIE_DISTANCE)),
        below,
        above,
        te_select(arena, by_number(op, scale_of(op, stretch), TE_LT, 1), above, below)};
    return expr_clamp(op, look_up(op, stretch, te_cast(arena, DTYPE_I64, choices[method->rounding]), d),
                      stretch->from);
}

static const TeExpr *kernel_at(Op *op, const ResizeMethod *method, const TeExpr *x) {
    if (method->interpolation == INTERPOLATE_LINEAR)
        return by_number(op, minus(op, real(op, 1), x), TE_MAX, 0);
    const TeExpr *less_two = by_number(op, x, TE_SUB, 2);
    const TeExpr *near = by_number(op, by_number(op, x, TE_MUL, method->cubic_slope + 2), TE_SUB, 1);
    near = by_number(op, times(op, near, x), TE_SUB, 1);
    const TeExpr *far = or_zero(op, by_number(op, x, TE_LT, 2),
                                by_number(op, times(op, less_two, less_two), TE_MUL, method->cubic_slope));
    return times(op, by_number(op, x, TE_SUB, 1),
                 te_select(op->arena, by_number(op, x, TE_LE, 1), near, far));
}

Node *resample_open_weights(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, Size reach, int d,
                            const TeExpr **first) {
    Arena *arena = op->arena;
    const TeExpr *position = look_up(op, stretch, position_of(op, method, stretch), 0);
    const TeExpr *start = op_shift(op, te_cast(arena, DTYPE_I64, te_unary(arena, TE_FLOOR, position)),
                                   size_sub(size_of(1), reach));
    *first = look_up(op, stretch, start, d);

    const TeExpr *index = plus(op, start, expr_axis(op, 1));
    const TeExpr *distance = te_unary(arena, TE_ABS, minus(op, te_cast(arena, DTYPE_F64, index), position));
    if (method->antialiases)
        distance = times(op, distance, by_number(op, scale_of(op, stretch), TE_MIN, 1));
    const TeExpr *weight = kernel_at(op, method, distance);
    if (method->excludes_outside)
        weight = or_zero(op, is_below(op, index, stretch->from), weight);
    Node *weights = op_map(op, &(SymShape){2, {stretch->to, size_times(reach, 2)}}, weight);
    if (!method->antialiases && !method->excludes_outside) /* they add up to 1 as they are */
        return weights;

    const TeExpr *total = op_load(op, op_reduce(op, weights, TE_ADD, 1U << 1));
    total = te_select(arena, by_number(op, total, TE_NE, 0), total, real(op, 1));
    return op_map(op, &weights->shape, expr_binary(op, op_load(op, weights), TE_DIV, total));
}
