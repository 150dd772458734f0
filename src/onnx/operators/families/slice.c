/* Slice. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"

/* Exporters write a number of at least this size for "to the end". */
enum { MIN_ENDLESS_POSITION = 10000000 };

/* Counts a position from the start of a dimension of length `n`. It may still lie outside. */
static Size from_start(Op *op, Size position, Size n) {
    if (size_is_fixed(position)) {
        int64_t value = CLAMP(size_value(position), -SHAPE_MAX_ELEMENTS - 1, SHAPE_MAX_ELEMENTS + 1);
        bool is_endless =
            ABS(value) > SHAPE_MAX_ELEMENTS || (!size_is_fixed(n) && ABS(value) >= MIN_ENDLESS_POSITION &&
                                                op_assume_at_most(op, n, size_of(ABS(value) - 1)));
        if (is_endless)
            return value > 0 ? n : size_of(-1);
        position = size_of(value);
    }
    Size is_negative = size_min(size_max(size_times(position, -1), size_of(0)), size_of(1));
    return size_add(position, size_mul(n, is_negative));
}

/* Narrows one dimension, and returns the index into what it was. A start beyond the end leaves no element,
 * so each needs clamping on one side only. */
static const TeExpr *slice_axis(Op *op, int axis, Size start, Size end, int64_t step, Size *length) {
    Size n = *length, zero = size_of(0), last = size_plus(n, -1);
    int64_t longest = MIN(size_bounds(n).high, SHAPE_MAX_ELEMENTS) + 1;
    start = size_max(from_start(op, start, n), zero);
    end = from_start(op, end, n);
    start = step > 0 ? start : size_min(start, last);
    step = CLAMP(step, -longest, longest);

    Size span = step > 0 ? size_sub(size_min(end, n), start) : size_sub(start, size_max(end, size_of(-1)));
    *length = size_ceil_div(size_max(span, zero), ABS(step));
    return op_shift(op, op_affine(op, te_axis(op->arena, axis), step, 0), start);
}

typedef struct {
    const TeExpr *start, *end, *step;
} SliceBounds;

/* A position from the start of the dimension, held between `least` and `n + excess`. */
static const TeExpr *held_position(Op *op, const TeExpr *position, Size n, const TeExpr *least,
                                   const TeExpr *excess) {
    return expr_binary(op, expr_binary(op, expr_wrap(op, position, n), TE_MAX, least), TE_MIN,
                       op_shift(op, excess, n));
}

/* The most elements that the slice can have. That of x[s:s+4] is 4. */
static Size longest_slice(const SliceBounds *bounds, Size n) {
    if (bounds->step->op != TE_LITERAL)
        return n;
    int64_t step = bounds->step->value.integer;
    Size span = size_times(operand_distance(bounds->start, bounds->end), step > 0 ? 1 : -1);
    return size_ceil_div(size_at_most(size_of(0), span) ? size_min(span, n) : n, ABS(step));
}

/* As slice_axis, where a run gives a bound or the step. */
static tn_status slice_at_run_time(Op *op, int axis, SliceBounds bounds, Size *length, const TeExpr **index) {
    Arena *arena = op->arena;
    Size n = *length, first;
    const TeExpr *zero = te_index(arena, 0);
    const TeExpr *step = bounds.step =
        clamped(op, bounds.step, -SHAPE_MAX_ELEMENTS, size_of(SHAPE_MAX_ELEMENTS));
    const TeExpr *is_forward = by_index(op, step, TE_GT, 0), *back = operand_if(op, is_forward, zero);
    const TeExpr *start = held_position(op, bounds.start, n, zero, back);
    const TeExpr *span = minus(op, held_position(op, bounds.end, n, back, back), start);
    const TeExpr *count = minus(op, zero, expr_binary(op, minus(op, zero, span), TE_DIV, step));
    const TeExpr *values[] = {operand_if(op, by_index(op, step, TE_NE, 0), by_index(op, count, TE_MAX, 0)),
                              by_index(op, start, TE_MAX, 0)};
    operands_store(op, values, 2);

    Size longest = longest_slice(&bounds, n);
    TRY(op_read_size(op, values[0], longest, longest, length));
    if (step->op != TE_LITERAL) {
        *index = expr_clamp(op, plus(op, values[1], times(op, expr_axis(op, axis), step)), n);
        return TN_OK;
    }
    TRY(op_read_size(op, values[1], n, step->value.integer > 0 ? size_of(0) : size_plus(n, -1), &first));
    *index = op_shift(op, op_affine(op, expr_axis(op, axis), step->value.integer, 0), first);
    return TN_OK;
}

