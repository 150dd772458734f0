/* Pad. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

static tn_status pad_value(Op *op, const TeExpr **value) {
    Node *given = op_input(op, 2);
    DType type = op->inputs[0]->type;
    *value = te_number(op->arena, type, op_float(op, "value", 0));
    if (!given || sym_shape_is_empty(&given->shape))
        return TN_OK;
    if (given->type != type || !sym_shape_is_single(&given->shape))
        return error_set(op->err, "its value must be one element of its data's type");
    *value = given->kind == NODE_CONSTANT ? te_literal(op->arena, type, node_element(given, 0))
                                          : op_load(op, graph_reshape(op->graph, given, &(SymShape){0}));
    return TN_OK;
}

/* The element that a position reads when it may lie up to `widest` outside [0, length). */
static const TeExpr *fold_index(Op *op, const char *mode, const TeExpr *index, Size length, Size widest) {
    if (g_str_equal(mode, "wrap"))
        return expr_with_size(op, index, TE_MOD, length);
    if (g_str_equal(mode, "reflect") && !size_is(length, 1)) {
        Size last = size_plus(length, -1), period = size_times(last, 2);
        if (!size_at_most(widest, last))
            index = expr_with_size(op, index, TE_MOD, period);
        const TeExpr *mirrored = expr_binary(op, te_size(op->arena, period), TE_SUB, index);
        const TeExpr *negated = expr_binary(op, te_index(op->arena, 0), TE_SUB, index);
        index = expr_binary(op, expr_binary(op, index, TE_MAX, negated), TE_MIN, mirrored);
    }
    return expr_clamp(op, index, length);
}

/* Negative pads crop first, and the mode repeats what is left. */
static tn_status repeat_axis(Op *op, const char *mode, int axis, Size before, Size after,
                             const TeExpr **index) {
    Size zero = size_of(0), widest = size_max(before, after);
    Size kept =
        size_add(op->inputs[0]->shape.dims[axis], size_add(size_min(before, zero), size_min(after, zero)));
    if (size_at_most(widest, zero))
        return TN_OK;
    if (!op_assume_at_most(op, size_of(1), kept))
        return error_set(op->err, "axis %d has no element for the mode \"%s\" to repeat", axis, mode);
    const TeExpr *position = op_shift(op, expr_axis(op, axis), size_times(size_max(before, zero), -1));
    *index =
        op_shift(op, fold_index(op, mode, position, kept, widest), size_times(size_min(before, zero), -1));
    return TN_OK;
}

static bool is_too_wide(Size pad) {
    return size_bounds(pad).low > SHAPE_MAX_ELEMENTS || size_bounds(pad).high < -SHAPE_MAX_ELEMENTS;
}

static tn_status build_pad(Op *op) {
    const Node *x = op->inputs[0];
    const char *mode = op_string(op, "mode", "constant");
    const TeExpr *value = NULL, *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    SymShape shape = x->shape;
    Sizes pads;
    Integers axes;
    uint32_t set = 0;

    if (!g_strv_contains((const char *[]){"constant", "edge", "reflect", "wrap", NULL}, mode))
        return error_set(op->err, "its mode \"%s\" is not constant, edge, reflect or wrap", mode);
    TRY(op_sizes(op, "pads", 1, &pads));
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
        Size before = pads.items[i], after = pads.items[count + i], length = shape.dims[axis];
        shape.dims[axis] = size_add(length, size_add(before, after));
        if (is_too_wide(before) || is_too_wide(after) || !op_assume_at_most(op, size_of(0), shape.dims[axis]))
            return error_set(op->err, "its pads are out of range");

        indices[axis] = op_shift(op, te_axis(op->arena, axis), size_times(before, -1));
        if (g_str_equal(mode, "constant"))
            inside = op_within(op, inside, axis, shape.dims[axis], before, size_add(before, length));
        else
            TRY(repeat_axis(op, mode, axis, before, after, &indices[axis]));
    }

    Stage stage = {.body = te_select(op->arena, inside, access_at(op->graph, x, indices), value)};
    return op_compute(op, &shape, stage, &op->outputs[0]);
}

const Operator PAD_OPERATORS[] = {
    {"Pad", 1, 4, TE_TAKES_ANY, 1, .build = build_pad},
    {0},
};
