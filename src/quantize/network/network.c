#include "quantize/network/network.h"

#include "quantize/network/batch_norm.h"
#include "tensor/proto.h"

#include <math.h>

/* Other operators that sum products. They are reported, and stay as they are. */
static const char *const OTHER_CONTRACTIONS[] = {
    "Attention",     "ConvTranspose", "DeformConv",      "Einsum", "GRU",
    "GroupedMatMul", "LSTM",          "LinearAttention", "RNN",    NULL};
static const char *const QUANTISED[] = {
    "ConvInteger", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger",
    "QLinearConv", "QLinearMatMul",    "QuantizeLinear",        NULL};

const Onnx__Attribute *node_attribute(const Onnx__Node *node, const char *name) {
    for (size_t a = 0; a < node->n_attribute; a++)
        if (g_strcmp0(node->attribute[a]->name, name) == 0)
            return node->attribute[a];
    return NULL;
}

bool node_is(const Onnx__Node *node, const char *type) {
    return onnx_domain_is_standard(node->domain) && g_str_equal(node->op_type, type);
}

bool node_is_contraction(const Onnx__Node *node) {
    return node_is(node, "Conv") || node_is(node, "Gemm") || node_is(node, "MatMul") ||
           (onnx_domain_is_standard(node->domain) && g_strv_contains(OTHER_CONTRACTIONS, node->op_type));
}

bool node_is_quantised(const Onnx__Node *node) {
    if (g_str_equal(node->domain, "com.microsoft"))
        return g_str_equal(node->op_type, "MatMulNBits") ||
               g_str_equal(node->op_type, "GatherBlockQuantized");
    return onnx_domain_is_standard(node->domain) && g_strv_contains(QUANTISED, node->op_type);
}

int64_t node_integer(const Onnx__Node *node, const char *name, int64_t otherwise) {
    const Onnx__Attribute *attribute = node_attribute(node, name);
    return attribute ? attribute->i : otherwise;
}

tn_status network_values(const Network *network, const Onnx__Tensor *proto, Tensor *tensor, Error *err) {
    TRY(tensor_proto_describe(proto, &tensor->type, &tensor->shape, err));
    size_t bytes = shape_bytes(&tensor->shape, tensor->type);
    g_autoptr(GBytes) values = NULL;
    Onnx__Tensor copy = *proto;
    if (tensor_proto_is_external(proto))
        TRY(external_read(network->file.external, proto, bytes, 1, &values, err));
    else if (proto->raw_data.len == 0)
        TRY(tensor_proto_take_data(&copy, tensor->type, &tensor->shape, &values, err));
    else if (proto->raw_data.len != bytes)
        return error_set(err, "a tensor holds %zu bytes, and its shape needs %zu", proto->raw_data.len,
                         bytes);
    tensor->data =
        arena_copy(network->arena, values ? g_bytes_get_data(values, NULL) : proto->raw_data.data, bytes);
    return TN_OK;
}

/* With those inside branches, which ONNX forbids to repeat a name from around them. */
static void index_names(Network *network, const Onnx__Graph *graph) {
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (graph->initializer[i]->name)
            g_hash_table_add(network->names, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_input; i++)
        g_hash_table_add(network->names, graph->input[i]->name);
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__Node *node = graph->node[n];
        for (size_t i = 0; i < node->n_output; i++)
            g_hash_table_add(network->names, node->output[i]);
        for (size_t a = 0; a < node->n_attribute; a++) {
            const Onnx__Graph *branch = branches_find(network->branches, node->attribute[a]);
            if (branch)
                index_names(network, branch);
        }
    }
}

static void index_constants(Network *network, const Onnx__Graph *graph) {
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (graph->initializer[i]->name)
            g_hash_table_insert(network->constants, graph->initializer[i]->name, graph->initializer[i]);
    for (guint n = 0; n < network->order.nodes->len; n++) {
        const Onnx__Node *node = network->order.nodes->pdata[n];
        const Onnx__Attribute *value = node_is(node, "Constant") ? node_attribute(node, "value") : NULL;
        Onnx__Tensor *tensor = value ? value->t : NULL;
        if (node_is(node, "Identity") && node->n_input == 1)
            tensor = g_hash_table_lookup(network->constants, node->input[0]);
        if (tensor)
            g_hash_table_insert(network->constants, node->output[0], tensor);
    }
}

static Activation *activation_of(Network *network, const char *name, int axis) {
    for (guint a = 0; a < network->activations->len; a++) {
        Activation *known = network->activations->pdata[a];
        if (g_str_equal(known->name, name) && known->axis == axis)
            return known;
    }
    Activation *activation =
        arena_copy(network->arena, &(Activation){.name = name, .axis = axis}, sizeof(Activation));
    g_ptr_array_add(network->activations, activation);
    return activation;
}

static bool is_finite(const Tensor *tensor) {
    for (int64_t e = shape_elements(&tensor->shape) - 1; e >= 0; e--)
        if (!isfinite(((const float *)tensor->data)[e]))
            return false;
    return true;
}

