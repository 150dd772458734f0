/* RotaryEmbedding: rotates pairs of features by angles that depend on the position. */
#include "onnx/operators/families/attention.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <inttypes.h>

/* The cosines or sines, as [batch, position, pair]. */
static tn_status read_angles(Op *op, int input, const SymShape *shape, Node **result) {
    const Node *table = *result = op->inputs[input], *ids = op_input(op, 3);
    if (!ids)
        return compose_require_shape(op, input, shape);
    TRY(compose_require_shape(op, input, &(SymShape){2, {table->shape.dims[0], shape->dims[2]}}));
    TRY(compose_require_shape(op, 3, &(SymShape){2, {shape->dims[0], shape->dims[1]}}));
    TRY(compose_check_known(op, ids, size_times(table->shape.dims[0], -1), table->shape.dims[0]));
    const TeExpr *id = expr_wrap(op, access_broadcast(op->graph, ids, 2), table->shape.dims[0]);
    *result = op_map(op, shape, EXPR_AT(op, table, id, expr_axis(op, 2)));
    return TN_OK;
}

/* Rotates pairs of features. The result has axes for the pair and the place in it, so indices are affine. */
static Node *rotate(Op *op, const Node *x, int position_axis, Node *const angles[2]) {
    Size pairs = angles[0]->shape.dims[2];
    bool is_interleaved = op_int(op, "interleaved", 0);
    int pair_axis = is_interleaved ? 3 : 4, place_axis = is_interleaved ? 4 : 3;
    const TeExpr *pair = expr_axis(op, pair_axis), *parts[2], *factors[2];
    for (int i = 0; i < 2; i++) {
        parts[i] = expr_along(
            op, x, 3, is_interleaved ? op_affine(op, pair, 2, i) : op_shift(op, pair, size_times(pairs, i)));
        factors[i] = EXPR_AT(op, angles[i], expr_axis(op, 0), expr_axis(op, position_axis), pair);
    }

    const TeExpr *real = expr_binary(op, expr_binary(op, factors[0], TE_MUL, parts[0]), TE_SUB,
                                     expr_binary(op, factors[1], TE_MUL, parts[1]));
    const TeExpr *imaginary = expr_binary(op, expr_binary(op, factors[1], TE_MUL, parts[0]), TE_ADD,
                                          expr_binary(op, factors[0], TE_MUL, parts[1]));

    SymShape shape = x->shape, joined = x->shape;
    shape.rank++;
    shape.dims[pair_axis] = pairs;
    shape.dims[place_axis] = size_of(2);
    joined.dims[3] = size_times(pairs, 2);
    const TeExpr *body =
        te_select(op->arena, expr_with(op, expr_axis(op, place_axis), TE_LT, 1), real, imaginary);
    return graph_reshape(op->graph,
                         graph_compute(op->graph, &shape, (Stage){.body = body, .layout = LAYOUT_ROW_MAJOR}),
                         &joined);
}

static tn_status build_rotary_embedding(Op *op) {
    Node *x = op->inputs[0], *angles[2];
    int position_axis = x->shape.rank == 3 ? 1 : 2;
    op_int(op, "num_heads", 0); /* four dimensions already show it */
    if (x->shape.rank == 3)
        TRY(attention_split_heads(op, x, "num_heads", &x));
    int64_t features = 0, rotated = op_int(op, "rotary_embedding_dim", 0);
    TRY(op_fixed(op, te_row_length(&x->shape), &features));
    rotated = rotated ? rotated : features;
    if (x->shape.rank != 4 || rotated <= 0 || rotated > features || rotated % 2)
        return error_set(op->err, "it needs rank 3 or 4, and an even number of a head's features to rotate");
    SymShape shape = {3, {x->shape.dims[0], x->shape.dims[position_axis], size_of(rotated / 2)}};
    TRY(read_angles(op, 1, &shape, &angles[0]));
    TRY(read_angles(op, 2, &shape, &angles[1]));
    Node *parts[] = {rotate(op, x, position_axis, angles),
                     compose_slice(op, x, 3, size_of(rotated), size_of(features - rotated))};
    TRY(compose_concat(op, parts, 2, 3, &x));
    op->outputs[0] = graph_reshape(op->graph, x, &op->inputs[0]->shape);
    return TN_OK;
}

const Operator ROTARY_EMBEDDING_OPERATORS[] = {
    {"RotaryEmbedding", 3, 4, TE_TAKES_FLOAT, 3, .build = build_rotary_embedding,
     .needs_fixed = "a head's size"},
    {0},
};
