/* A reduction whose result is only transposed, as when the heads of an attention are merged, can compute it
 * in that order to begin with. The last dimension must stay, since the layout chose it for vectors. */
#include "graph/access.h"
#include "graph/passes/passes.h"

static bool transposes_a_reduction(const Graph *graph, const Node *node) {
    const TeExpr *load = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || !access_is_one_to_one(graph, load, node))
        return false;
    const Node *source = graph_loaded(graph, load);
    int rank = node->shape.rank;
    return source->stage.reduce_count > 0 && source->reader_count == 1 && rank > 0 && load->count == rank &&
           load->args[rank - 1]->axes == 1U << (rank - 1);
}

void graph_fold_transposes(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (!transposes_a_reduction(graph, node))
            continue;
        const TeExpr *load = node->stage.body, *axes[TE_MAX_AXES];
        const Node *source = graph_loaded(graph, load);
        access_axes(graph, TE_MAX_AXES, axes);
        for (int d = 0; d < load->count; d++)
            axes[d] = load->args[d];
        node->stage = source->stage;
        node->origin = source->origin;
        node->label = source->label;
        graph_set_body(graph, node, te_substitute(graph->arena, source->stage.body, axes));
    }
}
