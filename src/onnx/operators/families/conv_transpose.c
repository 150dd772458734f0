/* A transposed convolution is a plain one for each phase of its result (see phases.h), so it never multiplies
 * by the zeros that a stride would put between the elements. */
#include "base/integer.h"
#include "onnx/operators/families/convolution.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/phases.h"

/* Finds the result's lengths, and what is cut from its start, which is fixed. */
static tn_status size_transposed(Op *op, SlidingWindow *window) {
    Integers extra = op_ints(op, "output_padding"), given = op_ints(op, "output_shape");
    AutoPad mode = AUTO_PAD_NONE;
    TRY(window_auto_pad(op, &mode));
    if (extra.count && extra.count != window->rank)
        return error_set(op->err, "its output_padding must have %d values", window->rank);
    if (given.count && given.count != window->rank && given.count != window->rank + 2)
        return error_set(op->err, "its output_shape must have %d values", window->rank);

    for (int d = 0; d < window->rank; d++) {
        WindowAxis *axis = &window->axes[d];
        int64_t more = extra.count ? extra.items[d] : 0;
        if (more < 0 || more >= MAX(axis->stride, axis->dilation))
            return error_set(op->err, "its output_padding is out of range");
        if (mode == AUTO_PAD_VALID)
            axis->before = axis->after = size_of(0);
        Size full = size_plus(phases_full_length(axis), more);
        bool is_given = given.count || mode == AUTO_PAD_UPPER || mode == AUTO_PAD_LOWER;
        axis->output = given.count ? size_of(given.items[given.count - window->rank + d])
                       : is_given  ? size_times(axis->input, axis->stride)
                                   : size_sub(full, size_add(axis->before, axis->after));
        if (!op_assume_at_most(op, size_of(1), axis->output) ||
            !op_assume_at_most(op, size_of(1), axis->input))
            return error_set(op->err, "its result would be empty");
        int64_t excess = 0;
        if (is_given) {
            TRY(op_fixed(op, size_sub(full, axis->output), &excess));
            axis->before = size_of((MAX(excess, 0) + (mode != AUTO_PAD_UPPER)) / 2);
        }
    }
    return TN_OK;
}

/* A band: the phases that have equally many taps, and those of their slots that the result needs. Where the
 * period does not divide the kernel, the first phases have one tap more, so a dimension has at most two
 * bands. */
typedef struct {
    int64_t first_phase, phases, taps, first_slot;
    Size slots;
    bool fills; /* whether each place of these phases has a slot */
} Band;

static Band band_of(const WindowAxis *axis, bool is_longer) {
    PhasePeriod cycle = phases_period(axis);
    int64_t longer = axis->kernel % cycle.period;
    Band band = {.first_phase = is_longer ? 0 : longer,
                 .phases = is_longer ? longer : cycle.period - longer,
                 .taps = axis->kernel / cycle.period + is_longer};
    int64_t last_phase = band.first_phase + band.phases - 1;
    int64_t first = ceil_div(size_value(axis->before) - last_phase * axis->dilation, axis->stride);
    Size end = size_ceil_div(
        size_plus(size_add(axis->before, axis->output), -band.first_phase * axis->dilation), axis->stride);
    Size reached = size_plus(axis->input, (band.taps - 1) * cycle.step);
    band.fills = first >= 0 && size_at_most(end, reached);
    band.first_slot = MAX(first, 0);
    if (band.phases && band.taps)
        band.slots = size_max(size_plus(size_min(end, reached), -band.first_slot), size_of(0));
    return band;
}

typedef struct {
    SlidingWindow window;
    Groups groups;
    Node *weights; /* as Conv has them: by filter, channel of its group, and point */
    Band bands[WINDOW_MAX_RANK];
} Transposed;

static Node *filters_first(Op *op, const Groups *groups, Node *w, int64_t points) {
    SymShape shape = w->shape;
    shape.dims[0] = size_of(groups->count * groups->outputs);
    shape.dims[1] = size_of(groups->inputs);
    w = graph_reshape(
        op->graph, w,
        &(SymShape){
            4, {size_of(groups->count), size_of(groups->inputs), size_of(groups->outputs), size_of(points)}});
    return graph_reshape(op->graph, access_transpose(op->graph, w, (const int[]){0, 2, 1, 3}), &shape);
}

/* The weights of the current bands, with a tap and a phase for each of the kernel's dimensions. */
static Node *band_weights(Op *op, const Transposed *layer) {
    Node *w = layer->weights;
    SymShape shape = {2, {w->shape.dims[0], w->shape.dims[1]}};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, 2, at);
    for (int d = 0; d < layer->window.rank; d++) {
        const Band *band = &layer->bands[d];
        int64_t period = phases_period(&layer->window.axes[d]).period;
        at[d + 2] = plus(op, op_affine(op, te_axis(op->arena, shape.rank), period, band->first_phase),
                         te_axis(op->arena, shape.rank + 1));
        shape.dims[shape.rank++] = size_of(band->taps);
        shape.dims[shape.rank++] = size_of(band->phases);
    }
    if (size_equal(sym_shape_elements(&shape), sym_shape_elements(&w->shape)))
        return graph_reshape(op->graph, w, &shape);
    return op_map(op, &shape, access_at(op->graph, w, at));
}

/* The definition has no padding, whose zeros would make NaN of a weight that is infinite. */
static bool may_be_infinite(Op *op, Node *weights) {
    const Node *source = node_storage(weights);
    return source->kind == NODE_INPUT ||
           (source->kind == NODE_CONSTANT && !access_is_finite(op->graph, op_load(op, source)));
}

