/* A window over a nearest enlargement by f meets each value of the source several times, so its taps can be
 * added first. Which ones depends on the output's position modulo f, its phase. A convolution of the source
 * then computes all phases as channels, and a copy interleaves them: 3x3 after a doubling becomes four 2x2,
 * or 4/9 of the work. */
#include "base/integer.h"
#include "graph/passes/layers.h"
#include "graph/passes/passes.h"

/* Along one dimension. One without a window has a factor of 1 and one tap. */
typedef struct {
    int64_t factor, padding; /* the second comes before the enlargement's first value */
    int64_t taps, merged_taps;
    int weights_dimension;
} Window;

typedef struct {
    Layer layer;
    Node *source;
    Window windows[SHAPE_MAX_RANK];
    int64_t phases;
} Enlarged;

static bool is_axis(const TeExpr *index, const Node *stage, int axis) {
    return index->op == TE_AXIS ? index->index == axis
                                : index->op == TE_LITERAL && size_is(stage->shape.dims[axis], 1);
}

/* The factor by which a copy repeats its source along a dimension; 0 if it does anything else. */
static int64_t repeats_along(const Node *copy, int d) {
    const TeExpr *index = copy->stage.body->args[d];
    bool is_divided = index->op == TE_DIV && index->args[1]->op == TE_LITERAL;
    int64_t factor = is_divided ? index->args[1]->value.integer : 1;
    bool repeats = factor > 0 && is_axis(is_divided ? index->args[0] : index, copy, d) &&
                   size_equal(copy->shape.dims[d], size_times(copy->inputs[0]->shape.dims[d], factor));
    return repeats ? factor : 0;
}

/* Every phase must have as many merged taps, since a tap of zero would let a NaN in from outside the window.
 */
static bool read_window(const Enlarged *e, const TeExpr *padded, int d, Window *window) {
    const Node *sum = e->layer.sum;
    const TeExpr *index = e->layer.factors.data->args[d];
    Shift shift = {d, size_of(0)};
    if (padded && padded->args[d]->op != TE_LITERAL &&
        (!access_shift(padded->args[d], &shift) || shift.axis != d || !size_is_fixed(shift.offset)))
        return false;
    window->padding = -size_value(shift.offset);
    window->taps = window->merged_taps = 1;
    if (window->factor == 1)
        return window->padding == 0 &&
               (d == e->layer.channel ? index->op == TE_AXIS : is_axis(index, sum, d));

    if (d == e->layer.channel || index->op != TE_ADD || !is_axis(index->args[0], sum, d) ||
        index->args[1]->op != TE_AXIS || index->args[1]->index < sum->shape.rank)
        return false;
    window->taps = size_value(node_axis_extent(sum, index->args[1]->index));
    window->merged_taps = (window->taps - 1) / window->factor + 1;
    window->weights_dimension = layer_weights_dimension(&e->layer, index->args[1]->index);
    return window->padding >= 0 && (window->taps - 1) % window->factor == 0;
}

static bool find_enlarged(const Graph *graph, Node *sum, Enlarged *e) {
    *e = (Enlarged){.phases = 1};
    if (!layer_at_sum(graph, sum, &e->layer) || sum->stage.layout != LAYOUT_CHANNELS_LAST)
        return false;
    const Node *data = layer_data(graph, &e->layer);
    const TeExpr *padded = access_zero_padded(data);
    const Node *copy = padded ? graph_loaded(graph, padded) : data;
    if (copy->kind != NODE_STAGE || copy->stage.reduce_count > 0 || copy->stage.body->op != TE_LOAD ||
        copy->load_count != 1 || copy->shape.rank != sum->shape.rank ||
        copy->stage.body->count != sum->shape.rank)
        return false;

    e->source = copy->inputs[0];
    int windows = 0;
    for (int d = 0; d < sum->shape.rank; d++) {
        Window *window = &e->windows[d];
        window->factor = repeats_along(copy, d);
        if (window->factor == 0 || !read_window(e, padded, d, window) ||
            (window->factor == 1 && !size_equal(data->shape.dims[d], copy->shape.dims[d])))
            return false;
        e->phases *= window->factor;
        windows += window->factor > 1;
    }
    return windows > 0 && sum->stage.reduce_count == windows + 1;
}

/* The first position of the source that a window reaches, which is 0 or in the padding. */
static int64_t first_position(const Window *window) {
    return floor_div(-window->padding, window->factor);
}

