/* Reductions over whole axes. */
#include "onnx/operator.h"

static tn_status reduce(Op *op, bool averages) {
    Node *x = op->inputs[0];
    Integers axes;
    uint32_t set = 0;
    TRY(op_list(op, "axes", 1, &axes));
    TRY(op_axis_set(op, axes, x->shape.rank, &set));
    if (!op_int(op, "noop_with_empty_axes", 0) && axes.count == 0)
        set = ~0U;
    Node *result = averages ? op_mean(op, x, set) : op_reduce(op, x, op->row->te_op, set);
    bool keeps = op_int(op, "keepdims", 1);
    Shape shape = {0};
    for (int d = 0; d < x->shape.rank; d++)
        if (keeps || !(set >> d & 1))
            shape.dims[shape.rank++] = result->shape.dims[d];
    op->outputs[0] = graph_reshape(op->graph, result, &shape);
    return TN_OK;
}

static tn_status build_reduce(Op *op) {
    return reduce(op, false);
}

static tn_status build_reduce_mean(Op *op) {
    return reduce(op, true);
}

const Operator REDUCTION_OPERATORS[] = {
    {"ReduceMax", 1, 2, TE_TAKES_NUMBER, 1, build_reduce, .te_op = TE_MAX},
    {"ReduceMean", 1, 2, TE_TAKES_FLOAT, 1, .build = build_reduce_mean},
    {"ReduceMin", 1, 2, TE_TAKES_NUMBER, 1, build_reduce, .te_op = TE_MIN},
    {"ReduceProd", 1, 2, TE_TAKES_NUMBER, 1, build_reduce, .te_op = TE_MUL},
    {"ReduceSum", 1, 2, TE_TAKES_NUMBER, 1, build_reduce, .te_op = TE_ADD},
    {0},
};
