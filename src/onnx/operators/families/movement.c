/* Operators that copy elements from other indices. */
#include "base/integer.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <inttypes.h>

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
    Integers dims;
    Shape shape;
    TRY(op_list(op, "shape", 1, &dims));
    TRY(op_shape_from(op, dims, &shape));
    TRY(op_broadcast(op, &op->inputs[0]->shape, &shape));
    op->outputs[0] = op_map(op, &shape, access_broadcast(op->graph, op->inputs[0], shape.rank));
    return TN_OK;
}

/* Narrows one dimension, and returns the index into what it was. */
static const TeExpr *slice_axis(Op *op, int axis, int64_t start, int64_t end, int64_t step, int64_t *length) {
    int64_t n = *length;
    start += start < 0 ? n : 0;
    end += end < 0 ? n : 0;
    start = step > 0 ? CLAMP(start, 0, n) : CLAMP(start, 0, n - 1);
    end = step > 0 ? CLAMP(end, 0, n) : CLAMP(end, -1, n - 1);
    step = CLAMP(step, -n - 1, n + 1);
    *length = n ? MAX(ceil_div(end - start, step), 0) : 0;
    return op_affine(op, te_axis(op->arena, axis), step, start);
}

static tn_status build_slice(Op *op) {
    Integers starts, ends, axes, steps;
    TRY(op_list(op, "starts", 1, &starts));
    TRY(op_list(op, "ends", 2, &ends));
    TRY(op_list(op, "axes", 3, &axes));
    TRY(op_list(op, "steps", 4, &steps));
    if (!starts.items || ends.count != starts.count || (axes.items && axes.count != starts.count) ||
        (steps.items && steps.count != starts.count))
        return error_set(op->err, "its starts, ends, axes and steps must have one length");

    Shape shape = op->inputs[0]->shape;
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
    op->outputs[0] = op_map(op, &shape, access_at(op->graph, op->inputs[0], indices));
    return TN_OK;
}

static tn_status build_split(Op *op) {
    Shape shape = op->inputs[0]->shape;
    Integers sizes;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), shape.rank, &axis));
    TRY(op_list(op, "split", 1, &sizes));
    if (op_int(op, "num_outputs", op->output_count) != op->output_count ||
        (sizes.items && sizes.count != op->output_count))
        return error_set(op->err, "it must have one output for each part");

    int64_t total = shape.dims[axis], even = ceil_div(total, op->output_count), offset = 0;
    if (!sizes.items && op->file->opset < 18 && total % op->output_count)
        return error_set(op->err, "before opset 18, it cannot split %" PRId64 " into %d equal parts", total,
                         op->output_count);

    for (int i = 0; i < op->output_count; i++) {
        int64_t size = sizes.items ? sizes.items[i] : MIN(even, total - offset);
        if (size < 0 || size > total - offset || (i == op->output_count - 1 && size != total - offset))
            return error_set(op->err, "its parts do not add up to %" PRId64, total);
        op->outputs[i] = compose_slice(op, op->inputs[0], axis, offset, size);
        offset += size;
    }
    return TN_OK;
}

static tn_status build_concat(Op *op) {
    const Shape *first = &op->inputs[0]->shape;
    int axis = 0, count = op->input_count;
    TRY(op_axis(op, op_int(op, "axis", 1), first->rank, &axis));
    for (int i = 1; i < count; i++) {
        Shape shape = op->inputs[i]->shape;
        shape.dims[axis] = first->dims[axis];
        if (!shape_equal(&shape, first))
            return error_set(op->err, "its inputs may differ only in dimension %d", axis);
    }
    return compose_concat(op, op->inputs, count, axis, &op->outputs[0]);
}

/* One axis at a time, as a broadcast, so that no index needs a remainder. */
static tn_status build_tile(Op *op) {
    Node *result = op->inputs[0];
    Shape shape = result->shape;
    Integers repeats;
    TRY(op_list(op, "repeats", 1, &repeats));
    if (repeats.count != shape.rank)
        return error_set(op->err, "it needs one repeat count for each axis");

    for (int d = 0; d < shape.rank; d++)
        if (repeats.items[d] < 0 || __builtin_mul_overflow(shape.dims[d], repeats.items[d], &shape.dims[d]))
            return error_set(op->err, "its repeat count %" PRId64 " is out of range", repeats.items[d]);
    TRY(shape_check(&shape, op->err));

    for (int d = shape.rank - 1; d >= 0 && shape_elements(&shape) > 0; d--) {
        if (repeats.items[d] == 1)
            continue;
        Shape grown = result->shape;
        grown.dims[d] = shape.dims[d];
        const Node *source = compose_around(op, result, d);
        const int64_t *dims = source->shape.dims;
        Node *copies = op_map(op, &(Shape){4, {dims[0], repeats.items[d], dims[1], dims[2]}},
                              EXPR_AT(op, source, expr_axis(op, 0), expr_axis(op, 2), expr_axis(op, 3)));
        result = graph_reshape(op->graph, copies, &grown);
    }
    op->outputs[0] = shape_elements(&shape) ? result : compose_zeros(op, result->type, &shape);
    return TN_OK;
}

