/* Matrix products. */
#include "onnx/operator.h"

/* One side of a product: a stack of matrices, or a vector. */
typedef struct {
    const Node *node;
    int summed, kept; /* dimensions; a vector keeps none, which is -1 */
} Factor;

static Factor factor_of(const Node *node, bool sums_last) {
    int last = node->shape.rank - 1;
    if (last == 0)
        return (Factor){node, 0, -1};
    return sums_last ? (Factor){node, last, last - 1} : (Factor){node, last - 1, last};
}

static const TeExpr *load_factor(Op *op, const Factor *factor, int batch_rank, int kept_axis,
                                 int summed_axis) {
    const Shape *shape = &factor->node->shape;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape->rank - 2; d++)
        indices[d] = shape->dims[d] == 1 ? te_index(op->arena, 0)
                                         : te_axis(op->arena, batch_rank - (shape->rank - 2) + d);
    indices[factor->summed] = te_axis(op->arena, summed_axis);
    if (factor->kept >= 0)
        indices[factor->kept] = te_axis(op->arena, kept_axis);
    return access_at(op->graph, factor->node, indices);
}

static tn_status multiply(Op *op, const Factor factors[2], Node **result) {
    int64_t length = factors[0].node->shape.dims[factors[0].summed];
    if (length != factors[1].node->shape.dims[factors[1].summed])
        return error_set(op->err, "the dimensions that it sums over differ");
    Shape shape = {0};
    for (int i = 0; i < 2; i++) {
        Shape batch = factors[i].node->shape;
        batch.rank = MAX(batch.rank - 2, 0);
        TRY(op_broadcast(op, &batch, &shape));
    }
    int batch_rank = shape.rank;
    for (int i = 0; i < 2; i++)
        if (factors[i].kept >= 0)
            shape.dims[shape.rank++] = factors[i].node->shape.dims[factors[i].kept];
    const TeExpr *a = load_factor(op, &factors[0], batch_rank, batch_rank, shape.rank);
    const TeExpr *b = load_factor(op, &factors[1], batch_rank, shape.rank - 1, shape.rank);
    op->graph->label = factors[1].node->kind == NODE_CONSTANT ? "dense" : "matmul";
    Stage stage = {.body = te_binary(op->arena, TE_MUL, a, b),
                   .reduce_count = 1,
                   .reduce_extents = {length},
                   .reducer = TE_ADD,
                   .layout = LAYOUT_ROW_MAJOR};
    return op_compute(op, &shape, stage, result);
}

static tn_status build_matmul(Op *op) {
    if (op->inputs[0]->shape.rank == 0 || op->inputs[1]->shape.rank == 0)
        return error_set(op->err, "it cannot multiply scalars");
    Factor factors[] = {factor_of(op->inputs[0], true), factor_of(op->inputs[1], false)};
    return multiply(op, factors, &op->outputs[0]);
}

static tn_status build_gemm(Op *op) {
    if (op->inputs[0]->shape.rank != 2 || op->inputs[1]->shape.rank != 2)
        return error_set(op->err, "its first two inputs must be matrices");
    Factor factors[] = {factor_of(op->inputs[0], !op_int(op, "transA", 0)),
                        factor_of(op->inputs[1], op_int(op, "transB", 0))};
    Node *result = NULL, *bias = op_input(op, 2);
    TRY(multiply(op, factors, &result));
    result = op_combine_number(op, result, TE_MUL, op_float(op, "alpha", 1));
    float beta = op_float(op, "beta", 1);
    op_int(op, "broadcast", 0); /* before opset 7, permission for what is now the rule */
    if (bias && beta != 0) {
        TRY(op_require_broadcast(op, bias, &result->shape));
        op->graph->label = "bias";
        result = op_combine(op, result, TE_ADD, op_combine_number(op, bias, TE_MUL, beta));
    }
    op->outputs[0] = result;
    return TN_OK;
}

const Operator MATRIX_OPERATORS[] = {
    {"Gemm", 2, 3, TE_TAKES_FLOAT, 3, .build = build_gemm},
    {"MatMul", 2, 2, TE_TAKES_NUMBER, 2, .build = build_matmul},
    {0},
};
