/* A mask such as -100 gives attention weights that are subnormal numbers, and on some processors each product
 * with one costs a hundred cycles. Where a softmax only weights a sum of other values, its smallest terms
 * become zero. One that is an output, or goes into a logarithm, keeps them. */
#include "graph/passes.h"

#include <math.h>

/* exp(-80) is 1.8e-35, which is still normal after a division by a total of 1,500. */
#define LEAST_EXPONENT (-80)

static bool is_computed(const Graph *graph, const TeExpr *expr) {
    return expr->op == TE_LOAD && graph_loaded(graph, expr)->kind != NODE_CONSTANT;
}

/* Whether `reader` is, or only leads to, a softmax's total or a sum that the softmax weights. */
static bool only_weighs(const Graph *graph, const Node *reader, const Node *input, const bool is_seen[]) {
    if (reader->kind == NODE_RESHAPE)
        return !is_seen[reader->id];
    const TeExpr *body = reader->stage.body;
    bool is_term = input->stage.is_softmax_term;
    if (reader->stage.reduce_count == 0) {
        bool is_copy = body->op == TE_LOAD || (body->op == TE_CAST && dtype_info(body->type)->is_float);
        return !is_seen[reader->id] && (is_copy || is_term);
    }
    return is_term || (reader->stage.reducer == TE_ADD && body->op == TE_MUL &&
                       is_computed(graph, body->args[0]) && is_computed(graph, body->args[1]));
}

/* Marks the nodes in which a tiny value could show. */
static bool *find_seen_nodes(const Graph *graph) {
    bool *is_seen = g_new0(bool, graph->nodes->len);
    for (guint i = 0; i < graph->outputs->len; i++)
        is_seen[g_array_index(graph->outputs, GraphOutput, i).node->id] = true;
    for (guint i = graph->order->len; i-- > 0;) {
        const Node *node = graph->order->pdata[i];
        for (int k = 0; k < node->input_count; k++)
            is_seen[node->inputs[k]->id] |= !only_weighs(graph, node, node->inputs[k], is_seen);
    }
    return is_seen;
}

void graph_avoid_underflow(Graph *graph) {
    g_autofree bool *is_seen = find_seen_nodes(graph);
    Arena *arena = graph->arena;
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (!node->stage.is_softmax_term || node->type != DTYPE_F32 || is_seen[node->id])
            continue;
        const TeExpr *exponent = node->stage.body->args[0];
        const TeExpr *is_tiny =
            te_binary(arena, TE_LT, exponent, te_number(arena, DTYPE_F32, LEAST_EXPONENT));
        exponent = te_select(arena, is_tiny, te_number(arena, DTYPE_F32, -INFINITY), exponent);
        graph_set_body(graph, node, te_unary(arena, TE_EXP, exponent));
    }
}
