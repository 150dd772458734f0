#include "onnx/operators/shared/window.h"

#include <inttypes.h>

/* Far above any real kernel, stride or pad, and low enough that their products cannot overflow. */
enum { MAX_WINDOW_SIZE = 1 << 24 };

/* Reads `count` values, each `min` if there is no such attribute. */
static tn_status read_sizes(Op *op, const char *name, int count, int64_t min, int64_t values[]) {
    Integers given = op_ints(op, name);
    if (given.count && given.count != count)
        return error_set(op->err, "its %s must have %d values", name, count);
    for (int i = 0; i < count; i++) {
        values[i] = given.count ? given.items[i] : min;
        if (values[i] < min || values[i] > MAX_WINDOW_SIZE)
            return error_set(op->err, "%" PRId64 " is out of range for its %s", values[i], name);
    }
    return TN_OK;
}

tn_status window_read_steps(Op *op, int rank, const Size inputs[], const int64_t kernel[],
                            SlidingWindow *window) {
    int64_t strides[WINDOW_MAX_RANK] = {0}, dilations[WINDOW_MAX_RANK] = {0}, pads[2 * WINDOW_MAX_RANK] = {0};
    TRY(read_sizes(op, "strides", rank, 1, strides));
    TRY(read_sizes(op, "dilations", rank, 1, dilations));
    TRY(read_sizes(op, "pads", 2 * rank, 0, pads));
    window->rank = rank;
    for (int d = 0; d < rank; d++)
        window->axes[d] = (WindowAxis){
            kernel[d],         strides[d], dilations[d], size_of(pads[d]), size_of(pads[rank + d]),
            .input = inputs[d]};
    return TN_OK;
}

tn_status window_read(Op *op, const Node *weights, SlidingWindow *window) {
    const SymShape *shape = &op->inputs[0]->shape;
    int rank = shape->rank - 2;
    if (rank < 1 || rank > WINDOW_MAX_RANK)
        return error_set(op->err, "its data must have a batch, channels and 1 to %d more dimensions",
                         WINDOW_MAX_RANK);
    bool has_kernel = op_ints(op, "kernel_shape").count > 0;
    if (weights ? weights->shape.rank != shape->rank : !has_kernel)
        return error_set(op->err, "it has no kernel of rank %d", rank);
    Shape kernel = {.rank = rank};
    TRY(read_sizes(op, "kernel_shape", rank, 1, kernel.dims));
    for (int d = 0; weights && d < rank; d++) {
        int64_t size = 0;
        TRY(op_fixed(op, weights->shape.dims[d + 2], &size));
        if (size < 1 || (has_kernel && size != kernel.dims[d]))
            return error_set(op->err, "its kernel_shape does not match its weights");
        kernel.dims[d] = size;
    }
    TRY(shape_check(&kernel, op->err));
    return window_read_steps(op, rank, shape->dims + 2, kernel.dims, window);
}

int64_t window_points(const SlidingWindow *window) {
    int64_t points = 1;
    for (int d = 0; d < window->rank; d++)
        points *= window->axes[d].kernel;
    return points;
}

