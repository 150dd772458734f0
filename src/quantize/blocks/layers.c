#include "quantize/blocks/layers.h"

#include "base/integer.h"
#include "quantize/blocks/importance.h"
#include "quantize/network/network.h"
#include "tensor/proto.h"

/* A smaller layer saves next to nothing, and is often one that decides much, such as a router of experts. */
enum { MIN_SIDE = 16, MIN_WEIGHTS = 1024 };
enum { SLICE_OPSET = 10 /* from which its bounds are inputs */ };

typedef struct {
    const SourceModel *source;
    const QuantizeConfig *config;
    BlockLayers *found;
    GHashTable *known;      /* a WeightMatrix to the index of its SharedWeights */
    GHashTable *used_names; /* those of the config that a layer has */
} LayerSearch;

static bool is_listed(LayerSearch *search, const BlockLayer *layer, const char *const names[]) {
    bool is_found = false;
    for (; *names; names++) {
        if (g_str_equal(*names, layer->name) || g_str_equal(*names, layer->node->output[0])) {
            g_hash_table_add(search->used_names, (char *)*names);
            is_found = true;
        }
    }
    return is_found;
}

static bool has_bias(const Onnx__Node *node) {
    return node->n_input > 2 && *node->input[2];
}

static bool has_factor(const Onnx__Node *node, const char *name) {
    const Onnx__Attribute *factor = node_attribute(node, name);
    return factor && factor->f != 1;
}

static const char *reason_of_node(const Onnx__Node *node, const StoredFloats *floats) {
    if (!node_is(node, "MatMul") && !node_is(node, "Gemm") && !node_is(node, "Gather"))
        return "only MatMul, Gemm and Gather take weights in blocks";
    if (!floats)
        return "its weights are its first operand";
    if (floats->tensor->n_dims != 2)
        return "its weights are not one matrix";
    if (floats->type == DTYPE_F64 || floats->tensor->data_type == dtype_info(DTYPE_F64)->onnx_code)
        return "its weights are f64";
    if (node_integer(node, "axis", 0) % 2 != 0)
        return "it gathers columns";
    if (node_integer(node, "transA", 0) || has_factor(node, "alpha") ||
        (has_bias(node) && has_factor(node, "beta")))
        return "it has transA, alpha or beta";
    return NULL;
}

static const char *reason_of_matrix(const LayerSearch *search, const Onnx__Node *node,
                                    const WeightMatrix *matrix, int bits) {
    if (MIN(matrix->rows, matrix->columns) < MIN_SIDE || matrix->rows * matrix->columns < MIN_WEIGHTS)
        return "it is too small to gain";
    int block_size = search->config->blocks.block_size;
    int64_t row_bytes = ceil_div(matrix->columns, block_size) * (block_size * bits / 8 + sizeof(float));
    if (row_bytes >= matrix->columns * dtype_info(matrix->type)->bytes)
        return "its rows would be no smaller in whole blocks";

    if (!node_is(node, "Gather"))
        return NULL;
    if (matrix->columns % block_size != 0 && search->source->file.opset < SLICE_OPSET)
        return "its rows are not whole blocks, which needs opset 10";
    return matrix_is_smooth(matrix) ? "its rows change smoothly, as in a table of positions" : NULL;
}

static tn_status view_matrix(const SourceModel *source, const Onnx__Node *node, const StoredFloats *floats,
                             WeightMatrix *matrix, Error *err) {
    ProtobufCBinaryData values;
    TRY(source_values(source, floats->tensor, &values, err));
    bool reads_rows = node_is(node, "Gather") || node_integer(node, "transB", 0);
    bool is_column_major = reads_rows == floats->is_transposed;
    *matrix = (WeightMatrix){.data = values.data,
                             .is_mapped = tensor_proto_is_external(floats->tensor),
                             .is_column_major = is_column_major,
                             .rows = floats->tensor->dims[is_column_major],
                             .columns = floats->tensor->dims[!is_column_major]};
    return tensor_proto_type(floats->tensor->data_type, &matrix->type, err);
}