/* The phases come outermost in the channels, the first window's slowest. */
static Node *merge_weights(Graph *graph, const Enlarged *e) {
    const Node *old = layer_weights(graph, &e->layer);
    int rank = e->layer.sum->shape.rank, filters = layer_weights_dimension(&e->layer, e->layer.channel);
    Shape from = sym_shape_value(&old->shape), to = from;
    to.dims[filters] *= e->phases;
    for (const Window *window = e->windows; window < e->windows + rank; window++)
        if (window->factor > 1)
            to.dims[window->weights_dimension] = window->merged_taps;

    int64_t strides[SHAPE_MAX_RANK], at[SHAPE_MAX_RANK] = {0};
    shape_strides(&to, strides);
    const float *weights = g_bytes_get_data(old->data, NULL);
    float *merged = g_new0(float, shape_elements(&to));
    for (int64_t i = 0, count = shape_elements(&from); i < count; i++) {
        int64_t place = 0;
        for (int d = 0; d < from.rank; d++)
            place += at[d] * strides[d];
        for (int64_t phase = 0; phase < e->phases; phase++) {
            int64_t target = place + phase * from.dims[filters] * strides[filters], rest = phase;
            for (const Window *w = e->windows + rank; w-- > e->windows; rest /= w->factor) {
                int64_t tap = w->factor > 1 ? at[w->weights_dimension] : 0;
                target += ((rest % w->factor + tap) / w->factor - tap) * strides[w->weights_dimension];
            }
            merged[target] += weights[i];
        }
        for (int d = from.rank - 1; d >= 0 && ++at[d] == from.dims[d]; d--)
            at[d] = 0;
    }

    SymShape shape = sym_shape_of(&to);
    return graph_constant(graph, DTYPE_F32, &shape,
                          g_bytes_new_take(merged, (size_t)shape_elements(&to) * sizeof(float)));
}

/* The source, with the zeros around it that the windows of `result` reach. */
static Node *pad_source(Graph *graph, const Enlarged *e, const SymShape *result) {
    Arena *arena = graph->arena;
    SymShape shape = e->source->shape;
    const TeExpr *indices[SHAPE_MAX_RANK], *inside = te_number(arena, DTYPE_BOOL, 1);
    access_axes(graph, shape.rank, indices);
    for (int d = 0; d < shape.rank; d++) {
        if (e->windows[d].factor == 1)
            continue;
        int64_t before = -first_position(&e->windows[d]);
        Size end = size_plus(shape.dims[d], before);
        shape.dims[d] = size_plus(result->dims[d], e->windows[d].merged_taps - 1);
        if (before > 0)
            inside = te_binary(arena, TE_AND, inside,
                               te_binary(arena, TE_GE, indices[d], te_index(arena, before)));
        if (!size_at_most(shape.dims[d], end))
            inside =
                te_binary(arena, TE_AND, inside, te_binary(arena, TE_LT, indices[d], te_size(arena, end)));
        indices[d] = access_offset(arena, indices[d], size_of(-before));
    }
    if (inside->op == TE_LITERAL)
        return e->source;

    graph->label = layer_data(graph, &e->layer)->label;
    const TeExpr *body =
        te_select(arena, inside, access_at(graph, e->source, indices), te_number(arena, DTYPE_F32, 0));
    return graph_compute(graph, &shape, (Stage){.body = body, .is_padding = true});
}

static Node *compute_phases(Graph *graph, const Enlarged *e) {
    const Node *sum = e->layer.sum;
    SymShape shape = sum->shape;
    Stage stage = sum->stage;
    shape.dims[e->layer.channel] = size_times(shape.dims[e->layer.channel], e->phases);
    for (int d = 0; d < shape.rank; d++) {
        const Window *window = &e->windows[d];
        if (window->factor == 1)
            continue;
        Size last = size_div(size_plus(shape.dims[d], -1 - window->padding), size_of(window->factor));
        shape.dims[d] = size_plus(last, 1 - first_position(window));
        stage.reduce_extents[e->layer.factors.data->args[d]->args[1]->index - shape.rank] =
            size_of(window->merged_taps);
    }

    graph_resume_operator(graph, sum);
    const TeExpr *data = access_at(graph, pad_source(graph, e, &shape), e->layer.factors.data->args);
    graph_resume_operator(graph, sum);
    stage.body = te_binary(graph->arena, TE_MUL, data,
                           access_at(graph, merge_weights(graph, e), e->layer.factors.weights->args));
    return graph_compute(graph, &shape, stage);
}

static bool split_phases(Graph *graph, Node *sum) {
    Arena *arena = graph->arena;
    Enlarged e;
    if (!find_enlarged(graph, sum, &e) || !layer_is_trained(graph, &e.layer))
        return false;
    const Node *phases = compute_phases(graph, &e);

    const TeExpr *indices[SHAPE_MAX_RANK], *phase = te_index(arena, 0);
    access_axes(graph, sum->shape.rank, indices);
    for (int d = 0; d < sum->shape.rank; d++) {
        const Window *window = &e.windows[d];
        if (window->factor == 1)
            continue;
        const TeExpr *factor = te_index(arena, window->factor);
        const TeExpr *place =
            access_offset(arena, indices[d], size_of(floor_mod(-window->padding, window->factor)));
        phase = te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, phase, factor),
                          te_binary(arena, TE_MOD, place, factor));
        indices[d] = te_binary(arena, TE_DIV, place, factor);
    }
    const TeExpr **channel = &indices[e.layer.channel];
    *channel = te_binary(arena, TE_ADD,
                         te_binary(arena, TE_MUL, phase, te_size(arena, sum->shape.dims[e.layer.channel])),
                         *channel);

    graph->label = "resize";
    Node *result =
        graph_compute(graph, &sum->shape,
                      (Stage){.body = access_at(graph, phases, indices), .layout = LAYOUT_CHANNELS_LAST});
    if (!node_is_verified(phases) || !node_is_verified(result))
        return false;
    layer_replace(sum, result);
    return true;
}

void graph_split_enlarged_windows(Graph *graph) {
    layers_rewrite(graph, split_phases);
}
