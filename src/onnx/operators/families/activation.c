/* Activations, plain and gated, and tests of one value. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/formula.h"

#include <math.h>

static const TeExpr *where_negative(Op *op, const TeExpr *x, const TeExpr *value) {
    return te_select(op->arena, formula_number(op, x, TE_LT, 0), value, x);
}

static const TeExpr *unit_ramp(Op *op, const TeExpr *x, double slope, double offset) {
    const TeExpr *line = formula_number(op, formula_number(op, x, TE_MUL, slope), TE_ADD, offset);
    return formula_number(op, formula_number(op, line, TE_MAX, 0), TE_MIN, 1);
}

static const TeExpr *scaled(Op *op, const TeExpr *x, double factor) {
    return factor == 1 ? x : formula_number(op, x, TE_MUL, factor);
}

static const TeExpr *relu(Op *op, const TeExpr *x) {
    return formula_number(op, x, TE_MAX, 0);
}

static const TeExpr *leaky_relu(Op *op, const TeExpr *x) {
    return where_negative(op, x, formula_number(op, x, TE_MUL, op_float(op, "alpha", 0.01F)));
}

static const TeExpr *thresholded_relu(Op *op, const TeExpr *x) {
    const TeExpr *passes = formula_number(op, x, TE_GT, op_float(op, "alpha", 1));
    return te_select(op->arena, passes, x, te_number(op->arena, x->type, 0));
}

static const TeExpr *exponential_unit(Op *op, const TeExpr *x, const TeExpr *exponent, double alpha) {
    return where_negative(op, x, scaled(op, te_unary(op->arena, TE_EXPM1, exponent), alpha));
}

static const TeExpr *elu(Op *op, const TeExpr *x) {
    return exponential_unit(op, x, x, op_float(op, "alpha", 1));
}

static const TeExpr *celu(Op *op, const TeExpr *x) {
    double alpha = op_float(op, "alpha", 1);
    return exponential_unit(op, x, scaled(op, x, 1 / alpha), alpha);
}

static const TeExpr *selu(Op *op, const TeExpr *x) {
    bool is_rounded = op->file->opset < 6;
    const TeExpr *unit =
        exponential_unit(op, x, x, op_float(op, "alpha", is_rounded ? 1.6732F : 1.67326319F));
    return scaled(op, unit, op_float(op, "gamma", is_rounded ? 1.0507F : 1.05070102F));
}

static const TeExpr *swish(Op *op, const TeExpr *x) {
    return formula_product(op, x, expr_sigmoid(op, scaled(op, x, op_float(op, "alpha", 1))));
}

static const TeExpr *hard_sigmoid(Op *op, const TeExpr *x) {
    return unit_ramp(op, x, op_float(op, "alpha", 0.2F), op_float(op, "beta", 0.5F));
}

static const TeExpr *hard_swish(Op *op, const TeExpr *x) {
    return formula_product(op, x, unit_ramp(op, x, 1.0 / 6, 0.5));
}

/* In a form that does not overflow. */
static const TeExpr *softplus(Op *op, const TeExpr *x) {
    Arena *arena = op->arena;
    const TeExpr *decay = te_unary(arena, TE_EXP, te_unary(arena, TE_NEG, te_unary(arena, TE_ABS, x)));
    return te_binary(arena, TE_ADD, relu(op, x), te_unary(arena, TE_LOG1P, decay));
}

static const TeExpr *softsign(Op *op, const TeExpr *x) {
    return te_binary(op->arena, TE_DIV, x, formula_number(op, te_unary(op->arena, TE_ABS, x), TE_ADD, 1));
}

/* With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e * (e + 2): one exp, and no cancellation. */
static const TeExpr *mish(Op *op, const TeExpr *x) {
    static const double SATURATION = 30; /* the quotient is 1 even in f64, and n still fits f32 */
    const TeExpr *e = te_unary(op->arena, TE_EXP, formula_number(op, x, TE_MIN, SATURATION));
    const TeExpr *n = formula_product(op, e, formula_number(op, e, TE_ADD, 2));
    return formula_product(op, x, te_binary(op->arena, TE_DIV, n, formula_number(op, n, TE_ADD, 2)));
}

static const TeExpr *gelu(Op *op, const TeExpr *x) {
    const TeExpr *step = te_unary(op->arena, TE_ERF, scaled(op, x, M_SQRT1_2));
    if (g_str_equal(op_string(op, "approximate", "none"), "tanh")) {
        const TeExpr *bend = formula_number(op, scaled(op, formula_square(op, x), 0.044715), TE_ADD, 1);
        step = te_unary(op->arena, TE_TANH, formula_product(op, scaled(op, x, sqrt(M_2_PI)), bend));
    }
    return formula_product(op, scaled(op, x, 0.5), formula_number(op, step, TE_ADD, 1));
}

