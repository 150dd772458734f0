/* Tap r of a convolution with stride s reads phase r % s of its data, at a distance of r / s. With the phases
 * and the channels as one last dimension, what is left is a shorter convolution with stride 1 and more
 * channels:
 *
 *     phases[p, z]     = x[p * s + z / C, z % C]
 *     weights[r, z, k] = w[r * s + z / C, z % C, k]     (or zero, past the last tap)
 *     y[i, k]          = sum(r, z) phases[i + r, z] * weights[r, z, k]
 *
 * That also fills the vectors of a convolution with three channels. */
#include "base/integer.h"
#include "schedule/loops/convolution.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

typedef struct {
    Arena *arena;
    ConvolutionStage convolution;
    int64_t depth; /* the extent of the joined dimension */
} Phases;

static const TeExpr *by_number(const Phases *phases, const TeExpr *index, TeOp op, int64_t number) {
    return te_binary(phases->arena, op, index, te_index(phases->arena, number));
}

/* How many values of a reduction axis go into the joined dimension. */
static int64_t joined_values(const ConvolutionStage *convolution, int axis) {
    const ConvolutionWindow *window = convolution_window_of(convolution, axis);
    return window ? window->stride : size_value(te_axis_size(convolution->stage, axis));
}

static int64_t short_taps(const ConvolutionWindow *window) {
    return ceil_div(window->taps, window->stride);
}

/* Sets axes[N] for each reduction axis N: its digit of `joined`. */
static void take_digits(const Phases *phases, const TeExpr *joined, const TeExpr *axes[]) {
    const TeTensor *stage = phases->convolution.stage;
    int64_t below = 1;
    for (int axis = te_axis_count(stage) - 1; axis >= stage->shape.rank; axis--) {
        int64_t values = joined_values(&phases->convolution, axis);
        axes[axis] = below > 1 ? by_number(phases, joined, TE_DIV, below) : joined;
        below *= values;
        if (below < phases->depth || values == 1)
            axes[axis] =
                values == 1 ? te_index(phases->arena, 0) : by_number(phases, axes[axis], TE_MOD, values);
    }
}

static const TeExpr *zero_unless(const Phases *phases, const TeExpr *condition, const TeExpr *value) {
    return te_select(phases->arena, condition, value, te_number(phases->arena, DTYPE_F32, 0));
}

/* Its dimensions are those of the convolution that the data depends on, then the joined one. */
static TeTensor data_stage(const Phases *phases, const TeExpr *const taps[], const TeExpr *at[]) {
    const ConvolutionStage *convolution = &phases->convolution;
    Arena *arena = phases->arena;
    TeTensor data = {.kind = TE_STAGE, .type = DTYPE_F32};
    const TeExpr *axes[TE_MAX_AXES] = {NULL}, *inside = te_number(arena, DTYPE_BOOL, 1);
    for (int axis = 0; axis < convolution->stage->shape.rank; axis++) {
        const ConvolutionWindow *window = convolution_window_of(convolution, axis);
        if (!(convolution->data->axes >> axis & 1))
            continue;
        at[data.shape.rank] = te_axis(arena, axis);
        if (window)
            at[data.shape.rank] =
                te_binary(arena, TE_ADD, at[data.shape.rank], taps[window - convolution->windows]);
        axes[axis] = te_axis(arena, data.shape.rank);
        data.shape.dims[data.shape.rank++] =
            size_plus(convolution->stage->shape.dims[axis], window ? short_taps(window) - 1 : 0);
    }
    at[data.shape.rank] = taps[convolution->window_count];
    take_digits(phases, te_axis(arena, data.shape.rank), axes);
    data.shape.dims[data.shape.rank++] = size_of(phases->depth);
    const TeExpr *load = te_substitute(arena, convolution->data, axes);
    for (const ConvolutionWindow *window = convolution->windows;
         window < convolution->windows + convolution->window_count; window++) {
        const TeExpr *used = te_size(arena, convolution_reach(window));
        if (window->taps % window->stride != 0)
            inside = te_binary(arena, TE_AND, inside,
                               te_binary(arena, TE_LT, load->args[window->data_dimension], used));
    }
    data.body = zero_unless(phases, inside, load);
    return data;
}

