/* Pad. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"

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
    /* A run may crop an axis to nothing, and then repeats nothing. */
    Size needed = size_is_dynamic(widest) ? size_min(widest, size_of(1)) : size_of(1);
    if (!op_assume_at_most(op, needed, kept))
        return error_set(op->err, "axis %d has no element for the mode \"%s\" to repeat", axis, mode);
    const TeExpr *position = op_shift(op, expr_axis(op, axis), size_times(size_max(before, zero), -1));
    *index =
        op_shift(op, fold_index(op, mode, position, kept, widest), size_times(size_min(before, zero), -1));
    return TN_OK;
}

static bool is_too_wide(Size pad) {
    return size_bounds(pad).low > SHAPE_MAX_ELEMENTS || size_bounds(pad).high < -SHAPE_MAX_ELEMENTS;
}

/* Reads the pads of an axis of this length, of which a run gives one or both. A size is never negative, so
 * what is read is the result's length, and where the data ends in it. */
static tn_status read_pads(Op *op, const TeExpr *first, const TeExpr *second, Size length, Size pads[2]) {
    Size widest = size_of(SHAPE_MAX_ELEMENTS), total, end;
    const TeExpr *is_valid = both(op, is_below(op, op_shift(op, first, widest), size_times(widest, 2)),
                                  is_below(op, op_shift(op, second, widest), size_times(widest, 2)));
    const TeExpr *values[] = {operand_if(op, is_valid, op_shift(op, plus(op, first, second), length)),
                              by_index(op, op_shift(op, first, length), TE_MAX, 0)};
    operands_store(op, values, 2);
    TRY(operand_size(op, values[0], length, &total));
    if (!te_is_size(first, &pads[0])) {
        TRY(operand_size(op, values[1], length, &end));
        pads[0] = size_sub(end, length);
    }
    pads[1] = size_sub(total, size_add(length, pads[0]));
    return TN_OK;
}

/* If a run gives the axes, the result has none, and two pads for every dimension. */
static tn_status read_lists(Op *op, int rank, Operands *pads, Integers *axes) {
    Operands given;
    TRY(operands_read(op, "axes", 3, &given));
    int64_t count = given.items ? given.count : rank;
    operands_expect(op, 1, 2 * count);
    TRY(operands_read(op, "pads", 1, pads));
    if (pads->count != 2 * count)
        return error_set(op->err, "it needs two pads for each axis");
    if (operands_as_integers(op, given, axes))
        return op_axis_set(op, *axes, rank, &(uint32_t){0});

    const TeExpr *marks[SHAPE_MAX_RANK], *zeros[SHAPE_MAX_RANK];
    const TeExpr **spread = ARENA_NEW(op->arena, const TeExpr *, 2L * rank);
    TRY(operands_mark_axes(op, given, rank, marks));
    for (int d = 0; d < rank; d++)
        zeros[d] = te_index(op->arena, 0);
    operands_store(op, pads->items, (int)pads->count);
    operands_by_axis(op, given, pads->items, rank, zeros, spread);
    operands_by_axis(op, given, pads->items + count, rank, zeros, spread + rank);
    operands_store(op, spread, 2 * rank);
    *pads = (Operands){spread, 2L * rank};
    *axes = (Integers){0};
    return TN_OK;
}

static tn_status build_pad(Op *op) {
    const Node *x = op->inputs[0];
    const char *mode = op_string(op, "mode", "constant");
    const TeExpr *value = NULL, *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    SymShape shape = x->shape;
    Operands pads = {0};
    Integers axes = {0};

    if (!g_strv_contains((const char *[]){"constant", "edge", "reflect", "wrap", NULL}, mode))
        return error_set(op->err, "its mode \"%s\" is not constant, edge, reflect or wrap", mode);
    TRY(read_lists(op, shape.rank, &pads, &axes));
    TRY(pad_value(op, &value));

    access_axes(op->graph, shape.rank, indices);
    for (int64_t i = 0, count = pads.count / 2; i < count; i++) {
        int axis = 0;
        TRY(op_axis(op, axes.items ? axes.items[i] : i, shape.rank, &axis));
        Size length = shape.dims[axis], sides[2];
        if (!te_is_size(pads.items[i], &sides[0]) || !te_is_size(pads.items[count + i], &sides[1]))
            TRY(read_pads(op, pads.items[i], pads.items[count + i], length, sides));

        Size before = sides[0], after = sides[1];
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