/* The attributes are floats even where the values are integers. */
static const TeExpr *shrink(Op *op, const TeExpr *x) {
    Arena *arena = op->arena;
    double bias = op_float(op, "bias", 0), limit = op_float(op, "lambd", 0.5F);
    const TeExpr *real = dtype_info(x->type)->is_float ? x : te_cast(arena, DTYPE_F64, x);
    bool is_whole = real != x && bias == trunc(bias) && fabs(bias) < 0x1p63;
    const TeExpr *value = is_whole ? x : real;
    const TeExpr *step = is_whole ? te_cast(arena, x->type, te_index(arena, (int64_t)bias))
                                  : te_number(arena, real->type, bias);
    const TeExpr *others = te_select(arena, formula_number(op, real, TE_GT, limit),
                                     te_binary(arena, TE_SUB, value, step), te_number(arena, value->type, 0));
    const TeExpr *result = te_select(arena, formula_number(op, real, TE_LT, -limit),
                                     te_binary(arena, TE_ADD, value, step), others);
    return te_cast(arena, x->type, result);
}

static const TeExpr *is_nan(Op *op, const TeExpr *x) {
    return te_unary(op->arena, TE_NOT, te_binary(op->arena, TE_EQ, x, x));
}

static const TeExpr *is_infinite(Op *op, const TeExpr *x) {
    const TeExpr *result = te_number(op->arena, DTYPE_BOOL, 0);
    if (op_int(op, "detect_positive", 1))
        result = formula_number(op, x, TE_EQ, INFINITY);
    if (op_int(op, "detect_negative", 1))
        result = te_binary(op->arena, TE_OR, result, formula_number(op, x, TE_EQ, -INFINITY));
    return result;
}

/* The formula of the first input, times the second if the operator has one. */
static tn_status build_gated(Op *op) {
    Node *linear = op_input(op, 1);
    if (linear && !op_assume_shape(op, &linear->shape, &op->inputs[0]->shape))
        return error_set(op->err, "its inputs must have the same shape");
    TRY(formula_build(op));
    if (linear)
        op->outputs[0] = op_combine(op, op->outputs[0], TE_MUL, linear);
    return TN_OK;
}

static tn_status build_gelu(Op *op) {
    const char *form = op_string(op, "approximate", "none");
    if (!g_str_equal(form, "none") && !g_str_equal(form, "tanh"))
        return error_set(op->err, "its approximate must be none or tanh, not \"%s\"", form);
    return build_gated(op);
}

static tn_status build_celu(Op *op) {
    if (op_float(op, "alpha", 1) == 0)
        return error_set(op->err, "its alpha must not be 0");
    return formula_build(op);
}

static tn_status build_prelu(Op *op) {
    const Node *x = op->inputs[0];
    Node *slope = op->inputs[1];
    if (op->file->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 1 &&
        !size_is(slope->shape.dims[0], 1))
        TRY(op_per_channel(op, 1, x, &slope));
    TRY(op_require_broadcast(op, slope, &x->shape));
    const TeExpr *value = op_load(op, x), *factor = access_broadcast(op->graph, slope, x->shape.rank);
    op->outputs[0] = op_map(op, &x->shape, where_negative(op, value, formula_product(op, value, factor)));
    return TN_OK;
}

const Operator ACTIVATION_OPERATORS[] = {
    {"Celu", 1, 1, TE_TAKES_FLOAT, 1, build_celu, .formula = celu},
    {"Elu", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = elu},
    {"GeGLU", 2, 2, TE_TAKES_FLOAT, 2, build_gelu, .formula = gelu},
    {"Gelu", 1, 1, TE_TAKES_FLOAT, 1, build_gelu, .formula = gelu},
    {"HardSigmoid", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = hard_sigmoid},
    {"HardSwish", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = hard_swish},
    {"IsInf", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = is_infinite},
    {"IsNaN", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = is_nan},
    {"LeakyRelu", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = leaky_relu},
    {"Mish", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = mish},
    {"PRelu", 2, 2, TE_TAKES_NUMBER, 2, .build = build_prelu},
    {"Reciprocal", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = formula_reciprocal},
    {"Relu", 1, 1, TE_TAKES_NUMBER, 1, formula_build, .formula = relu},
    {"Selu", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = selu},
    {"Shrink", 1, 1, TE_TAKES_NUMBER, 1, formula_build, .formula = shrink},
    {"Sigmoid", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = expr_sigmoid},
    {"Sign", 1, 1, TE_TAKES_NUMBER, 1, formula_build, .formula = formula_sign},
    {"Softplus", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = softplus},
    {"Softsign", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = softsign},
    {"SwiGLU", 2, 2, TE_TAKES_FLOAT, 2, build_gated, .formula = swish},
    {"Swish", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = swish},
    {"ThresholdedRelu", 1, 1, TE_TAKES_FLOAT, 1, formula_build, .formula = thresholded_relu},
    {0},
};
