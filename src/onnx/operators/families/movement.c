/* Operators that copy elements from other indices. */

#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

static tn_status build_transpose(Op *op) {
    int rank = op->inputs[0]->shape.rank, order[SHAPE_MAX_RANK] = {0};
    Integers given = op_ints(op, "perm");
    uint32_t set = 0;
    TRY(op_axis_set(op, given, rank, &set));
    if (given.items && given.count != rank)
        return error_set(op->err, "its perm must list all %d axes", rank);
    for (int d = 0; d < rank; d++)
        TRY(op_axis(op, given.items ? given.items[d] : rank - 1 - d, rank, &order[d]));
    op->outputs[0] = access_transpose(op->graph, op->inputs[0], order);
    return TN_OK;
}

static tn_status build_expand(Op *op) {
    Sizes dims;
    SymShape shape;
    TRY(op_sizes(op, "shape", 1, &dims));
    TRY(op_shape_from(op, dims, &shape));
    TRY(op_broadcast(op, &op->inputs[0]->shape, &shape));
    op->outputs[0] = op_map(op, &shape, access_broadcast(op->graph, op->inputs[0], shape.rank));
    return TN_OK;
}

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

static tn_status build_slice(Op *op) {
    Sizes starts, ends;
    Integers axes, steps;
    TRY(op_sizes(op, "starts", 1, &starts));
    TRY(op_sizes(op, "ends", 2, &ends));
    TRY(op_list(op, "axes", 3, &axes));
    TRY(op_list(op, "steps", 4, &steps));
    if (!starts.items || ends.count != starts.count || (axes.items && axes.count != starts.count) ||
        (steps.items && steps.count != starts.count))
        return error_set(op->err, "its starts, ends, axes and steps must have one length");

    SymShape shape = op->inputs[0]->shape;
    uint32_t set = 0;
    TRY(op_axis_set(op, axes, shape.rank, &set));

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0; i < starts.count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        int64_t step = steps.items ? steps.items[i] : 1;
        if (step == 0)
            return error_set(op->err, "a step is 0");
        indices[axis] = slice_axis(op, axis, starts.items[i], ends.items[i], step, &shape.dims[axis]);
    }
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, op->inputs[0], indices)},
                      &op->outputs[0]);
}

static tn_status build_split(Op *op) {
    SymShape shape = op->inputs[0]->shape;
    Sizes sizes;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), shape.rank, &axis));
    TRY(op_sizes(op, "split", 1, &sizes));
    if (op_int(op, "num_outputs", op->output_count) != op->output_count ||
        (sizes.items && sizes.count != op->output_count))
        return error_set(op->err, "it must have one output for each part");

    Size total = shape.dims[axis], even = size_ceil_div(total, op->output_count), offset = size_of(0);
    if (!sizes.items && op->file->opset < 18 && !op_assume_multiple(op, total, op->output_count))
        return error_set(op->err, "before opset 18, it cannot split %s into %d equal parts",
                         size_text(op->arena, total), op->output_count);

    for (int i = 0; i < op->output_count; i++) {
        Size rest = size_sub(total, offset), size = sizes.items ? sizes.items[i] : size_min(even, rest);
        bool is_last = i == op->output_count - 1;
        size = is_last && !sizes.items ? rest : size;
        if (!op_assume_at_most(op, size_of(0), size) ||
            !(is_last ? op_assume_equal : op_assume_at_most)(op, size, rest))
            return error_set(op->err, "its parts do not add up to %s", size_text(op->arena, total));
        op->outputs[i] = compose_slice(op, op->inputs[0], axis, offset, size);
        offset = size_add(offset, size);
    }
    return TN_OK;
}

