/* A convolution is up to three stages: padding, a sum over the kernel's axes and then the channels, and a
 * bias. */
#include "onnx/operator.h"
#include "onnx/operators/window.h"

#include <inttypes.h>

typedef struct {
    int64_t count, inputs, outputs; /* groups, and the channels of each */
} Groups;

static tn_status refuse_channels(const Op *op, int64_t groups) {
    return error_set(op->err, "the channels of its data and weights do not fit group=%" PRId64, groups);
}

/* Adds the last reduction axis, and returns the input channel that it reads for output channel `axis 1`. */
static const TeExpr *sum_channels(Op *op, const Groups *groups, int rank, Stage *stage) {
    Arena *arena = op->arena;
    const TeExpr *within = te_axis(arena, rank + stage->reduce_count);
    stage->reduce_extents[stage->reduce_count++] = groups->inputs;
    if (groups->count == 1)
        return within;
    const TeExpr *group = te_binary(arena, TE_DIV, te_axis(arena, 1), te_index(arena, groups->outputs));
    return te_binary(arena, TE_ADD, op_affine(op, group, groups->inputs, 0), within);
}

static tn_status finish(Op *op, const Shape *shape, Stage stage) {
    stage.reducer = TE_ADD;
    stage.layout = LAYOUT_CHANNELS_LAST;
    TRY(op_compute(op, shape, stage, &op->outputs[0]));
    if (!op_input(op, 2))
        return TN_OK;
    Node *bias = NULL;
    op->graph->label = "bias";
    TRY(op_per_channel(op, 2, op->outputs[0], &bias));
    op->outputs[0] = op_combine(op, op->outputs[0], TE_ADD, bias);
    return TN_OK;
}

static tn_status build_conv(Op *op) {
    Node *x = op->inputs[0], *w = op->inputs[1];
    Window window;
    TRY(window_read(op, w, &window));
    TRY(window_slide(op, false, &window));
    int64_t count = op_int(op, "group", 1), channels = x->shape.dims[1], filters = w->shape.dims[0];
    if (count < 1 || channels % count || filters % count || channels / count != w->shape.dims[1])
        return refuse_channels(op, count);
    Groups groups = {count, channels / count, filters / count};
    const char *kind = count == 1 ? "" : groups.inputs == 1 ? "depthwise_" : "group_";
    op->graph->label = arena_printf(op->arena, "%sconv%dd", kind, window.rank);
    TRY(window_pad(op, &window, x, te_number(op->arena, x->type, 0), &x));

    int rank = window.rank + 2;
    Stage stage = {0};
    const TeExpr *at_x[SHAPE_MAX_RANK] = {te_axis(op->arena, 0)};
    const TeExpr *at_w[SHAPE_MAX_RANK] = {te_axis(op->arena, 1), te_axis(op->arena, rank + window.rank)};
    window_index(op, &window, &stage, at_x);
    at_x[1] = sum_channels(op, &groups, rank, &stage);
    for (int d = 0; d < window.rank; d++)
        at_w[d + 2] = te_axis(op->arena, rank + d);
    stage.body = te_binary(op->arena, TE_MUL, access_at(op->graph, x, at_x), access_at(op->graph, w, at_w));
    Shape shape = window_output_shape(&window, x->shape.dims[0], filters);
    return finish(op, &shape, stage);
}

static tn_status size_transposed(Op *op, Window *window) {
    Integers extra = op_ints(op, "output_padding");
    if (!g_str_equal(op_string(op, "auto_pad", "NOTSET"), "NOTSET"))
        return error_set(op->err, "auto_pad is not supported here");
    if (extra.count && extra.count != window->rank)
        return error_set(op->err, "its output_padding must have %d values", window->rank);
    for (int d = 0; d < window->rank; d++) {
        WindowAxis *axis = &window->axes[d];
        int64_t more = extra.count ? extra.items[d] : 0;
        if (more < 0 || more >= MAX(axis->stride, axis->dilation))
            return error_set(op->err, "its output_padding is out of range");
        axis->output =
            (axis->input - 1) * axis->stride + window_span(axis) + more - axis->before - axis->after;
        if (axis->output < 1 || axis->input < 1)
            return error_set(op->err, "its result would be empty");
    }
    return TN_OK;
}

/* The data with zeros around it, and between its elements as the strides ask. */
static tn_status spread(Op *op, const Window *window, Node *x, Node **result) {
    Arena *arena = op->arena;
    Shape shape = x->shape;
    const TeExpr *inside = te_number(arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    for (int d = 2; d < shape.rank; d++) {
        const WindowAxis *axis = &window->axes[d - 2];
        int64_t first = window_span(axis) - 1 - axis->before;
        const TeExpr *offset = op_affine(op, te_axis(arena, d), 1, -first),
                     *stride = te_index(arena, axis->stride);
        shape.dims[d] = axis->output + window_span(axis) - 1;
        inside = op_within(op, inside, d, shape.dims[d], first, first + (axis->input - 1) * axis->stride + 1);
        inside =
            te_binary(arena, TE_AND, inside,
                      te_binary(arena, TE_EQ, te_binary(arena, TE_MOD, offset, stride), te_index(arena, 0)));
        indices[d] = te_binary(arena, TE_DIV, offset, stride);
    }
    const TeExpr *body =
        te_select(arena, inside, access_at(op->graph, x, indices), te_number(arena, x->type, 0));
    return op_compute(op, &shape, (Stage){.body = body, .is_padding = true}, result);
}

/* A convolution of the spread data, with the kernel running backwards. */
static tn_status build_conv_transpose(Op *op) {
    Arena *arena = op->arena;
    Node *x = op->inputs[0], *w = op->inputs[1];
    Window window;
    TRY(window_read(op, w, &window));
    TRY(size_transposed(op, &window));
    int64_t count = op_int(op, "group", 1), channels = x->shape.dims[1];
    if (count < 1 || count > channels || channels % count || channels != w->shape.dims[0])
        return refuse_channels(op, count);
    Groups groups = {count, channels / count, w->shape.dims[1]};
    TRY(spread(op, &window, x, &x));

    int rank = window.rank + 2;
    Stage stage = {0};
    const TeExpr *at_x[SHAPE_MAX_RANK] = {te_axis(arena, 0)}, *at_w[SHAPE_MAX_RANK] = {0};
    for (int d = 2; d < rank; d++) {
        const WindowAxis *axis = &window.axes[d - 2];
        at_w[d] = te_axis(arena, rank + stage.reduce_count);
        stage.reduce_extents[stage.reduce_count++] = axis->kernel;
        at_x[d] = te_binary(arena, TE_SUB, op_affine(op, te_axis(arena, d), 1, window_span(axis) - 1),
                            op_affine(op, at_w[d], axis->dilation, 0));
    }
    at_x[1] = at_w[0] = sum_channels(op, &groups, rank, &stage);
    at_w[1] = te_axis(arena, 1);
    if (count > 1)
        at_w[1] = te_binary(arena, TE_MOD, at_w[1], te_index(arena, groups.outputs));
    stage.body = te_binary(arena, TE_MUL, access_at(op->graph, x, at_x), access_at(op->graph, w, at_w));
    Shape shape = window_output_shape(&window, x->shape.dims[0], count * groups.outputs);
    return finish(op, &shape, stage);
}

const Operator CONVOLUTION_OPERATORS[] = {
    {"Conv", 2, 3, TE_TAKES_FLOAT, 3, .build = build_conv},
    {"ConvTranspose", 2, 3, TE_TAKES_FLOAT, 3, .build = build_conv_transpose},
    {0},
};
