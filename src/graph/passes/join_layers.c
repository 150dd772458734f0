/* A layer and a pointwise one with no activation between them are one layer, whose weights are the product of
 * theirs. It is taken where it has fewer multiplications, which a low-rank pair does not. */
#include "graph/passes/layers.h"
#include "graph/passes/passes.h"
#include "te/weights.h"

/* An infinity in the data becomes infinities of both signs in this many channels, and so NaN in the result.
 */
enum { MIN_CHANNELS_BETWEEN = 32 };
static const double MAX_WORK_SHARE = 0.8;

static bool has_both_signs(const Graph *graph, const Layer *layer) {
    const Node *node = layer_weights(graph, layer);
    Weights weights = {node->type, sym_shape_value(&node->shape), g_bytes_get_data(node->data, NULL),
                       .summed_dimensions =
                           weights_summed_dimensions(layer->factors.weights, layer->sum->shape.rank)};
    return !weights_classify(&weights).have_one_sign;
}

/* `source`, which has the first layer's channels along a dimension, with the second layer applied to those.
 */
static Node *through_second(Graph *graph, const Layer *second, SymShape shape, int along,
                            const TeExpr *source) {
    Arena *arena = graph->arena;
    const TeExpr *of_source[TE_MAX_AXES], *of_weights[TE_MAX_AXES] = {0};
    access_axes(graph, TE_MAX_AXES, of_source);
    of_source[along] = of_weights[second->sum->shape.rank] = te_axis(arena, shape.rank);
    of_weights[second->channel] = te_axis(arena, along);
    shape.dims[along] = second->sum->shape.dims[second->channel];
    return graph_compute(graph, &shape,
                         (Stage){te_binary(arena, TE_MUL, te_substitute(arena, source, of_source),
                                           te_substitute(arena, second->factors.weights, of_weights)),
                                 1,
                                 {second->sum->stage.reduce_extents[0]},
                                 .reducer = TE_ADD});
}

static bool is_worth_joining(const Graph *graph, const Layer *first, const Layer *second) {
    double between = (double)size_value(second->sum->stage.reduce_extents[0]);
    double terms = (double)size_value(node_terms(first->sum));
    double channels = (double)size_value(second->sum->shape.dims[second->channel]);
    return between >= MIN_CHANNELS_BETWEEN &&
           terms * channels <= MAX_WORK_SHARE * between * (terms + channels) &&
           layer_is_trained(graph, first) && layer_is_trained(graph, second) &&
           has_both_signs(graph, first) && has_both_signs(graph, second);
}

static bool join(Graph *graph, Node *node) {
    Arena *arena = graph->arena;
    Layer first, second;
    if (!layer_at_sum(graph, node, &second) || !layer_is_pointwise(graph, &second) ||
        layer_data(graph, &second)->reader_count != 1 ||
        !layer_at_result(graph, layer_data(graph, &second), &first) || first.channel != second.channel ||
        !is_worth_joining(graph, &first, &second))
        return false;

    graph_resume_operator(graph, first.sum);
    const Node *old = layer_weights(graph, &first);
    const Node *weights =
        through_second(graph, &second, old->shape, layer_weights_dimension(&first, first.channel),
                       access_broadcast(graph, old, old->shape.rank));
    SymShape by_channel = node->shape;
    for (int d = 0; d < by_channel.rank; d++)
        by_channel.dims[d] = size_of(1);
    const Node *bias =
        first.bias ? through_second(graph, &second, by_channel, first.channel, first.bias) : NULL;
    const TeExpr *load = access_at(graph, weights, first.factors.weights->args);
    if (!access_is_finite(graph, load) || (bias && bias->kind != NODE_CONSTANT))
        return false;

    Stage stage = first.sum->stage;
    stage.body = te_binary(arena, TE_MUL, first.factors.data, load);
    Node *sum = graph_compute(graph, &node->shape, stage);
    sum = bias ? layer_add_bias(graph, sum, access_broadcast(graph, bias, by_channel.rank)) : sum;

    const TeExpr *value = access_broadcast(graph, sum, node->shape.rank);
    const TeExpr *nan_if_infinite = te_binary(arena, TE_MUL, value, te_number(arena, DTYPE_F32, 0));
    graph->label = NULL;
    layer_replace(node, graph_compute(graph, &node->shape,
                                      (Stage){.body = te_binary(arena, TE_ADD, value, nan_if_infinite)}));
    return true;
}

void graph_join_layers(Graph *graph) {
    layers_rewrite(graph, join);
}
