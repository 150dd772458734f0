/* Reductions over whole axes. A row's `formula` is applied to each value before its `te_op` reduces them. */
#include "onnx/operators/families/reduction.h"

#include "graph/operation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/formula.h"
#include "onnx/operators/shared/operands.h"

#include <math.h>

/* Reduces the set of axes to length 1. The result may have another type. */
typedef Node *AxesReducer(Op *op, Node *x, uint32_t axes);

/* `reduced` without the axes that were reduced, unless the node keeps them. */
static Node *squeezed(Op *op, Node *reduced, uint32_t axes) {
    bool keeps = op_int(op, "keepdims", 1);
    SymShape shape = {0};
    for (int d = 0; d < reduced->shape.rank; d++)
        if (keeps || !(axes >> d & 1))
            shape.dims[shape.rank++] = reduced->shape.dims[d];
    return graph_reshape(op->graph, reduced, &shape);
}

/* `x` as [kept, reduced, kept, ..., kept], where each of the `count` marked dimensions is one of the odd
 * ones, and the dimensions between those are joined. */
static tn_status alternate(Op *op, Node *x, const TeExpr *const marks[], int count, Node **result) {
    int rank = 2 * count + 1;

    const TeExpr *parts[SHAPE_MAX_RANK], *lengths[SHAPE_MAX_RANK], *before = te_index(op->arena, 0);
    for (int d = 0; d < x->shape.rank; before = plus(op, before, marks[d++]))
        parts[d] = plus(op, by_index(op, before, TE_MUL, 2), marks[d]);
    operands_store(op, parts, x->shape.rank);

    for (int part = 0; part < rank; part++) {
        const TeExpr *one = lengths[part] = te_index(op->arena, 1);
        for (int d = part / 2; d < x->shape.rank; d++)
            lengths[part] = times(op, lengths[part],
                                  te_select(op->arena, by_index(op, parts[d], TE_EQ, part),
                                            te_size(op->arena, x->shape.dims[d]), one));
    }
    return operands_reshape(op, x, lengths, rank, result);
}

static tn_status reduce_at_run_time(Op *op, AxesReducer *reduction, Operands axes) {
    /* With more, the split shape would have more factors than a size may. */
    enum { MAX_GIVEN_AXES = 3, ODD_AXES = 0x2a };
    Node *x = op->inputs[0], *split = NULL;
    int rank = x->shape.rank;
    const TeExpr *marks[SHAPE_MAX_RANK], *lengths[SHAPE_MAX_RANK];
    TRY(operands_mark_axes(op, axes, rank, marks));
    if (axes.count == rank) {
        op->outputs[0] = squeezed(op, op_cast(op, reduction(op, x, ~0U), x->type), ~0U);
        return TN_OK;
    }

    if (axes.count > MAX_GIVEN_AXES)
        return op_require_constant(op, 1);

    TRY(alternate(op, x, marks, (int)axes.count, &split));
    Node *reduced = op_cast(op, reduction(op, split, ODD_AXES), x->type);
    if (!op_int(op, "keepdims", 1))
        return operands_drop_axes(op, reduced, &x->shape, marks, rank - (int)axes.count, &op->outputs[0]);
    for (int d = 0; d < rank; d++)
        lengths[d] = te_select(op->arena, by_index(op, marks[d], TE_EQ, 0),
                               te_size(op->arena, x->shape.dims[d]), te_index(op->arena, 1));
    TRY(operands_reshape(op, reduced, lengths, rank, &op->outputs[0]));
    for (int d = 0; d < rank; d++)
        graph_allow_stretching(op->graph, op->outputs[0]->shape.dims[d]);
    return TN_OK;
}

static tn_status reduce(Op *op, AxesReducer *reduction) {
    Operands given;
    Integers axes;
    uint32_t set = 0;
    bool is_all_by_default = !op_int(op, "noop_with_empty_axes", 0);
    TRY(operands_read(op, "axes", 1, &given));
    if (!operands_as_integers(op, given, &axes))
        return reduce_at_run_time(op, reduction, given);

    Node *x = op->inputs[0];
    TRY(op_axis_set(op, axes, x->shape.rank, &set));
    if (is_all_by_default && axes.count == 0)
        set = ~0U;
    op->outputs[0] = squeezed(op, op_cast(op, reduction(op, x, set), x->type), set);
    return TN_OK;
}

