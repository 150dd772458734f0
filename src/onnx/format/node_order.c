#include "onnx/format/node_order.h"

typedef struct {
    Onnx__Graph *graph; /* null if it is damaged or too deep */
    GPtrArray *reads;   /* the names that it takes from outside */
} Branch;

struct Branches {
    GHashTable *of_attribute;
    int depth;
};

static void branch_free(void *item) {
    Branch *branch = item;
    if (branch->graph)
        onnx__graph__free_unpacked(branch->graph, NULL);
    g_ptr_array_unref(branch->reads);
    g_free(branch);
}

Branches *branches_new(void) {
    Branches *branches = g_new0(Branches, 1);
    branches->of_attribute = g_hash_table_new_full(NULL, NULL, NULL, branch_free);
    return branches;
}

void branches_free(Branches *branches) {
    g_hash_table_unref(branches->of_attribute);
    g_free(branches);
}

static void find_outer_reads(Branches *branches, const Onnx__Graph *graph, GPtrArray *outer) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    for (size_t i = 0; i < graph->n_input; i++)
        g_hash_table_add(seen, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (graph->initializer[i]->name)
            g_hash_table_add(seen, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            g_hash_table_add(seen, graph->node[i]->output[k]);
        node_reads(branches, graph->node[i], reads);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        g_ptr_array_add(reads, graph->output[i]->name);
    for (guint i = 0; i < reads->len; i++)
        if (g_hash_table_add(seen, reads->pdata[i]))
            g_ptr_array_add(outer, reads->pdata[i]);
}

static const Branch *open_branch(Branches *branches, const Onnx__Attribute *attribute) {
    Branch *branch = g_hash_table_lookup(branches->of_attribute, attribute);
    if (branch || !attribute->has_g)
        return branch;
    branch = g_new(Branch, 1);
    *branch = (Branch){.reads = g_ptr_array_new()};
    if (branches->depth < MAX_BRANCH_DEPTH)
        branch->graph = onnx__graph__unpack(NULL, attribute->g.len, attribute->g.data);
    g_hash_table_insert(branches->of_attribute, (void *)attribute, branch);
    branches->depth++;
    if (branch->graph)
        find_outer_reads(branches, branch->graph, branch->reads);
    branches->depth--;
    return branch;
}

const Onnx__Graph *branches_find(Branches *branches, const Onnx__Attribute *attribute) {
    const Branch *branch = g_hash_table_lookup(branches->of_attribute, attribute);
    return branch ? branch->graph : NULL;
}

void node_reads(Branches *branches, const Onnx__Node *node, GPtrArray *names) {
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            g_ptr_array_add(names, node->input[i]);
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Branch *branch = open_branch(branches, node->attribute[a]);
        for (guint i = 0; branch && i < branch->reads->len; i++)
            g_ptr_array_add(names, branch->reads->pdata[i]);
    }
}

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
