#include "onnx/format/branches.h"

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
