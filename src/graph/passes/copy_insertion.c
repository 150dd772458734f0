/* Inserts copies to undo two kinds of sharing that earlier passes may create: one padding stage for several
 * windows, and one node's memory for several of the model's arguments. */
#include "graph/access.h"
#include "graph/operation.h"
#include "graph/passes/passes.h"

/* A padding stage with several readers could be fused into none of them. It would become a task of its own,
 * and its result would go through memory. */
static void unshare_padding(Graph *graph, Node *reader) {
    for (int i = 0; i < reader->input_count; i++) {
        Node *padding = reader->inputs[i];
        if (!padding->stage.is_padding)
            continue;
        graph->origin = reader->origin;
        graph->label = padding->label;
        const Node *own = graph_append(graph, &padding->shape, padding->stage);
        graph_set_body(graph, reader, graph_redirect(graph, reader->stage.body, padding, own));
    }
}

static int shape_epoch(const Graph *graph, const SymShape *shape) {
    int epoch = 0;
    for (int d = 0; d < shape->rank; d++) {
        int own = graph_size_epoch(graph, shape->dims[d]);
        epoch = MAX(epoch, own);
    }
    return epoch;
}

/* Each output is a separate buffer of the caller's, so it needs a stage or an operation that writes it, and
 * no other output. That must run after the output's shape is known, which a reshape may learn later. */
static void unshare_outputs(Graph *graph) {
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (guint i = (guint)graph->operand_count; i < graph->outputs->len; i++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        Node *storage = node_storage(output->node);
        bool is_early = shape_epoch(graph, &storage->shape) < shape_epoch(graph, &output->shape);
        bool is_written =
            storage->kind == NODE_STAGE ||
            (storage->operation && (!storage->may_grow || sym_shape_is_dynamic(&output->shape)));
        if (sym_shape_is_empty(&output->shape) ||
            (is_written && !is_early && g_hash_table_add(taken, storage)))
            continue;
        graph->origin = output->name;
        graph->label = "copy";
        storage = is_early ? graph_reshape(graph, storage, &output->shape) : storage;
        const TeExpr *body = access_broadcast(graph, storage, storage->shape.rank);
        output->node = graph_append(graph, &storage->shape, (Stage){.body = body});
    }
}

/* A stage writes a state's new rows into its memory. Nothing else may read them, since they may be moved. */
static void unshare_new_rows(Graph *graph, const Operation *write) {
    GraphOutput *rows = &g_array_index(graph->outputs, GraphOutput, write->first_operand);
    Node *storage = node_storage(rows->node);
    if (storage->kind == NODE_STAGE && storage->reader_count == 1 && rows->node->reader_count == 1)
        return;
    graph->origin = write->origin;
    graph->label = "cache";
    rows->node = graph_append(graph, &storage->shape,
                              (Stage){.body = access_broadcast(graph, storage, storage->shape.rank)});
}

void graph_insert_copies(Graph *graph) {
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->stage.reduce_count > 0)
            unshare_padding(graph, node);
    }
    unshare_outputs(graph);
    for (guint s = 0; s < graph->states->len; s++)
        if (g_array_index(graph->states, GraphState, s).write)
            unshare_new_rows(graph, g_array_index(graph->states, GraphState, s).write);
}
