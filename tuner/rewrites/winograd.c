/* A convolution becomes three steps: a transform of each tile of its data, a plain contraction at each point
 * of the transform, and a transform back. A transform is one stage for each window, so that its cost grows
 * with a tile's side and not with its area. The weights' transform reads only constants.
 *
 *     data[a, T, c]    = sum(j) B[a, j] * x[T * stride * m + j, c]
 *     weights[a, c, k] = sum(r) G[a, r] * w[r, c, k]
 *     product[a, T, k] = sum(c) data[a, T, c] * weights[a, c, k]
 *     y[i, k]          = sum(a) A[i % m, a] * product[a, i / m, k]
 *
 * The search places these stages as it does any others, so a block of tiles can go through all of them while
 * it is in the cache. */
#include "base/integer.h"
#include "schedule/loops/convolution.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"
#include "tuner/rewrites/toom_cook.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Splice splice;
    ConvolutionStage convolution; /* with only the windows that are transformed */
    WinogradTransform transforms[CONVOLUTION_MAX_WINDOWS];
    int count;
} Winograd;

static SymShape shape_of(const Winograd *w, int tensor) {
    return w->splice.result->tensors[tensor].shape;
}

static void insert_dimension(SymShape *shape, int at, int64_t extent) {
    memmove(&shape->dims[at + 1], &shape->dims[at], (size_t)(shape->rank++ - at) * sizeof shape->dims[0]);
    shape->dims[at] = size_of(extent);
}

static const TeExpr *load(const Winograd *w, int tensor, const TeExpr *const indices[]) {
    return te_load(w->arena, tensor, DTYPE_F32, shape_of(w, tensor).rank, indices);
}

static const TeExpr *by_number(const Winograd *w, const TeExpr *index, TeOp op, int64_t number) {
    return te_binary(w->arena, op, index, te_index(w->arena, number));
}

static Size tile_count(const Winograd *w, int s) {
    return size_ceil_div(w->convolution.windows[s].outputs, w->transforms[s].outputs);
}

/* `matrix` has `pitch` columns, of which the table takes the first. */
static int add_table(Winograd *w, const double *matrix, int pitch, int rows, int columns, const char *role) {
    float *values = ARENA_NEW(w->arena, float, (rows * columns));
    for (int i = 0; i < rows * columns; i++)
        values[i] = (float)matrix[i / columns * pitch + i % columns] + 0.0F; /* no negative zero */
    TeTensor table = {.kind = TE_TABLE,
                      .type = DTYPE_F32,
                      .shape = {2, {size_of(rows), size_of(columns)}},
                      .table = values};
    return splice_add(&w->splice, table, role);
}

/* sum(r) table[row, r] * source[indices], where r is the first axis after the shape's. */
static TeTensor table_product(const Winograd *w, SymShape shape, int table, const TeExpr *row, int source,
                              const TeExpr *const indices[]) {
    const TeExpr *factor = load(w, table, (const TeExpr *[]){row, te_axis(w->arena, shape.rank)});
    return (TeTensor){.kind = TE_STAGE,
                      .type = DTYPE_F32,
                      .shape = shape,
                      .reduce_count = 1,
                      .reduce_extents = {shape_of(w, table).dims[1]},
                      .reducer = TE_ADD,
                      .body = te_binary(w->arena, TE_MUL, factor, load(w, source, indices))};
}

/* The data, with zeros where the last tiles overhang it. */
static int add_overhang(Winograd *w) {
    int source = w->convolution.data->index;
    TeTensor padded = {.kind = TE_STAGE, .type = DTYPE_F32, .shape = shape_of(w, source)};
    const TeExpr *indices[SHAPE_MAX_RANK], *inside = te_number(w->arena, DTYPE_BOOL, 1);
    for (int d = 0; d < padded.shape.rank; d++)
        indices[d] = te_axis(w->arena, d);
    for (int s = 0; s < w->count; s++) {
        const ConvolutionWindow *window = &w->convolution.windows[s];
        Size used = convolution_reach(window);
        Size surplus = size_sub(size_times(tile_count(w, s), w->transforms[s].outputs), window->outputs);
        if (size_is(surplus, 0))
            continue;
        inside =
            te_binary(w->arena, TE_AND, inside,
                      te_binary(w->arena, TE_LT, indices[window->data_dimension], te_size(w->arena, used)));
        padded.shape.dims[window->data_dimension] = size_add(used, size_times(surplus, window->stride));
    }
    if (inside->op == TE_LITERAL)
        return source;
    padded.body = te_select(w->arena, inside, load(w, source, indices), te_number(w->arena, DTYPE_F32, 0));
    return splice_add(&w->splice, padded, "tiled");
}

/* `source` has the points of the windows before `s` as its first dimensions. */
static int add_data_pass(Winograd *w, int s, int source) {
    const ConvolutionWindow *window = &w->convolution.windows[s];
    const WinogradTransform *transform = &w->transforms[s];
    int table =
        add_table(w, transform->data[0], TRANSFORM_MAX_INPUTS, transform->points, transform->inputs, "b");
    SymShape shape = shape_of(w, source);
    int along = s + window->data_dimension;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        indices[d] = te_axis(w->arena, d + (d >= s));
    shape.dims[along] = tile_count(w, s);
    insert_dimension(&shape, s, transform->points);
    const TeExpr *start = by_number(w, indices[along], TE_MUL, window->stride * transform->outputs);
    indices[along] = by_number(w, te_binary(w->arena, TE_ADD, start, te_axis(w->arena, shape.rank)), TE_ADD,
                               window->offset);
    return splice_add(&w->splice, table_product(w, shape, table, te_axis(w->arena, s), source, indices),
                      "data");
}

