/* Functions of one value. A formula may read `x` as often as it likes: that is a load. */
#include "onnx/operator.h"

#include <math.h>

static const TeExpr *with_number(Op *op, const TeExpr *x, TeOp how, double number) {
    return te_binary(op->arena, how, x, te_number(op->arena, x->type, number));
}

static const TeExpr *times(Op *op, const TeExpr *a, const TeExpr *b) {
    return te_binary(op->arena, TE_MUL, a, b);
}

static const TeExpr *where_negative(Op *op, const TeExpr *x, const TeExpr *value) {
    return te_select(op->arena, with_number(op, x, TE_LT, 0), value, x);
}

static const TeExpr *unit_ramp(Op *op, const TeExpr *x, double slope, double offset) {
    const TeExpr *line = with_number(op, with_number(op, x, TE_MUL, slope), TE_ADD, offset);
    return with_number(op, with_number(op, line, TE_MAX, 0), TE_MIN, 1);
}

static const TeExpr *relu(Op *op, const TeExpr *x) {
    return with_number(op, x, TE_MAX, 0);
}

static const TeExpr *leaky_relu(Op *op, const TeExpr *x) {
    return where_negative(op, x, with_number(op, x, TE_MUL, op_float(op, "alpha", 0.01F)));
}

static const TeExpr *elu(Op *op, const TeExpr *x) {
    const TeExpr *curve = with_number(op, te_unary(op->arena, TE_EXP, x), TE_SUB, 1);
    return where_negative(op, x, with_number(op, curve, TE_MUL, op_float(op, "alpha", 1)));
}

static const TeExpr *reciprocal(Op *op, const TeExpr *x) {
    return te_binary(op->arena, TE_DIV, te_number(op->arena, x->type, 1), x);
}

static const TeExpr *sigmoid(Op *op, const TeExpr *x) {
    const TeExpr *decay = te_unary(op->arena, TE_EXP, te_unary(op->arena, TE_NEG, x));
    return reciprocal(op, with_number(op, decay, TE_ADD, 1));
}

static const TeExpr *hard_sigmoid(Op *op, const TeExpr *x) {
    return unit_ramp(op, x, op_float(op, "alpha", 0.2F), op_float(op, "beta", 0.5F));
}

static const TeExpr *hard_swish(Op *op, const TeExpr *x) {
    return times(op, x, unit_ramp(op, x, 1.0 / 6, 0.5));
}

/* In a form that does not overflow. */
static const TeExpr *softplus(Op *op, const TeExpr *x) {
    Arena *arena = op->arena;
    const TeExpr *decay = te_unary(arena, TE_EXP, te_unary(arena, TE_NEG, te_unary(arena, TE_ABS, x)));
    return te_binary(arena, TE_ADD, relu(op, x), te_unary(arena, TE_LOG, with_number(op, decay, TE_ADD, 1)));
}

static const TeExpr *gelu(Op *op, const TeExpr *x) {
    const TeExpr *step = te_unary(op->arena, TE_ERF, with_number(op, x, TE_MUL, M_SQRT1_2));
    if (g_str_equal(op_string(op, "approximate", "none"), "tanh")) {
        const TeExpr *bend = with_number(op, with_number(op, times(op, x, x), TE_MUL, 0.044715), TE_ADD, 1);
        step = te_unary(op->arena, TE_TANH, times(op, with_number(op, x, TE_MUL, sqrt(M_2_PI)), bend));
    }
    return times(op, with_number(op, x, TE_MUL, 0.5), with_number(op, step, TE_ADD, 1));
}

static const TeExpr *is_nan(Op *op, const TeExpr *x) {
    return te_unary(op->arena, TE_NOT, te_binary(op->arena, TE_EQ, x, x));
}

static tn_status build_formula(Op *op) {
    const Node *x = op->inputs[0];
    op->outputs[0] = op_map(op, &x->shape, op->row->formula(op, op_load(op, x)));
    return TN_OK;
}

static tn_status build_prelu(Op *op) {
    const Node *x = op->inputs[0];
    Node *slope = op->inputs[1];
    if (op->file->opset < 7 && shape_elements(&slope->shape) != 1)
        TRY(op_per_channel(op, 1, x, &slope));
    TRY(op_require_broadcast(op, slope, &x->shape));
    const TeExpr *value = op_load(op, x), *factor = access_broadcast(op->graph, slope, x->shape.rank);
    op->outputs[0] = op_map(op, &x->shape, where_negative(op, value, times(op, value, factor)));
    return TN_OK;
}

const Operator ACTIVATION_OPERATORS[] = {
    {"Elu", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = elu},
    {"Gelu", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = gelu},
    {"HardSigmoid", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = hard_sigmoid},
    {"HardSwish", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = hard_swish},
    {"IsNaN", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = is_nan},
    {"LeakyRelu", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = leaky_relu},
    {"PRelu", 2, 2, TE_TAKES_NUMBER, 2, .build = build_prelu},
    {"Reciprocal", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = reciprocal},
    {"Relu", 1, 1, TE_TAKES_NUMBER, 1, build_formula, .formula = relu},
    {"Sigmoid", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = sigmoid},
    {"Softplus", 1, 1, TE_TAKES_FLOAT, 1, build_formula, .formula = softplus},
    {0},
};
