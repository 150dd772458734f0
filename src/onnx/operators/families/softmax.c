/* Softmax and LogSoftmax. The maximum is subtracted first, so that no exponential overflows. */
#include "onnx/operators/families/softmax.h"

#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"

static Node *less_maximum(Op *op, Node *x, uint32_t axes) {
    return op_combine(op, x, TE_SUB, op_reduce(op, x, TE_MAX, axes));
}

Node *softmax_exponentials(Op *op, const Node *shifted) {
    const TeExpr *power = te_unary(op->arena, TE_EXP, op_load(op, shifted));
    return graph_compute(op->graph, &shifted->shape, (Stage){.body = power, .is_softmax_term = true});
}

static Node *softmax(Op *op, Node *x, uint32_t axes) {
    Node *powers = softmax_exponentials(op, less_maximum(op, x, axes));
    return op_combine(op, powers, TE_MUL,
                      formula_map(op, formula_reciprocal, op_reduce(op, powers, TE_ADD, axes)));
}

Node *softmax_logarithm(Op *op, Node *x, uint32_t axes) {
    Node *shifted = less_maximum(op, x, axes);
    Node *total = op_reduce(op, formula_apply(op, TE_EXP, shifted), TE_ADD, axes);
    return op_combine(op, shifted, TE_SUB, formula_apply(op, TE_LOG, total));
}

/* Before opset 13, a softmax runs over all the axes from `axis` on. */
static tn_status build_softmax(Op *op) {
    Node *x = op->inputs[0];
    bool flattens = op->file->opset < 13;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", flattens ? 1 : -1), x->shape.rank, &axis));
    uint32_t axes = (flattens ? ~0U : 1U) << axis;
    op->outputs[0] = op->row->te_op == TE_LOG ? softmax_logarithm(op, x, axes) : softmax(op, x, axes);
    return TN_OK;
}

const Operator SOFTMAX_OPERATORS[] = {
    {"LogSoftmax", 1, 1, TE_TAKES_FLOAT, 1, build_softmax, .te_op = TE_LOG},
    {"Softmax", 1, 1, TE_TAKES_FLOAT, 1, .build = build_softmax},
    {0},
};
