#include "provider/dense_layers.h"

#include <string.h>

/* In the Gemm's name. A Gemm that the model's file has stays, since the records are for that. */
static const char HOSTS_MARK[] = "/MatMulAddFusion";

static const HostNode *producer_of(const HostGraph *graph, const HostValue *value, const char *type) {
    const HostNode *node = value->producer < 0 ? NULL : &graph->nodes[value->producer];
    return node && !*node->proto->domain && g_str_equal(node->proto->op_type, type) ? node : NULL;
}

static const Onnx__Shape *shape_of(const HostValue *value) {
    return value->proto->type ? value->proto->type->tensor_type->shape : NULL;
}

static bool is_plain_gemm(const HostNode *gemm) {
    for (size_t a = 0; a < gemm->proto->n_attribute; a++) {
        const Onnx__Attribute *attribute = gemm->proto->attribute[a];
        if (attribute->has_f ? attribute->f != 1 : attribute->i != 0)
            return false;
    }
    const Onnx__Shape *bias = gemm->reads.count == 3 ? shape_of(gemm->reads.items[2]) : NULL;
    return bias && bias->n_dim == 1 && strstr(gemm->proto->name, HOSTS_MARK);
}

static bool have_equal_dimension(const Onnx__Shape *a, size_t of_a, const Onnx__Shape *b, size_t of_b) {
    return a->dim[of_a]->has_dim_value && b->dim[of_b]->has_dim_value &&
           a->dim[of_a]->dim_value == b->dim[of_b]->dim_value;
}

/* Whether MatMul takes the first and the weights, and gives the last. */
static bool shapes_fit(const Onnx__Shape *input, const Onnx__Shape *weights, const Onnx__Shape *output) {
    if (!input || !weights || !output || input->n_dim < 2 || input->n_dim != output->n_dim ||
        weights->n_dim != 2)
        return false;
    size_t last = input->n_dim - 1;
    for (size_t d = 0; d < last; d++)
        if (!have_equal_dimension(input, d, output, d))
            return false;
    return have_equal_dimension(input, last, weights, 0) && have_equal_dimension(output, last, weights, 1);
}

static void count_reads(HostValues values, GHashTable *counts) {
    for (int v = 0; v < values.count; v++)
        g_hash_table_insert(
            counts, values.items[v],
            GINT_TO_POINTER(GPOINTER_TO_INT(g_hash_table_lookup(counts, values.items[v])) + 1));
}

static void set_node(Onnx__Node *node, const char *type, char *left, char *right) {
    node->op_type = (char *)type;
    node->input[0] = left;
    node->input[1] = right;
    node->n_input = 2;
    node->n_attribute = 0;
}

/* The first Reshape stays, for any other readers. */
static void restore_layer(const HostGraph *graph, const HostNode *last, GHashTable *read_counts) {
    const HostValue *product = last->reads.items[0];
    const HostNode *gemm = producer_of(graph, product, "Gemm");
    const HostNode *first =
        gemm && is_plain_gemm(gemm) ? producer_of(graph, gemm->reads.items[0], "Reshape") : NULL;
    if (!first || GPOINTER_TO_INT(g_hash_table_lookup(read_counts, product)) != 1 ||
        !shapes_fit(shape_of(first->reads.items[0]), shape_of(gemm->reads.items[1]),
                    shape_of(last->writes.items[0])))
        return;

    set_node(last->proto, "Add", product->proto->name, gemm->proto->input[2]);
    set_node(gemm->proto, "MatMul", first->reads.items[0]->proto->name, gemm->proto->input[1]);
}

void dense_layers_restore(const Part *part) {
    const HostGraph *graph = part->graph;
    g_autoptr(GHashTable) read_counts = g_hash_table_new(NULL, NULL);
    count_reads(part->outputs, read_counts);
    for (int n = 0; n < graph->node_count; n++)
        count_reads(graph->nodes[n].reads, read_counts);

    for (const HostNode *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->reads.count == 2 && node->writes.count == 1 &&
            producer_of(graph, node->writes.items[0], "Reshape"))
            restore_layer(graph, node, read_counts);
}
