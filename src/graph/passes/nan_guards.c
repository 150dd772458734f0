/* PyTorch ends an attention's softmax with Where(IsNaN(w), 0, w). A task does not know the values of its
 * constants, so this writes that zero as a literal, which a running softmax needs (te/softmax_sum.h). */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "te/softmax_sum.h"

static bool loads_nan_test(const Graph *graph, const TeExpr *expr) {
    const Node *test = expr->op == TE_LOAD ? graph_loaded(graph, expr) : NULL;
    return test && test->kind == NODE_STAGE && te_tested_for_nan(test->stage.body);
}

void graph_inline_guard_zeros(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        const TeExpr *body = node->stage.body;
        if (node->kind != NODE_STAGE || node->type != DTYPE_F32 || body->op != TE_SELECT ||
            !loads_nan_test(graph, body->args[0]))
            continue;
        double replacement = access_scalar(graph, body->args[1]);
        if (replacement == 0)
            graph_set_body(graph, node,
                           te_select(graph->arena, body->args[0],
                                     te_number(graph->arena, DTYPE_F32, replacement), body->args[2]));
    }
}
