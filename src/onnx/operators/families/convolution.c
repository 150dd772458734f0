/* A convolution is up to three stages: padding, a sum over the kernel and then the channels, and a bias. */
#include "onnx/operators/families/convolution.h"

#include "onnx/operators/families/quantisation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/window.h"

#include <inttypes.h>

tn_status convolution_groups(Op *op, const Node *w, bool is_transposed, Groups *groups) {
    int64_t count = op_int(op, "group", 1), whole = 0, part = 0;
    TRY(op_fixed(op, w->shape.dims[0], &whole));
    TRY(op_fixed(op, w->shape.dims[1], &part));
    Size channels = is_transposed ? size_of(whole) : size_times(size_of(part), count);
    if (count < 1 || !op_assume_equal(op, op->inputs[0]->shape.dims[1], channels) ||
        count > MAX(size_value(channels), 1) || whole % count)
        return error_set(op->err, "the channels of its data and weights do not fit group=%" PRId64, count);
    *groups = (Groups){count, size_value(channels) / count, is_transposed ? part : whole / count};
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
    SlidingWindow window;
    Groups groups = {0};
    TRY(window_read(op, w, &window));
    TRY(window_slide(op, FIT_INSIDE, &window));
    TRY(convolution_groups(op, w, false, &groups));
    const char *kind = groups.count == 1 ? "" : groups.inputs == 1 ? "depthwise_" : "group_";
    op->graph->label = arena_printf(op->arena, "%sconv%dd", kind, window.rank);
    TRY(window_pad(op, &window, x, te_number(op->arena, x->type, 0), &x));

    int rank = window.rank + 2;
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at_x[SHAPE_MAX_RANK] = {te_axis(op->arena, 0)};
    const TeExpr *at_w[SHAPE_MAX_RANK] = {te_axis(op->arena, 1)};
    window_index(op, &window, &stage, at_x);
    at_w[1] = reduce_over(op, &stage, rank, size_of(groups.inputs));
    at_x[1] = convolution_channel(op, &groups, at_w[1]);
    for (int d = 0; d < window.rank; d++)
        at_w[d + 2] = te_axis(op->arena, rank + d);
    stage.body = times(op, access_at(op->graph, x, at_x), access_at(op->graph, w, at_w));
    SymShape shape = window_output_shape(&window, x->shape.dims[0], w->shape.dims[0]);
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

const Operator CONVOLUTION_OPERATORS[] = {
    {"Conv", 2, 3, TE_TAKES_FLOAT, 3, .build = build_conv,
     .needs_fixed = "its weights' shape and its data's channels"},
    {"ConvInteger", 2, 4, TE_TAKES_INTEGER, 1, .build = build_conv_integer,
     .needs_fixed = "its weights' shape and its data's channels"},
    {"QLinearConv", 8, 9, TE_TAKES_INTEGER, 1, .build = build_quantised_conv,
     .needs_fixed = "its weights' shape and its data's channels"},
    {0},
};
