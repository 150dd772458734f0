/* A convolution is up to three stages: padding, a sum over the kernel and then the channels, and a bias. */
#include "onnx/operators/convolution.h"

#include "onnx/operator.h"
#include "onnx/operators/coordinates.h"
#include "onnx/operators/quantisation.h"
#include "onnx/operators/taps.h"
#include "onnx/operators/window.h"

#include <inttypes.h>

tn_status convolution_groups(Op *op, const Node *w, bool is_transposed, Groups *groups) {
    int64_t count = op_int(op, "group", 1), channels = op->inputs[0]->shape.dims[1];
    int64_t whole = w->shape.dims[0], part = w->shape.dims[1];
    if (count < 1 || count > MAX(channels, 1) || channels % count || whole % count ||
        (is_transposed ? channels != whole : channels / count != part))
        return error_set(op->err, "the channels of its data and weights do not fit group=%" PRId64, count);
    *groups = (Groups){count, channels / count, is_transposed ? part : whole / count};
    return TN_OK;
}

const TeExpr *convolution_channel(Op *op, const Groups *groups, const TeExpr *within) {
    if (groups->count == 1)
        return within;
    const TeExpr *group = by_index(op, te_axis(op->arena, 1), TE_DIV, groups->outputs);
    return plus(op, op_affine(op, group, groups->inputs, 0), within);
}

tn_status convolution_add_bias(Op *op, int input, Node **sum) {
    if (!op_input(op, input))
        return TN_OK;
    Node *bias = NULL;
    op->graph->label = "bias";
    TRY(op_per_channel(op, input, *sum, &bias));
    *sum = op_combine(op, *sum, TE_ADD, bias);
    return TN_OK;
}

static tn_status convolve(Op *op, Node *x, const Node *w, Node **sum) {
    Window window;
    Groups groups = {0};
    TRY(window_read(op, w, &window));
    TRY(window_slide(op, false, &window));
    TRY(convolution_groups(op, w, false, &groups));
    const char *kind = groups.count == 1 ? "" : groups.inputs == 1 ? "depthwise_" : "group_";
    op->graph->label = arena_printf(op->arena, "%sconv%dd", kind, window.rank);
    TRY(window_pad(op, &window, x, te_number(op->arena, x->type, 0), &x));

    int rank = window.rank + 2;
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at_x[SHAPE_MAX_RANK] = {te_axis(op->arena, 0)};
    const TeExpr *at_w[SHAPE_MAX_RANK] = {te_axis(op->arena, 1)};
    window_index(op, &window, &stage, at_x);
    at_w[1] = reduce_over(op, &stage, rank, groups.inputs);
    at_x[1] = convolution_channel(op, &groups, at_w[1]);
    for (int d = 0; d < window.rank; d++)
        at_w[d + 2] = te_axis(op->arena, rank + d);
    stage.body = times(op, access_at(op->graph, x, at_x), access_at(op->graph, w, at_w));
    Shape shape = window_output_shape(&window, x->shape.dims[0], w->shape.dims[0]);
    return op_compute(op, &shape, stage, sum);
}

static tn_status build_conv(Op *op) {
    TRY(convolve(op, op->inputs[0], op->inputs[1], &op->outputs[0]));
    return convolution_add_bias(op, 2, &op->outputs[0]);
}

static tn_status build_conv_integer(Op *op) {
    Node *x = NULL, *w = NULL;
    TRY(quantisation_centre(op, 0, 2, -1, &x));
    TRY(quantisation_centre(op, 1, 3, 0, &w));
    return convolve(op, x, w, &op->outputs[0]);
}

static tn_status build_quantised_conv(Op *op) {
    Node *x = NULL, *w = NULL, *sum = NULL;
    TRY(quantisation_centre(op, QLINEAR_A, QLINEAR_A_ZERO, -1, &x));
    TRY(quantisation_centre(op, QLINEAR_B, QLINEAR_B_ZERO, 0, &w));
    TRY(convolve(op, x, w, &sum));
    TRY(convolution_add_bias(op, QLINEAR_BIAS, &sum));
    return quantisation_finish(op, sum, -1, 1);
}

enum { DEFORM_OFFSETS = 2, DEFORM_BIAS, DEFORM_MASK };

