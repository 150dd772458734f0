#include "onnx/operators/shared/stretch.h"

#include "graph/operation.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/operands.h"

/* Dimensions are counted from the back, and the last is 1. */
static Size length_at(const Node *node, int back) {
    return back <= node->shape.rank ? node->shape.dims[node->shape.rank - back] : size_of(1);
}

static const TeExpr *has_length(Op *op, Size size, Size length) {
    return expr_with_size(op, te_size(op->arena, size), TE_EQ, length);
}

/* Read from a tensor, a value is one symbol, and not a long expression in other sizes. */
static const TeExpr *stored(Op *op, const TeExpr *value) {
    return op_load(op, op_map(op, &(SymShape){0}, value));
}

/* Any length that cannot stretch decides. Otherwise a run takes the first that is not 1. */
static tn_status find_length(Op *op, Node *const nodes[], int count, int back, Size *length) {
    for (int i = 0; i < count; i++) {
        *length = length_at(nodes[i], back);
        if (!size_is(*length, 1) && !graph_may_stretch(op->graph, *length))
            return TN_OK;
    }

    *length = size_of(1);
    for (int i = 0; i < count; i++) {
        Size own = length_at(nodes[i], back), most = size_max(own, *length);
        if (size_is(*length, 1) || size_equal(*length, own)) {
            *length = own;
        } else if (!size_is(own, 1)) {
            const TeExpr *either = te_select(op->arena, has_length(op, *length, size_of(1)),
                                             te_size(op->arena, own), te_size(op->arena, *length));
            TRY(op_read_size(op, stored(op, either), most, most, length));
            graph_allow_stretching(op->graph, *length);
        }
    }
    return TN_OK;
}

static tn_status stretch(Op *op, Node **node, int back, Size length) {
    Size own = length_at(*node, back);
    if (size_equal(own, length) || !graph_may_stretch(op->graph, own))
        return TN_OK;
    const TeExpr *fits = expr_binary(op, has_length(op, own, size_of(1)), TE_OR, has_length(op, own, length));
    TRY(operand_require(op, stored(op, fits), "its shapes do not broadcast"));

    SymShape shape = (*node)->shape;
    int axis = shape.rank - back;
    shape.dims[axis] = length;
    *node = op_map(op, &shape, expr_along(op, *node, axis, expr_clamp(op, expr_axis(op, axis), own)));
    return TN_OK;
}

tn_status stretch_nodes(Op *op, Node *nodes[], int count) {
    for (int back = 1; back <= SHAPE_MAX_RANK; back++) {
        Size length = size_of(1);
        TRY(find_length(op, nodes, count, back, &length));
        for (int i = 0; i < count; i++)
            TRY(stretch(op, &nodes[i], back, length));
    }
    return TN_OK;
}
