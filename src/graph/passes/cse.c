/* Common subexpressions. A node's inputs are merged before it is, so equal nodes have equal bodies. */
#include "graph/passes/passes.h"

#include <string.h>

static guint hash_expr(const TeExpr *expr) {
    guint hash = expr->op + 31 * ((guint)expr->index + g_int64_hash(&expr->value.integer));
    for (int i = 0; i < expr->count; i++)
        hash = 33 * hash + hash_expr(expr->args[i]);
    return hash;
}

static guint hash_node(const void *key) {
    const Node *node = key;
    return node->kind == NODE_STAGE ? hash_expr(node->stage.body) : (guint)node->inputs[0]->id;
}

static gboolean nodes_equal(const void *left, const void *right) {
    const Node *a = left, *b = right;
    if (a->kind != b->kind || !sym_shape_equal(&a->shape, &b->shape))
        return false;
    if (a->kind == NODE_RESHAPE)
        return a->inputs[0] == b->inputs[0];
    const Stage *s = &a->stage, *t = &b->stage;
    return s->reduce_count == t->reduce_count && s->reducer == t->reducer &&
           memcmp(s->reduce_extents, t->reduce_extents, sizeof s->reduce_extents) == 0 &&
           te_equal(s->body, t->body);
}

void graph_eliminate_common_subexpressions(Graph *graph) {
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_node, nodes_equal);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE && node->kind != NODE_RESHAPE)
            continue;
        graph_refresh(graph, node);
        Node *earlier = g_hash_table_lookup(seen, node);
        if (earlier)
            graph_replace(node, earlier);
        else
            g_hash_table_add(seen, node);
    }
}
