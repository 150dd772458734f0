/* Tap r of a filter with stride s reads phase r % s of its data, at a distance of r / s. With the phases and
 * the channels as one last dimension, what is left is a shorter filter with stride 1 and more channels:
 *
 *     phases[p, z]     = x[p * s + z / C, z % C]
 *     weights[r, z, k] = w[r * s + z / C, z % C, k]     (or zero, past the last tap)
 *     y[i, k]          = sum(r, z) phases[i + r, z] * weights[r, z, k]
 *
 * That also fills the vectors of a filter with three channels. */
#include "base/integer.h"
#include "schedule/loops/filter.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

typedef struct {
    Arena *arena;
    Filter filter;
    int64_t depth; /* the extent of the joined dimension */
} Phases;

static const TeExpr *by_number(const Phases *phases, const TeExpr *index, TeOp op, int64_t number) {
    return te_binary(phases->arena, op, index, te_index(phases->arena, number));
}

/* How many values of a reduction axis go into the joined dimension. */
static int64_t joined_values(const Filter *filter, int axis) {
    const Slide *slide = filter_slide_of(filter, axis);
    return slide ? slide->stride : te_axis_extent(filter->stage, axis);
}

static int64_t short_taps(const Slide *slide) {
    return ceil_div(slide->taps, slide->stride);
}

/* Sets axes[N] for each reduction axis N: its digit of `joined`. */
static void take_digits(const Phases *phases, const TeExpr *joined, const TeExpr *axes[]) {
    const TeTensor *stage = phases->filter.stage;
    int64_t below = 1;
    for (int axis = te_axis_count(stage) - 1; axis >= stage->shape.rank; axis--) {
        int64_t values = joined_values(&phases->filter, axis);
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

/* Its dimensions are those of the filter that the data depends on, then the joined one. */
static TeTensor data_stage(const Phases *phases, const TeExpr *const taps[], const TeExpr *at[]) {
    const Filter *filter = &phases->filter;
    Arena *arena = phases->arena;
    TeTensor data = {.kind = TE_STAGE, .type = DTYPE_F32};
    const TeExpr *axes[TE_MAX_AXES] = {NULL}, *inside = te_number(arena, DTYPE_BOOL, 1);
    for (int axis = 0; axis < filter->stage->shape.rank; axis++) {
        const Slide *slide = filter_slide_of(filter, axis);
        if (!(filter->data->axes >> axis & 1))
            continue;
        at[data.shape.rank] = te_axis(arena, axis);
        if (slide)
            at[data.shape.rank] = te_binary(arena, TE_ADD, at[data.shape.rank], taps[slide - filter->slides]);
        axes[axis] = te_axis(arena, data.shape.rank);
        data.shape.dims[data.shape.rank++] =
            filter->stage->shape.dims[axis] + (slide ? short_taps(slide) - 1 : 0);
    }
    at[data.shape.rank] = taps[filter->slide_count];
    take_digits(phases, te_axis(arena, data.shape.rank), axes);
    data.shape.dims[data.shape.rank++] = phases->depth;
    const TeExpr *load = te_substitute(arena, filter->data, axes);
    for (const Slide *slide = filter->slides; slide < filter->slides + filter->slide_count; slide++) {
        int64_t used = slide->offset + (slide->outputs - 1) * slide->stride + slide->taps;
        if (slide->taps % slide->stride != 0)
            inside = te_binary(arena, TE_AND, inside,
                               by_number(phases, load->args[slide->data_dimension], TE_LT, used));
    }
    data.body = zero_unless(phases, inside, load);
    return data;
}

/* Its dimensions are the short taps, the joined one, and those of the filter that the weights depend on. */
static TeTensor weights_stage(const Phases *phases, const TeExpr *const taps[], const TeExpr *at[]) {
    const Filter *filter = &phases->filter;
    Arena *arena = phases->arena;
    TeTensor weights = {.kind = TE_STAGE, .type = DTYPE_F32, .shape = {.rank = filter->slide_count + 1}};
    const TeExpr *axes[TE_MAX_AXES] = {NULL}, *inside = te_number(arena, DTYPE_BOOL, 1);
    take_digits(phases, te_axis(arena, filter->slide_count), axes);
    weights.shape.dims[filter->slide_count] = phases->depth;
    for (int s = 0; s < filter->slide_count; s++) {
        const Slide *slide = &filter->slides[s];
        const TeExpr **tap = &axes[slide->tap_axis];
        weights.shape.dims[s] = short_taps(slide);
        *tap = te_binary(arena, TE_ADD, by_number(phases, te_axis(arena, s), TE_MUL, slide->stride), *tap);
        inside = te_binary(arena, TE_AND, inside, by_number(phases, *tap, TE_LT, slide->taps));
    }
    for (int d = 0; d < weights.shape.rank; d++)
        at[d] = taps[d];
    for (int axis = 0; axis < filter->stage->shape.rank; axis++) {
        if (!(filter->weights->axes >> axis & 1))
            continue;
        at[weights.shape.rank] = te_axis(arena, axis);
        axes[axis] = te_axis(arena, weights.shape.rank);
        weights.shape.dims[weights.shape.rank++] = filter->stage->shape.dims[axis];
    }
    weights.body = zero_unless(phases, inside, te_substitute(arena, filter->weights, axes));
    return weights;
}

const TeProgram *rewrite_join_phases(Arena *arena, const TeProgram *program) {
    Phases phases = {.arena = arena, .depth = 1};
    const Filter *filter = &phases.filter;
    if (!filter_find(arena, program, &phases.filter))
        return NULL;
    TeTensor stage = *filter->stage;
    uint32_t shared = filter->data->axes & filter->weights->axes & ((1U << stage.shape.rank) - 1);
    if (shared || stage.shape.rank + FILTER_MAX_WINDOWS >= SHAPE_MAX_RANK ||
        filter->slides[0].stride * filter->slides[filter->slide_count - 1].stride == 1)
        return NULL;
    for (int axis = stage.shape.rank; axis < te_axis_count(&stage); axis++)
        phases.depth *= joined_values(filter, axis);

    const TeExpr *taps[FILTER_MAX_WINDOWS + 1], *at_data[SHAPE_MAX_RANK], *at_weights[SHAPE_MAX_RANK];
    stage.reduce_count = filter->slide_count + 1;
    for (int r = 0; r < stage.reduce_count; r++) {
        taps[r] = te_axis(arena, stage.shape.rank + r);
        stage.reduce_extents[r] = r < filter->slide_count ? short_taps(&filter->slides[r]) : phases.depth;
    }
    TeTensor data = data_stage(&phases, taps, at_data), weights = weights_stage(&phases, taps, at_weights);
    Splice splice = splice_begin(arena, program, filter->index);
    int weights_index = splice_add(&splice, weights, "taps"),
        data_index = splice_add(&splice, data, "phases");
    stage.body = te_binary(arena, TE_MUL, te_load(arena, data_index, DTYPE_F32, data.shape.rank, at_data),
                           te_load(arena, weights_index, DTYPE_F32, weights.shape.rank, at_weights));
    return splice_finish(&splice, &stage);
}
