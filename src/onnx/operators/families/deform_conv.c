/* DeformConv. Each point of the kernel reads the image at an offset that the model computes. Those values are
 * first gathered into columns (im2col), which are then multiplied by the weights. */
#include "onnx/operators/families/convolution.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/taps.h"
#include "onnx/operators/shared/window.h"

#include <inttypes.h>

enum { DEFORM_OFFSETS = 2, DEFORM_BIAS, DEFORM_MASK };

static tn_status require_planes(Op *op, int input, const SlidingWindow *window, int64_t planes) {
    SymShape shape = window_output_shape(window, op->inputs[0]->shape.dims[0], size_of(planes));
    if (!op_input(op, input) || op_assume_shape(op, &op->inputs[input]->shape, &shape))
        return TN_OK;
    return error_set(op->err, "its input \"%s\" must have the shape %s", op->proto->input[input],
                     sym_shape_text(op->arena, &shape));
}

/* Where the kernel's points fall along spatial dimension `d`, by batch, offset group, place and point. */
static tn_status deformed_taps(Op *op, const SlidingWindow *window, const SymShape *shape, int d,
                               Taps *taps) {
    const WindowAxis *axis = &window->axes[d];
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape->rank, at);
    const TeExpr *point = at[shape->rank - 1], *step = point;
    for (int later = d + 1; later < window->rank; later++)
        step = by_index(op, step, TE_DIV, window->axes[later].kernel);
    step = by_index(op, by_index(op, step, TE_MOD, axis->kernel), TE_MUL, axis->dilation);

    const TeExpr *plane = plus(op, op_affine(op, at[1], window_points(window), 0), point);
    at[1] = op_affine(op, plane, window->rank, d);
    const TeExpr *offset = access_at(op->graph, op->inputs[DEFORM_OFFSETS], at);
    const TeExpr *regular =
        plus(op, op_shift(op, op_affine(op, at[d + 2], axis->stride, 0), size_times(axis->before, -1)), step);

    PixelSampler sampler = {INTERPOLATE_LINEAR, OUTSIDE_ZEROS, axis->input};
    const TeExpr *position = plus(op, te_cast(op->arena, offset->type, regular), offset);
    at[1] = te_axis(op->arena, 1);
    TRY(taps_store_position(op, shape, at, &position));

    Tap tap = tap_near(op, &sampler, position, te_axis(op->arena, shape->rank));
    at[1] = plane;
    if (d == 0 && op_input(op, DEFORM_MASK))
        tap.weight = times(op, tap.weight, access_at(op->graph, op->inputs[DEFORM_MASK], at));
    return taps_store(op, shape, tap_count(sampler.interpolation), tap, taps);
}

/* What each point of the kernel sees, by batch, channel, place and point. */
static tn_status deformed_columns(Op *op, const SlidingWindow *window, int64_t points, Node **columns) {
    const Node *x = op->inputs[0];
    int64_t groups = op_int(op, "offset_group", 1), channels = 0;
    TRY(op_fixed(op, x->shape.dims[1], &channels));
    if (groups < 1 || groups > channels || channels % groups || sym_shape_is_empty(&op->inputs[1]->shape))
        return error_set(op->err, "its channels do not fit offset_group=%" PRId64, groups);
    SymShape shape = window_output_shape(window, x->shape.dims[0], size_of(groups));
    shape.dims[shape.rank++] = size_of(points);
    TRY(op_check_shape(op, &shape));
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
    shape.dims[1] = size_of(channels);
    return op_compute(op, &shape, stage, columns);
}

static tn_status build_deform_conv(Op *op) {
    Node *w = op->inputs[1], *columns = NULL;
    SlidingWindow window;
    Groups groups = {0};
    TRY(window_read(op, w, &window));
    TRY(window_slide(op, FIT_INSIDE, &window));
    TRY(convolution_groups(op, w, false, &groups));
    int64_t points = window_points(&window);
    TRY(deformed_columns(op, &window, points, &columns));
    w = graph_reshape(op->graph, w,
                      &(SymShape){3, {w->shape.dims[0], size_of(groups.inputs), size_of(points)}});

    SymShape shape = window_output_shape(&window, columns->shape.dims[0], w->shape.dims[0]);
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, at);
    at[shape.rank] = reduce_over(op, &stage, shape.rank, size_of(points));
    const TeExpr *at_w[] = {at[1], reduce_over(op, &stage, shape.rank, size_of(groups.inputs)),
                            at[shape.rank]};
    at[1] = convolution_channel(op, &groups, at_w[1]);
    stage.body = times(op, access_at(op->graph, columns, at), access_at(op->graph, w, at_w));
    TRY(op_compute(op, &shape, stage, &op->outputs[0]));
    return convolution_add_bias(op, DEFORM_BIAS, &op->outputs[0]);
}

const Operator DEFORM_CONV_OPERATORS[] = {
    {"DeformConv", 3, 5, TE_TAKES_FLOAT, 5, .build = build_deform_conv,
     .needs_fixed = "its weights' shape and its data's channels"},
    {0},
};
