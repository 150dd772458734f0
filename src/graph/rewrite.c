/* The half of graph.h that passes use: replacing nodes, and dead code elimination. */
#include "graph/graph.h"

void graph_resume_operator(Graph *graph, const Node *node) {
    graph->origin = node->origin;
    graph->label = node->label;
}

void graph_replace(Node *node, Node *by) {
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i]->reader_count--;
    by->reader_count += node->reader_count;
    node->replacement = by;
}

static Node *latest(Node *node) {
    while (node->replacement)
        node = node->replacement;
    return node;
}

typedef struct {
    Arena *arena;
    int from, to;
} Redirection;

static const TeExpr *redirect_load(const TeExpr *expr, void *context) {
    const Redirection *redirection = context;
    if (expr->op != TE_LOAD || expr->index != redirection->from)
        return expr;
    return te_load(redirection->arena, redirection->to, expr->type, expr->count, expr->args);
}

const TeExpr *graph_redirect(Graph *graph, const TeExpr *expr, const Node *from, const Node *to) {
    return te_rewrite(graph->arena, expr, redirect_load, &(Redirection){graph->arena, from->id, to->id});
}

void graph_refresh(Graph *graph, Node *node) {
    if (node->kind == NODE_RESHAPE)
        node->inputs[0] = node_storage(latest(node->inputs[0]));
    if (node->kind != NODE_STAGE)
        return;
    const TeExpr *body = node->stage.body;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]->replacement)
            body = graph_redirect(graph, body, node->inputs[i], latest(node->inputs[i]));
    if (body != node->stage.body)
        graph_set_body(graph, node, body);
}

/* Gives a reader count to exactly the nodes that the outputs need. */
static void count_readers(Graph *graph) {
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    for (guint id = 0; id < graph->nodes->len; id++)
        ((Node *)graph->nodes->pdata[id])->reader_count = 0;
    for (guint i = 0; i < graph->outputs->len; i++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        output->node = latest(output->node);
        g_ptr_array_add(pending, output->node);
    }
    while (pending->len) {
        Node *node = g_ptr_array_steal_index(pending, pending->len - 1);
        if (node->reader_count++)
            continue;
        graph_refresh(graph, node);
        for (int i = 0; i < node->input_count; i++)
            g_ptr_array_add(pending, node->inputs[i]);
    }
}

/* Appends `root` to the order, after whatever it needs that is not there yet. */
static void place(Graph *graph, Node *root, bool is_placed[], GPtrArray *path) {
    g_ptr_array_add(path, root);
    while (path->len) {
        Node *node = path->pdata[path->len - 1];
        int i = 0;
        while (i < node->input_count && is_placed[node->inputs[i]->id])
            i++;
        if (i < node->input_count) {
            g_ptr_array_add(path, node->inputs[i]);
            continue;
        }
        is_placed[node->id] = true;
        node->reader = NULL;
        for (i = 0; i < node->input_count; i++)
            node->inputs[i]->reader = node;
        g_ptr_array_add(graph->order, g_ptr_array_steal_index(path, path->len - 1));
    }
}

void graph_remove_dead_nodes(Graph *graph) {
    count_readers(graph);
    g_autofree bool *is_placed = g_new0(bool, graph->nodes->len);
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_ptr_array_set_size(graph->order, 0);
    for (guint id = 0; id < graph->nodes->len; id++) {
        Node *node = graph->nodes->pdata[id];
        node->unrounded = NULL;
        if (node->reader_count == 0)
            g_clear_pointer(&node->data, g_bytes_unref);
        else if (!is_placed[id])
            place(graph, node, is_placed, path);
    }
}
