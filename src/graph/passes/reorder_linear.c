/* A pointwise layer mixes channels, and a mean or an enlargement mixes positions, so either may come first.
 * The layer goes where there are fewer positions: after an average pool, and before a Resize. An enlarged
 * piece of a concatenation gets its part of the layer to itself. */
#include "graph/passes/layers.h"
#include "graph/passes/passes.h"

#include <float.h>
#include <math.h>

enum {
    MAX_CHAIN = 6,     /* stages, such as padding, a sum and a division */
    MIN_CHANNELS = 16, /* with fewer, the layer is as cheap as what it would change places with */
    MIN_RATIO = 2,     /* of the positions on the two sides */
};

/* Stages that are each linear in the node before them, and treat all its channels alike. */
typedef struct {
    Node *nodes[MAX_CHAIN + 1]; /* the source, and then the stages */
    int count;                  /* of the stages */
    int channel;
} Chain;

typedef struct {
    Graph *graph;
    const Node *source;
    int channel;
} Linearity;

/* Whether it is the same for all channels, and finite whatever the model's inputs are. */
static bool is_coefficient(const Linearity *l, const TeExpr *expr) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        if (!is_coefficient(l, expr->args[i]))
            return false;
    if (expr->op == TE_LITERAL && dtype_info(expr->type)->is_float)
        return isfinite(expr->value.real);
    if (expr->op != TE_LOAD)
        return !(expr->axes >> l->channel & 1);
    const Node *table = graph_loaded(l->graph, expr);
    return table->kind == NODE_CONSTANT &&
           (!dtype_info(table->type)->is_float ||
            access_is_finite(l->graph, access_broadcast(l->graph, table, table->shape.rank)));
}

/* Whether it is a coefficient with a finite reciprocal. A count of positions is zero only for a sum of zero.
 */
static bool is_divisor(const Linearity *l, const TeExpr *expr) {
    if (expr->op == TE_LITERAL)
        return isnormal((float)expr->value.real);
    if (!is_coefficient(l, expr) || expr->op != TE_LOAD)
        return is_coefficient(l, expr) && !expr->has_load;

    const Node *table = graph_loaded(l->graph, expr);
    for (int64_t i = size_value(sym_shape_elements(&table->shape)) - 1; i >= 0; i--)
        if (!isnormal((float)node_element(table, i).real))
            return false;
    return true;
}

static bool is_linear(const Linearity *l, const TeExpr *expr) {
    const TeExpr *const *args = expr->args;
    switch (expr->op) {
    case TE_LITERAL: return expr->value.real == 0;
    case TE_ADD:
    case TE_SUB: return is_linear(l, args[0]) && is_linear(l, args[1]);
    case TE_SELECT: return is_coefficient(l, args[0]) && is_linear(l, args[1]) && is_linear(l, args[2]);
    case TE_MUL:
        return is_coefficient(l, args[1]) ? is_linear(l, args[0])
                                          : is_coefficient(l, args[0]) && is_linear(l, args[1]);
    case TE_DIV: return is_divisor(l, args[1]) && is_linear(l, args[0]);
    case TE_LOAD:
        for (int d = 0; expr->index == l->source->id && d < expr->count; d++)
            if (d == l->channel ? args[d]->op != TE_AXIS || args[d]->index != d : !is_coefficient(l, args[d]))
                return false;
        return expr->index == l->source->id;
    default: return false;
    }
}

static bool mixes_positions(Graph *graph, const Node *stage, const Node *source, int channel) {
    return stage->kind == NODE_STAGE && stage->type == DTYPE_F32 && stage->shape.rank == source->shape.rank &&
           size_equal(stage->shape.dims[channel], source->shape.dims[channel]) &&
           (stage->stage.reduce_count == 0 || stage->stage.reducer == TE_ADD) &&
           is_linear(&(Linearity){graph, source, channel}, stage->stage.body);
}

static double elements_of(const Node *node) {
    return sym_shape_typical_elements(&node->shape);
}

