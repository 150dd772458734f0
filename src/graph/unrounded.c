#include "graph/unrounded.h"

#include "graph/access.h"

static const Node *widened(Graph *graph, const Node *node) {
    if (node->unrounded)
        return node->unrounded;
    const TeExpr *value = te_cast(graph->arena, DTYPE_F32, access_broadcast(graph, node, node->shape.rank));
    return graph_compute(graph, &node->shape, (Stage){.body = value});
}

static bool moves_unrounded(const Graph *graph, const TeExpr *expr) {
    if (expr->op == TE_SELECT)
        return moves_unrounded(graph, expr->args[1]) || moves_unrounded(graph, expr->args[2]);
    return expr->op == TE_LOAD && graph_loaded(graph, expr)->unrounded;
}

static const TeExpr *in_f32(Graph *graph, const TeExpr *expr) {
    if (expr->op == TE_LOAD)
        return access_at(graph, widened(graph, graph_loaded(graph, expr)), expr->args);
    if (expr->op != TE_SELECT)
        return te_cast(graph->arena, DTYPE_F32, expr);
    const TeExpr *yes = in_f32(graph, expr->args[1]);
    return te_select(graph->arena, expr->args[0], yes, in_f32(graph, expr->args[2]));
}

Node *unrounded_stage(Graph *graph, const Node *node) {
    if (!moves_unrounded(graph, node->stage.body))
        return NULL;
    Stage stage = node->stage;
    stage.body = in_f32(graph, stage.body);
    return graph_compute(graph, &node->shape, stage);
}