static tn_status require_planes(Op *op, int input, const Window *window, int64_t planes) {
    Shape shape = window_output_shape(window, op->inputs[0]->shape.dims[0], planes);
    if (!op_input(op, input) || shape_equal(&op->inputs[input]->shape, &shape))
        return TN_OK;
    return error_set(op->err, "its input \"%s\" must have the shape %s", op->proto->input[input],
                     shape_text(op->arena, &shape));
}

/* Where the kernel's points fall along spatial dimension `d`, by batch, offset group, place and point. */
static tn_status deformed_taps(Op *op, const Window *window, const Shape *shape, int d, Taps *taps) {
    const WindowAxis *axis = &window->axes[d];
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape->rank, at);
    const TeExpr *point = at[shape->rank - 1], *step = point;
    for (int later = d + 1; later < window->rank; later++)
        step = by_index(op, step, TE_DIV, window->axes[later].kernel);
    step = by_index(op, by_index(op, step, TE_MOD, axis->kernel), TE_MUL, axis->dilation);
    const TeExpr *plane = plus(op, op_affine(op, at[1], shape->dims[shape->rank - 1], 0), point);
    at[1] = op_affine(op, plane, window->rank, d);
    const TeExpr *offset = access_at(op->graph, op->inputs[DEFORM_OFFSETS], at);
    const TeExpr *regular = plus(op, op_affine(op, at[d + 2], axis->stride, -axis->before), step);
    Sampler sampler = {INTERPOLATE_LINEAR, OUTSIDE_ZEROS, axis->input};
    const TeExpr *position = plus(op, te_cast(op->arena, offset->type, regular), offset);
    at[1] = te_axis(op->arena, 1);
    TRY(taps_settle(op, shape, at, &position));
    Tap tap = tap_near(op, &sampler, position, te_axis(op->arena, shape->rank));
    at[1] = plane;
    if (d == 0 && op_input(op, DEFORM_MASK))
        tap.weight = times(op, tap.weight, access_at(op->graph, op->inputs[DEFORM_MASK], at));
    return taps_store(op, shape, tap_count(sampler.interpolation), tap, taps);
}

/* What each point of the kernel sees, by batch, channel, place and point. */
static tn_status deformed_columns(Op *op, const Window *window, int64_t points, Node **columns) {
    const Node *x = op->inputs[0];
    int64_t groups = op_int(op, "offset_group", 1), channels = x->shape.dims[1];
    if (groups < 1 || groups > channels || channels % groups || !shape_elements(&op->inputs[1]->shape))
        return error_set(op->err, "its channels do not fit offset_group=%" PRId64, groups);
    Shape shape = window_output_shape(window, x->shape.dims[0], groups);
    shape.dims[shape.rank++] = points;
    TRY(shape_check(&shape, op->err));
    TRY(require_planes(op, DEFORM_OFFSETS, window, groups * points * window->rank));
    TRY(require_planes(op, DEFORM_MASK, window, groups * points));
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, at);
    at[1] = groups == 1 ? te_index(op->arena, 0) : by_index(op, at[1], TE_DIV, channels / groups);
    Tap read[WINDOW_MAX_RANK];
    for (int d = 0; d < window->rank; d++) {
        Taps taps;
        TRY(deformed_taps(op, window, &shape, d, &taps));
        read[d] = taps_read(op, &taps, at, &stage, shape.rank);
    }
    stage.body = taps_term(op, x, at[0], read);
    shape.dims[1] = channels;
    return op_compute(op, &shape, stage, columns);
}

static tn_status build_deform_conv(Op *op) {
    Node *w = op->inputs[1], *columns = NULL;
    Window window;
    Groups groups = {0};
    TRY(window_read(op, w, &window));
    TRY(window_slide(op, false, &window));
    TRY(convolution_groups(op, w, false, &groups));
    int64_t points = window_points(&window);
    TRY(deformed_columns(op, &window, points, &columns));
    w = graph_reshape(op->graph, w, &(Shape){3, {w->shape.dims[0], groups.inputs, points}});

    Shape shape = window_output_shape(&window, columns->shape.dims[0], w->shape.dims[0]);
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, at);
    at[shape.rank] = reduce_over(op, &stage, shape.rank, points);
    const TeExpr *at_w[] = {at[1], reduce_over(op, &stage, shape.rank, groups.inputs), at[shape.rank]};
    at[1] = convolution_channel(op, &groups, at_w[1]);
    stage.body = times(op, access_at(op->graph, columns, at), access_at(op->graph, w, at_w));
    TRY(op_compute(op, &shape, stage, &op->outputs[0]));
    return convolution_add_bias(op, DEFORM_BIAS, &op->outputs[0]);
}