int64_t window_span(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

Size window_reach(const WindowAxis *axis, Size count) {
    return size_plus(size_times(size_plus(count, -1), axis->stride), window_span(axis));
}

tn_status window_auto_pad(Op *op, AutoPad *mode) {
    int choice = 0;
    TRY(op_choice(op, "auto_pad", (const char *const[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL},
                  &choice));
    *mode = (AutoPad)choice;
    return TN_OK;
}

static void pad_automatically(WindowAxis *axis, AutoPad mode) {
    Size excess = size_sub(window_reach(axis, size_ceil_div(axis->input, axis->stride)), axis->input);
    Size total = mode == AUTO_PAD_VALID ? size_of(0) : size_max(excess, size_of(0));
    axis->before = size_div(size_plus(total, mode == AUTO_PAD_LOWER), size_of(2));
    axis->after = size_sub(total, axis->before);
}

static Size count_windows(const WindowAxis *axis, bool rounds_up) {
    Size end = size_add(axis->before, axis->input),
         room = size_plus(size_add(end, axis->after), -window_span(axis));
    if (!rounds_up)
        return size_plus(size_div(room, size_of(axis->stride)), 1);

    /* The last window is left out if it would start beyond the data. */
    Size steps = size_ceil_div(room, axis->stride), count = size_plus(steps, 1);
    if (size_at_most(axis->after, size_of(window_span(axis) - axis->stride)))
        return count;
    return size_max(steps, size_min(count, size_ceil_div(end, axis->stride)));
}

/* Whether the first window may be larger than the padded data, and still count. */
static bool may_overhang(const WindowAxis *axis, WindowFit fit) {
    Size needed = size_sub(size_of(window_span(axis)), size_add(axis->before, axis->after));
    if (axis->stride == 1 || size_at_most(needed, size_max(axis->input, size_of(1))))
        return false;
    return fit == FIT_OVERHANG ||
           (fit == FIT_KNOWN_OVERHANG && size_at_most(size_plus(axis->input, 1), needed));
}

tn_status window_slide(Op *op, WindowFit fit, SlidingWindow *window) {
    AutoPad mode = AUTO_PAD_NONE;
    TRY(window_auto_pad(op, &mode));
    for (int d = 0; d < window->rank; d++) {
        WindowAxis *axis = &window->axes[d];
        if (mode != AUTO_PAD_NONE)
            pad_automatically(axis, mode);
        axis->output = count_windows(axis, fit == FIT_ROUND_UP);

        Size least = axis->output;
        if (mode <= AUTO_PAD_VALID && may_overhang(axis, fit)) {
            least = size_min(axis->input, count_windows(axis, true));
            axis->output = size_max(axis->output, size_of(1));
        }
        if (!op_assume_at_most(op, size_of(1), least)) {
            error_format(op->err, "its window is larger than dimension %d of its padded data", d + 2);
            return error_hint(op->err, "give the model a larger input with --shape or --dim");
        }
    }
    return TN_OK;
}

SymShape window_output_shape(const SlidingWindow *window, Size batch, Size channels) {
    SymShape shape = {window->rank + 2, {batch, channels}};
    for (int d = 0; d < window->rank; d++)
        shape.dims[d + 2] = window->axes[d].output;
    return shape;
}

tn_status window_pad(Op *op, const SlidingWindow *window, Node *x, const TeExpr *fill, Node **padded) {
    SymShape shape = x->shape;
    const TeExpr *inside = te_number(op->arena, DTYPE_BOOL, 1), *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, shape.rank, indices);
    bool pads = false;
    for (int d = 2; d < shape.rank; d++) {
        const WindowAxis *axis = &window->axes[d - 2];
        shape.dims[d] = window_reach(axis, axis->output);
        pads |= !size_is(axis->before, 0) || !size_at_most(shape.dims[d], axis->input);
        inside = op_within(op, inside, d, shape.dims[d], axis->before, size_add(axis->before, axis->input));
        indices[d] = op_shift(op, te_axis(op->arena, d), size_times(axis->before, -1));
    }
    *padded = x;
    Stage stage = {.body = te_select(op->arena, inside, access_at(op->graph, x, indices), fill),
                   .is_padding = true};
    return pads ? op_compute(op, &shape, stage, padded) : TN_OK;
}

void window_index(Op *op, const SlidingWindow *window, Stage *stage, const TeExpr *indices[]) {
    for (int d = 0; d < window->rank; d++) {
        const WindowAxis *axis = &window->axes[d];
        const TeExpr *tap = te_axis(op->arena, window->rank + 2 + stage->reduce_count);
        stage->reduce_extents[stage->reduce_count++] = size_of(axis->kernel);
        indices[d + 2] =
            te_binary(op->arena, TE_ADD, op_affine(op, te_axis(op->arena, d + 2), axis->stride, 0),
                      op_affine(op, tap, axis->dilation, 0));
    }
}
