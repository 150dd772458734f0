/* A convolution with few channels fills little of a matrix's depth. With its last window and the channels as
 * one dimension, the terms of a whole row of taps lie side by side:
 *
 *     line[h, x]       = data[h, x / C, x % C]
 *     weights[r, z, k] = w[r, z / C, z % C, k]     (or zero, up to a whole word)
 *     y[i, j, k]       = sum(r, z) line[i + r, j * stride * C + z] * weights[r, z, k]
 *
 * A padding zero meets the next element of the line, which in bf16 might be infinite. So there the channels
 * themselves are padded to whole words, with zeros in both factors. */
#include "base/integer.h"
#include "schedule/loops/convolution.h"
#include "schedule/target/dots.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

/* More channels than this fill half a matrix by themselves. */
enum { MAX_CHANNEL_BYTES = MATRIX_SIDE * DOT_WORD_BYTES / 2 - 1 };

typedef struct {
    Splice splice;
    const ConvolutionWindow *window;
    int channel_axis;
    int64_t given_channels;
    int64_t channels; /* in a line, padding included */
} Joining;

/* The dimension whose index is the channel axis, if no other uses that; otherwise -1. */
static int channel_dimension(const TeExpr *load, int axis) {
    int dimension = convolution_only_dimension(load, axis);
    return dimension >= 0 && load->args[dimension]->op == TE_AXIS ? dimension : -1;
}

/* Adds a copy of what `load` reads, with `window_dimension` and the channels as a last dimension of `length`
 * elements, and returns its load. `at` is the index in that dimension, and `axes` renumbers the others'
 * axes. */
static const TeExpr *add_joined(Joining *joining, const TeExpr *load, int window_dimension, Size length,
                                const TeExpr *at, const TeExpr *const axes[]) {
    Arena *arena = joining->splice.arena;
    const SymShape *shape = &joining->splice.original->tensors[load->index].shape;
    int channels = channel_dimension(load, joining->channel_axis);
    TeTensor joined = {.kind = TE_STAGE, .type = load->type};
    const TeExpr *from[SHAPE_MAX_RANK], *to[SHAPE_MAX_RANK];
    for (int d = 0; d < load->count; d++) {
        if (d == window_dimension || d == channels)
            continue;
        from[d] = te_axis(arena, joined.shape.rank);
        to[joined.shape.rank] = te_substitute(arena, load->args[d], axes);
        joined.shape.dims[joined.shape.rank++] = shape->dims[d];
    }
    const TeExpr *own = te_axis(arena, joined.shape.rank), *count = te_index(arena, joining->channels);
    from[window_dimension] = te_binary(arena, TE_DIV, own, count);
    from[channels] = te_binary(arena, TE_MOD, own, count);
    to[joined.shape.rank] = at;
    joined.shape.dims[joined.shape.rank++] = length;
    Size wanted = load->axes >> joining->window->axis & 1 ? shape->dims[window_dimension]
                                                          : size_of(joining->window->taps);
    const TeExpr *exists = te_binary(arena, TE_LT, from[window_dimension], te_size(arena, wanted));
    if (joining->channels > joining->given_channels)
        exists = te_binary(arena, TE_LT, from[channels], te_index(arena, joining->given_channels));
    joined.body = te_select(arena, exists, te_load(arena, load->index, load->type, load->count, from),
                            te_number(arena, load->type, 0));
    return te_load(arena, splice_add(&joining->splice, joined, "line"), load->type, joined.shape.rank, to);
}

static int find_channel_axis(const ConvolutionStage *convolution) {
    for (int axis = convolution->stage->shape.rank; axis < te_axis_count(convolution->stage); axis++)
        if (channel_dimension(convolution->data, axis) >= 0 &&
            channel_dimension(convolution->weights, axis) >= 0 &&
            size_value(te_axis_size(convolution->stage, axis)) * dtype_info(convolution->data->type)->bytes <=
                MAX_CHANNEL_BYTES)
            return axis;
    return -1;
}

const TeProgram *rewrite_join_window(Arena *arena, const TeProgram *program) {
    ConvolutionStage convolution;
    int channel_axis =
        convolution_find_narrow(arena, program, &convolution) ? find_channel_axis(&convolution) : -1;
    if (channel_axis < 0)
        return NULL;
    const ConvolutionWindow *window = &convolution.windows[convolution.window_count - 1];
    TeTensor stage = *convolution.stage;
    int64_t channels = size_value(te_axis_size(&stage, channel_axis)),
            word = DOT_WORD_BYTES / dtype_info(convolution.data->type)->bytes;
    Joining joining = {splice_begin(arena, program, convolution.index), window, channel_axis, channels,
                       dtype_info(stage.type)->is_float ? round_up(channels, word) : channels};
    const TeExpr *axes[TE_MAX_AXES] = {NULL};
    stage.reduce_count = 0;
    for (int axis = 0; axis < te_axis_count(convolution.stage); axis++) {
        if (axis < stage.shape.rank) {
            axes[axis] = te_axis(arena, axis);
        } else if (axis != channel_axis && axis != window->tap_axis) {
            axes[axis] = te_axis(arena, te_axis_count(&stage));
            stage.reduce_extents[stage.reduce_count++] = te_axis_size(convolution.stage, axis);
        }
    }
    const TeExpr *term = te_axis(arena, te_axis_count(&stage));
    int64_t terms = round_up(window->taps * joining.channels, word);
    stage.reduce_extents[stage.reduce_count++] = size_of(terms);
    int64_t step = window->stride * joining.channels, start = window->offset * joining.channels;
    const TeExpr *first =
        te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, axes[window->axis], te_index(arena, step)),
                  te_index(arena, start));
    const TeExpr *weights =
        add_joined(&joining, convolution.weights, window->weights_dimension, size_of(terms), term, axes);
    const TeExpr *data = add_joined(&joining, convolution.data, window->data_dimension,
                                    size_plus(size_times(window->outputs, step), start - step + terms),
                                    te_binary(arena, TE_ADD, first, term), axes);
    stage.body =
        te_binary(arena, TE_MUL, te_cast(arena, stage.type, data), te_cast(arena, stage.type, weights));
    return splice_finish(&joining.splice, &stage);
}
