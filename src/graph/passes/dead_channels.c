/* Pruning leaves channels whose weights are all zero. Between two layers, a channel is dropped if the second
 * ignores it, or if the first gives it a constant. The stages between them may be anything that keeps
 * channels apart: a bias, an activation, padding, a pool or a depthwise convolution. */
#include "base/integer.h"
#include "graph/passes/layers.h"
#include "graph/passes/passes.h"

#include <math.h>

enum {
    MAX_BETWEEN = 24,
    CHANNEL_UNIT = 16, /* the channels that stay fill whole vectors */
};
/* With more left, the gain is not worth keys that depend on the weights. */
static const double MAX_KEPT_SHARE = 0.875;

typedef struct {
    Layer first, second;
    int term;                     /* the second's axis over the channels */
    Node *nodes[MAX_BETWEEN + 1]; /* the first's sum, and then the stages up to the second's data */
    int count;
    int64_t channels;
} Span;

static int position_in(const Span *span, const Node *node) {
    int position = span->count - 1;
    while (position >= 0 && span->nodes[position] != node)
        position--;
    return position;
}

/* Whether the axis is used only as the whole index of the channels of computed nodes, or of a constant. */
static bool keeps_channels_apart(const Graph *graph, const Span *span, const TeExpr *expr, int axis) {
    if (expr->op == TE_AXIS)
        return expr->index != axis;
    bool is_computed = expr->op == TE_LOAD && graph_loaded(graph, expr)->kind != NODE_CONSTANT;
    for (int i = 0; i < expr->count; i++) {
        bool is_channel = expr->op == TE_LOAD && expr->args[i]->op == TE_AXIS &&
                          expr->args[i]->index == axis &&
                          size_is(graph_loaded(graph, expr)->shape.dims[i], span->channels);
        if ((is_computed && is_channel != (i == span->first.channel)) ||
            (!is_channel && !keeps_channels_apart(graph, span, expr->args[i], axis)))
            return false;
    }
    return true;
}

/* Adds the node after all that it reads. Every path must lead to one layer. */
static bool collect(const Graph *graph, Span *span, Node *node, int depth) {
    int channel = span->first.channel;
    if (node->kind == NODE_CONSTANT || position_in(span, node) >= 0)
        return !node->is_in_place;
    if (node->kind != NODE_STAGE || node->type != DTYPE_F32 || depth > MAX_BETWEEN ||
        channel >= node->shape.rank || !size_is(node->shape.dims[channel], span->channels))
        return false;

    Layer layer;
    if (layer_at_sum(graph, node, &layer)) {
        if (span->count > 0 || layer.channel != channel)
            return false;
        span->first = layer;
    } else {
        if (!keeps_channels_apart(graph, span, node->stage.body, channel))
            return false;
        for (int i = 0; i < node->input_count; i++)
            if (!collect(graph, span, node->inputs[i], depth + 1))
                return false;
        if (span->count == 0 || span->count > MAX_BETWEEN)
            return false;
    }
    span->nodes[span->count++] = node;
    return true;
}

static bool has_other_readers(const Span *span) {
    for (int n = 0; n < span->count; n++) {
        int readers = n == span->count - 1;
        for (int later = n + 1; later < span->count; later++)
            for (int i = 0; i < span->nodes[later]->input_count; i++)
                readers += span->nodes[later]->inputs[i] == span->nodes[n];
        if (span->nodes[n]->reader_count != readers)
            return true;
    }
    return false;
}

static bool find_span(const Graph *graph, Node *sum, Span *span) {
    *span = (Span){0};
    if (!layer_at_sum(graph, sum, &span->second))
        return false;
    int channel = span->first.channel = span->second.channel;
    const TeExpr *data = span->second.factors.data;
    if (channel >= data->count || data->args[channel]->op != TE_AXIS ||
        data->args[channel]->index < sum->shape.rank)
        return false;
    span->term = data->args[channel]->index;
    span->channels = size_value(node_axis_extent(sum, span->term));
    return keeps_channels_apart(graph, span, data, span->term) &&
           collect(graph, span, layer_data(graph, &span->second), 0) && span->count > 0 &&
           !has_other_readers(span);
}

