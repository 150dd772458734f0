/* Matrix products. */
#include "graph/block_rounding.h"
#include "graph/quantised.h"
#include "graph/weight_matrix.h"
#include "onnx/operators/families/quantisation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "te/scaled_sum.h"

#include <math.h>

/* One side of a product: a stack of matrices, or a vector. */
typedef struct {
    Node *node;
    int summed, kept; /* dimensions; a vector keeps none, which is -1 */
} MatrixOperand;

static MatrixOperand factor_of(Node *node, bool sums_last) {
    int last = node->shape.rank - 1;
    if (last == 0)
        return (MatrixOperand){node, 0, -1};
    return sums_last ? (MatrixOperand){node, last, last - 1} : (MatrixOperand){node, last - 1, last};
}

static const TeExpr *load_factor(Op *op, const MatrixOperand *factor, int batch_rank, int kept_axis,
                                 int summed_axis) {
    const SymShape *shape = &factor->node->shape;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape->rank - 2; d++)
        indices[d] = size_is(shape->dims[d], 1) ? te_index(op->arena, 0)
                                                : te_axis(op->arena, batch_rank - (shape->rank - 2) + d);
    indices[factor->summed] = te_axis(op->arena, summed_axis);
    if (factor->kept >= 0)
        indices[factor->kept] = te_axis(op->arena, kept_axis);
    return access_at(op->graph, factor->node, indices);
}

/* Under --precision int8, rows that meet weights in blocks are rounded to 8 bits, unless they have 8 already.
 */
static Node *rows_as_asked(Op *op, const MatrixOperand factors[2]) {
    Node *rows = factors[0].node;
    WeightMatrix weights;
    if (!op->graph->rounds_to_int8 || rows->type != DTYPE_F32 || factors[0].summed != rows->shape.rank - 1 ||
        rows->shape.rank == SHAPE_MAX_RANK || !size_is_fixed(te_row_length(&rows->shape)) ||
        !weight_matrix_find(op->graph, factors[1].node, factors[1].summed, &weights) || !weights.bits)
        return rows;

    for (Graph *graph = op->graph; graph; graph = graph->outer)
        graph->has_block_products = true;
    if (quantised_is_dequantiser(op->graph, rows, &(Quantised){0}))
        return rows;
    return graph_round_in_blocks(op->graph, rows, MIN(weights.block, TE_MAX_BLOCK_TERMS));
}

