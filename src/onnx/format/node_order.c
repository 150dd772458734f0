#include "onnx/format/node_order.h"

typedef enum { UNNEEDED, NEEDED, ENTERED, PLACED } OrderMark;

static void mark_needed(Branches *branches, const Onnx__Graph *graph, char *const wanted[], NodeOrder *order,
                        OrderMark marks[]) {
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    for (; *wanted; wanted++)
        g_ptr_array_add(pending, *wanted);
    while (pending->len) {
        char *name = g_ptr_array_steal_index(pending, pending->len - 1);
        g_hash_table_add(order->needed, name);
        Onnx__Node **producer = g_hash_table_lookup(order->producers, name);
        if (!producer || marks[producer - graph->node] == NEEDED)
            continue;
        marks[producer - graph->node] = NEEDED;
        node_reads(branches, *producer, pending);
    }
}

/* Depth first, without recursion. The entered nodes are those on the path from the root. */
static tn_status place(Branches *branches, const Onnx__Graph *graph, Onnx__Node **root, NodeOrder *order,
                       OrderMark marks[], Error *err) {
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    g_ptr_array_add(pending, root);
    while (pending->len) {
        Onnx__Node **node = pending->pdata[pending->len - 1];
        OrderMark *mark = &marks[node - graph->node];
        if (*mark != NEEDED) {
            if (*mark == ENTERED)
                g_ptr_array_add(order->nodes, *node);
            *mark = PLACED;
            g_ptr_array_set_size(pending, (int)pending->len - 1);
            continue;
        }
        *mark = ENTERED;
        g_ptr_array_set_size(reads, 0);
        node_reads(branches, *node, reads);
        for (guint i = reads->len; i-- > 0;) {
            Onnx__Node **producer = g_hash_table_lookup(order->producers, reads->pdata[i]);
            if (producer && marks[producer - graph->node] == ENTERED)
                return error_set(err, "the tensor \"%s\" depends on itself", (const char *)reads->pdata[i]);
            if (producer && marks[producer - graph->node] == NEEDED)
                g_ptr_array_add(pending, producer);
        }
    }
    return TN_OK;
}

tn_status node_order(Branches *branches, const Onnx__Graph *graph, char *const wanted[], NodeOrder *order,
                     Error *err) {
    *order = (NodeOrder){g_ptr_array_new(), g_hash_table_new(g_str_hash, g_str_equal),
                         g_hash_table_new(g_str_hash, g_str_equal)};
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t k = 0; k < graph->node[i]->n_output; k++) {
            char *name = graph->node[i]->output[k];
            if (*name && !g_hash_table_insert(order->producers, name, &graph->node[i]))
                return error_set(err, "two nodes give the tensor \"%s\"", name);
        }
    }
    g_autofree OrderMark *marks = g_new0(OrderMark, graph->n_node + 1);
    mark_needed(branches, graph, wanted, order, marks);
    for (size_t i = 0; i < graph->n_node; i++)
        if (marks[i] == NEEDED)
            TRY(place(branches, graph, &graph->node[i], order, marks, err));
    return TN_OK;
}

void node_order_clear(NodeOrder *order) {
    g_clear_pointer(&order->nodes, g_ptr_array_unref);
    g_clear_pointer(&order->needed, g_hash_table_unref);
    g_clear_pointer(&order->producers, g_hash_table_unref);
}
