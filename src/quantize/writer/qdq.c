/* Only what a layer reads is quantised. Its activation and what else follows it stay float nodes, which the
 * compiler runs on the sums while they are in registers, so a value is rounded once between two layers. */
#include "quantize/writer/qdq.h"

#include "quantize/writer/opset.h"

#include <math.h>

typedef struct {
    OnnxWriter writer;
    const char *switches;  /* or null */
    GHashTable *quantised; /* an Activation to the name of its dequantised values */
    GHashTable *shortcuts; /* a tensor's name to that of what a residual sum reads in its place */
    GHashTable *folded;    /* the batch norms that their layers have replaced */
} Rewrite;

static const char *balanced(OnnxWriter *writer, const Activation *input) {
    if (!input->factors)
        return input->name;
    Tensor factors = {DTYPE_F32, {.rank = input->axis < 0 ? 1 : input->rank - input->axis}, input->factors};
    for (int d = 0; d < factors.shape.rank; d++)
        factors.shape.dims[d] = d ? 1 : input->channel_count;
    return WRITER_APPLY(writer, "Mul", input->name, writer_constant(writer, &factors))->output[0];
}

static const char *quantised_data(Rewrite *rewrite, const Activation *input) {
    OnnxWriter *writer = &rewrite->writer;
    char *name = g_hash_table_lookup(rewrite->quantised, input);
    if (name)
        return name;

    int steps = writer->network->config->data_steps;
    float step = (float)((input->high - input->low) / steps);
    step = isnormal(step) ? step : 1;
    long zero_point = MIN(lround(-input->low / step), steps);
    const char *scale = writer_number(writer, DTYPE_F32, (Scalar){.real = step});
    const char *zero = writer_number(writer, DTYPE_U8, (Scalar){.integer = zero_point});

    const char *values = balanced(writer, input);
    if (steps < DATA_STEPS) { /* QuantizeLinear itself saturates only at the ends of its type */
        Scalar top = {.real = (double)(steps - zero_point) * step};
        values = WRITER_APPLY(writer, "Min", values, writer_number(writer, DTYPE_F32, top))->output[0];
    }
    const char *integers = WRITER_APPLY(writer, "QuantizeLinear", values, scale, zero)->output[0];
    name = WRITER_APPLY(writer, "DequantizeLinear", integers, scale, zero)->output[0];
    g_hash_table_insert(rewrite->quantised, (void *)input, name);
    return name;
}

static Onnx__Node *add_quantised(Rewrite *rewrite, const QuantLayer *layer) {
    OnnxWriter *writer = &rewrite->writer;
    Shape channels = {1, {layer->weights.shape.dims[layer->output_axis]}};
    const char *data = quantised_data(rewrite, layer->input);
    const char *integers =
        writer_constant(writer, &(Tensor){DTYPE_I8, layer->weights.shape, layer->integers});
    const char *scales = writer_constant(writer, &(Tensor){DTYPE_F32, channels, layer->scales});
    const char *zeros = writer_constant(
        writer, &(Tensor){DTYPE_I8, channels, ARENA_NEW(writer->arena, int8_t, channels.dims[0])});
    Onnx__Node *weights = WRITER_APPLY(writer, "DequantizeLinear", integers, scales, zeros);
    writer_set_integer(writer, weights, "axis", layer->output_axis);
    Onnx__Node *node = writer_copy(writer, layer->node);
    writer_set_input(writer, node, 0, data);
    writer_set_input(writer, node, 1, weights->output[0]);
    if (layer->bias)
        writer_set_input(writer, node, 2,
                         writer_constant(writer, &(Tensor){DTYPE_F32, channels, (void *)layer->bias}));
    return node;
}

static void add_layer(Rewrite *rewrite, const QuantLayer *layer, int position) {
    OnnxWriter *writer = &rewrite->writer;
    Onnx__Node *quantised = add_quantised(rewrite, layer);
    char *shortcut = quantised->input[0];
    char *result = quantised->output[0] = (layer->norm ? layer->norm : layer->node)->output[0];
    if (layer->norm)
        g_hash_table_add(rewrite->folded, (void *)layer->norm);

    if (rewrite->switches) {
        const char *index = writer_number(writer, DTYPE_I64, (Scalar){.integer = position});
        const char *is_on = WRITER_APPLY(writer, "Gather", rewrite->switches, index)->output[0];
        Onnx__Node *last = writer_copy(writer, layer->node);
        if (layer->norm)
            last = opset_copy(writer, layer->norm);
        last->output[0] = writer_name(writer);
        quantised->output[0] = writer_name(writer);
        WRITER_APPLY(writer, "Where", is_on, quantised->output[0], last->output[0])->output[0] = result;
        shortcut = WRITER_APPLY(writer, "Where", is_on, shortcut, layer->input->name)->output[0];
    }

    /* A residual connection around a convolution reads the same 8-bit tensor, or both forms would go through
     * memory. A transformer's residual stream needs more precision, and stays in float. */
    if (node_is(layer->node, "Conv") && !layer->input->factors &&
        !g_hash_table_contains(rewrite->shortcuts, layer->input->name))
        g_hash_table_insert(rewrite->shortcuts, (char *)layer->input->name, shortcut);
}

static void add_other(Rewrite *rewrite, const Onnx__Node *node) {
    Onnx__Node *copy = opset_copy(&rewrite->writer, node);
    for (size_t i = 0; node_is(node, "Add") && i < node->n_input; i++) {
        const char *shortcut = g_hash_table_lookup(rewrite->shortcuts, node->input[i]);
        if (shortcut)
            writer_set_input(&rewrite->writer, copy, i, shortcut);
    }
}

static tn_status write_model(const Network *network, bool is_switched, GBytes **file, Error *err) {
    g_autoptr(GHashTable) quantised = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) shortcuts = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) folded = g_hash_table_new(NULL, NULL);
    Rewrite rewrite = {writer_start(network), NULL, quantised, shortcuts, folded};
    if (is_switched)
        rewrite.switches = writer_input(&rewrite.writer, DTYPE_BOOL, network->layers->len);

    for (guint n = 0, next = 0; n < network->order.nodes->len; n++) {
        const Onnx__Node *node = network->order.nodes->pdata[n];
        const QuantLayer *layer = next < network->layers->len ? network->layers->pdata[next] : NULL;
        bool is_layer = layer && layer->node == node;
        if (is_layer && !layer->reason)
            add_layer(&rewrite, layer, (int)next);
        else if (!g_hash_table_contains(folded, node))
            add_other(&rewrite, node);
        next += is_layer;
    }

    tn_status status = writer_finish(&rewrite.writer, MAX(network->file.opset, PER_CHANNEL_OPSET), file, err);
    writer_clear(&rewrite.writer);
    return status;
}

tn_status qdq_write(const Network *network, GBytes **file, Error *err) {
    return write_model(network, false, file, err);
}

tn_status qdq_write_switched(const Network *network, GBytes **file, Error *err) {
    return write_model(network, true, file, err);
}