static tn_status build_reverse_sequence(Op *op) {
    const Node *x = op->inputs[0];
    int64_t batch = op_int(op, "batch_axis", 1), time = op_int(op, "time_axis", 0);
    if (x->shape.rank < 2 || (batch != 0 && batch != 1) || time != 1 - batch)
        return error_set(op->err, "its batch_axis and time_axis must be the first two axes");
    Node *lengths = NULL;
    TRY(compose_require_shape(op, 1, &(Shape){1, {x->shape.dims[batch]}}));
    TRY(compose_checked(op, op->inputs[1], 0, x->shape.dims[time] + 1, &lengths));
    const TeExpr *length = EXPR_AT(op, lengths, expr_axis(op, (int)batch)), *step = expr_axis(op, (int)time);
    const TeExpr *mirrored = expr_binary(op, expr_with(op, length, TE_SUB, 1), TE_SUB, step);
    const TeExpr *source = te_select(op->arena, expr_binary(op, step, TE_LT, length), mirrored, step);
    op->outputs[0] =
        op_map(op, &x->shape, expr_along(op, x, (int)time, expr_clamp(op, source, x->shape.dims[time])));
    return TN_OK;
}

static tn_status pad_value(Op *op, const TeExpr **value) {
    Node *given = op_input(op, 2);
    DType type = op->inputs[0]->type;
    *value = te_number(op->arena, type, op_float(op, "value", 0));
    if (!given || shape_elements(&given->shape) == 0)
        return TN_OK;
    if (given->type != type || shape_elements(&given->shape) != 1)
        return error_set(op->err, "its value must be one element of its data's type");
    *value = given->kind == NODE_CONSTANT ? te_literal(op->arena, type, node_element(given, 0))
                                          : op_load(op, graph_reshape(op->graph, given, &(Shape){0}));
    return TN_OK;
}

/* The element that a position reads when it may lie up to `widest` outside [0, length). */
static const TeExpr *fold_index(Op *op, const char *mode, const TeExpr *index, int64_t length,
                                int64_t widest) {
    if (g_str_equal(mode, "wrap"))
        return expr_with(op, index, TE_MOD, length);
    if (g_str_equal(mode, "reflect") && length > 1) {
        int64_t period = 2 * (length - 1);
        if (widest >= length)
            index = expr_with(op, index, TE_MOD, period);
        const TeExpr *mirrored = expr_binary(op, te_index(op->arena, period), TE_SUB, index);
        const TeExpr *negated = expr_binary(op, te_index(op->arena, 0), TE_SUB, index);
        index = expr_binary(op, expr_binary(op, index, TE_MAX, negated), TE_MIN, mirrored);
    }
    return expr_clamp(op, index, length);
}

/* Negative pads crop first, and the mode repeats what is left. */
static tn_status repeat_axis(Op *op, const char *mode, int axis, int64_t before, int64_t after,
                             const TeExpr **index) {
    int64_t kept = op->inputs[0]->shape.dims[axis] + MIN(before, 0) + MIN(after, 0),
            widest = MAX(before, after);
    if (widest <= 0)
        return TN_OK;
    if (kept <= 0)
        return error_set(op->err, "axis %d has no element for the mode \"%s\" to repeat", axis, mode);
    const TeExpr *position = op_affine(op, expr_axis(op, axis), 1, -MAX(before, 0));
    *index = op_affine(op, fold_index(op, mode, position, kept, widest), 1, -MIN(before, 0));
    return TN_OK;
}

static tn_status build_pad(Op *op) {
    const Node *x = op->inputs[0];
    const char *mode = op_string(op, "mode", "constant");
    const TeExpr *value = NULL, *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    Shape shape = x->shape;
    Integers pads, axes;
    uint32_t set = 0;

    if (!g_strv_contains((const char *[]){"constant", "edge", "reflect", "wrap", NULL}, mode))
        return error_set(op->err, "its mode \"%s\" is not constant, edge, reflect or wrap", mode);
    TRY(op_list(op, "pads", 1, &pads));
    TRY(op_list(op, "axes", 3, &axes));
    TRY(op_axis_set(op, axes, shape.rank, &set));
    TRY(pad_value(op, &value));
    int64_t count = axes.items ? axes.count : shape.rank;
    if (pads.count != 2 * count)
        return error_set(op->err, "it needs two pads for each axis");

    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0; i < count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        int64_t before = pads.items[i], after = pads.items[count + i], length = shape.dims[axis];
        if (MAX(before, after) > SHAPE_MAX_ELEMENTS || MIN(before, after) < -SHAPE_MAX_ELEMENTS ||
            length + before + after < 0)
            return error_set(op->err, "its pads are out of range");
        shape.dims[axis] += before + after;
        indices[axis] = op_affine(op, te_axis(op->arena, axis), 1, -before);
        if (g_str_equal(mode, "constant"))
            inside = op_within(op, inside, axis, shape.dims[axis], before, before + length);
        else
            TRY(repeat_axis(op, mode, axis, before, after, &indices[axis]));
    }

    Stage stage = {.body = te_select(op->arena, inside, access_at(op->graph, x, indices), value)};
    return op_compute(op, &shape, stage, &op->outputs[0]);
}

const Operator MOVEMENT_OPERATORS[] = {
    {"Concat", 1, ANY_COUNT, TE_TAKES_ANY, ANY_COUNT, .build = build_concat},
    {"Expand", 2, 2, TE_TAKES_ANY, 1, .build = build_expand},
    {"Pad", 1, 4, TE_TAKES_ANY, 1, .build = build_pad},
    {"ReverseSequence", 2, 2, TE_TAKES_ANY, 1, .build = build_reverse_sequence},
    {"Slice", 1, 5, TE_TAKES_ANY, 1, .build = build_slice},
    {"Split", 1, 2, TE_TAKES_ANY, 1, .build = build_split},
    {"Tile", 2, 2, TE_TAKES_ANY, 1, .build = build_tile},
    {"Transpose", 1, 1, TE_TAKES_ANY, 1, .build = build_transpose},
    {0},
};