/* A plain convolution for the current bands. Its result has a slot and a phase for each spatial dimension. */
static tn_status convolve_bands(Op *op, const Transposed *layer, Node **sum) {
    Arena *arena = op->arena;
    Node *x = op->inputs[0], *w = band_weights(op, layer);
    SlidingWindow reach = layer->window;
    SymShape shape = {2 + 2 * reach.rank, {x->shape.dims[0], w->shape.dims[0]}};
    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at_x[SHAPE_MAX_RANK] = {te_axis(arena, 0)}, *at_w[SHAPE_MAX_RANK] = {te_axis(arena, 1)};
    const TeExpr *is_inside = te_number(arena, DTYPE_BOOL, 1);

    for (int d = 0, slot = 2; d < reach.rank; d++, slot += 2) {
        const Band *band = &layer->bands[d];
        WindowAxis *axis = &reach.axes[d];
        int64_t step = phases_period(axis).step, back = (band->taps - 1) * step;
        *axis = (WindowAxis){band->taps, 1,           step,       size_of(back - band->first_slot),
                             size_of(0), axis->input, band->slots};
        shape.dims[slot] = band->slots;
        shape.dims[slot + 1] = size_of(band->phases);
        at_w[slot] = reduce_over(op, &stage, shape.rank, size_of(band->taps));
        at_w[slot + 1] = te_axis(arena, slot + 1);
        at_x[d + 2] =
            minus(op, op_affine(op, te_axis(arena, slot), 1, back), op_affine(op, at_w[slot], step, 0));
        is_inside = both(op, is_inside,
                         is_below(op, op_shift(op, at_x[d + 2], size_times(axis->before, -1)), axis->input));
    }

    TRY(window_pad(op, &reach, x, te_number(arena, x->type, 0), &x));
    at_w[1] = reduce_over(op, &stage, shape.rank, size_of(layer->groups.inputs));
    at_x[1] = convolution_channel(op, &layer->groups, at_w[1]);
    stage.body = times(op, access_at(op->graph, x, at_x), access_at(op->graph, w, at_w));
    if (may_be_infinite(op, op->inputs[1]))
        stage.body = or_zero(op, is_inside, stage.body);
    return op_compute(op, &shape, stage, sum);
}

/* The result's element, chosen among the bands of spatial dimension `d` and those after it. */
static tn_status interleave(Op *op, Transposed *layer, int d, const TeExpr *at[], const TeExpr **value) {
    if (d == layer->window.rank) {
        Node *sum = NULL;
        TRY(convolve_bands(op, layer, &sum));
        *value = access_at(op->graph, sum, at);
        return TN_OK;
    }

    const WindowAxis *axis = &layer->window.axes[d];
    PhasePosition place = phases_position(op, axis, d + 2);
    *value = te_number(op->arena, layer->weights->type, 0);
    for (int is_longer = 0; is_longer < 2; is_longer++) {
        Band band = layer->bands[d] = band_of(axis, is_longer);
        if (size_is(band.slots, 0))
            continue;
        const TeExpr *slot = at[2 + 2 * d] = op_affine(op, place.slot, 1, -band.first_slot);
        const TeExpr *phase = at[3 + 2 * d] = op_affine(op, place.phase, 1, -band.first_phase);
        const TeExpr *is_here = place.is_reached, *inner = NULL;
        if (band.phases < phases_period(axis).period)
            is_here = both(op, is_here, is_below(op, phase, size_of(band.phases)));
        /* With an open length, the verifier cannot see that the phase implies this. */
        if (!band.fills || (!size_is_fixed(band.slots) && band.phases < axis->stride))
            is_here = both(op, is_here, is_below(op, slot, band.slots));
        TRY(interleave(op, layer, d + 1, at, &inner));
        *value = te_select(op->arena, is_here, inner, *value);
    }
    return TN_OK;
}

/* Whether one band holds exactly the result, as when the kernel equals the stride. Sets the bands. */
static bool is_one_band(Transposed *layer) {
    bool is_whole = true;
    for (int d = 0; d < layer->window.rank; d++) {
        const WindowAxis *axis = &layer->window.axes[d];
        Band band = layer->bands[d] = band_of(axis, false);
        is_whole &= band.phases == axis->stride && (axis->dilation == 1 || axis->stride == 1) && band.fills &&
                    size_equal(size_times(band.slots, band.phases), axis->output);
    }
    return is_whole;
}

static tn_status build_conv_transpose(Op *op) {
    Node *x = op->inputs[0], *w = op->inputs[1], **y = &op->outputs[0];
    Transposed layer = {0};
    TRY(window_read(op, w, &layer.window));
    TRY(size_transposed(op, &layer.window));
    TRY(convolution_groups(op, w, true, &layer.groups));

    layer.weights = filters_first(op, &layer.groups, w, window_points(&layer.window));
    SymShape shape = window_output_shape(&layer.window, x->shape.dims[0], layer.weights->shape.dims[0]);
    TRY(op_check_shape(op, &shape));
    if (is_one_band(&layer)) { /* with channels last, the reshape moves nothing */
        TRY(convolve_bands(op, &layer, y));
        TRY(convolution_add_bias(op, 2, y));
        *y = graph_reshape(op->graph, *y, &shape);
        return TN_OK;
    }

    Stage stage = {.layout = LAYOUT_CHANNELS_LAST};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, 2, at);
    TRY(interleave(op, &layer, 0, at, &stage.body));
    op->graph->label = "interleave";
    TRY(op_compute(op, &shape, stage, y));
    return convolution_add_bias(op, 2, y);
}

const Operator CONV_TRANSPOSE_OPERATORS[] = {
    {"ConvTranspose", 2, 3, TE_TAKES_FLOAT, 3, .build = build_conv_transpose,
     .needs_fixed =
         "its weights' shape and its data's channels; with output_shape, its data's spatial dimensions too"},
    {0},
};