static tn_status multiply(Op *op, MatrixOperand factors[2], Node **result) {
    Size length = factors[0].node->shape.dims[factors[0].summed];
    if (!op_assume_equal(op, length, factors[1].node->shape.dims[factors[1].summed]))
        return error_set(op->err, "the dimensions that it sums over differ");
    factors[0].node = rows_as_asked(op, factors);

    SymShape shape = {0};
    for (int i = 0; i < 2; i++) {
        SymShape batch = factors[i].node->shape;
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

static tn_status multiply_nodes(Op *op, Node *a, Node *b, Node **result) {
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return error_set(op->err, "it cannot multiply scalars");
    return multiply(op, (MatrixOperand[]){factor_of(a, true), factor_of(b, false)}, result);
}

static tn_status build_matmul(Op *op) {
    return multiply_nodes(op, op->inputs[0], op->inputs[1], &op->outputs[0]);
}

/* `inputs` are the two matrices, and then their zero points: one for each row of the first, and for each
 * column of the second. */
static tn_status multiply_integers(Op *op, const int inputs[4], Node **result) {
    Node *centred[2] = {NULL};
    for (int side = 0; side < 2; side++) {
        int rank = op->inputs[inputs[side]]->shape.rank;
        TRY(quantisation_centre(op, inputs[side], inputs[2 + side], rank < 2 ? -1 : rank - 2 + side,
                                &centred[side]));
    }
    return multiply_nodes(op, centred[0], centred[1], result);
}

static tn_status build_matmul_integer(Op *op) {
    return multiply_integers(op, (int[]){0, 1, 2, 3}, &op->outputs[0]);
}

static tn_status build_quantised_matmul(Op *op) {
    Node *sum = NULL;
    TRY(multiply_integers(op, (int[]){QLINEAR_A, QLINEAR_B, QLINEAR_A_ZERO, QLINEAR_B_ZERO}, &sum));
    bool has_rows = op->inputs[QLINEAR_A]->shape.rank > 1,
         has_columns = op->inputs[QLINEAR_B]->shape.rank > 1;
    int last = sum->shape.rank - 1;
    return quantisation_finish(op, sum, has_rows ? last - has_columns : -1, has_columns ? last : -1);
}

/* Integers stay exact under whole factors. Under others, they are scaled in f64 and then truncated. */
static DType scaling_type(DType type, float alpha, float beta) {
    bool are_whole =
        alpha == truncf(alpha) && beta == truncf(beta) && MAX(fabsf(alpha), fabsf(beta)) < 0x1p31F;
    return dtype_info(type)->is_float ? type : are_whole ? DTYPE_I64 : DTYPE_F64;
}

static tn_status build_gemm(Op *op) {
    int rank = op->inputs[0]->shape.rank;
    if (op->inputs[1]->shape.rank != 2 || rank == 0 || (rank != 2 && op->file->opset < 29))
        return error_set(op->err, "its first two inputs must be matrices");

    MatrixOperand factors[] = {factor_of(op->inputs[0], !op_int(op, "transA", 0)),
                               factor_of(op->inputs[1], op_int(op, "transB", 0))};
    Node *result = NULL, *bias = op_input(op, 2);
    TRY(multiply(op, factors, &result));

    float alpha = op_float(op, "alpha", 1), beta = op_float(op, "beta", 1);
    DType type = result->type, scaling = alpha == 1 && beta == 1 ? type : scaling_type(type, alpha, beta);
    result = op_combine_number(op, op_cast(op, result, scaling), TE_MUL, alpha);
    op_int(op, "broadcast", 0); /* before opset 7, permission for what is now the rule */
    if (bias && beta != 0) {
        TRY(op_require_broadcast(op, bias, &result->shape));
        op->graph->label = "bias";
        result =
            op_combine(op, result, TE_ADD, op_combine_number(op, op_cast(op, bias, scaling), TE_MUL, beta));
    }
    op->outputs[0] = op_cast(op, result, type);
    return TN_OK;
}

/* Each row times the matrices that its indices choose, as in a mixture of experts. */
static tn_status build_grouped_matmul(Op *op) {
    const Node *x = op->inputs[0], *weights = op->inputs[1], *groups = op->inputs[2], *bias = op_input(op, 3);
    bool is_transposed = op_int(op, "transB", 0);
    if (x->shape.rank != 2 || weights->shape.rank != 3 || groups->shape.rank != 2 ||
        !op_assume_equal(op, weights->shape.dims[1 + is_transposed], x->shape.dims[1]) ||
        !op_assume_equal(op, groups->shape.dims[0], x->shape.dims[0]))
        return error_set(op->err, "its inputs must have the shapes [M, K], [G, K, N] and [M, S]");

    SymShape shape = {3, {x->shape.dims[0], groups->shape.dims[1], weights->shape.dims[2 - is_transposed]}};
    TRY(op_check_shape(op, &shape));
    TRY(compose_require_shape(op, 3, &(SymShape){2, {weights->shape.dims[0], shape.dims[2]}}));
    TRY(compose_check_known(op, groups, size_of(0), weights->shape.dims[0]));
    if (bias && bias->type != x->type)
        return error_set(op->err, "its inputs 0 and 3 must have the same type");

    const TeExpr *row = expr_axis(op, 0), *column = expr_axis(op, 2), *k = expr_axis(op, 3);
    const TeExpr *group = te_cast(op->arena, DTYPE_I64, EXPR_AT(op, groups, row, expr_axis(op, 1)));
    const TeExpr *weight =
        is_transposed ? EXPR_AT(op, weights, group, column, k) : EXPR_AT(op, weights, group, k, column);
    Node *result = compose_product(op, &shape, x->shape.dims[1], EXPR_AT(op, x, row, k), weight);
    if (bias)
        result = op_map(op, &shape,
                        expr_binary(op, op_load(op, result), TE_ADD, EXPR_AT(op, bias, group, column)));
    op->outputs[0] = result;
    return TN_OK;
}

const Operator MATRIX_OPERATORS[] = {
    {"Gemm", 2, 3, TE_TAKES_NUMBER, 3, .build = build_gemm},
    {"GroupedMatMul", 3, 4, TE_TAKES_FLOAT, 2, .build = build_grouped_matmul},
    {"MatMul", 2, 2, TE_TAKES_NUMBER, 2, .build = build_matmul},
    {"MatMulInteger", 2, 4, TE_TAKES_INTEGER, 1, .build = build_matmul_integer},
    {"QLinearMatMul", 8, 8, TE_TAKES_INTEGER, 1, .build = build_quantised_matmul},
    {0},
};
