/* Operators that copy elements from other indices. */

#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/cache.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"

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

/* The length that `own` has after it is broadcast with a value from a run. */
static tn_status read_expanded(Op *op, const TeExpr *value, Size own, Size *length) {
    if (size_is(own, 1))
        return operand_size(op, value, size_of(SIZE_USUAL_VALUE), length);

    const TeExpr *stays =
        expr_binary(op, by_index(op, value, TE_EQ, 1), TE_OR, by_size(op, value, TE_EQ, own));
    const TeExpr *is_one = by_index(op, te_size(op->arena, own), TE_EQ, 1);
    *length = own;
    if (is_one->op == TE_LITERAL)
        return operand_require(op, stays, "its input does not broadcast to its shape");
    return operand_size(
        op, te_select(op->arena, stays, te_size(op->arena, own), operand_if(op, is_one, value)), own, length);
}

static tn_status build_expand(Op *op) {
    SymShape from = op->inputs[0]->shape, shape;
    Operands given;
    TRY(operands_read(op, "shape", 1, &given));
    if (given.count > SHAPE_MAX_RANK)
        return op_check_shape(op, &(SymShape){.rank = (int)given.count});

    Size dims[SHAPE_MAX_RANK];
    for (int i = 0, d = from.rank - (int)given.count; i < given.count; i++, d++) {
        if (te_is_size(given.items[i], &dims[i]))
            continue;
        TRY(read_expanded(op, given.items[i], d >= 0 ? from.dims[d] : size_of(1), &dims[i]));
        if (d >= 0 && !size_is(from.dims[d], 1))
            from.dims[d] = dims[i];
    }
    TRY(op_shape_from(op, (Sizes){dims, given.count}, &shape));
    TRY(op_broadcast(op, &from, &shape));

    const TeExpr *at[SHAPE_MAX_RANK];
    for (int d = 0; d < from.rank; d++) {
        Size own = op->inputs[0]->shape.dims[d];
        at[d] = size_is(own, 1) ? te_index(op->arena, 0) : expr_axis(op, shape.rank - from.rank + d);
        if (!size_equal(own, from.dims[d]))
            at[d] = expr_clamp(op, at[d], own);
    }
    op->outputs[0] = op_map(op, &shape, access_at(op->graph, op->inputs[0], at));
    return TN_OK;
}

static tn_status build_split(Op *op) {
    SymShape shape = op->inputs[0]->shape;
    Sizes sizes;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), shape.rank, &axis));
    if (op->output_count > 1)
        operands_expect(op, 1, op->output_count);
    TRY(operands_read_sizes(op, "split", 1, &sizes));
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
    return cache_concat(op, op->inputs, count, axis, &op->outputs[0]);
}

/* One axis at a time, as a broadcast, so that no index needs a remainder. */
static tn_status build_tile(Op *op) {
    Node *result = op->inputs[0];
    SymShape shape = result->shape;
    Sizes repeats;
    operands_expect(op, 1, shape.rank);
    TRY(operands_read_sizes(op, "repeats", 1, &repeats));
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
    {"Split", 1, 2, TE_TAKES_ANY, 1, .build = build_split},
    {"Tile", 2, 2, TE_TAKES_ANY, 1, .build = build_tile},
    {"Transpose", 1, 1, TE_TAKES_ANY, 1, .build = build_transpose, .keeps_bits = true},
    {0},
};