static tn_status narrow(Op *op, int axis, SliceBounds bounds, Size *length, const TeExpr **index) {
    Size start, end;
    bool has_fixed_step = bounds.step->op == TE_LITERAL;
    if (has_fixed_step && bounds.step->value.integer == 0)
        return error_set(op->err, "a step is 0");
    if (has_fixed_step && te_is_size(bounds.start, &start) && te_is_size(bounds.end, &end)) {
        *index = slice_axis(op, axis, start, end, bounds.step->value.integer, length);
        return TN_OK;
    }
    return size_is(*length, 0) ? TN_OK : slice_at_run_time(op, axis, bounds, length, index);
}

enum { STARTS, ENDS, STEPS, BOUND_COUNT };

/* Makes each list one with an item for every dimension. */
static tn_status spread_bounds(Op *op, Operands axes, int rank, Operands lists[BOUND_COUNT]) {
    static const int64_t WHOLE[] = {[STARTS] = 0, [ENDS] = INT64_MAX, [STEPS] = 1};
    const TeExpr *marks[SHAPE_MAX_RANK], *otherwise[SHAPE_MAX_RANK];
    TRY(operands_mark_axes(op, axes, rank, marks));
    for (int k = 0; k < BOUND_COUNT && lists[k].items; k++) {
        const TeExpr **spread = ARENA_NEW(op->arena, const TeExpr *, rank);
        for (int d = 0; d < rank; d++)
            otherwise[d] = te_index(op->arena, WHOLE[k]);
        operands_store(op, lists[k].items, (int)axes.count);
        operands_by_axis(op, axes, lists[k].items, rank, otherwise, spread);
        operands_store(op, spread, rank);
        lists[k] = (Operands){spread, rank};
    }
    return TN_OK;
}

static tn_status build_slice(Op *op) {
    Operands lists[BOUND_COUNT], given_axes;
    TRY(operands_read(op, "starts", 1, &lists[STARTS]));
    TRY(operands_read(op, "ends", 2, &lists[ENDS]));
    TRY(operands_read(op, "axes", 3, &given_axes));
    TRY(operands_read(op, "steps", 4, &lists[STEPS]));
    int64_t count = lists[STARTS].count;
    if (!lists[STARTS].items || lists[ENDS].count != count ||
        (given_axes.items && given_axes.count != count) ||
        (lists[STEPS].items && lists[STEPS].count != count))
        return error_set(op->err, "its starts, ends, axes and steps must have one length");

    SymShape shape = op->inputs[0]->shape;
    Integers axes;
    if (!operands_as_integers(op, given_axes, &axes)) {
        TRY(spread_bounds(op, given_axes, shape.rank, lists));
        axes = (Integers){0};
    }
    TRY(op_axis_set(op, axes, shape.rank, &(uint32_t){0}));

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0; i < lists[STARTS].count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        SliceBounds bounds = {lists[STARTS].items[i], lists[ENDS].items[i],
                              lists[STEPS].items ? lists[STEPS].items[i] : te_index(op->arena, 1)};
        TRY(narrow(op, axis, bounds, &shape.dims[axis], &indices[axis]));
    }
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, op->inputs[0], indices)},
                      &op->outputs[0]);
}

const Operator SLICE_OPERATORS[] = {
    {"Slice", 1, 5, TE_TAKES_ANY, 1, .build = build_slice},
    {0},
};
