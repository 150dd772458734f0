#include "quantize/network/batch_norm.h"

#include <math.h>

enum { SCALE, SHIFT, MEAN, VARIANCE, PARAMETER_COUNT };
#define DEFAULT_EPSILON 1e-5

static const Onnx__Node *only_reader(const Network *network, const char *name) {
    const Onnx__Node *reader = NULL;
    int count = g_strv_contains((const char **)network->outputs, name);
    g_autoptr(GPtrArray) reads = g_ptr_array_new();
    for (guint n = 0; n < network->order.nodes->len; n++) {
        const Onnx__Node *node = network->order.nodes->pdata[n];
        g_ptr_array_set_size(reads, 0);
        node_reads(network->branches, node, reads);
        for (guint i = 0; i < reads->len; i++) {
            reader = g_str_equal(reads->pdata[i], name) ? node : reader;
            count += g_str_equal(reads->pdata[i], name);
        }
    }
    return count == 1 ? reader : NULL;
}

static bool is_plain_norm(const Onnx__Node *node) {
    const Onnx__Attribute *training = node ? node_attribute(node, "training_mode") : NULL;
    return node && node_is(node, "BatchNormalization") && node->n_input == 1 + PARAMETER_COUNT &&
           node->n_output == 1 && !(training && training->i);
}

tn_status batch_norm_fold(Network *network, QuantLayer *layer, Error *err) {
    const Onnx__Node *norm = only_reader(network, layer->node->output[0]);
    if (!is_plain_norm(norm))
        return TN_OK;

    int64_t channels = layer->weights.shape.dims[0], size = shape_elements(&layer->weights.shape) / channels;
    const float *values[PARAMETER_COUNT];
    for (int p = 0; p < PARAMETER_COUNT; p++) {
        const Onnx__Tensor *stored = g_hash_table_lookup(network->constants, norm->input[1 + p]);
        Tensor tensor;
        if (!stored)
            return TN_OK;
        TRY(network_values(network, stored, &tensor, err));
        if (tensor.type != DTYPE_F32 || !shape_equal(&tensor.shape, &(Shape){1, {channels}}))
            return TN_OK;
        values[p] = tensor.data;
    }

    const Onnx__Attribute *epsilon = node_attribute(norm, "epsilon");
    float *weights = layer->weights.data, *bias = ARENA_NEW(network->arena, float, channels);
    for (int64_t c = 0; c < channels; c++) {
        double factor =
            values[SCALE][c] / sqrt(values[VARIANCE][c] + (epsilon ? epsilon->f : DEFAULT_EPSILON));
        bias[c] = (float)(((layer->bias ? layer->bias[c] : 0) - values[MEAN][c]) * factor + values[SHIFT][c]);
        for (int64_t e = c * size; e < (c + 1) * size; e++)
            weights[e] = (float)(weights[e] * factor);
    }
    layer->bias = bias;
    layer->norm = norm;
    return TN_OK;
}
