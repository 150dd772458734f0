/* Operators that choose between two values by an element's position. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "tensor/proto.h"

/* The number of the diagonal that an element of a stack of matrices is on. */
static const TeExpr *diagonal(Op *op, int rank) {
    return expr_binary(op, expr_axis(op, rank - 1), TE_SUB, expr_axis(op, rank - 2));
}

/* Any diagonal beyond the matrix means the same, and a near one cannot overflow an index. */
static int64_t near_diagonal(int64_t k) {
    return CLAMP(k, -SHAPE_MAX_ELEMENTS, SHAPE_MAX_ELEMENTS);
}

static tn_status build_eye_like(Op *op) {
    const Node *x = op->inputs[0];
    DType type = x->type;
    if (x->shape.rank != 2)
        return error_set(op->err, "its input must be a matrix");
    TRY(tensor_proto_type(op_int(op, "dtype", dtype_info(type)->onnx_code), &type, op->err));
    const TeExpr *is_on = expr_with(op, diagonal(op, 2), TE_EQ, near_diagonal(op_int(op, "k", 0)));
    op->outputs[0] =
        op_map(op, &x->shape,
               te_select(op->arena, is_on, te_number(op->arena, type, 1), te_number(op->arena, type, 0)));
    return TN_OK;
}

static tn_status build_trilu(Op *op) {
    Node *x = op->inputs[0], *given = op_input(op, 1);
    if (x->shape.rank < 2)
        return error_set(op->err, "its input must have at least two dimensions");
    if (given && (given->type != DTYPE_I64 || !sym_shape_is_single(&given->shape)))
        return error_set(op->err, "its k must be one i64");
    const TeExpr *k = te_index(op->arena, 0);
    if (given)
        k = given->kind == NODE_CONSTANT ? te_index(op->arena, near_diagonal(node_element(given, 0).integer))
                                         : op_load(op, graph_reshape(op->graph, given, &(SymShape){0}));
    const TeExpr *is_kept =
        expr_binary(op, diagonal(op, x->shape.rank), op_int(op, "upper", 1) ? TE_GE : TE_LE, k);
    op->outputs[0] = op_map(op, &x->shape,
                            te_select(op->arena, is_kept, op_load(op, x), te_number(op->arena, x->type, 0)));
    return TN_OK;
}

/* An index that is out of range matches nothing. So does a negative one before opset 11. */
static tn_status build_one_hot(Op *op) {
    const Node *picks = op->inputs[0], *values = op->inputs[2];
    Size depth = size_of(0);
    int axis = 0;
    SymShape shape = {.rank = picks->shape.rank + 1};
    if (shape.rank > SHAPE_MAX_RANK)
        return op_check_shape(op, &shape);
    TRY(op_axis(op, op_int(op, "axis", -1), shape.rank, &axis));
    TRY(compose_size(op, 1, &depth));
    TRY(compose_require_shape(op, 2, &(SymShape){1, {size_of(2)}}));

    const TeExpr *indices[SHAPE_MAX_RANK];
    shape.dims[axis] = depth;
    for (int d = 0; d < picks->shape.rank; d++) {
        shape.dims[d + (d >= axis)] = picks->shape.dims[d];
        indices[d] = expr_axis(op, d + (d >= axis));
    }
    TRY(op_check_shape(op, &shape));

    const TeExpr *pick = access_at(op->graph, compose_widen(op, op->inputs[0]), indices);
    bool wraps = op->file->opset >= 11 && picks->type != DTYPE_U64;
    pick = wraps ? expr_wrap(op, pick, depth) : te_cast(op->arena, DTYPE_I64, pick);
    const TeExpr *off = EXPR_AT(op, values, te_index(op->arena, 0)),
                 *on = EXPR_AT(op, values, te_index(op->arena, 1));
    op->outputs[0] =
        op_map(op, &shape, te_select(op->arena, expr_binary(op, pick, TE_EQ, expr_axis(op, axis)), on, off));
    return TN_OK;
}

const Operator MASK_OPERATORS[] = {
    {"EyeLike", 1, 1, TE_TAKES_ANY, 1, .build = build_eye_like},
    {"OneHot", 3, 3, TE_TAKES_ANY, 1, .build = build_one_hot},
    {"Trilu", 1, 2, TE_TAKES_ANY, 1, .build = build_trilu},
    {0},
};
