/* Running totals. A routine computes them, except along a short axis, where a stage does that can be fused.
 */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/routines.h"

/* In a stage, each element is the total of up to this many others, which is a vector or two. */
enum { MAX_LENGTH_FOR_A_STAGE = 16 };

typedef struct {
    TeOp how; /* TE_ADD, TE_MUL, or TE_LOG for the logarithm of a sum of exponentials */
    bool is_exclusive, is_reversed;
} RunningTotal;

static Node *total_in_stage(Op *op, const Node *x, int axis, RunningTotal total) {
    const TeExpr *own = expr_axis(op, axis), *other = expr_axis(op, x->shape.rank);
    const TeExpr *counts = expr_binary(op, total.is_reversed ? own : other,
                                       total.is_exclusive ? TE_LT : TE_LE, total.is_reversed ? other : own);
    return compose_reduce(
        op, &x->shape, total.how, x->shape.dims[axis],
        te_select(op->arena, counts, expr_along(op, x, axis, other), expr_identity(op, total.how, x->type)));
}

static Node *total_in_routine(Op *op, Node *x, const TeExpr *axis, RunningTotal total) {
    static const Routine RUNNING_TOTALS = ROUTINE(running_totals);
    enum { PARAMETER_COUNT = 5 };
    tuned_number number;
    tuned_reducer reducer = total.how == TE_ADD   ? TUNED_ADD
                            : total.how == TE_MUL ? TUNED_MULTIPLY
                                                  : TUNED_LOG_ADD_EXP;
    Node *operands[] = {routine_numbers(op, x, &number), op_map(op, &(SymShape){0}, axis)}, *result = NULL;

    Size sizes[PARAMETER_COUNT + SHAPE_MAX_RANK] = {size_of(reducer), size_of(number),
                                                    size_of(total.is_exclusive), size_of(total.is_reversed),
                                                    size_of(x->shape.rank)};
    for (int d = 0; d < x->shape.rank; d++)
        sizes[PARAMETER_COUNT + d] = x->shape.dims[d];
    graph_call_routine(
        op->graph, &(RoutineCall){&RUNNING_TOTALS, sizes, .size_count = PARAMETER_COUNT + x->shape.rank},
        operands, G_N_ELEMENTS(operands), &(TensorType){operands[0]->type, x->shape}, 1, &result);
    return op_cast(op, result, x->type);
}

static tn_status accumulate(Op *op, const TeExpr *given_axis, RunningTotal total) {
    Node *x = op->outputs[0] = op->inputs[0];
    bool is_known = given_axis->op == TE_LITERAL;
    int axis = 0;
    TRY(op_axis(op, is_known ? given_axis->value.integer : 0, x->shape.rank, &axis));
    if (sym_shape_is_empty(&x->shape))
        return TN_OK;

    bool fits_a_stage = is_known && total.how != TE_LOG && x->shape.rank < SHAPE_MAX_RANK &&
                        size_at_most(x->shape.dims[axis], size_of(MAX_LENGTH_FOR_A_STAGE));
    op->outputs[0] =
        fits_a_stage ? total_in_stage(op, x, axis, total) : total_in_routine(op, x, given_axis, total);
    return TN_OK;
}

static tn_status build_cumulative(Op *op) {
    const TeExpr *axis = NULL;
    TRY(routine_integer(op, 1, "axis", &axis));
    return accumulate(op, axis,
                      (RunningTotal){op->row->te_op, op_int(op, "exclusive", 0), op_int(op, "reverse", 0)});
}

static tn_status build_log_cum_sum_exp(Op *op) {
    return accumulate(op, te_index(op->arena, op_int(op, "axis", 0)), (RunningTotal){.how = op->row->te_op});
}

const Operator CUMULATIVE_OPERATORS[] = {
    {"CumProd", 2, 2, TE_TAKES_NUMBER, 1, build_cumulative, .te_op = TE_MUL},
    {"CumSum", 2, 2, TE_TAKES_NUMBER, 1, build_cumulative, .te_op = TE_ADD},
    {"LogCumSumExp", 1, 1, TE_TAKES_FLOAT, 1, build_log_cum_sum_exp, .te_op = TE_LOG},
    {0},
};