static Node *as_real(Op *op, Node *x) {
    return dtype_info(x->type)->is_float ? x : op_cast(op, x, DTYPE_F64);
}

static const TeExpr *magnitude(Op *op, const TeExpr *x) {
    return te_unary(op->arena, TE_ABS, x);
}

static const TeExpr *zero_unless_finite(Op *op, const TeExpr *x) {
    const TeExpr *is_finite = formula_number(op, magnitude(op, x), TE_LT, INFINITY);
    return te_select(op->arena, is_finite, x, te_number(op->arena, x->type, 0));
}

static Node *plain(Op *op, Node *x, uint32_t axes) {
    return op_reduce(op, op->row->formula ? formula_map(op, op->row->formula, x) : x, op->row->te_op, axes);
}

/* Bools and 16-bit floats have no order in the tensor language. */
static Node *extreme(Op *op, Node *x, uint32_t axes) {
    return plain(op, x->type == DTYPE_BOOL ? op_cast(op, x, DTYPE_U8) : compose_widen(op, x), axes);
}

/* The mean of integers is rounded toward zero. */
static Node *mean(Op *op, Node *x, uint32_t axes) {
    if (dtype_info(x->type)->is_float)
        return op_mean(op, x, axes);
    Size count = size_of(1);
    for (int d = 0; d < x->shape.rank; d++)
        count = axes >> d & 1 ? size_mul(count, x->shape.dims[d]) : count;
    Node *wide = op_cast(op, x, dtype_info(x->type)->is_signed ? DTYPE_I64 : DTYPE_U64);
    Node *total = op_reduce(op, wide, TE_ADD, axes);
    const TeExpr *sum = op_load(op, total);
    const TeExpr *bias =
        te_select(op->arena, formula_number(op, sum, TE_LT, 0),
                  op_size_as(op, sum->type, size_plus(count, -1)), te_number(op->arena, sum->type, 0));
    return op_map(op, &total->shape,
                  expr_with_size(op, te_binary(op->arena, TE_ADD, sum, bias), TE_DIV, count));
}

static Node *root(Op *op, Node *x, uint32_t axes) {
    return formula_apply(op, TE_SQRT, plain(op, as_real(op, x), axes));
}

static Node *log_sum(Op *op, Node *x, uint32_t axes) {
    return formula_apply(op, TE_LOG, op_reduce(op, as_real(op, x), TE_ADD, axes));
}

/* The maximum is subtracted first, so that no exponential overflows. */
static Node *log_sum_exp(Op *op, Node *x, uint32_t axes) {
    x = as_real(op, x);
    Node *shift = formula_map(op, zero_unless_finite, op_reduce(op, x, TE_MAX, axes));
    Node *powers = formula_apply(op, TE_EXP, op_combine(op, x, TE_SUB, shift));
    return op_combine(op, log_sum(op, powers, axes), TE_ADD, shift);
}

static tn_status build_plain(Op *op) {
    return reduce(op, plain);
}

static tn_status build_extreme(Op *op) {
    return reduce(op, extreme);
}

static tn_status build_mean(Op *op) {
    return reduce(op, mean);
}

static tn_status build_root(Op *op) {
    return reduce(op, root);
}

static tn_status build_log_sum(Op *op) {
    return reduce(op, log_sum);
}

static tn_status build_log_sum_exp(Op *op) {
    return reduce(op, log_sum_exp);
}

