/* Activations with a bias, and products and convolutions with what stood before and after them. */
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"

static tn_status biased_gelu(Op *op, const char *form) {
    Node *x = op->inputs[0];
    TRY(plain_add(op, op_input(op, 1), &x));
    return plain_build(
        op, &(PlainNode){"Gelu", PLAIN_INPUTS(x), .attributes = {PLAIN_STRING("approximate", form)}},
        op->outputs);
}

static tn_status build_gelu(Op *op) {
    return biased_gelu(op, "none");
}

static tn_status build_fast_gelu(Op *op) {
    return biased_gelu(op, "tanh");
}

static tn_status build_quick_gelu(Op *op) {
    float alpha = op_float(op, "alpha", 1.702F);
    return plain_build(
        op, &(PlainNode){"Swish", PLAIN_INPUTS(op->inputs[0]), .attributes = {PLAIN_FLOAT("alpha", alpha)}},
        op->outputs);
}

static tn_status build_fused_matmul(Op *op) {
    static const char *const FLAGS[2][2] = {{"transBatchA", "transA"}, {"transBatchB", "transB"}};
    Node *factors[2], *product = NULL;
    for (int i = 0; i < 2; i++) {
        Node *x = op->inputs[i];
        if (op_int(op, FLAGS[i][0], 0)) {
            if (x->shape.rank < 3)
                return error_set(op->err, "its %s needs an input of rank 3 or more", FLAGS[i][0]);
            x = plain_move_axis(op, x, 0, x->shape.rank - 2);
        }
        factors[i] = op_int(op, FLAGS[i][1], 0) ? plain_transpose(op, x) : x;
    }

    TRY(plain_binary(op, "MatMul", factors[0], factors[1], &product));
    op->graph->label = "mul";
    op->outputs[0] = op_combine_number(op, product, TE_MUL, op_float(op, "alpha", 1));
    return TN_OK;
}

enum { MAX_PARAMETERS = 2 };

/* An operator that may follow a convolution or a product, with its attributes in ONNX Runtime's order. */
typedef struct {
    const char *type, *parameters[MAX_PARAMETERS];
} FusedActivation;

static const FusedActivation ACTIVATIONS[] = {
    {"Clip", {"min", "max"}},     {"Elu", {"alpha"}},       {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish", {NULL}},        {"LeakyRelu", {"alpha"}}, {"Relu", {NULL}},
    {"Selu", {"alpha", "gamma"}}, {"Sigmoid", {NULL}},      {"Softplus", {NULL}},
    {"Softsign", {NULL}},         {"Tanh", {NULL}},         {"ThresholdedRelu", {"alpha"}},
};

/* FusedConv lists the parameters, and FusedGemm has an attribute for each. */
static tn_status activate(Op *op, const FusedActivation *activation) {
    const Onnx__Attribute *list = op_attribute(op, "activation_params", ATTRIBUTE_FLOATS);
    PlainNode node = {activation->type, PLAIN_INPUTS(op->outputs[0])};
    for (size_t i = 0; i < MAX_PARAMETERS && activation->parameters[i]; i++) {
        const char *name = activation->parameters[i];
        const Onnx__Attribute *own =
            op_attribute(op, arena_printf(op->arena, "activation_%s", name), ATTRIBUTE_FLOAT);
        if (!own && (!list || i >= list->n_floats))
            return error_set(op->err, "its activation %s needs a value for %s", activation->type, name);
        node.attributes[i] = (Onnx__Attribute)PLAIN_FLOAT(name, own ? own->f : list->floats[i]);
    }
    return plain_build(op, &node, op->outputs);
}

static tn_status apply_activation(Op *op) {
    const char *type = op_string(op, "activation", NULL);
    if (!type)
        return TN_OK;
    for (size_t i = 0; i < G_N_ELEMENTS(ACTIVATIONS); i++)
        if (g_str_equal(type, ACTIVATIONS[i].type))
            return activate(op, &ACTIVATIONS[i]);
    return error_set(op->err, "its activation \"%s\" is not supported", type);
}

static tn_status build_fused_conv(Op *op) {
    TRY(plain_build(op, &(PlainNode){"Conv", op->inputs, MIN(op->input_count, 3), .inherits = true},
                    op->outputs));
    TRY(plain_add(op, op_input(op, 3), op->outputs));
    return apply_activation(op);
}

static tn_status build_fused_gemm(Op *op) {
    TRY(plain_build(op, &(PlainNode){"Gemm", op->inputs, op->input_count, .inherits = true, .opset = 13},
                    op->outputs));
    return apply_activation(op);
}

const Operator MICROSOFT_FUSED_OPERATORS[] = {
    {"BiasGelu", 2, 2, TE_TAKES_FLOAT, 2, build_gelu, .domain = MICROSOFT},
    {"FastGelu", 1, 2, TE_TAKES_FLOAT, 2, build_fast_gelu, .domain = MICROSOFT},
    {"FusedConv", 2, 4, TE_TAKES_FLOAT, 4, build_fused_conv, .domain = MICROSOFT,
     .needs_fixed = "its weights' shape and its data's channels"},
    {"FusedGemm", 2, 3, TE_TAKES_FLOAT, 3, build_fused_gemm, .domain = MICROSOFT},
    {"FusedMatMul", 2, 2, TE_TAKES_FLOAT, 2, build_fused_matmul, .domain = MICROSOFT},
    {"Gelu", 1, 1, TE_TAKES_FLOAT, 1, build_gelu, .domain = MICROSOFT},
    {"QuickGelu", 1, 1, TE_TAKES_FLOAT, 1, build_quick_gelu, .domain = MICROSOFT},
    {"TransposeMatMul", 2, 2, TE_TAKES_FLOAT, 2, build_fused_matmul, .domain = MICROSOFT},
    {0},
};