/* By channel: whether some weight is not zero. Returns how many have none. */
static int64_t find_used(const Node *weights, int dimension, bool is_used[]) {
    Shape shape = sym_shape_value(&weights->shape);
    int64_t strides[SHAPE_MAX_RANK], channels = shape.dims[dimension], unused = channels;
    shape_strides(&shape, strides);
    const float *values = g_bytes_get_data(weights->data, NULL), *end = values + shape_elements(&shape);
    for (int64_t c = 0; values < end && unused > 0; c = (c + 1) % channels, values += strides[dimension]) {
        for (int64_t i = 0; i < strides[dimension] && !is_used[c]; i++) {
            is_used[c] = values[i] != 0;
            unused -= is_used[c];
        }
    }
    return unused;
}

/* Whether an axis counts in another way than as an index. */
static bool uses_position(const TeExpr *expr) {
    for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++)
        if (uses_position(expr->args[i]))
            return true;
    return expr->op == TE_AXIS;
}

/* By channel: what the second layer reads where the first's sum is 0, inside any padding of zeros. Null
 * unless the stages between are elementwise. */
static const Node *idle_values(Graph *graph, const Span *span) {
    SymShape shape = span->nodes[0]->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == span->first.channel ? shape.dims[d] : size_of(1);
    Node *values[MAX_BETWEEN + 1] = {
        graph_compute(graph, &shape, (Stage){.body = te_number(graph->arena, DTYPE_F32, 0)})};

    for (int n = 1; n < span->count; n++) {
        const Node *node = span->nodes[n];
        if (n == span->count - 1 && access_zero_padded(node))
            return values[position_in(span, graph_loaded(graph, access_zero_padded(node)))];
        const TeExpr *body = node->stage.body;
        for (int i = 0; i < node->load_count; i++) {
            const Node *source = graph_loaded(graph, node->loads[i]);
            bool is_constant = source->kind == NODE_CONSTANT;
            if (is_constant ? node->loads[i]->axes & ~(1U << span->first.channel)
                            : !access_is_identity(graph, node->loads[i], &node->shape))
                return NULL;
            body =
                is_constant ? body : graph_redirect(graph, body, source, values[position_in(span, source)]);
        }
        if (node->stage.reduce_count > 0 || node->stage.is_padding || uses_position(body))
            return NULL;
        values[n] = graph_compute(graph, &shape, (Stage){.body = body});
    }
    return values[span->count - 1];
}

/* The constant at the kept positions of one dimension. */
static Node *gather(Graph *graph, const Node *constant, int dimension, const GArray *kept) {
    Shape shape = sym_shape_value(&constant->shape);
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&shape, strides);
    size_t bytes, run = (size_t)strides[dimension] * dtype_info(constant->type)->bytes;
    const guint8 *values = g_bytes_get_data(constant->data, &bytes);
    GByteArray *result = g_byte_array_new();
    for (size_t start = 0; start < bytes; start += run * (size_t)shape.dims[dimension])
        for (guint k = 0; k < kept->len; k++)
            g_byte_array_append(result, values + start + run * (size_t)g_array_index(kept, int64_t, k),
                                (guint)run);

    SymShape fewer = constant->shape;
    fewer.dims[dimension] = size_of(kept->len);
    return graph_constant(graph, constant->type, &fewer, g_byte_array_free_to_bytes(result));
}

typedef struct {
    Graph *graph;
    const Span *span;
    const GArray *kept;
    int axis; /* over the channels, in the stage at hand */
    Node *made[MAX_BETWEEN + 1];
} Cut;

static const TeExpr *load_kept(const TeExpr *load, void *context) {
    const Cut *cut = context;
    if (load->op != TE_LOAD || !(load->axes >> cut->axis & 1))
        return load;
    const Node *source = graph_loaded(cut->graph, load);
    if (source->kind != NODE_CONSTANT)
        return access_at(cut->graph, cut->made[position_in(cut->span, source)], load->args);
    for (int d = 0; d < load->count; d++)
        source = load->args[d]->axes >> cut->axis & 1 ? gather(cut->graph, source, d, cut->kept) : source;
    return access_at(cut->graph, source, load->args);
}

