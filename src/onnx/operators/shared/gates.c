#include "onnx/operators/shared/gates.h"

#include "onnx/operators/shared/compose.h"

static const TeExpr *relu(Op *op, const TeExpr *x, G_GNUC_UNUSED const TeExpr *alpha,
                          G_GNUC_UNUSED const TeExpr *beta) {
    return expr_with(op, x, TE_MAX, 0);
}

static const TeExpr *plain_tanh(Op *op, const TeExpr *x, G_GNUC_UNUSED const TeExpr *alpha,
                                G_GNUC_UNUSED const TeExpr *beta) {
    return te_unary(op->arena, TE_TANH, x);
}

static const TeExpr *sigmoid(Op *op, const TeExpr *x, G_GNUC_UNUSED const TeExpr *alpha,
                             G_GNUC_UNUSED const TeExpr *beta) {
    return expr_sigmoid(op, x);
}

static const TeExpr *softsign(Op *op, const TeExpr *x, G_GNUC_UNUSED const TeExpr *alpha,
                              G_GNUC_UNUSED const TeExpr *beta) {
    return expr_binary(op, x, TE_DIV, expr_with(op, te_unary(op->arena, TE_ABS, x), TE_ADD, 1));
}

/* In a form that cannot overflow. */
static const TeExpr *softplus(Op *op, const TeExpr *x, G_GNUC_UNUSED const TeExpr *alpha,
                              G_GNUC_UNUSED const TeExpr *beta) {
    const TeExpr *power =
        te_unary(op->arena, TE_EXP, te_unary(op->arena, TE_NEG, te_unary(op->arena, TE_ABS, x)));
    return expr_binary(op, expr_with(op, x, TE_MAX, 0), TE_ADD,
                       te_unary(op->arena, TE_LOG, expr_with(op, power, TE_ADD, 1)));
}

static const TeExpr *leaky_relu(Op *op, const TeExpr *x, const TeExpr *alpha,
                                G_GNUC_UNUSED const TeExpr *beta) {
    return te_select(op->arena, expr_with(op, x, TE_LT, 0), expr_binary(op, x, TE_MUL, alpha), x);
}

static const TeExpr *thresholded_relu(Op *op, const TeExpr *x, const TeExpr *alpha,
                                      G_GNUC_UNUSED const TeExpr *beta) {
    return te_select(op->arena, expr_binary(op, x, TE_GE, alpha), x, te_number(op->arena, x->type, 0));
}

static const TeExpr *elu(Op *op, const TeExpr *x, const TeExpr *alpha, G_GNUC_UNUSED const TeExpr *beta) {
    const TeExpr *below =
        expr_binary(op, expr_with(op, te_unary(op->arena, TE_EXP, x), TE_SUB, 1), TE_MUL, alpha);
    return te_select(op->arena, expr_with(op, x, TE_LT, 0), below, x);
}

static const TeExpr *affine(Op *op, const TeExpr *x, const TeExpr *alpha, const TeExpr *beta) {
    return expr_binary(op, expr_binary(op, x, TE_MUL, alpha), TE_ADD, beta);
}

static const TeExpr *scaled_tanh(Op *op, const TeExpr *x, const TeExpr *alpha, const TeExpr *beta) {
    return expr_binary(op, te_unary(op->arena, TE_TANH, expr_binary(op, x, TE_MUL, beta)), TE_MUL, alpha);
}

static const TeExpr *hard_sigmoid(Op *op, const TeExpr *x, const TeExpr *alpha, const TeExpr *beta) {
    return expr_with(op, expr_with(op, affine(op, x, alpha, beta), TE_MAX, 0), TE_MIN, 1);
}

static const struct {
    const char *name;
    int parameters; /* 1 takes an alpha, and 2 a beta too */
    Gate gate;      /* with their defaults */
} FUNCTIONS[] = {
    {"Relu", 0, {relu, 0, 0}},
    {"Tanh", 0, {plain_tanh, 0, 0}},
    {"Sigmoid", 0, {sigmoid, 0, 0}},
    {"Softsign", 0, {softsign, 0, 0}},
    {"Softplus", 0, {softplus, 0, 0}},
    {"LeakyRelu", 1, {leaky_relu, 0.01F, 0}},
    {"ThresholdedRelu", 1, {thresholded_relu, 1, 0}},
    {"Elu", 1, {elu, 1, 0}},
    {"Affine", 2, {affine, 1, 0}},
    {"ScaledTanh", 2, {scaled_tanh, 1, 1}},
    {"HardSigmoid", 2, {hard_sigmoid, 0.2F, 0.5F}},
};

static void take_next(const Onnx__Attribute *list, size_t *taken, float *value) {
    if (list && *taken < list->n_floats)
        *value = list->floats[(*taken)++];
}

/* The alphas and betas go, in order, to the functions that have one. */
tn_status gates_read(Op *op, const char *const defaults[], int per_direction, int directions, Gate gates[]) {
    const Onnx__Attribute *names = op_attribute(op, "activations", ATTRIBUTE_STRINGS);
    const Onnx__Attribute *alphas = op_attribute(op, "activation_alpha", ATTRIBUTE_FLOATS);
    const Onnx__Attribute *betas = op_attribute(op, "activation_beta", ATTRIBUTE_FLOATS);
    size_t alphas_taken = 0, betas_taken = 0;
    int count = per_direction * directions;
    if (names && names->n_strings != (size_t)count && names->n_strings != 2 * (size_t)per_direction)
        return error_set(op->err, "it needs %d activations", count);

    for (int i = 0; i < count; i++) {
        const char *name = names ? names->strings[i] : defaults[i % per_direction];
        size_t f = 0;
        while (f < G_N_ELEMENTS(FUNCTIONS) && g_ascii_strcasecmp(name, FUNCTIONS[f].name) != 0)
            f++;
        if (f == G_N_ELEMENTS(FUNCTIONS))
            return error_set(op->err, "the activation \"%.40s\" is not supported", name);
        gates[i] = FUNCTIONS[f].gate;
        if (FUNCTIONS[f].parameters >= 1)
            take_next(alphas, &alphas_taken, &gates[i].alpha);
        if (FUNCTIONS[f].parameters == 2)
            take_next(betas, &betas_taken, &gates[i].beta);
    }
    return TN_OK;
}

const TeExpr *gate_apply(Op *op, const Gate *gate, const TeExpr *x) {
    return gate->formula(op, x, te_number(op->arena, x->type, gate->alpha),
                         te_number(op->arena, x->type, gate->beta));
}