/* The chain on another source, which may have other channels. */
static Node *apply_chain(Graph *graph, const Chain *chain, Node *source) {
    for (int s = 1; s <= chain->count; s++) {
        const Node *old = chain->nodes[s];
        SymShape shape = old->shape;
        Stage stage = old->stage;
        shape.dims[chain->channel] = source->shape.dims[chain->channel];
        stage.body = graph_redirect(graph, stage.body, chain->nodes[s - 1], source);
        graph_resume_operator(graph, old);
        source = graph_compute(graph, &shape, stage);
    }
    return source;
}

/* The longest chain from the layer's result that ends with the fewest positions. */
static Chain chain_after(Graph *graph, const Layer *layer) {
    Chain chain = {{layer->result}, .channel = layer->channel};
    for (int s = 0; s < MAX_CHAIN; s++) {
        const Node *last = chain.nodes[s];
        if (last->reader_count != 1 || !last->reader ||
            !mixes_positions(graph, last->reader, last, chain.channel))
            break;
        chain.nodes[s + 1] = last->reader;
        chain.count =
            elements_of(last->reader) <= elements_of(chain.nodes[chain.count]) ? s + 1 : chain.count;
    }
    return chain;
}

static bool is_all_ones(const Node *node) {
    for (int64_t i = 0; node->kind == NODE_CONSTANT && i < node_element_count(node); i++)
        if (!(fabs(node_element(node, i).real - 1) <= FLT_EPSILON))
            return false;
    return node->kind == NODE_CONSTANT;
}

/* What the chain makes of the bias: itself after a mean, but a multiple where padding counts, or after a sum.
 */
static const TeExpr *bias_after(Graph *graph, const Chain *chain, const TeExpr *bias) {
    SymShape shape = chain->nodes[0]->shape;
    shape.dims[chain->channel] = size_of(1);
    Node *ones = graph_compute(graph, &shape, (Stage){.body = te_number(graph->arena, DTYPE_F32, 1)});
    const Node *gain = apply_chain(graph, chain, ones);
    return is_all_ones(gain)
               ? bias
               : te_binary(graph->arena, TE_MUL, bias, access_broadcast(graph, gain, shape.rank));
}

static bool has_many_channels(const Layer *layer) {
    return size_value(layer->sum->shape.dims[layer->channel]) >= MIN_CHANNELS &&
           size_value(layer->sum->stage.reduce_extents[0]) >= MIN_CHANNELS;
}

static bool move_after_pool(Graph *graph, Node *node) {
    Layer layer;
    if (!layer_at_result(graph, node, &layer) || !layer_is_pointwise(graph, &layer) ||
        !has_many_channels(&layer))
        return false;
    Chain chain = chain_after(graph, &layer);
    if (chain.count == 0 || MIN_RATIO * elements_of(chain.nodes[chain.count]) > elements_of(node) ||
        !layer_is_trained(graph, &layer))
        return false;

    const TeExpr *bias = layer.bias ? bias_after(graph, &chain, layer.bias) : NULL;
    const Node *pooled = apply_chain(graph, &chain, layer_data(graph, &layer));
    Node *sum = layer_apply_pointwise(graph, &layer, pooled, layer_weights(graph, &layer));
    layer_replace(chain.nodes[chain.count], bias ? layer_add_bias(graph, sum, bias) : sum);
    return true;
}

/* The shortest chain to the node that starts with the fewest positions. Its count is 0 unless it enlarges. */
static Chain enlargement_before(Graph *graph, Node *end, int channel) {
    Node *path[MAX_CHAIN + 1] = {end};
    Chain chain = {.channel = channel};
    for (int s = 0; s < MAX_CHAIN && path[s]; s++) {
        for (int i = 0; i < path[s]->input_count; i++)
            if (path[s]->inputs[i]->kind != NODE_CONSTANT &&
                mixes_positions(graph, path[s], path[s]->inputs[i], channel))
                path[s + 1] = path[s]->inputs[i];
        chain.count =
            path[s + 1] && elements_of(path[s + 1]) < elements_of(path[chain.count]) ? s + 1 : chain.count;
    }

    chain.count = MIN_RATIO * elements_of(path[chain.count]) <= elements_of(end) ? chain.count : 0;
    for (int s = 0; s <= chain.count; s++)
        chain.nodes[s] = path[chain.count - s];
    return chain;
}