static Node *cut_stage(Cut *cut, const Node *node, int axis) {
    SymShape shape = node->shape;
    Stage stage = node->stage;
    *(axis < shape.rank ? &shape.dims[axis] : &stage.reduce_extents[axis - shape.rank]) =
        size_of(cut->kept->len);
    cut->axis = axis;
    stage.body = te_rewrite(cut->graph->arena, stage.body, load_kept, cut);
    graph_resume_operator(cut->graph, node);
    return graph_append(cut->graph, &shape, stage);
}

/* What the dropped channels' constants add to the second layer's sum, by its channel. */
static Node *dropped_part(Graph *graph, const Span *span, const float dropped[]) {
    SymShape line = {1, {size_of(span->channels)}}, shape = span->second.sum->shape;
    const Node *values =
        graph_constant(graph, DTYPE_F32, &line, g_bytes_new(dropped, span->channels * sizeof(float)));
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == span->second.channel ? shape.dims[d] : size_of(1);
    Stage stage = span->second.sum->stage;
    stage.body = te_binary(graph->arena, TE_MUL,
                           access_at(graph, values, (const TeExpr *[]){te_axis(graph->arena, span->term)}),
                           span->second.factors.weights);
    return graph_compute(graph, &shape, stage);
}

/* The channels that must stay, and as many others as fill the last vector. `dropped` receives the constants
 * of those that do not stay. */
static GArray *choose_kept(Graph *graph, const Span *span, float dropped[]) {
    g_autofree bool *is_read = g_new0(bool, span->channels), *is_computed = g_new0(bool, span->channels);
    find_used(layer_weights(graph, &span->second), layer_weights_dimension(&span->second, span->term),
              is_read);
    bool has_idle = find_used(layer_weights(graph, &span->first),
                              layer_weights_dimension(&span->first, span->first.channel), is_computed) > 0;
    const Node *idle = has_idle ? idle_values(graph, span) : NULL;
    bool is_padded = span->nodes[span->count - 1]->stage.is_padding;

    int64_t needed = 0;
    for (int64_t c = 0; c < span->channels; c++) {
        double value =
            idle && idle->kind == NODE_CONSTANT && !is_computed[c] ? node_element(idle, c).real : NAN;
        bool is_constant = is_padded ? value == 0 : isfinite(value);
        dropped[c] = is_read[c] && is_constant ? (float)value : 0;
        is_read[c] &= !is_constant;
        needed += is_read[c];
    }

    GArray *kept = g_array_new(false, false, sizeof(int64_t));
    for (int64_t c = 0, spare = round_up(MAX(needed, 1), CHANNEL_UNIT) - needed; c < span->channels; c++) {
        if (!is_read[c] && spare-- <= 0)
            continue;
        dropped[c] = 0;
        g_array_append_val(kept, c);
    }
    return kept;
}

static bool drop_channels(Graph *graph, Node *node) {
    Span span;
    if (!find_span(graph, node, &span))
        return false;
    g_autofree float *dropped = g_new(float, span.channels);
    g_autoptr(GArray) kept = choose_kept(graph, &span, dropped);
    if (kept->len > MAX_KEPT_SHARE * (double)span.channels || !layer_is_trained(graph, &span.first) ||
        !layer_is_trained(graph, &span.second))
        return false;

    bool adds = false;
    for (int64_t c = 0; c < span.channels; c++)
        adds |= dropped[c] != 0;
    const Node *part = adds ? dropped_part(graph, &span, dropped) : NULL;
    if (part && part->kind != NODE_CONSTANT)
        return false;

    Cut cut = {graph, &span, .kept = kept};
    for (int n = 0; n < span.count; n++)
        cut.made[n] = cut_stage(&cut, span.nodes[n], span.first.channel);
    Node *sum = cut_stage(&cut, node, span.term);
    layer_replace(node,
                  part ? layer_add_bias(graph, sum, access_broadcast(graph, part, part->shape.rank)) : sum);
    return true;
}

void graph_drop_dead_channels(Graph *graph) {
    layers_rewrite(graph, drop_channels);
}