/* The extreme, and then the least or the greatest position that holds it. */
Node *reduction_position(Op *op, Node *x, TeOp extreme, int axis, bool takes_last) {
    Arena *arena = op->arena;
    Node *best = op_reduce(op, x, extreme, 1U << axis);
    Size length = x->shape.dims[axis];
    DType type = op_assume_at_most(op, length, size_of(INT32_MAX))
                     ? DTYPE_I32
                     : DTYPE_I64; /* a vector holds twice as many i32 */

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, x->shape.rank, indices);
    indices[axis] = te_axis(arena, x->shape.rank);
    const TeExpr *value = access_at(op->graph, x, indices);
    const TeExpr *is_best = te_binary(arena, TE_EQ, value, op_load(op, best));
    if (dtype_info(x->type)->is_float)
        is_best = te_binary(arena, TE_OR, is_best, te_binary(arena, TE_NE, value, value));

    Stage stage = {
        .body = te_select(arena, is_best, te_cast(arena, type, indices[axis]),
                          op_size_as(op, type, takes_last ? size_of(0) : size_plus(length, -1))),
        .reducer = takes_last ? TE_MAX : TE_MIN,
        .reduce_count = 1,
        .reduce_extents = {length},
    };
    return op_cast(op, graph_compute(op->graph, &best->shape, stage), DTYPE_I64);
}

static tn_status build_position(Op *op) {
    Node *x = op->inputs[0];
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", 0), x->shape.rank, &axis));
    if (!op_assume_at_most(op, size_of(1), x->shape.dims[axis]))
        return error_set(op->err, "its axis %d is empty, so no position can be chosen", axis);
    Node *position = reduction_position(op, x, op->row->te_op, axis, op_int(op, "select_last_index", 0));
    op->outputs[0] = squeezed(op, position, 1U << axis);
    return TN_OK;
}

/* Before opset 13, a hardmax runs over all the axes from `axis` on. */
static tn_status build_hardmax(Op *op) {
    Node *x = op->outputs[0] = op->inputs[0];
    bool flattens = op->file->opset < 13;
    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", flattens ? 1 : -1), x->shape.rank, &axis));
    if (sym_shape_is_empty(&x->shape))
        return TN_OK;
    SymShape rows = x->shape;
    for (; flattens && rows.rank > axis + 1; rows.rank--)
        rows.dims[axis] = size_mul(rows.dims[axis], rows.dims[rows.rank - 1]);
    Node *position = reduction_position(op, graph_reshape(op->graph, x, &rows), TE_MAX, axis, false);
    const TeExpr *is_chosen = te_binary(op->arena, TE_EQ, op_load(op, position), te_axis(op->arena, axis));
    op->outputs[0] =
        graph_reshape(op->graph, op_map(op, &rows, te_cast(op->arena, x->type, is_chosen)), &x->shape);
    return TN_OK;
}

const Operator REDUCTION_OPERATORS[] = {
    {"ArgMax", 1, 1, TE_TAKES_NUMBER, 1, build_position, .te_op = TE_MAX},
    {"ArgMin", 1, 1, TE_TAKES_NUMBER, 1, build_position, .te_op = TE_MIN},
    {"Hardmax", 1, 1, TE_TAKES_FLOAT, 1, .build = build_hardmax},
    {"ReduceL1", 1, 2, TE_TAKES_NUMBER, 1, build_plain, .te_op = TE_ADD, .formula = magnitude},
    {"ReduceL2", 1, 2, TE_TAKES_NUMBER, 1, build_root, .te_op = TE_ADD, .formula = formula_square},
    {"ReduceLogSum", 1, 2, TE_TAKES_NUMBER, 1, .build = build_log_sum},
    {"ReduceLogSumExp", 1, 2, TE_TAKES_NUMBER, 1, .build = build_log_sum_exp},
    {"ReduceMax", 1, 2, TE_TAKES_ANY, 1, build_extreme, .te_op = TE_MAX},
    {"ReduceMean", 1, 2, TE_TAKES_NUMBER, 1, .build = build_mean},
    {"ReduceMin", 1, 2, TE_TAKES_ANY, 1, build_extreme, .te_op = TE_MIN},
    {"ReduceProd", 1, 2, TE_TAKES_NUMBER, 1, build_plain, .te_op = TE_MUL},
    {"ReduceSum", 1, 2, TE_TAKES_NUMBER, 1, build_plain, .te_op = TE_ADD},
    {"ReduceSumSquare", 1, 2, TE_TAKES_NUMBER, 1, build_plain, .te_op = TE_ADD, .formula = formula_square},
    {0},
};
