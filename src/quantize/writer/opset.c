#include "quantize/writer/opset.h"

#include "onnx/operators/op.h"
#include "te/scalar.h"

enum { OLDEST_OPSET = 7 /* before it, broadcasting had other rules */ };

/* Attributes that later opsets take as inputs. */
static const struct {
    const char *type, *attribute;
    size_t input;
} MOVED[] = {
    {"Clip", "min", 1},       {"Clip", "max", 2},        {"Dropout", "ratio", 1}, {"Pad", "pads", 1},
    {"Pad", "value", 2},      {"ReduceSum", "axes", 1},  {"Slice", "starts", 1},  {"Slice", "ends", 2},
    {"Slice", "axes", 3},     {"Split", "split", 1},     {"Squeeze", "axes", 1},  {"TopK", "k", 1},
    {"Unsqueeze", "axes", 1}, {"Upsample", "scales", 1},
};

/* Before opset 13, these work on all dimensions from their axis on. */
static bool flattens(const Onnx__Node *node) {
    return node_is(node, "Softmax") || node_is(node, "LogSoftmax") || node_is(node, "Hardmax");
}

/* As inputs, their float attributes must have the type of their data. */
static bool has_typed_numbers(const Onnx__Node *node) {
    return (node_is(node, "Clip") || node_is(node, "Pad")) && node->n_attribute > 0;
}

static const char *obstacle_in(const Onnx__Node *node) {
    const Onnx__Attribute *mode = node_attribute(node, "coordinate_transformation_mode");
    for (size_t a = 0; a < node->n_attribute; a++)
        if (node->attribute[a]->has_g)
            return "a graph inside a node";
    return mode && g_strcmp0(mode->s, "tf_half_pixel_for_nn") == 0 ? "a Resize with tf_half_pixel_for_nn"
                                                                   : NULL;
}

tn_status opset_prepare(Network *network, const char *path, const Bindings *bindings, Error *err) {
    int opset = network->file.opset;
    if (opset >= PER_CHANNEL_OPSET)
        return TN_OK;

    const char *obstacle = opset < OLDEST_OPSET               ? "one before 7"
                           : network->file.proto->n_functions ? "a function"
                                                              : NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint n = 0; n < network->order.nodes->len; n++) {
        const Onnx__Node *node = network->order.nodes->pdata[n];
        obstacle = obstacle ? obstacle : obstacle_in(node);
        if (flattens(node) || has_typed_numbers(node))
            g_ptr_array_add(names, node->output[0]);
    }
    if (obstacle) {
        error_format(err, "%s has opset %d, a quantised model needs %d, and %s cannot be converted", path,
                     opset, PER_CHANNEL_OPSET, obstacle);
        return error_hint(err, "export the model for opset %d or higher", PER_CHANNEL_OPSET);
    }
    if (names->len == 0)
        return TN_OK;

    g_ptr_array_add(names, NULL);
    Bindings cut = *bindings;
    cut.outputs = (char **)names->pdata;
    g_autoptr(Model) model = NULL;
    TRY(model_load_plain(path, &cut, &model, err));
    for (int i = 0; i < model->graph.output_count; i++) {
        const Buffer *output = &model->graph.buffers[model->graph.outputs[i]];
        Tensor result = {output->type, {.rank = output->shape.rank}, NULL};
        g_hash_table_insert(network->results, names->pdata[i],
                            arena_copy(network->arena, &result, sizeof result));
    }
    return TN_OK;
}

static const Tensor *result_of(const OnnxWriter *writer, const Onnx__Node *node) {
    return g_hash_table_lookup(writer->network->results, node->output[0]);
}

static Tensor tensor_of(const Onnx__Attribute *attribute) {
    switch (attribute->type) {
    case ATTRIBUTE_FLOAT: return (Tensor){DTYPE_F32, {0}, (void *)&attribute->f};
    case ATTRIBUTE_FLOATS: return (Tensor){DTYPE_F32, {1, {(int64_t)attribute->n_floats}}, attribute->floats};
    case ATTRIBUTE_INT: return (Tensor){DTYPE_I64, {1, {1}}, (void *)&attribute->i};
    default: return (Tensor){DTYPE_I64, {1, {(int64_t)attribute->n_ints}}, attribute->ints};
    }
}

static char *number_like(OnnxWriter *writer, const Tensor *like, float value) {
    return writer_number(writer, like->type, te_scalar_cast(DTYPE_F32, like->type, (Scalar){.real = value}));
}

