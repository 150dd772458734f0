/* The part of op.h that builds stages and expressions. */
#include "onnx/operators/op.h"

#include "graph/weight_matrix.h"

tn_status op_compute(Op *op, const SymShape *shape, Stage stage, Node **result) {
    TRY(op_check_shape(op, shape));
    *result = graph_compute(op->graph, shape, stage);
    return TN_OK;
}

Node *op_map(Op *op, const SymShape *shape, const TeExpr *body) {
    return graph_compute(op->graph, shape, (Stage){.body = body});
}

Node *op_round(Op *op, Node *node, DType type) {
    if (type == DTYPE_F32 && dtype_is_half(node->type) && !node->unrounded)
        return weight_matrix_widen(op->graph, node);
    const TeExpr *value = op_load(op, node->unrounded ? node->unrounded : node);
    if (type != value->type && (dtype_is_half(type) || dtype_is_half(value->type)))
        value = te_cast(op->arena, DTYPE_F32, value);
    return op_map(op, &node->shape, te_cast(op->arena, type, value));
}

Node *op_cast(Op *op, Node *node, DType type) {
    if (type == node->type)
        return node;
    Node *result = op_round(op, node, type);
    if (dtype_is_half(type) && node->type == DTYPE_F32)
        result->unrounded = node;
    return result;
}

Node *op_combine(Op *op, Node *a, TeOp how, Node *b) {
    const TeExpr *other = access_broadcast(op->graph, b, a->shape.rank);
    return op_map(op, &a->shape, te_binary(op->arena, how, op_load(op, a), other));
}

Node *op_combine_number(Op *op, Node *a, TeOp how, double b) {
    if (b == 1 && (how == TE_MUL || how == TE_DIV))
        return a;
    return op_map(op, &a->shape, te_binary(op->arena, how, op_load(op, a), te_number(op->arena, a->type, b)));
}

Node *op_reduce(Op *op, Node *node, TeOp reducer, uint32_t axes) {
    SymShape shape = node->shape;
    Stage stage = {.reducer = reducer};
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    for (int d = 0; d < shape.rank; d++) {
        if (!(axes >> d & 1))
            continue;
        indices[d] = te_axis(op->arena, shape.rank + stage.reduce_count);
        stage.reduce_extents[stage.reduce_count++] = shape.dims[d];
        shape.dims[d] = size_of(1);
    }
    stage.body = access_at(op->graph, node, indices);
    return graph_compute(op->graph, &shape, stage);
}

Node *op_mean(Op *op, Node *node, uint32_t axes) {
    Size count = size_of(1);
    for (int d = 0; d < node->shape.rank; d++)
        count = axes >> d & 1 ? size_mul(count, node->shape.dims[d]) : count;
    Node *sum = op_reduce(op, node, TE_ADD, axes);
    if (size_is(count, 1))
        return sum;
    return op_map(op, &sum->shape,
                  te_binary(op->arena, TE_DIV, op_load(op, sum), op_size_as(op, sum->type, count)));
}

tn_status op_per_channel(Op *op, int input, const Node *like, Node **result) {
    Node *vector = op->inputs[input];
    if (like->shape.rank < 2 || vector->shape.rank != 1 ||
        !op_assume_equal(op, vector->shape.dims[0], like->shape.dims[1]))
        return error_set(op->err, "its input \"%s\" must have one value for each channel",
                         op->proto->input[input]);
    SymShape shape = {.rank = like->shape.rank - 1};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d ? size_of(1) : vector->shape.dims[0];
    *result = graph_reshape(op->graph, op_cast(op, vector, like->type), &shape);
    return TN_OK;
}

const TeExpr *op_load(Op *op, const Node *node) {
    return access_broadcast(op->graph, node, node->shape.rank);
}

const TeExpr *op_affine(Op *op, const TeExpr *index, int64_t scale, int64_t offset) {
    const TeExpr *scaled = te_binary(op->arena, TE_MUL, index, te_index(op->arena, scale));
    return te_binary(op->arena, offset < 0 ? TE_SUB : TE_ADD, scaled, te_index(op->arena, ABS(offset)));
}

const TeExpr *op_shift(Op *op, const TeExpr *index, Size offset) {
    return access_offset(op->arena, index, offset);
}

const TeExpr *op_size_as(Op *op, DType type, Size size) {
    return te_cast(op->arena, type, te_size(op->arena, size));
}

const TeExpr *op_within(Op *op, const TeExpr *condition, int axis, Size extent, Size begin, Size end) {
    Arena *arena = op->arena;
    Size zero = size_of(0);
    if (size_at_most(size_min(end, extent), size_max(begin, zero)))
        return te_number(arena, DTYPE_BOOL, 0);
    if (!size_at_most(begin, zero))
        condition = te_binary(arena, TE_AND, condition,
                              te_binary(arena, TE_GE, te_axis(arena, axis), te_size(arena, begin)));
    if (!size_at_most(extent, end))
        condition = te_binary(arena, TE_AND, condition,
                              te_binary(arena, TE_LT, te_axis(arena, axis), te_size(arena, end)));
    return condition;
}
