/* Inlines the cheap stages that make a large tensor of open shape from small ones, or from nothing: ranges,
 * fills, broadcasts and the masks of attention. With fixed sizes most of them are folded into constants.
 *
 * A mask of [batch, 1, length, length] is read by every layer, so fusion would store it. Its readers compute
 * its elements instead, from the vectors that it is made of. */
#include "graph/access.h"
#include "graph/passes/passes.h"

/* In instructions for each element. Saving memory that grows with a square is worth more. */
enum { MAX_COST = 4, MAX_QUADRATIC_COST = 32 };
/* A reader's body stays far below TE_MAX_EXPR_SIZE. */
enum { MAX_READER_SIZE = 512 };

static int cost_of(const TeExpr *expr) {
    int cost = expr->axes ? te_op_info(expr->op)->cost : 0;
    for (int i = 0; expr->axes && i < expr->count; i++)
        cost += cost_of(expr->args[i]);
    return cost;
}

static bool is_generator(const Graph *graph, const Node *node) {
    const TeExpr *body = node->stage.body;
    if (node->kind != NODE_STAGE || node->stage.reduce_count > 0 || node->stage.is_padding ||
        node->stage.is_quantiser || sym_shape_is_fixed(&node->shape))
        return false;
    if (!node_is_quadratic(node))
        return body->has_load ? access_is_plain(graph, body) && body->axes != (1U << node->shape.rank) - 1
                              : cost_of(body) <= MAX_COST;

    for (int i = 0; i < node->input_count; i++)
        if (node_is_quadratic(node->inputs[i]))
            return false;
    return cost_of(body) <= MAX_QUADRATIC_COST;
}

typedef struct {
    Graph *graph;
    const Node *reader;
} GeneratorInliner;

/* An index that comes from data is checked by its load, which must therefore stay. */
static const TeExpr *generate(const TeExpr *load, void *context) {
    const GeneratorInliner *inliner = context;
    Graph *graph = inliner->graph;
    if (load->op != TE_LOAD || !is_generator(graph, graph_loaded(graph, load)) ||
        (inliner->reader->stage.reduce_count > 0 && !access_reads_once(load, inliner->reader)))
        return load;
    for (int d = 0; d < load->count; d++)
        if (load->args[d]->has_load)
            return load;
    return te_substitute(graph->arena, graph_loaded(graph, load)->stage.body, load->args);
}

void graph_inline_generators(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE || node->stage.is_padding)
            continue;
        const TeExpr *before = node->stage.body;
        const TeExpr *after = te_rewrite(graph->arena, before, generate, &(GeneratorInliner){graph, node});
        if (after == before || after->size > MAX_READER_SIZE)
            continue;
        graph_set_body(graph, node, after);
        if (!node_is_verified(node))
            graph_set_body(graph, node, before);
    }
}