static SharedWeights *share(LayerSearch *search, const WeightMatrix *matrix, BlockLayer *layer) {
    GArray *all = search->found->weights;
    const int *known = g_hash_table_lookup(search->known, matrix);
    layer->weights = known ? *known : (int)all->len;
    if (!known) {
        Arena *arena = search->source->arena;
        g_hash_table_insert(search->known, arena_copy(arena, matrix, sizeof *matrix),
                            arena_copy(arena, &layer->weights, sizeof layer->weights));
        g_array_append_vals(all, &(SharedWeights){*matrix, .scale_type = DTYPE_F32}, 1);
    }
    return &g_array_index(all, SharedWeights, layer->weights);
}

static tn_status settle_layer(LayerSearch *search, const SourceGraph *graph, const StoredFloats *floats,
                              BlockLayer *layer, Error *err) {
    const Onnx__Node *node = layer->node;
    int bits = is_listed(search, layer, search->config->kept_at_8_bits) ? 8 : search->config->blocks.bits;
    bool is_skipped = is_listed(search, layer, search->config->skipped);
    if ((layer->reason = is_skipped ? "it is in skip_quant_op_names" : reason_of_node(node, floats)))
        return TN_OK;
    WeightMatrix matrix;
    TRY(view_matrix(search->source, node, floats, &matrix, err));
    if ((layer->reason = reason_of_matrix(search, node, &matrix, bits)))
        return TN_OK;

    SharedWeights *weights = share(search, &matrix, layer);
    layer->type = floats->type;
    weights->bits = MAX(weights->bits, bits);
    weights->scale_type = layer->type == DTYPE_F16 ? DTYPE_F16 : weights->scale_type;
    if (node_is(node, "Gather") || weights->is_multiplied)
        return TN_OK;
    weights->is_multiplied = true;
    return importance_of_columns(search->source, graph, node->input[0], matrix.columns, &weights->importance,
                                 err);
}

static tn_status visit_node(LayerSearch *search, const SourceGraph *graph, const Onnx__Node *node,
                            Error *err) {
    if (node_is_quantised(node))
        search->found->quantised_operator = node->op_type;
    bool is_gather = node_is(node, "Gather");
    if (!(is_gather || node_is_contraction(node)) || node->n_input < 2)
        return TN_OK;
    const StoredFloats *floats = source_floats(graph, node->input[!is_gather]);
    if (!floats && (is_gather || !source_floats(graph, node->input[0])))
        return TN_OK;

    BlockLayer layer = {.node = node, .name = node->name && *node->name ? node->name : node->output[0]};
    TRY(settle_layer(search, graph, floats, &layer, err));
    g_array_append_val(search->found->layers, layer);
    return TN_OK;
}

static tn_status check_names(const LayerSearch *search, const char *key, const char *const names[],
                             Error *err) {
    for (; *names; names++) {
        if (g_hash_table_contains(search->used_names, *names))
            continue;
        error_format(err, "\"%s\" has \"%s\", which is no layer with stored weights", key, *names);
        return error_hint(err, "a node's name or its output's, as in the report of a run without that key");
    }
    return TN_OK;
}

static guint hash_matrix(const void *matrix) {
    return matrix_hash(matrix);
}

static gboolean are_equal_matrices(const void *a, const void *b) {
    return matrix_equal(a, b);
}

tn_status block_layers_find(const SourceModel *source, const QuantizeConfig *config, BlockLayers *found,
                            Error *err) {
    g_autoptr(GHashTable) known = g_hash_table_new(hash_matrix, are_equal_matrices);
    g_autoptr(GHashTable) used_names = g_hash_table_new(g_str_hash, g_str_equal);
    LayerSearch search = {source, config, found, known, used_names};
    found->layers = g_array_new(FALSE, FALSE, sizeof(BlockLayer));
    found->weights = g_array_new(FALSE, FALSE, sizeof(SharedWeights));

    for (guint g = 0; g < source->graphs->len; g++) {
        const SourceGraph *graph = source->graphs->pdata[g];
        for (guint n = 0; !graph->is_in_function && n < graph->order.nodes->len; n++)
            TRY(visit_node(&search, graph, graph->order.nodes->pdata[n], err));
    }
    TRY(check_names(&search, "skip_quant_op_names", config->skipped, err));
    return check_names(&search, "eight_bit_op_names", config->kept_at_8_bits, err);
}

void block_layers_clear(BlockLayers *found) {
    g_clear_pointer(&found->layers, g_array_unref);
    g_clear_pointer(&found->weights, g_array_unref);
}
