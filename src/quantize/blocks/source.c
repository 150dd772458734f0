#include "quantize/blocks/source.h"

#include "base/integer.h"
#include "onnx/format/functions.h"
#include "quantize/network/network.h"
#include "tensor/proto.h"

#include <sys/mman.h>
#include <unistd.h>

static tn_status count_bytes(const Onnx__Tensor *tensor, size_t *bytes, Error *err) {
    /* By ONNX's code, for the types that tuned lacks. Their tensors are only copied. */
    static const int BITS[] = {[14] = 64, [15] = 128, [17] = 8, [18] = 8, [19] = 8, [20] = 8, [21] = 4,
                               [22] = 4,  [23] = 4,   [24] = 8, [25] = 2, [26] = 2, [27] = 6, [28] = 6};
    int bits = (size_t)tensor->data_type < G_N_ELEMENTS(BITS) ? BITS[tensor->data_type] : 0;
    Onnx__Tensor known = *tensor;
    known.data_type = bits ? dtype_info(DTYPE_U8)->onnx_code : tensor->data_type;

    DType type;
    Shape shape;
    TRY(tensor_proto_describe(&known, &type, &shape, err));
    *bytes = bits ? (size_t)ceil_div(shape_elements(&shape) * bits, 8) : shape_bytes(&shape, type);
    return TN_OK;
}

static tn_status read_values(const SourceModel *source, const Onnx__Tensor *tensor, GBytes **values,
                             Error *err) {
    size_t bytes;
    TRY(count_bytes(tensor, &bytes, err));
    if (tensor_proto_is_external(tensor))
        return external_read(source->file.external, tensor, bytes, 1, values, err);
    if (tensor->raw_data.len == 0) {
        DType type;
        Shape shape;
        TRY(tensor_proto_describe(tensor, &type, &shape, err));
        return tensor_proto_take_data((Onnx__Tensor[]){*tensor}, type, &shape, values, err);
    }

    if (tensor->raw_data.len != bytes)
        return error_set(err, "it holds %zu bytes, and its shape needs %zu", tensor->raw_data.len, bytes);
    *values = g_bytes_new_static(tensor->raw_data.data, bytes);
    return TN_OK;
}

tn_status source_values(const SourceModel *source, const Onnx__Tensor *tensor, ProtobufCBinaryData *values,
                        Error *err) {
    GBytes *bytes = g_hash_table_lookup(source->file.values, tensor);
    if (!bytes && read_values(source, tensor, &bytes, err) != TN_OK)
        return error_context(err, "tensor \"%s\"", tensor->name ? tensor->name : "");
    if (!g_hash_table_contains(source->file.values, tensor))
        g_hash_table_insert(source->file.values, (void *)tensor, bytes);
    values->data = (uint8_t *)g_bytes_get_data(bytes, &values->len);
    return TN_OK;
}

void mapped_values_release(ProtobufCBinaryData values) {
    size_t into_page = (uintptr_t)values.data % (size_t)sysconf(_SC_PAGESIZE);
    if (values.len)
        (void)madvise(values.data - into_page, values.len + into_page, MADV_DONTNEED);
}

const SourceGraph *source_graph_defining(const SourceGraph *graph, const char *name) {
    while (graph && !g_hash_table_contains(graph->defined, name))
        graph = graph->outer;
    return graph;
}

const StoredFloats *source_floats(const SourceGraph *graph, const char *name) {
    graph = source_graph_defining(graph, name);
    return graph ? g_hash_table_lookup(graph->defined, name) : NULL;
}

const Onnx__Node *source_producer(const SourceGraph *graph, const char *name) {
    graph = source_graph_defining(graph, name);
    Onnx__Node **place = graph ? g_hash_table_lookup(graph->order.producers, name) : NULL;
    return place ? *place : NULL;
}

static bool is_float_code(int64_t code, DType *type) {
    return code == (int)code && dtype_from_onnx((int)code, type) && dtype_info(*type)->is_float;
}

static StoredFloats *floats_of_tensor(Arena *arena, const Onnx__Tensor *tensor) {
    StoredFloats floats = {.tensor = tensor};
    return tensor && is_float_code(tensor->data_type, &floats.type)
               ? arena_copy(arena, &floats, sizeof floats)
               : NULL;
}

static StoredFloats *floats_of_node(Arena *arena, const SourceGraph *graph, const Onnx__Node *node) {
    const Onnx__Attribute *value = node_attribute(node, "value"), *order = node_attribute(node, "perm");
    if (node_is(node, "Constant"))
        return floats_of_tensor(arena, value ? value->t : NULL);
    const StoredFloats *input = node->n_input == 1 ? source_floats(graph, node->input[0]) : NULL;
    if (!input)
        return NULL;

    StoredFloats floats = *input;
    bool is_kept = node_is(node, "Identity") ||
                   (node_is(node, "Cast") && is_float_code(node_integer(node, "to", 0), &floats.type));
    if (node_is(node, "Transpose") && floats.tensor->n_dims == 2 && (!order || order->n_ints == 2)) {
        floats.is_transposed ^= !order || order->ints[0] != 0;
        is_kept = true;
    }
    return is_kept ? arena_copy(arena, &floats, sizeof floats) : NULL;
}

