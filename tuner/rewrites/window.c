/* A filter with few channels leaves a matrix shallow. With its last window and the channels as one dimension,
 * the terms of a whole row of taps lie side by side:
 *
 *     line[h, x]       = data[h, x / C, x % C]
 *     weights[r, z, k] = w[r, z / C, z % C, k]     (or zero, up to a whole word)
 *     y[i, j, k]       = sum(r, z) line[i + r, j * stride * C + z] * weights[r, z, k]
 *
 * A padding zero meets the next element of the line, which in bf16 might be infinite. So there the channels
 * themselves are padded to whole words, with zeros in both factors. */
#include "base/integer.h"
#include "schedule/loops/filter.h"
#include "schedule/target/dots.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

/* More channels than this fill half a matrix by themselves. */
enum { MAX_CHANNEL_BYTES = MATRIX_SIDE * DOT_WORD_BYTES / 2 - 1 };

typedef struct {
    Splice splice;
    const Slide *slide;
    int channel_axis;
    int64_t given_channels;
    int64_t channels; /* in a line, padding included */
} Joining;

/* The dimension whose index is the channel axis, if no other uses that; otherwise -1. */
static int channel_dimension(const TeExpr *load, int axis) {
    int dimension = filter_only_dimension(load, axis);
    return dimension >= 0 && load->args[dimension]->op == TE_AXIS ? dimension : -1;
}

/* Adds a copy of what `load` reads, with `window` and the channels as a last dimension of `length` elements,
 * and returns its load. `at` is the index in that dimension, and `axes` renumbers the others' axes. */
static const TeExpr *add_joined(Joining *joining, const TeExpr *load, int window, int64_t length,
                                const TeExpr *at, const TeExpr *const axes[]) {
    Arena *arena = joining->splice.arena;
    const Shape *shape = &joining->splice.original->tensors[load->index].shape;
    int channels = channel_dimension(load, joining->channel_axis);
    TeTensor joined = {.kind = TE_STAGE, .type = load->type};
    const TeExpr *from[SHAPE_MAX_RANK], *to[SHAPE_MAX_RANK];
    for (int d = 0; d < load->count; d++) {
        if (d == window || d == channels)
            continue;
        from[d] = te_axis(arena, joined.shape.rank);
        to[joined.shape.rank] = te_substitute(arena, load->args[d], axes);
        joined.shape.dims[joined.shape.rank++] = shape->dims[d];
    }
    const TeExpr *own = te_axis(arena, joined.shape.rank), *count = te_index(arena, joining->channels);
    from[window] = te_binary(arena, TE_DIV, own, count);
    from[channels] = te_binary(arena, TE_MOD, own, count);
    to[joined.shape.rank] = at;
    joined.shape.dims[joined.shape.rank++] = length;
    int64_t wanted = load->axes >> joining->slide->axis & 1 ? shape->dims[window] : joining->slide->taps;
    const TeExpr *exists = te_binary(arena, TE_LT, from[window], te_index(arena, wanted));
    if (joining->channels > joining->given_channels)
        exists = te_binary(arena, TE_LT, from[channels], te_index(arena, joining->given_channels));
    joined.body = te_select(arena, exists, te_load(arena, load->index, load->type, load->count, from),
                            te_number(arena, load->type, 0));
    return te_load(arena, splice_add(&joining->splice, joined, "line"), load->type, joined.shape.rank, to);
}

static int find_channel_axis(const Filter *filter) {
    for (int axis = filter->stage->shape.rank; axis < te_axis_count(filter->stage); axis++)
        if (channel_dimension(filter->data, axis) >= 0 && channel_dimension(filter->weights, axis) >= 0 &&
            te_axis_extent(filter->stage, axis) * dtype_info(filter->data->type)->bytes <= MAX_CHANNEL_BYTES)
            return axis;
    return -1;
}

const TeProgram *rewrite_join_window(Arena *arena, const TeProgram *program) {
    Filter filter;
    int channel_axis = filter_find_narrow(arena, program, &filter) ? find_channel_axis(&filter) : -1;
    if (channel_axis < 0)
        return NULL;
    const Slide *slide = &filter.slides[filter.slide_count - 1];
    TeTensor stage = *filter.stage;
    int64_t channels = te_axis_extent(&stage, channel_axis),
            word = DOT_WORD_BYTES / dtype_info(filter.data->type)->bytes;
    Joining joining = {splice_begin(arena, program, filter.index), slide, channel_axis, channels,
                       dtype_info(stage.type)->is_float ? round_up(channels, word) : channels};
    const TeExpr *axes[TE_MAX_AXES] = {NULL};
    stage.reduce_count = 0;
    for (int axis = 0; axis < te_axis_count(filter.stage); axis++) {
        if (axis < stage.shape.rank) {
            axes[axis] = te_axis(arena, axis);
        } else if (axis != channel_axis && axis != slide->tap_axis) {
            axes[axis] = te_axis(arena, te_axis_count(&stage));
            stage.reduce_extents[stage.reduce_count++] = te_axis_extent(filter.stage, axis);
        }
    }
    const TeExpr *term = te_axis(arena, te_axis_count(&stage));
    int64_t terms = round_up(slide->taps * joining.channels, word);
    stage.reduce_extents[stage.reduce_count++] = terms;
    int64_t step = slide->stride * joining.channels, start = slide->offset * joining.channels;
    const TeExpr *first =
        te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, axes[slide->axis], te_index(arena, step)),
                  te_index(arena, start));
    const TeExpr *weights = add_joined(&joining, filter.weights, slide->weights_dimension, terms, term, axes);
    const TeExpr *data =
        add_joined(&joining, filter.data, slide->data_dimension, start + (slide->outputs - 1) * step + terms,
                   te_binary(arena, TE_ADD, first, term), axes);
    stage.body =
        te_binary(arena, TE_MUL, te_cast(arena, stage.type, data), te_cast(arena, stage.type, weights));
    return splice_finish(&joining.splice, &stage);
}