static void move_attributes(OnnxWriter *writer, Onnx__Node *node) {
    for (size_t m = 0; m < G_N_ELEMENTS(MOVED); m++) {
        const Onnx__Attribute *attribute = node_attribute(node, MOVED[m].attribute);
        if (!attribute || !node_is(node, MOVED[m].type))
            continue;
        Tensor values = tensor_of(attribute);
        const char *name = attribute->type == ATTRIBUTE_FLOAT && has_typed_numbers(node)
                               ? number_like(writer, result_of(writer, node), attribute->f)
                               : writer_constant(writer, &values);
        writer_set_input(writer, node, MOVED[m].input, name);
        writer_remove_attribute(node, MOVED[m].attribute);
    }
}

static Onnx__Node *copy_flattening(OnnxWriter *writer, const Onnx__Node *node) {
    const Onnx__Attribute *given = node_attribute(node, "axis");
    int64_t axis = given ? given->i : 1;
    Onnx__Node *copy = writer_copy(writer, node);
    writer_set_integer(writer, copy, "axis", -1);
    if (axis == -1 || axis == result_of(writer, node)->shape.rank - 1)
        return copy;
    Onnx__Node *rows = WRITER_APPLY(writer, "Flatten", node->input[0]);
    writer_set_integer(writer, rows, "axis", axis);
    writer_set_input(writer, copy, 0, rows->output[0]);
    copy->output[0] = writer_name(writer);
    const char *shape = WRITER_APPLY(writer, "Shape", node->input[0])->output[0];
    WRITER_APPLY(writer, "Reshape", copy->output[0], shape)->output[0] = node->output[0];
    return copy;
}

/* An Upsample never does. Scales that are computed might. */
static bool may_shrink(const Network *network, const Onnx__Node *node) {
    if (!node_is(node, "Resize"))
        return false;
    const Onnx__Tensor *stored = g_hash_table_lookup(network->constants, node->input[1]);
    Tensor scales;
    if (!stored || network_values(network, stored, &scales, &(Error){0}) != TN_OK)
        return true;
    for (int64_t d = 0; d < shape_elements(&scales.shape); d++)
        if (dtype_load(scales.type, scales.data, d).real < 1)
            return true;
    return false;
}

/* `scales` is null for the node's own. */
static Onnx__Node *resize_by(OnnxWriter *writer, const Onnx__Node *node, const char *scales,
                             const char *rounding) {
    Onnx__Node *copy = writer_copy(writer, node);
    move_attributes(writer, copy);
    copy->op_type = "Resize";
    writer_set_input(writer, copy, 2, scales ? scales : copy->input[1]);
    writer_set_input(writer, copy, 1, "");
    writer_set_string(writer, copy, "coordinate_transformation_mode", "asymmetric");
    writer_set_string(writer, copy, "nearest_mode", rounding);
    return copy;
}

/* Before opset 11, the nearest element is found by rounding up along an axis that shrinks, and else down. A
 * later Resize has one rule for all axes, so one shrinks and another enlarges. */
static Onnx__Node *copy_resize(OnnxWriter *writer, const Onnx__Node *node) {
    const Onnx__Attribute *mode = node_attribute(node, "mode");
    if ((mode && g_strcmp0(mode->s, "linear") == 0) || !may_shrink(writer->network, node))
        return resize_by(writer, node, NULL, "floor");
    const char *one = writer_number(writer, DTYPE_F32, (Scalar){.real = 1});
    const char *down = WRITER_APPLY(writer, "Min", node->input[1], one)->output[0];
    const char *up = WRITER_APPLY(writer, "Max", node->input[1], one)->output[0];
    Onnx__Node *shrunk = resize_by(writer, node, down, "ceil");
    shrunk->name = NULL;
    shrunk->output[0] = writer_name(writer);
    Onnx__Node *enlarged = resize_by(writer, node, up, "floor");
    writer_set_input(writer, enlarged, 0, shrunk->output[0]);
    return enlarged;
}

Onnx__Node *opset_copy(OnnxWriter *writer, const Onnx__Node *node) {
    int opset = writer->network->file.opset;
    if (opset >= PER_CHANNEL_OPSET)
        return writer_copy(writer, node);
    if (flattens(node))
        return copy_flattening(writer, node);
    if (node_is(node, "Upsample") || (node_is(node, "Resize") && opset == 10))
        return copy_resize(writer, node);
    Onnx__Node *copy = writer_copy(writer, node);
    move_attributes(writer, copy);
    if (node_is(node, "BatchNormalization"))
        writer_remove_attribute(copy, "spatial");
    if (node_is(node, "Scatter"))
        copy->op_type = "ScatterElements";
    return copy;
}
