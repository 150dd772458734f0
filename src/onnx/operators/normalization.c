/* Normalisations, softmax among them. Each is spelled out in small stages for the passes to fold and fuse. */
#include "onnx/operator.h"

static Node *apply(Op *op, TeOp function, const Node *x) {
    return op_map(op, &x->shape, te_unary(op->arena, function, op_load(op, x)));
}

static Node *reciprocal(Op *op, const Node *x) {
    return op_map(op, &x->shape,
                  te_binary(op->arena, TE_DIV, te_number(op->arena, x->type, 1), op_load(op, x)));
}

static Node *deviation(Op *op, Node *variance) {
    return apply(op, TE_SQRT, op_combine_number(op, variance, TE_ADD, op_float(op, "epsilon", 1e-5F)));
}

static tn_status build_batch_norm(Op *op) {
    Node *x = op->inputs[0], *scale = NULL, *bias = NULL, *mean = NULL, *variance = NULL;
    op_float(op, "momentum", 0); /* only matters in training */
    if (op_int(op, "training_mode", 0) || !op_int(op, "is_test", op->file->opset >= 7) ||
        op->output_count > 1) {
        error_format(op->err, "training is not supported");
        return error_hint(op->err, "export the model in evaluation mode");
    }
    if (!op_int(op, "spatial", 1))
        return error_set(op->err, "spatial=0 is not supported");
    op->graph->label = "batch_norm";
    TRY(op_per_channel(op, 1, x, &scale));
    TRY(op_per_channel(op, 2, x, &bias));
    TRY(op_per_channel(op, 3, x, &mean));
    TRY(op_per_channel(op, 4, x, &variance));
    Node *factor = op_combine(op, scale, TE_DIV, deviation(op, variance));
    Node *term = op_combine(op, bias, TE_SUB, op_combine(op, mean, TE_MUL, factor));
    op->outputs[0] = op_combine(op, op_combine(op, x, TE_MUL, factor), TE_ADD, term);
    return TN_OK;
}

static tn_status build_layer_norm(Op *op) {
    Node *x = op->inputs[0];
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));
    op_int(op, "stash_type", 1); /* statistics are never narrower than f32 */
    op->graph->label = "layer_norm";
    Node *centred = op_combine(op, x, TE_SUB, op_mean(op, x, ~0U << axis));
    Node *variance = op_mean(op, op_combine(op, centred, TE_MUL, centred), ~0U << axis);
    Node *result = op_combine(op, centred, TE_MUL, reciprocal(op, deviation(op, variance)));
    for (int i = 1; i <= 2 && op_input(op, i); i++) {
        TRY(op_require_broadcast(op, op->inputs[i], &x->shape));
        result = op_combine(op, result, i == 1 ? TE_MUL : TE_ADD, op->inputs[i]);
    }
    op->outputs[0] = result;
    return TN_OK;
}

/* Before opset 13, a softmax runs over all the axes from `axis` on. */
static tn_status build_softmax(Op *op) {
    Node *x = op->inputs[0];
    bool flattens = op->file->opset < 13;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", flattens ? 1 : -1), x->shape.rank, &axis));
    uint32_t axes = (flattens ? ~0U : 1U) << axis;
    Node *shifted = op_combine(op, x, TE_SUB, op_reduce(op, x, TE_MAX, axes));
    Node *powers = apply(op, TE_EXP, shifted), *total = op_reduce(op, powers, TE_ADD, axes);
    op->outputs[0] = op->row->te_op == TE_LOG ? op_combine(op, shifted, TE_SUB, apply(op, TE_LOG, total))
                                              : op_combine(op, powers, TE_MUL, reciprocal(op, total));
    return TN_OK;
}

const Operator NORMALIZATION_OPERATORS[] = {
    {"BatchNormalization", 5, 5, TE_TAKES_FLOAT, 1, .build = build_batch_norm},
    {"LayerNormalization", 2, 3, TE_TAKES_FLOAT, 3, .build = build_layer_norm},
    {"LogSoftmax", 1, 1, TE_TAKES_FLOAT, 1, build_softmax, .te_op = TE_LOG},
    {"Softmax", 1, 1, TE_TAKES_FLOAT, 1, .build = build_softmax},
    {0},
};