static void define(SourceModel *source, SourceGraph *graph, char *name, StoredFloats *floats) {
    if (!name || !*name)
        return;
    g_hash_table_insert(graph->defined, name, floats);
    g_hash_table_add(source->names, name);
}

static tn_status open_if_external(const SourceModel *source, const Onnx__Tensor *tensor, Error *err) {
    if (!tensor || !tensor_proto_is_external(tensor))
        return TN_OK;
    return source_values(source, tensor, &(ProtobufCBinaryData){0}, err);
}

static SourceGraph *add_graph(SourceModel *source, const Onnx__Graph *proto, SourceGraph *outer,
                              const void *owner) {
    SourceGraph *graph = ARENA_NEW(source->arena, SourceGraph, 1);
    *graph =
        (SourceGraph){proto, outer, outer && outer->is_in_function, onnx_output_names(source->arena, proto),
                      .defined = g_hash_table_new(g_str_hash, g_str_equal)};
    g_ptr_array_add(source->graphs, graph);
    g_hash_table_insert(source->inner, (void *)owner, graph);
    return graph;
}

/* Adds the graphs inside the node to those that are still to be read. */
static tn_status read_node(SourceModel *source, SourceGraph *graph, const Onnx__Node *node, Error *err) {
    for (size_t o = 0; o < node->n_output; o++)
        define(source, graph, node->output[o], o == 0 ? floats_of_node(source->arena, graph, node) : NULL);

    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__Attribute *attribute = node->attribute[a];
        const Onnx__Graph *inner = branches_find(source->file.branches, attribute);
        TRY(open_if_external(source, attribute->t, err));
        if (inner)
            add_graph(source, inner, graph, attribute);
        else if (attribute->has_g)
            return error_set(err, "a graph inside a %s is damaged, or nested more than %d deep",
                             node->op_type, MAX_BRANCH_DEPTH);
    }
    return TN_OK;
}

/* An initializer of the main graph counts as stored even if it is listed as an input, as in older files. */
static tn_status read_graph(SourceModel *source, SourceGraph *graph, Error *err) {
    const Onnx__Graph *proto = graph->proto;
    TRY(node_order(source->file.branches, proto, graph->outputs, &graph->order, err));
    for (size_t i = 0; i < proto->n_initializer; i++) {
        Onnx__Tensor *tensor = proto->initializer[i];
        define(source, graph, tensor->name, floats_of_tensor(source->arena, tensor));
        if (tensor->name && g_hash_table_contains(graph->order.needed, tensor->name))
            TRY(open_if_external(source, tensor, err));
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__Tensor *values = proto->sparse_initializer[i]->values;
        if (values && tensor_proto_is_external(values))
            return error_set(err, "a sparse tensor has external data, which is not supported");
        define(source, graph, values ? values->name : NULL, NULL);
    }
    for (size_t i = 0; i < proto->n_input; i++)
        if (graph->outer || !g_hash_table_contains(graph->defined, proto->input[i]->name))
            define(source, graph, proto->input[i]->name, NULL);

    for (guint n = 0; n < graph->order.nodes->len; n++)
        TRY(read_node(source, graph, graph->order.nodes->pdata[n], err));
    return TN_OK;
}

static void add_function(SourceModel *source, const Onnx__Function *function) {
    Onnx__Graph body = function_body(function);
    SourceGraph *graph = add_graph(source, arena_copy(source->arena, &body, sizeof body), NULL, function);
    graph->is_in_function = true;
    graph->outputs = ARENA_NEW(source->arena, char *, function->n_output + 1);
    for (size_t o = 0; o < function->n_output; o++)
        graph->outputs[o] = function->output[o];
}

tn_status source_open(Arena *arena, const char *path, SourceModel *source, Error *err) {
    *source = (SourceModel){.arena = arena,
                            .graphs = g_ptr_array_new(),
                            .inner = g_hash_table_new(NULL, NULL),
                            .names = g_hash_table_new(g_str_hash, g_str_equal)};
    TRY(onnx_file_open(path, &source->file, err));
    const Onnx__Model *model = source->file.proto;
    add_graph(source, model->graph, NULL, model);
    for (size_t f = 0; f < model->n_functions; f++)
        add_function(source, model->functions[f]);

    for (guint g = 0; g < source->graphs->len; g++)
        if (read_graph(source, source->graphs->pdata[g], err) != TN_OK)
            return error_context(err, "%s", path);
    return TN_OK;
}

void source_clear(SourceModel *source) {
    for (guint g = 0; source->graphs && g < source->graphs->len; g++) {
        SourceGraph *graph = source->graphs->pdata[g];
        node_order_clear(&graph->order);
        g_hash_table_unref(graph->defined);
    }
    g_clear_pointer(&source->graphs, g_ptr_array_unref);
    g_clear_pointer(&source->inner, g_hash_table_unref);
    g_clear_pointer(&source->names, g_hash_table_unref);
    onnx_file_close(&source->file);
}