enum { CAUSAL_BIAS = 2, CAUSAL_PAST };

/* The past state, or zeros, and then the data. */
static tn_status causal_history(Op *op, int64_t kept, Node **history) {
    const Node *x = op->inputs[0], *past = op_input(op, CAUSAL_PAST);
    Shape shape = {3, {x->shape.dims[0], x->shape.dims[1], kept}};
    if (past && !shape_equal(&past->shape, &shape))
        return error_set(op->err, "its past state must have the shape %s", shape_text(op->arena, &shape));
    shape.dims[2] += x->shape.dims[2];
    const TeExpr *at[3];
    access_axes(op->graph, 3, at);
    const TeExpr *old = past ? access_at(op->graph, past, at) : te_number(op->arena, x->type, 0);
    at[2] = op_affine(op, at[2], 1, -kept);
    const TeExpr *is_new = op_within(op, always(op), 2, shape.dims[2], kept, shape.dims[2]);
    Stage stage = {.body = te_select(op->arena, is_new, access_at(op->graph, x, at), old),
                   .is_padding = !past};
    return op_compute(op, &shape, stage, history);
}

/* A depthwise convolution over time, which also returns what the next call must remember. */
static tn_status build_causal_conv(Op *op) {
    Arena *arena = op->arena;
    Node *x = op->inputs[0], *w = op->inputs[1], *history = NULL, *y = NULL;
    int64_t dilation = op_int(op, "dilation", 1);
    int activation = 0;
    TRY(op_choice(op, "activation", (const char *const[]){"none", "silu", "swish", NULL}, &activation));
    if (!dtype_info(x->type)->is_float || x->shape.rank != 3 || w->shape.rank != 3 ||
        w->shape.dims[0] != x->shape.dims[1] || w->shape.dims[1] != 1 || w->shape.dims[2] < 1)
        return error_set(op->err,
                         "it needs float data [batch, channels, length] and weights [channels, 1, k]");
    if (dilation < 1 || dilation > SHAPE_MAX_ELEMENTS / w->shape.dims[2])
        return error_set(op->err, "its dilation is out of range");
    Shape state = {3, {x->shape.dims[0], x->shape.dims[1], (w->shape.dims[2] - 1) * dilation}};
    TRY(causal_history(op, state.dims[2], &history));
    const TeExpr *at[3], *time = te_axis(arena, 2);
    access_axes(op->graph, 2, at);
    at[2] = op_affine(op, time, 1, x->shape.dims[2]);
    if (op->output_count > 1)
        op->outputs[1] = op_map(op, &state, access_at(op->graph, history, at));

    DType type = x->type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    Stage stage = {.reducer = TE_ADD};
    const TeExpr *at_w[] = {at[1], te_index(arena, 0), reduce_over(op, &stage, 3, w->shape.dims[2])};
    at[2] = plus(op, time, op_affine(op, at_w[2], dilation, 0));
    history = op_cast(op, history, type);
    stage.body =
        times(op, access_at(op->graph, history, at), access_at(op->graph, op_cast(op, w, type), at_w));
    TRY(op_compute(op, &x->shape, stage, &y));
    TRY(convolution_add_bias(op, CAUSAL_BIAS, &y));
    if (activation) {
        const TeExpr *decay = te_unary(arena, TE_EXP, te_unary(arena, TE_NEG, op_load(op, y)));
        y = op_map(op, &y->shape, te_binary(arena, TE_DIV, op_load(op, y), by_number(op, decay, TE_ADD, 1)));
    }
    op->outputs[0] = op_cast(op, y, x->type);
    return TN_OK;
}

const Operator CONVOLUTION_OPERATORS[] = {
    {"CausalConvWithState", 2, 4, TE_TAKES_ANY, 4, .build = build_causal_conv},
    {"Conv", 2, 3, TE_TAKES_FLOAT, 3, .build = build_conv},
    {"ConvInteger", 2, 4, TE_TAKES_INTEGER, 1, .build = build_conv_integer},
    {"DeformConv", 3, 5, TE_TAKES_FLOAT, 5, .build = build_deform_conv},
    {"QLinearConv", 8, 9, TE_TAKES_INTEGER, 1, .build = build_quantised_conv},
    {0},
};
