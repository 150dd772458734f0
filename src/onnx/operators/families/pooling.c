/* Reductions over a sliding window. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/window.h"
#include "te/scalar.h"

static const uint32_t SPATIAL_AXES = ~3U;

static tn_status read_window(Op *op, WindowFit fit, SlidingWindow *window) {
    TRY(window_read(op, NULL, window));
    return window_slide(op, op_int(op, "ceil_mode", 0) ? FIT_ROUND_UP : fit, window);
}

static tn_status pool(Op *op, const SlidingWindow *window, Node *x, TeOp reducer, Node **result) {
    TRY(window_pad(op, window, x, te_literal(op->arena, x->type, te_scalar_identity(reducer, x->type)), &x));
    Stage stage = {.reducer = reducer, .layout = LAYOUT_OF_INPUT};
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, 2, indices);
    window_index(op, window, &stage, indices);
    stage.body = access_at(op->graph, x, indices);
    SymShape shape = window_output_shape(window, x->shape.dims[0], x->shape.dims[1]);
    return op_compute(op, &shape, stage, result);
}

/* The first place in each window that holds its maximum, counted within the channel, or else `area`. */
static Node *find_maxima(Op *op, const SlidingWindow *window, Size area) {
    Arena *arena = op->arena;
    const Node *x = op->inputs[0], *y = op->outputs[0];
    Stage stage = {.reducer = TE_MIN};
    const TeExpr *at[SHAPE_MAX_RANK], *inside = always(op), *place = te_index(arena, 0),
                                      *none = te_size(arena, area);
    access_axes(op->graph, 2, at);
    window_index(op, window, &stage, at);

    for (int d = 0; d < window->rank; d++) {
        const WindowAxis *axis = &window->axes[d];
        at[d + 2] = op_shift(op, at[d + 2], size_times(axis->before, -1));
        inside = both(op, inside, is_below(op, at[d + 2], axis->input));
        place = plus(op, by_size(op, place, TE_MUL, axis->input), at[d + 2]);
    }

    const TeExpr *value = access_at(op->graph, x, at),
                 *is_it = te_binary(arena, TE_EQ, value, op_load(op, y));
    if (dtype_info(x->type)->is_float) /* a NaN is its window's maximum */
        is_it = te_binary(arena, TE_OR, is_it, te_binary(arena, TE_NE, value, value));
    stage.body =
        !size_is(area, 0) ? te_select(arena, inside, te_select(arena, is_it, place, none), none) : none;
    return graph_compute(op->graph, &y->shape, stage);
}

/* They count through the whole of the data. A window that holds only padding gets -1. */
static Node *indices_of_maxima(Op *op, const SlidingWindow *window, bool is_column_major) {
    const SymShape *shape = &op->inputs[0]->shape;
    Size area = size_of(1);
    for (int d = 2; d < shape->rank; d++)
        area = size_mul(area, shape->dims[d]);
    const Node *places = find_maxima(op, window, area);
    const TeExpr *place = op_load(op, places), *rest = place;
    const TeExpr *index =
        plus(op, by_size(op, te_axis(op->arena, 0), TE_MUL, shape->dims[1]), te_axis(op->arena, 1));
    for (int d = shape->rank - 1; is_column_major && d >= 2; d--) {
        index =
            plus(op, by_size(op, index, TE_MUL, shape->dims[d]), by_size(op, rest, TE_MOD, shape->dims[d]));
        rest = by_size(op, rest, TE_DIV, shape->dims[d]);
    }
    if (!is_column_major)
        index = plus(op, by_size(op, index, TE_MUL, area), place);
    return op_map(op, &places->shape,
                  te_select(op->arena, by_size(op, place, TE_LT, area), index, te_index(op->arena, -1)));
}

static tn_status build_max_pool(Op *op) {
    SlidingWindow window;
    bool is_column_major = op_int(op, "storage_order", 0);
    /* To allow for an open length that is too short would put a guard into the pools of most networks, and
     * a maximum into every size after them. */
    TRY(read_window(op, FIT_KNOWN_OVERHANG, &window));
    op->graph->label = arena_printf(op->arena, "maxpool%dd", window.rank);
    TRY(pool(op, &window, op->inputs[0], TE_MAX, &op->outputs[0]));
    op->graph->label = "indices";
    if (op->output_count > 1)
        op->outputs[1] = indices_of_maxima(op, &window, is_column_major);
    return TN_OK;
}

/* How many points of the stage's window lie in the data. With open sizes, a table of these would be a task.
 */
static const TeExpr *count_inside(Op *op, const SlidingWindow *window) {
    const TeExpr *count = te_index(op->arena, 1);
    for (int d = 0; d < window->rank; d++) {
        const WindowAxis *axis = &window->axes[d];
        const TeExpr *start = op_shift(op, op_affine(op, te_axis(op->arena, d + 2), axis->stride, 0),
                                       size_times(axis->before, -1));
        const TeExpr *first = minus(op, te_index(op->arena, 0), by_index(op, start, TE_DIV, axis->dilation));
        const TeExpr *room = minus(op, te_size(op->arena, size_plus(axis->input, axis->dilation - 1)), start);
        const TeExpr *end = by_index(op, by_index(op, room, TE_DIV, axis->dilation), TE_MIN, axis->kernel);
        count = times(op, count, by_index(op, minus(op, end, by_index(op, first, TE_MAX, 0)), TE_MAX, 0));
    }
    return count;
}

