#include "graph/passes/layers.h"

#include <math.h>

bool layer_at_sum(const Graph *graph, Node *sum, Layer *layer) {
    Contraction factors;
    if (sum->type != DTYPE_F32 || !access_contraction(graph, sum, &factors) ||
        factors.data->type != DTYPE_F32 || factors.weights->type != DTYPE_F32 ||
        graph_loaded(graph, factors.weights)->is_in_place)
        return false;
    uint32_t dimensions = (1U << sum->shape.rank) - 1, channels = factors.weights->axes & dimensions;
    uint32_t terms = ((1U << sum->stage.reduce_count) - 1) << sum->shape.rank;
    if (__builtin_popcount(channels) != 1 || (factors.data->axes & channels) ||
        (terms & ~factors.weights->axes))
        return false;
    *layer = (Layer){sum, factors, __builtin_ctz(channels), NULL, sum};
    return true;
}

/* Whether the node is a layer's sum, which it alone reads, plus a bias. */
static bool has_bias(const Graph *graph, Node *node, Layer *layer) {
    const TeExpr *body = node->stage.body;
    for (int side = 0;
         node->kind == NODE_STAGE && node->stage.reduce_count == 0 && body->op == TE_ADD && side < 2;
         side++) {
        const TeExpr *sum = body->args[side], *bias = body->args[!side];
        if (access_is_identity(graph, sum, &node->shape) && graph_loaded(graph, sum)->reader_count == 1 &&
            layer_at_sum(graph, graph_loaded(graph, sum), layer) && !(bias->axes & ~(1U << layer->channel)) &&
            access_is_finite(graph, bias)) {
            layer->bias = bias;
            layer->result = node;
            return true;
        }
    }
    return false;
}

bool layer_at_result(const Graph *graph, Node *result, Layer *layer) {
    if (has_bias(graph, result, layer))
        return true;
    bool is_biased = result->reader && has_bias(graph, result->reader, layer) && layer->sum == result;
    return !is_biased && layer_at_sum(graph, result, layer);
}

bool layer_is_pointwise(const Graph *graph, const Layer *layer) {
    const Node *sum = layer->sum, *data = layer_data(graph, layer);
    const TeExpr *load = layer->factors.data;
    if (sum->stage.reduce_count != 1 || load->count != sum->shape.rank || !access_is_plain(graph, load))
        return false;
    for (int d = 0; d < load->count; d++) {
        int axis = d == layer->channel ? sum->shape.rank : d;
        if (!size_equal(node_axis_extent(sum, axis), data->shape.dims[d]) ||
            (load->args[d]->op == TE_AXIS && load->args[d]->index != axis))
            return false;
    }
    return true;
}

bool layer_is_trained(const Graph *graph, const Layer *layer) {
    return !isnan(access_largest_trained_weight(graph, layer->sum));
}

Node *layer_data(const Graph *graph, const Layer *layer) {
    return graph_loaded(graph, layer->factors.data);
}

Node *layer_weights(const Graph *graph, const Layer *layer) {
    return graph_loaded(graph, layer->factors.weights);
}

int layer_weights_dimension(const Layer *layer, int axis) {
    int d = 0;
    while (layer->factors.weights->args[d]->axes != 1U << axis)
        d++;
    return d;
}

Node *layer_apply_pointwise(Graph *graph, const Layer *layer, const Node *data, const Node *weights) {
    SymShape shape = data->shape;
    Stage stage = layer->sum->stage;
    stage.reduce_extents[0] = shape.dims[layer->channel];
    shape.dims[layer->channel] = layer->sum->shape.dims[layer->channel];

    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(graph, shape.rank, indices);
    indices[layer->channel] = te_axis(graph->arena, shape.rank);
    stage.body = te_binary(graph->arena, TE_MUL, access_at(graph, data, indices),
                           access_at(graph, weights, layer->factors.weights->args));
    graph_resume_operator(graph, layer->sum);
    return graph_compute(graph, &shape, stage);
}

Node *layer_add_bias(Graph *graph, const Node *node, const TeExpr *term) {
    graph->label = "bias";
    const TeExpr *body =
        te_binary(graph->arena, TE_ADD, access_broadcast(graph, node, node->shape.rank), term);
    return graph_compute(graph, &node->shape, (Stage){.body = body});
}

void layer_replace(Node *node, Node *by) {
    by->tensor = node->tensor;
    graph_replace(node, by);
}

/* Counting the readers again takes a pass over the graph, so a graph gets a limited amount of that. */
void layers_rewrite(Graph *graph, bool (*rewrite)(Graph *graph, Node *node)) {
    enum { MAX_RECOUNTED_NODES = 1 << 24 };
    g_autoptr(GPtrArray) nodes = g_ptr_array_copy(graph->order, NULL, NULL);
    for (guint i = 0, work = 0; i < nodes->len && work < MAX_RECOUNTED_NODES; i++) {
        Node *node = nodes->pdata[i];
        if (node->reader_count > 0 && node->kind == NODE_STAGE && rewrite(graph, node)) {
            graph_remove_dead_nodes(graph);
            work += graph->nodes->len;
        }
    }
}