/* Sets the weights and the bias, or else the reason. */
static tn_status read_weights(Network *network, QuantLayer *layer, Error *err) {
    const Onnx__Node *node = layer->node;
    bool is_convolution = node_is(node, "Conv"),
         has_bias = is_convolution && node->n_input > 2 && *node->input[2];
    const Onnx__Tensor *weights = g_hash_table_lookup(network->constants, node->input[1]);
    const Onnx__Tensor *bias = has_bias ? g_hash_table_lookup(network->constants, node->input[2]) : NULL;
    if (!weights || (has_bias && !bias)) {
        layer->reason =
            weights ? "its bias is computed" : "its second operand is computed, and no stored weights";
        return TN_OK;
    }

    Tensor values = {0};
    TRY(network_values(network, weights, &layer->weights, err));
    if (bias)
        TRY(network_values(network, bias, &values, err));
    layer->bias = values.data;

    if (layer->weights.type != DTYPE_F32)
        layer->reason =
            arena_printf(network->arena, "its weights are %s", dtype_info(layer->weights.type)->name);
    else if (!is_convolution && layer->weights.shape.rank != 2)
        layer->reason = "its weights are not one matrix";
    else if (is_convolution && shape_elements(&layer->weights.shape) > 0)
        TRY(batch_norm_fold(network, layer, err));
    if (!layer->reason && (shape_elements(&layer->weights.shape) == 0 || !is_finite(&layer->weights)))
        layer->reason = "its weights are empty, or not finite";
    return TN_OK;
}

static bool is_named(const QuantLayer *layer, const char *name) {
    return g_str_equal(layer->name, name) || g_str_equal(layer->node->output[0], name);
}

static tn_status add_layer(Network *network, const Onnx__Node *node, const char *const skipped[],
                           Error *err) {
    QuantLayer *layer = ARENA_NEW(network->arena, QuantLayer, 1);
    *layer = (QuantLayer){node, node->name && *node->name ? node->name : node->output[0], .error = NAN};
    g_ptr_array_add(network->layers, layer);

    for (; *skipped; skipped++)
        if (is_named(layer, *skipped))
            layer->reason = "it is in skip_quant_op_names";
    if (!layer->reason && g_strv_contains(OTHER_CONTRACTIONS, node->op_type))
        layer->reason = "the quantiser takes only Conv, Gemm and MatMul";
    if (!layer->reason && read_weights(network, layer, err) != TN_OK)
        return error_context(err, "node \"%s\"", layer->name);
    if (layer->reason)
        return TN_OK;

    bool is_convolution = node_is(node, "Conv");
    layer->output_axis = !is_convolution && !node_integer(node, "transB", 0);
    layer->groups = node_integer(node, "group", 1);
    layer->input = activation_of(network, node->input[0],
                                 is_convolution                    ? 1
                                 : node_integer(node, "transA", 0) ? 0
                                                                   : -1);
    return TN_OK;
}

static tn_status check_skipped(const Network *network, const char *const skipped[], Error *err) {
    for (; *skipped; skipped++) {
        bool is_known = false;
        for (guint l = 0; l < network->layers->len; l++)
            is_known |= is_named(network->layers->pdata[l], *skipped);
        if (is_known)
            continue;
        error_format(
            err, "\"skip_quant_op_names\" has \"%s\", which is no convolution or matrix product of the model",
            *skipped);
        return error_hint(err, "a node's name or its output's, as in the report of a run without that key");
    }
    return TN_OK;
}

static tn_status find_layers(Network *network, const char *const skipped[], Error *err) {
    for (guint n = 0; n < network->order.nodes->len; n++) {
        const Onnx__Node *node = network->order.nodes->pdata[n];
        if (node_is_quantised(node)) {
            error_format(err, "it is quantised already: it has a %s", node->op_type);
            return error_hint(err, "tune it as it is, or quantise the float model");
        }
        if (node_is_contraction(node) && node->n_input > 1)
            TRY(add_layer(network, node, skipped, err));
    }
    return check_skipped(network, skipped, err);
}

tn_status network_open(Arena *arena, const char *path, const QuantizeConfig *config, Network *network,
                       Error *err) {
    *network = (Network){.arena = arena,
                         .config = config,
                         .branches = branches_new(),
                         .constants = g_hash_table_new(g_str_hash, g_str_equal),
                         .names = g_hash_table_new(g_str_hash, g_str_equal),
                         .results = g_hash_table_new(g_str_hash, g_str_equal),
                         .layers = g_ptr_array_new(),
                         .activations = g_ptr_array_new()};
    TRY(onnx_file_open(path, &network->file, err));
    const Onnx__Graph *graph = network->file.proto->graph;
    network->outputs = onnx_output_names(arena, graph);
    if (node_order(network->branches, graph, network->outputs, &network->order, err) != TN_OK)
        return error_context(err, "%s", path);
    index_names(network, graph);
    index_constants(network, graph);
    return find_layers(network, config->skipped, err) == TN_OK ? TN_OK : error_context(err, "%s", path);
}

void network_clear(Network *network) {
    node_order_clear(&network->order);
    g_clear_pointer(&network->branches, branches_free);
    g_clear_pointer(&network->constants, g_hash_table_unref);
    g_clear_pointer(&network->names, g_hash_table_unref);
    g_clear_pointer(&network->results, g_hash_table_unref);
    g_clear_pointer(&network->layers, g_ptr_array_unref);
    g_clear_pointer(&network->activations, g_ptr_array_unref);
    onnx_file_close(&network->file);
}