/* The divisor is the same pool over ones. Even where padding counts, what ceil_mode adds to it does not,
 * except along a dilated axis, as in ONNX's published results. */
static tn_status build_average_pool(Op *op) {
    SlidingWindow window;
    Node *sum = NULL, *counts = NULL;
    TRY(read_window(op, FIT_OVERHANG, &window));
    op->graph->label = arena_printf(op->arena, "avgpool%dd", window.rank);
    TRY(pool(op, &window, op->inputs[0], TE_ADD, &sum));

    bool counts_padding = op_int(op, "count_include_pad", 0), is_uniform = true;
    SymShape shape = {window.rank + 2, {size_of(1), size_of(1)}};
    double size = 1;
    for (int d = 0; d < window.rank; d++) {
        WindowAxis *axis = &window.axes[d];
        if (counts_padding) {
            axis->input = size_add(axis->input, size_add(axis->before, axis->after));
            axis->before = axis->after = size_of(0);
        }
        Size reach = window_reach(axis, axis->output);
        if (counts_padding && axis->dilation > 1)
            axis->input = reach;
        is_uniform &= size_is(axis->before, 0) && size_at_most(reach, axis->input);
        shape.dims[d + 2] = axis->input;
        size *= (double)axis->kernel;
    }

    /* Before opset 19, ONNX Runtime also counts what an overhanging window has beyond the padding. */
    if (is_uniform || (counts_padding && op->file->opset < 19 && !op_int(op, "ceil_mode", 0))) {
        op->outputs[0] = op_combine_number(op, sum, TE_DIV, size);
        return TN_OK;
    }
    if (!sym_shape_is_fixed(&shape)) {
        op->outputs[0] = op_map(op, &sum->shape,
                                te_binary(op->arena, TE_DIV, op_load(op, sum),
                                          te_cast(op->arena, sum->type, count_inside(op, &window))));
        return TN_OK;
    }
    TRY(op_compute(op, &shape, (Stage){.body = te_number(op->arena, sum->type, 1)}, &counts));
    TRY(pool(op, &window, counts, TE_ADD, &counts));
    op->outputs[0] = op_combine(op, sum, TE_DIV, counts);
    return TN_OK;
}

static tn_status build_global_pool(Op *op) {
    Node *x = op->inputs[0];
    op->outputs[0] =
        op->row->te_op == TE_ADD ? op_mean(op, x, SPATIAL_AXES) : op_reduce(op, x, TE_MAX, SPATIAL_AXES);
    return TN_OK;
}

/* `magnitude` to the power `p`, or to its inverse. */
static const TeExpr *power(Op *op, const TeExpr *magnitude, double p, bool is_inverse) {
    if (p == 1)
        return magnitude;
    if (p == 2)
        return is_inverse ? te_unary(op->arena, TE_SQRT, magnitude) : times(op, magnitude, magnitude);
    return by_number(op, magnitude, TE_POW, is_inverse ? 1 / p : p);
}

static tn_status pool_norms(Op *op, const SlidingWindow *window) {
    Node *x = op->inputs[0], *sum = NULL;
    double p = op->file->opset < 2 ? (double)op_float(op, "p", 2) : (double)op_int(op, "p", 2);
    if (!(p > 0))
        return error_set(op->err, "its p must be positive");
    x = op_map(op, &x->shape, power(op, te_unary(op->arena, TE_ABS, op_load(op, x)), p, false));
    if (window)
        TRY(pool(op, window, x, TE_ADD, &sum));
    else
        sum = op_reduce(op, x, TE_ADD, SPATIAL_AXES);
    op->outputs[0] = op_map(op, &sum->shape, power(op, op_load(op, sum), p, true));
    return TN_OK;
}

static tn_status build_lp_pool(Op *op) {
    SlidingWindow window;
    TRY(read_window(op, FIT_OVERHANG, &window));
    return pool_norms(op, &window);
}

static tn_status build_global_lp_pool(Op *op) {
    return pool_norms(op, NULL);
}

const Operator POOLING_OPERATORS[] = {
    {"AveragePool", 1, 1, TE_TAKES_FLOAT, 1, .build = build_average_pool},
    {"GlobalAveragePool", 1, 1, TE_TAKES_FLOAT, 1, build_global_pool, .te_op = TE_ADD},
    {"GlobalLpPool", 1, 1, TE_TAKES_FLOAT, 1, .build = build_global_lp_pool},
    {"GlobalMaxPool", 1, 1, TE_TAKES_FLOAT, 1, build_global_pool, .te_op = TE_MAX},
    {"LpPool", 1, 1, TE_TAKES_FLOAT, 1, .build = build_lp_pool},
    {"MaxPool", 1, 1, TE_TAKES_NUMBER, 1, .build = build_max_pool},
    {0},
};
