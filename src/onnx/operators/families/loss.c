/* Classification losses. A label that is neither a class nor ignored fails the run, as a bad index does. */
#include "onnx/operators/families/softmax.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"

static tn_status check_loss(const Op *op) {
    const Node *scores = op->inputs[0], *labels = op->inputs[1], *weights = op_input(op, 2);
    if (scores->shape.rank < 2 || size_is(scores->shape.dims[1], 0))
        return error_set(op->err, "its input must have a batch dimension and at least one class");
    SymShape samples = {.rank = scores->shape.rank - 1};
    for (int d = 0; d < samples.rank; d++)
        samples.dims[d] = scores->shape.dims[d ? d + 1 : 0];
    if ((labels->type != DTYPE_I32 && labels->type != DTYPE_I64) ||
        !op_assume_shape(op, &labels->shape, &samples))
        return error_set(op->err, "its labels must be i32 or i64, of the shape %s",
                         sym_shape_text(op->arena, &samples));
    SymShape classes = {.rank = 1, .dims = {scores->shape.dims[1]}};
    if (weights && (weights->type != scores->type || !op_assume_shape(op, &weights->shape, &classes)))
        return error_set(op->err,
                         "its weights must have the type of its input, and one value for each class");
    return TN_OK;
}

static const TeExpr *label(Op *op) {
    return te_cast(op->arena, DTYPE_I64, op_load(op, op->inputs[1]));
}

/* For each label, `value`, or 0 if the label is ignored. */
static Node *for_each_label(Op *op, const TeExpr *value) {
    Arena *arena = op->arena;
    const Onnx__Attribute *ignored = op_attribute(op, "ignore_index", ATTRIBUTE_INT);
    if (ignored)
        value = te_select(arena, te_binary(arena, TE_NE, label(op), te_index(arena, ignored->i)), value,
                          te_number(arena, value->type, 0));
    return op_map(op, &op->inputs[1]->shape, value);
}

static Node *total(Op *op, Node *x) {
    return graph_reshape(op->graph, op_reduce(op, x, TE_ADD, ~0U), &(SymShape){0});
}

static tn_status likelihood_loss(Op *op, const Node *log_likelihoods) {
    const TeExpr *indices[SHAPE_MAX_RANK] = {te_axis(op->arena, 0), label(op)};
    for (int d = 2; d < log_likelihoods->shape.rank; d++)
        indices[d] = te_axis(op->arena, d - 1);
    const TeExpr *loss = te_unary(op->arena, TE_NEG, access_at(op->graph, log_likelihoods, indices));
    const Node *weights = op_input(op, 2);
    const TeExpr *weight =
        weights ? access_at(op->graph, weights, &indices[1]) : te_number(op->arena, loss->type, 1);
    Node *losses = for_each_label(op, weights ? formula_product(op, loss, weight) : loss);
    const char *reduction = op_string(op, "reduction", "mean");
    if (g_str_equal(reduction, "none"))
        op->outputs[0] = losses;
    else if (g_str_equal(reduction, "sum"))
        op->outputs[0] = total(op, losses);
    else if (g_str_equal(reduction, "mean"))
        op->outputs[0] = op_combine(op, total(op, losses), TE_DIV, total(op, for_each_label(op, weight)));
    else
        return error_set(op->err, "its reduction must be none, sum or mean, not \"%s\"", reduction);
    return TN_OK;
}

static tn_status build_likelihood(Op *op) {
    TRY(check_loss(op));
    return likelihood_loss(op, op->inputs[0]);
}

static tn_status build_cross_entropy(Op *op) {
    TRY(check_loss(op));
    Node *log_likelihoods = softmax_logarithm(op, op->inputs[0], 1U << 1);
    if (op->output_count > 1)
        op->outputs[1] = log_likelihoods;
    return likelihood_loss(op, log_likelihoods);
}

const Operator LOSS_OPERATORS[] = {
    {"NegativeLogLikelihoodLoss", 2, 3, TE_TAKES_FLOAT, 1, .build = build_likelihood},
    {"SoftmaxCrossEntropyLoss", 2, 3, TE_TAKES_FLOAT, 1, .build = build_cross_entropy},
    {0},
};