static tn_status build_concat(Op *op) {
    const SymShape *first = &op->inputs[0]->shape;
    int axis = 0, count = op->input_count;
    TRY(op_axis(op, op_int(op, "axis", 1), first->rank, &axis));
    for (int i = 1; i < count; i++) {
        SymShape shape = op->inputs[i]->shape;
        shape.dims[axis] = first->dims[axis];
        if (!op_assume_shape(op, &shape, first))
            return error_set(op->err, "its inputs may differ only in dimension %d", axis);
    }
    return compose_concat(op, op->inputs, count, axis, &op->outputs[0]);
}

/* One axis at a time, as a broadcast, so that no index needs a remainder. */
static tn_status build_tile(Op *op) {
    Node *result = op->inputs[0];
    SymShape shape = result->shape;
    Sizes repeats;
    TRY(op_sizes(op, "repeats", 1, &repeats));
    if (repeats.count != shape.rank)
        return error_set(op->err, "it needs one repeat count for each axis");

    for (int d = 0; d < shape.rank; d++) {
        shape.dims[d] = size_mul(shape.dims[d], repeats.items[d]);
        if (!op_assume_at_most(op, size_of(0), repeats.items[d]) || !size_is_valid(shape.dims[d]))
            return error_set(op->err, "its repeat count %s is out of range",
                             size_text(op->arena, repeats.items[d]));
    }
    TRY(op_check_shape(op, &shape));

    for (int d = shape.rank - 1; d >= 0 && !sym_shape_is_empty(&shape); d--) {
        if (size_is(repeats.items[d], 1))
            continue;
        SymShape grown = result->shape;
        grown.dims[d] = shape.dims[d];
        const Node *source = compose_around(op, result, d);
        const Size *dims = source->shape.dims;
        Node *copies = op_map(op, &(SymShape){4, {dims[0], repeats.items[d], dims[1], dims[2]}},
                              EXPR_AT(op, source, expr_axis(op, 0), expr_axis(op, 2), expr_axis(op, 3)));
        result = graph_reshape(op->graph, copies, &grown);
    }
    op->outputs[0] = !sym_shape_is_empty(&shape) ? result : compose_zeros(op, result->type, &shape);
    return TN_OK;
}

static tn_status build_reverse_sequence(Op *op) {
    const Node *x = op->inputs[0];
    int64_t batch = op_int(op, "batch_axis", 1), time = op_int(op, "time_axis", 0);
    if (x->shape.rank < 2 || (batch != 0 && batch != 1) || time != 1 - batch)
        return error_set(op->err, "its batch_axis and time_axis must be the first two axes");
    Node *lengths = NULL;
    TRY(compose_require_shape(op, 1, &(SymShape){1, {x->shape.dims[batch]}}));
    TRY(compose_checked(op, op->inputs[1], size_of(0), size_plus(x->shape.dims[time], 1), &lengths));
    const TeExpr *length = EXPR_AT(op, lengths, expr_axis(op, (int)batch)), *step = expr_axis(op, (int)time);
    const TeExpr *mirrored = expr_binary(op, expr_with(op, length, TE_SUB, 1), TE_SUB, step);
    const TeExpr *source = te_select(op->arena, expr_binary(op, step, TE_LT, length), mirrored, step);
    op->outputs[0] =
        op_map(op, &x->shape, expr_along(op, x, (int)time, expr_clamp(op, source, x->shape.dims[time])));
    return TN_OK;
}

const Operator MOVEMENT_OPERATORS[] = {
    {"Concat", 1, ANY_COUNT, TE_TAKES_ANY, ANY_COUNT, .build = build_concat},
    {"Expand", 2, 2, TE_TAKES_ANY, 1, .build = build_expand},
    {"ReverseSequence", 2, 2, TE_TAKES_ANY, 1, .build = build_reverse_sequence},
    {"Slice", 1, 5, TE_TAKES_ANY, 1, .build = build_slice},
    {"Split", 1, 2, TE_TAKES_ANY, 1, .build = build_split},
    {"Tile", 2, 2, TE_TAKES_ANY, 1, .build = build_tile},
    {"Transpose", 1, 1, TE_TAKES_ANY, 1, .build = build_transpose},
    {0},
};