/* Whether the node is two others, one after the other along the channels. */
static bool find_pieces(const Graph *graph, const Node *node, int channel, Node *pieces[2]) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || body->op != TE_SELECT ||
        node->load_count != 2 || body->args[0]->op != TE_LT || body->args[0]->args[0]->op != TE_AXIS ||
        body->args[0]->args[0]->index != channel)
        return false;

    Size start = size_of(0), boundary;
    for (int p = 0; p < 2; p++) {
        const TeExpr *load = body->args[1 + p];
        if (load->op != TE_LOAD || load->count != node->shape.rank)
            return false;
        pieces[p] = graph_loaded(graph, load);
        for (int d = 0; d < load->count; d++) {
            Shift shift;
            bool is_in_place = access_shift(load->args[d], &shift) && shift.axis == d &&
                               size_is(size_add(shift.offset, d == channel ? start : size_of(0)), 0);
            if (d != channel && !size_equal(pieces[p]->shape.dims[d], node->shape.dims[d]))
                return false;
            if (!is_in_place && (d == channel || !size_is(node->shape.dims[d], 1)))
                return false;
        }
        start = size_add(start, pieces[p]->shape.dims[channel]);
    }
    return size_is_fixed(pieces[0]->shape.dims[channel]) && size_equal(start, node->shape.dims[channel]) &&
           te_is_size(body->args[0]->args[1], &boundary) &&
           size_equal(boundary, pieces[0]->shape.dims[channel]);
}

/* The weights of `count` input channels. */
static Node *cut_weights(Graph *graph, const Layer *layer, Size first, Size count) {
    const Node *weights = layer_weights(graph, layer);
    int along = layer_weights_dimension(layer, layer->sum->shape.rank);
    SymShape shape = weights->shape;
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, shape.rank, indices);
    indices[along] = access_offset(graph->arena, indices[along], first);
    shape.dims[along] = count;
    return graph_compute(graph, &shape, (Stage){.body = access_at(graph, weights, indices)});
}

static bool move_before_enlargement(Graph *graph, Node *node) {
    Layer layer;
    if (!layer_at_sum(graph, node, &layer) || !layer_is_pointwise(graph, &layer) ||
        !has_many_channels(&layer))
        return false;
    Node *pieces[2], *data = layer_data(graph, &layer);
    int count = find_pieces(graph, data, layer.channel, pieces) ? 2 : 1;
    pieces[0] = count == 1 ? data : pieces[0];
    Chain chains[2];
    bool enlarges = false;
    for (int p = 0; p < count; p++) {
        chains[p] = enlargement_before(graph, pieces[p], layer.channel);
        enlarges |= chains[p].count > 0 && size_value(pieces[p]->shape.dims[layer.channel]) >= MIN_CHANNELS;
    }
    if (!enlarges || !layer_is_trained(graph, &layer))
        return false;

    /* The enlarged part is made first, so that the other's kernel adds it as it stores. */
    Node *parts[2];
    for (int turn = 0; turn < count; turn++) {
        int p = count == 2 && chains[0].count == 0 ? 1 - turn : turn;
        Size first = p == 0 ? size_of(0) : pieces[0]->shape.dims[layer.channel];
        const Node *weights = cut_weights(graph, &layer, first, pieces[p]->shape.dims[layer.channel]);
        if (weights->kind != NODE_CONSTANT)
            return false;
        parts[turn] =
            apply_chain(graph, &chains[p], layer_apply_pointwise(graph, &layer, chains[p].nodes[0], weights));
    }
    if (count == 2) {
        graph->label = "add";
        const TeExpr *body =
            te_binary(graph->arena, TE_ADD, access_broadcast(graph, parts[1], node->shape.rank),
                      access_broadcast(graph, parts[0], node->shape.rank));
        parts[0] = graph_compute(graph, &node->shape, (Stage){.body = body});
    }
    layer_replace(node, parts[0]);
    return true;
}

void graph_reorder_linear(Graph *graph) {
    layers_rewrite(graph, move_after_pool);
    layers_rewrite(graph, move_before_enlargement);
}
