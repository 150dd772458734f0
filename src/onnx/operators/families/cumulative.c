/* Running totals, in linear time: within blocks, and then over the blocks' totals in the same way. */

#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <math.h>

/* Each element is the sum of up to this many others, which is a vector or two. */
enum { BLOCK_LENGTH = 16 };
/* An open length is cut into blocks once, or twice if it is usually longer than this. What is left is one
 * block, however long. */
enum { MAX_USUAL_LENGTH_FOR_ONE_CUT = 256 };

/* In what follows, `how` is TE_ADD, TE_MUL, or TE_LOG for the logarithm of a sum of exponentials. */

static const TeExpr *neutral(Op *op, TeOp how, DType type) {
    return expr_identity(op, how == TE_LOG ? TE_MAX : how, type);
}

/* What to subtract from values before exp, given the greatest. */
static const TeExpr *shift_for(Op *op, const TeExpr *peak) {
    const TeExpr *is_finite =
        expr_binary(op, te_unary(op->arena, TE_ABS, peak), TE_LT, te_number(op->arena, peak->type, INFINITY));
    return te_select(op->arena, is_finite, peak, te_number(op->arena, peak->type, 0));
}

static const TeExpr *shifted_exp(Op *op, const TeExpr *x, const TeExpr *shift) {
    return te_unary(op->arena, TE_EXP, expr_binary(op, x, TE_SUB, shift));
}

static const TeExpr *combine(Op *op, const TeExpr *a, TeOp how, const TeExpr *b) {
    if (how != TE_LOG)
        return expr_binary(op, a, how, b);
    const TeExpr *shift = shift_for(op, expr_binary(op, a, TE_MAX, b));
    const TeExpr *sum = expr_binary(op, shifted_exp(op, a, shift), TE_ADD, shifted_exp(op, b, shift));
    return expr_binary(op, te_unary(op->arena, TE_LOG, sum), TE_ADD, shift);
}

static Node *fold(Op *op, const SymShape *shape, TeOp how, Size extent, const TeExpr *term) {
    if (how != TE_LOG)
        return compose_reduce(op, shape, how, extent, term);
    const TeExpr *shift = shift_for(op, op_load(op, compose_reduce(op, shape, TE_MAX, extent, term)));
    const Node *sum = compose_reduce(op, shape, TE_ADD, extent, shifted_exp(op, term, shift));
    return op_map(op, shape, expr_binary(op, te_unary(op->arena, TE_LOG, op_load(op, sum)), TE_ADD, shift));
}

/* Along the middle one of three axes. */
static Node *scan(Op *op, Node *x, TeOp how, bool is_exclusive, int cuts_left) {
    Size outer = x->shape.dims[0], length = x->shape.dims[1], inner = x->shape.dims[2];
    bool is_one_block =
        size_at_most(length, size_of(BLOCK_LENGTH)) || (!size_is_fixed(length) && cuts_left == 0);
    Size width = is_one_block ? length : size_of(BLOCK_LENGTH),
         count = is_one_block ? size_of(1) : size_ceil_div(length, BLOCK_LENGTH);
    const TeExpr *nothing = neutral(op, how, x->type), *a[5];
    access_axes(op->graph, G_N_ELEMENTS(a), a);
    SymShape padded = {3, {outer, size_mul(count, width), inner}}, shape = {4, {outer, count, width, inner}};
    const TeExpr *inside =
        op_within(op, te_number(op->arena, DTYPE_BOOL, 1), 1, size_mul(count, width), size_of(0), length);
    const Node *blocks = graph_reshape(
        op->graph, op_map(op, &padded, te_select(op->arena, inside, op_load(op, x), nothing)), &shape);

    const TeExpr *is_earlier = expr_binary(op, a[4], is_exclusive ? TE_LT : TE_LE, a[2]);
    Node *result =
        fold(op, &shape, how, width,
             te_select(op->arena, is_earlier, EXPR_AT(op, blocks, a[0], a[1], a[4], a[3]), nothing));
    if (!is_one_block) {
        Node *totals = fold(op, &(SymShape){3, {outer, count, inner}}, how, width,
                            EXPR_AT(op, blocks, a[0], a[1], a[3], a[2]));
        const TeExpr *carried = EXPR_AT(op, scan(op, totals, how, true, cuts_left - 1), a[0], a[1], a[3]);
        result = op_map(op, &shape, combine(op, carried, how, op_load(op, result)));
    }
    return compose_slice(op, graph_reshape(op->graph, result, &padded), 1, size_of(0), length);
}

static Node *flip(Op *op, const Node *x) {
    const TeExpr *last = te_size(op->arena, size_plus(x->shape.dims[1], -1));
    return op_map(op, &x->shape, expr_along(op, x, 1, expr_binary(op, last, TE_SUB, expr_axis(op, 1))));
}

static tn_status accumulate(Op *op, int64_t given_axis, bool is_exclusive, bool is_reversed) {
    Node *x = op->outputs[0] = op->inputs[0];
    int axis = 0;
    TRY(op_axis(op, given_axis, x->shape.rank, &axis));
    if (sym_shape_is_empty(&x->shape))
        return TN_OK;
    Node *rows = compose_around(op, x, axis);
    SymShape padded = rows->shape;
    padded.dims[1] = size_add(padded.dims[1], size_min(padded.dims[1], size_of(BLOCK_LENGTH)));
    TRY(op_check_shape(op, &padded));
    int cuts = size_typical(x->shape.dims[axis]) > MAX_USUAL_LENGTH_FOR_ONE_CUT ? 2 : 1;
    rows = scan(op, is_reversed ? flip(op, rows) : rows, op->row->te_op, is_exclusive, cuts);
    op->outputs[0] = graph_reshape(op->graph, is_reversed ? flip(op, rows) : rows, &x->shape);
    return TN_OK;
}

static tn_status build_cumulative(Op *op) {
    int64_t axis = 0;
    TRY(compose_require_indices(op, op->inputs[1]));
    TRY(compose_integer(op, 1, &axis));
    return accumulate(op, axis, op_int(op, "exclusive", 0), op_int(op, "reverse", 0));
}

static tn_status build_log_cum_sum_exp(Op *op) {
    return accumulate(op, op_int(op, "axis", 0), false, false);
}

const Operator CUMULATIVE_OPERATORS[] = {
    {"CumProd", 2, 2, TE_TAKES_NUMBER, 1, build_cumulative, .te_op = TE_MUL},
    {"CumSum", 2, 2, TE_TAKES_NUMBER, 1, build_cumulative, .te_op = TE_ADD},
    {"LogCumSumExp", 1, 1, TE_TAKES_FLOAT, 1, build_log_cum_sum_exp, .te_op = TE_LOG},
    {0},
};
