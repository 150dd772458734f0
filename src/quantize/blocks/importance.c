/* A norm leaves its channels at like sizes and then multiplies each by a gain. An error in a weight reaches
 * the output multiplied by that gain. */
#include "quantize/blocks/importance.h"

#include "base/integer.h"
#include "quantize/request/config.h"
#include "tensor/proto.h"

#include <math.h>

static const struct {
    const char *type;
    size_t gain_input;
} SCALERS[] = {
    {"LayerNormalization", 1},
    {"RMSNormalization", 1},
    {"SimplifiedLayerNormalization", 1},
    {"SkipLayerNormalization", 2},
    {"SkipSimplifiedLayerNormalization", 2},
    {"Mul", 0},
    {"Mul", 1},
};

/* These keep the channels, and exporters put a few of them between a norm and a layer. */
static const char *const PASSED[] = {"Cast", "Identity", "Reshape", "Slice", NULL};
enum { MAX_PASSED = 4 };

static const Onnx__Tensor *find_gains(const SourceGraph *graph, const char *data, int64_t columns) {
    const Onnx__Node *node = source_producer(graph, data);
    for (int p = 0; p < MAX_PASSED && node && node->n_input && g_strv_contains(PASSED, node->op_type); p++)
        node = source_producer(graph, data = node->input[0]);
    if (!node || !g_str_equal(node->output[0], data))
        return NULL;

    for (size_t s = 0; s < G_N_ELEMENTS(SCALERS); s++) {
        if (!g_str_equal(node->op_type, SCALERS[s].type) || SCALERS[s].gain_input >= node->n_input)
            continue;
        const StoredFloats *gains = source_floats(graph, node->input[SCALERS[s].gain_input]);
        if (gains && gains->tensor->n_dims == 1 && gains->tensor->dims[0] == columns)
            return gains->tensor;
    }
    return NULL;
}

tn_status importance_of_columns(const SourceModel *source, const SourceGraph *graph, const char *data,
                                int64_t columns, float **importance, Error *err) {
    const Onnx__Tensor *gains = find_gains(graph, data, columns);
    *importance = NULL;
    if (!gains)
        return TN_OK;
    DType type;
    ProtobufCBinaryData values;
    TRY(tensor_proto_type(gains->data_type, &type, err));
    TRY(source_values(source, gains, &values, err));

    double total = 0;
    for (int64_t k = 0; k < columns; k++)
        total += pow(dtype_load(type, values.data, k).real, 2);
    if (!isnormal(total))
        return TN_OK;

    *importance = ARENA_NEW(source->arena, float, round_up(columns, MAX_BLOCK_SIZE));
    for (int64_t k = 0; k < columns; k++)
        (*importance)[k] = (float)(pow(dtype_load(type, values.data, k).real, 2) / total);
    return TN_OK;
}