/* Its dimensions are the short taps, the joined one, and those of the convolution that the weights depend
 * on. */
static TeTensor weights_stage(const Phases *phases, const TeExpr *const taps[], const TeExpr *at[]) {
    const ConvolutionStage *convolution = &phases->convolution;
    Arena *arena = phases->arena;
    TeTensor weights = {
        .kind = TE_STAGE, .type = DTYPE_F32, .shape = {.rank = convolution->window_count + 1}};
    const TeExpr *axes[TE_MAX_AXES] = {NULL}, *inside = te_number(arena, DTYPE_BOOL, 1);
    take_digits(phases, te_axis(arena, convolution->window_count), axes);
    weights.shape.dims[convolution->window_count] = size_of(phases->depth);
    for (int s = 0; s < convolution->window_count; s++) {
        const ConvolutionWindow *window = &convolution->windows[s];
        const TeExpr **tap = &axes[window->tap_axis];
        weights.shape.dims[s] = size_of(short_taps(window));
        *tap = te_binary(arena, TE_ADD, by_number(phases, te_axis(arena, s), TE_MUL, window->stride), *tap);
        inside = te_binary(arena, TE_AND, inside, by_number(phases, *tap, TE_LT, window->taps));
    }
    for (int d = 0; d < weights.shape.rank; d++)
        at[d] = taps[d];
    for (int axis = 0; axis < convolution->stage->shape.rank; axis++) {
        if (!(convolution->weights->axes >> axis & 1))
            continue;
        at[weights.shape.rank] = te_axis(arena, axis);
        axes[axis] = te_axis(arena, weights.shape.rank);
        weights.shape.dims[weights.shape.rank++] = convolution->stage->shape.dims[axis];
    }
    weights.body = zero_unless(phases, inside, te_substitute(arena, convolution->weights, axes));
    return weights;
}

const TeProgram *rewrite_join_phases(Arena *arena, const TeProgram *program) {
    Phases phases = {.arena = arena, .depth = 1};
    const ConvolutionStage *convolution = &phases.convolution;
    if (!convolution_find(arena, program, &phases.convolution))
        return NULL;
    TeTensor stage = *convolution->stage;
    uint32_t shared = convolution->data->axes & convolution->weights->axes & ((1U << stage.shape.rank) - 1);
    if (shared || stage.shape.rank + CONVOLUTION_MAX_WINDOWS >= SHAPE_MAX_RANK ||
        convolution->windows[0].stride * convolution->windows[convolution->window_count - 1].stride == 1)
        return NULL;
    for (int axis = stage.shape.rank; axis < te_axis_count(&stage); axis++)
        phases.depth *= joined_values(convolution, axis);

    const TeExpr *taps[CONVOLUTION_MAX_WINDOWS + 1], *at_data[SHAPE_MAX_RANK], *at_weights[SHAPE_MAX_RANK];
    stage.reduce_count = convolution->window_count + 1;
    for (int r = 0; r < stage.reduce_count; r++) {
        taps[r] = te_axis(arena, stage.shape.rank + r);
        stage.reduce_extents[r] =
            size_of(r < convolution->window_count ? short_taps(&convolution->windows[r]) : phases.depth);
    }
    TeTensor data = data_stage(&phases, taps, at_data), weights = weights_stage(&phases, taps, at_weights);
    Splice splice = splice_begin(arena, program, convolution->index);
    int weights_index = splice_add(&splice, weights, "taps"),
        data_index = splice_add(&splice, data, "phases");
    stage.body = te_binary(arena, TE_MUL, te_load(arena, data_index, DTYPE_F32, data.shape.rank, at_data),
                           te_load(arena, weights_index, DTYPE_F32, weights.shape.rank, at_weights));
    return splice_finish(&splice, &stage);
}