/* The points take the place of the taps. */
static int add_weights_pass(Winograd *w, int s, int source) {
    const WinogradTransform *transform = &w->transforms[s];
    int table =
        add_table(w, transform->weights[0], TRANSFORM_MAX_POINTS, transform->points, transform->taps, "g");
    int along = w->convolution.windows[s].weights_dimension;
    SymShape shape = shape_of(w, source);
    shape.dims[along] = size_of(transform->points);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        indices[d] = te_axis(w->arena, d == along ? shape.rank : d);
    return splice_add(&w->splice, table_product(w, shape, table, te_axis(w->arena, along), source, indices),
                      "weights");
}

/* Its dimensions are the points, then the convolution's own with tiles in the place of outputs. */
static int add_product(Winograd *w, int data, int weights) {
    const ConvolutionStage *convolution = &w->convolution;
    TeTensor product = {
        .kind = TE_STAGE, .type = DTYPE_F32, .shape = convolution->stage->shape, .reducer = TE_ADD};
    const TeExpr *axes[TE_MAX_AXES], *at_data[SHAPE_MAX_RANK], *at_weights[SHAPE_MAX_RANK];
    for (int s = 0; s < w->count; s++)
        product.shape.dims[convolution->windows[s].axis] = tile_count(w, s);
    for (int s = 0; s < w->count; s++)
        insert_dimension(&product.shape, s, w->transforms[s].points);
    for (int axis = 0; axis < te_axis_count(convolution->stage); axis++) {
        const ConvolutionWindow *window = convolution_window_of(convolution, axis);
        if (axis < convolution->stage->shape.rank) {
            axes[axis] = te_axis(w->arena, w->count + axis);
        } else if (window) {
            axes[axis] = at_data[window - convolution->windows] =
                te_axis(w->arena, (int)(window - convolution->windows));
        } else {
            axes[axis] = te_axis(w->arena, product.shape.rank + product.reduce_count);
            product.reduce_extents[product.reduce_count++] = te_axis_size(convolution->stage, axis);
        }
    }
    for (int d = 0; d < convolution->data->count; d++)
        at_data[w->count + d] = te_substitute(w->arena, convolution->data->args[d], axes);
    for (int s = 0; s < w->count; s++)
        at_data[w->count + convolution->windows[s].data_dimension] = axes[convolution->windows[s].axis];
    for (int d = 0; d < convolution->weights->count; d++)
        at_weights[d] = te_substitute(w->arena, convolution->weights->args[d], axes);
    product.body = te_binary(w->arena, TE_MUL, load(w, data, at_data), load(w, weights, at_weights));
    return splice_add(&w->splice, product, "product");
}

static int add_results_table(Winograd *w, int s) {
    const WinogradTransform *transform = &w->transforms[s];
    return add_table(w, transform->results[0], TRANSFORM_MAX_POINTS, transform->outputs, transform->points,
                     "a");
}

/* A tile's outputs take the place of the points. */
static int add_results_pass(Winograd *w, int s, int source) {
    int table = add_results_table(w, s);
    SymShape shape = shape_of(w, source);
    shape.dims[s] = size_of(w->transforms[s].outputs);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        indices[d] = te_axis(w->arena, d == s ? shape.rank : d);
    return splice_add(&w->splice, table_product(w, shape, table, te_axis(w->arena, s), source, indices),
                      "results");
}

/* The last pass has the convolution's shape, so that what followed the convolution still follows it in
 * registers. */
static TeTensor last_results_pass(Winograd *w, int source) {
    const TeTensor *stage = w->convolution.stage;
    int last = w->count - 1, table = add_results_table(w, last);
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < stage->shape.rank; d++)
        indices[w->count + d] = te_axis(w->arena, d);
    for (int s = 0; s < w->count; s++) {
        const TeExpr **place = &indices[w->count + w->convolution.windows[s].axis];
        indices[s] = by_number(w, *place, TE_MOD, w->transforms[s].outputs);
        *place = by_number(w, *place, TE_DIV, w->transforms[s].outputs);
    }
    const TeExpr *row = indices[last];
    indices[last] = te_axis(w->arena, stage->shape.rank);
    TeTensor pass = table_product(w, stage->shape, table, row, source, indices);
    pass.name = stage->name;
    pass.is_output = stage->is_output;
    pass.pitch = stage->pitch;
    return pass;
}

const TeProgram *rewrite_winograd(Arena *arena, const TeProgram *program, const int tiles[]) {
    Winograd w = {.arena = arena};
    ConvolutionStage *convolution = &w.convolution;
    if (!convolution_find(arena, program, convolution))
        return NULL;
    for (int s = 0; s < convolution->window_count; s++) {
        const ConvolutionWindow *window = &convolution->windows[s];
        if (tiles[s] == 1)
            continue;
        if (window->taps > TRANSFORM_MAX_POINTS ||
            !toom_cook(tiles[s], (int)window->taps, (int)window->stride, &w.transforms[w.count]))
            return NULL;
        convolution->windows[w.count++] = *window;
    }
    convolution->window_count = w.count;
    if (w.count == 0 ||
        MAX(convolution->stage->shape.rank, convolution->data->count) + w.count > SHAPE_MAX_RANK)
        return NULL;
    w.splice = splice_begin(arena, program, convolution->index);
    int weights = convolution->weights->index;
    for (int s = 0; s < w.count; s++)
        weights = add_weights_pass(&w, s, weights);
    int data = add_overhang(&w);
    for (int s = 0; s < w.count; s++)
        data = add_data_pass(&w, s, data);
    int results = add_product(&w, data, weights);
    for (int s = 0; s + 1 < w.count; s++)
        results = add_results_pass(&w, s, results);
    TeTensor last = last_results_pass(&w, results);
    return splice_finish(&w.splice, &last);
}
