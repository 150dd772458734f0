/* protobuf-c keeps the fields that model.proto leaves out, so a copied message loses nothing. */
#include "quantize/writer/writer.h"

#include "onnx/operators/op.h"
#include "tensor/proto.h"

#include <string.h>

enum {
    MIN_IR_VERSION = 7,   /* that came with opset 13 */
    VALUE_INFO_FIELD = 13 /* of a graph: notes on inner tensors, some of which are gone */
};

OnnxWriter writer_start(const Network *network) {
    return (OnnxWriter){
        network, network->names, arena_new(), g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new(), 0};
}

void writer_clear(OnnxWriter *writer) {
    g_ptr_array_unref(writer->nodes);
    g_ptr_array_unref(writer->initializers);
    g_ptr_array_unref(writer->inputs);
    arena_free(writer->arena);
}

#define COPY(writer, value) arena_copy((writer)->arena, &(value), sizeof(value))

/* A copy of an array of pointers, with room for `room` of them. */
static void *copy_list(OnnxWriter *writer, const void *items, size_t count, size_t room) {
    void *copy = arena_alloc(writer->arena, room + 1, sizeof(void *));
    return count ? memcpy(copy, items, count * sizeof(void *)) : copy;
}

char *writer_name(OnnxWriter *writer) {
    char *name;
    do
        name = arena_printf(writer->arena, "q.%d", writer->names_made++);
    while (g_hash_table_contains(writer->taken_names, name));
    return name;
}

static Onnx__Tensor *tensor_message(OnnxWriter *writer, char *name, const Tensor *tensor) {
    Onnx__Tensor message = ONNX__TENSOR__INIT;
    message.name = name;
    message.n_dims = (size_t)tensor->shape.rank;
    message.dims = COPY(writer, tensor->shape.dims);
    message.has_data_type = message.has_raw_data = true;
    message.data_type = dtype_info(tensor->type)->onnx_code;
    message.raw_data = (ProtobufCBinaryData){shape_bytes(&tensor->shape, tensor->type), tensor->data};
    return COPY(writer, message);
}

char *writer_constant(OnnxWriter *writer, const Tensor *tensor) {
    char *name = writer_name(writer);
    g_ptr_array_add(writer->initializers, tensor_message(writer, name, tensor));
    return name;
}

char *writer_number(OnnxWriter *writer, DType type, Scalar value) {
    Tensor tensor = {type, {0}, ARENA_NEW(writer->arena, int64_t, 1)};
    dtype_store(type, tensor.data, 0, value);
    return writer_constant(writer, &tensor);
}

char *writer_input(OnnxWriter *writer, DType type, int64_t length) {
    Onnx__Dimension dimension = ONNX__DIMENSION__INIT;
    Onnx__Shape shape = ONNX__SHAPE__INIT;
    Onnx__TensorType tensor_type = ONNX__TENSOR_TYPE__INIT;
    Onnx__Type whole_type = ONNX__TYPE__INIT;
    Onnx__Value value = ONNX__VALUE__INIT;
    dimension.has_dim_value = tensor_type.has_elem_type = true;
    dimension.dim_value = length;
    shape.n_dim = 1;
    shape.dim = (Onnx__Dimension **)copy_list(writer, NULL, 0, 1);
    shape.dim[0] = COPY(writer, dimension);
    tensor_type.elem_type = dtype_info(type)->onnx_code;
    tensor_type.shape = COPY(writer, shape);
    whole_type.tensor_type = COPY(writer, tensor_type);
    value.type = COPY(writer, whole_type);
    value.name = writer_name(writer);
    g_ptr_array_add(writer->inputs, COPY(writer, value));
    return value.name;
}

Onnx__Node *writer_copy(OnnxWriter *writer, const Onnx__Node *node) {
    Onnx__Node *copy = COPY(writer, *node);
    copy->output = (char **)copy_list(writer, (void *)node->output, node->n_output, node->n_output);
    copy->attribute =
        (Onnx__Attribute **)copy_list(writer, (void *)node->attribute, node->n_attribute, node->n_attribute);
    g_ptr_array_add(writer->nodes, copy);
    return copy;
}

Onnx__Node *writer_node(OnnxWriter *writer, const char *type, const char *const inputs[]) {
    Onnx__Node blank = ONNX__NODE__INIT;
    char *output = writer_name(writer);
    blank.op_type = (char *)type;
    blank.n_output = 1;
    blank.output = &output;
    Onnx__Node *node = writer_copy(writer, &blank);
    for (size_t i = 0; inputs[i]; i++)
        writer_set_input(writer, node, i, inputs[i]);
    return node;
}

void writer_set_input(OnnxWriter *writer, Onnx__Node *node, size_t position, const char *name) {
    node->input =
        (char **)copy_list(writer, (void *)node->input, node->n_input, MAX(node->n_input, position + 1));
    while (node->n_input <= position)
        node->input[node->n_input++] = "";
    node->input[position] = (char *)name;
}

void writer_remove_attribute(Onnx__Node *node, const char *name) {
    size_t kept = 0;
    for (size_t a = 0; a < node->n_attribute; a++)
        if (g_strcmp0(node->attribute[a]->name, name) != 0)
            node->attribute[kept++] = node->attribute[a];
    node->n_attribute = kept;
}

static Onnx__Attribute *set_attribute(OnnxWriter *writer, Onnx__Node *node, const char *name,
                                      AttributeType type) {
    Onnx__Attribute attribute = ONNX__ATTRIBUTE__INIT;
    attribute.name = (char *)name;
    attribute.has_type = true;
    attribute.type = type;
    writer_remove_attribute(node, name);
    node->attribute = (Onnx__Attribute **)copy_list(writer, (void *)node->attribute, node->n_attribute,
                                                    node->n_attribute + 1);
    return node->attribute[node->n_attribute++] = COPY(writer, attribute);
}

void writer_set_integer(OnnxWriter *writer, Onnx__Node *node, const char *name, int64_t value) {
    Onnx__Attribute *attribute = set_attribute(writer, node, name, ATTRIBUTE_INT);
    attribute->has_i = true;
    attribute->i = value;
}

void writer_set_string(OnnxWriter *writer, Onnx__Node *node, const char *name, const char *value) {
    set_attribute(writer, node, name, ATTRIBUTE_STRING)->s = (char *)value;
}

/* The new file may lie elsewhere, so what was in another file moves into it. */
static tn_status bring_inside(OnnxWriter *writer, Onnx__Tensor **tensor, Error *err) {
    Tensor values;
    if (!*tensor || !tensor_proto_is_external(*tensor))
        return TN_OK;
    TRY(network_values(writer->network, *tensor, &values, err));
    *tensor = tensor_message(writer, (*tensor)->name, &values);
    return TN_OK;
}

static tn_status keep_nodes(OnnxWriter *writer, const NodeOrder *order, Onnx__Graph *graph, Error *err) {
    graph->n_node = order->nodes->len;
    graph->node = (Onnx__Node **)copy_list(writer, (void *)order->nodes->pdata, graph->n_node, graph->n_node);
    for (size_t n = 0; n < graph->n_node; n++) {
        for (size_t a = 0; a < graph->node[n]->n_attribute; a++) {
            Onnx__Attribute **attribute = &graph->node[n]->attribute[a];
            *attribute = COPY(writer, **attribute);
            TRY(bring_inside(writer, &(*attribute)->t, err));
        }
    }
    return TN_OK;
}

/* A weight that older files also list as an input stops being one. */
static tn_status keep_tensors(OnnxWriter *writer, const NodeOrder *order, Onnx__Graph *graph, Error *err) {
    const Onnx__Graph *old = writer->network->file.proto->graph;
    graph->initializer =
        (Onnx__Tensor **)copy_list(writer, NULL, 0, old->n_initializer + writer->initializers->len);
    graph->input = (Onnx__Value **)copy_list(writer, NULL, 0, old->n_input + writer->inputs->len);
    graph->n_initializer = graph->n_input = 0;

    for (size_t i = 0; i < old->n_initializer + writer->initializers->len; i++) {
        Onnx__Tensor *tensor = i < old->n_initializer ? old->initializer[i]
                                                      : writer->initializers->pdata[i - old->n_initializer];
        if (!tensor->name || !g_hash_table_contains(order->needed, tensor->name))
            continue;
        TRY(bring_inside(writer, &tensor, err));
        graph->initializer[graph->n_initializer++] = tensor;
    }

    for (size_t i = 0; i < old->n_input; i++)
        if (!g_hash_table_contains(writer->network->constants, old->input[i]->name))
            graph->input[graph->n_input++] = old->input[i];
    for (guint i = 0; i < writer->inputs->len; i++)
        graph->input[graph->n_input++] = writer->inputs->pdata[i];
    return TN_OK;
}

static void drop_value_info(OnnxWriter *writer, ProtobufCMessage *graph) {
    ProtobufCMessageUnknownField *kept =
        ARENA_NEW(writer->arena, ProtobufCMessageUnknownField, graph->n_unknown_fields);
    unsigned count = 0;
    for (unsigned f = 0; f < graph->n_unknown_fields; f++)
        if (graph->unknown_fields[f].tag != VALUE_INFO_FIELD)
            kept[count++] = graph->unknown_fields[f];
    graph->unknown_fields = kept;
    graph->n_unknown_fields = count;
}

static void set_versions(OnnxWriter *writer, Onnx__Model *model, int opset) {
    model->has_ir_version = true;
    model->ir_version = MAX(model->ir_version, MIN_IR_VERSION);
    model->opset_import = (Onnx__Opset **)copy_list(writer, (void *)model->opset_import,
                                                    model->n_opset_import, model->n_opset_import);
    for (size_t i = 0; i < model->n_opset_import; i++) {
        Onnx__Opset *import = model->opset_import[i] = COPY(writer, *model->opset_import[i]);
        import->version = onnx_domain_is_standard(import->domain) ? opset : import->version;
    }
}

tn_status writer_finish(OnnxWriter *writer, int opset, GBytes **file, Error *err) {
    Onnx__Model model = *writer->network->file.proto;
    Onnx__Graph whole = *model.graph, graph = whole;
    whole.n_node = writer->nodes->len;
    whole.node = (Onnx__Node **)writer->nodes->pdata;

    g_autoptr(Branches) branches = branches_new();
    g_auto(NodeOrder) order = {0};
    TRY(node_order(branches, &whole, writer->network->outputs, &order, err));
    TRY(keep_nodes(writer, &order, &graph, err));
    TRY(keep_tensors(writer, &order, &graph, err));
    drop_value_info(writer, &graph.base);
    model.graph = &graph;
    set_versions(writer, &model, opset);

    size_t bytes = onnx__model__get_packed_size(&model);
    if (bytes > G_MAXINT32)
        return error_set(err, "the model with its weights would take %zu bytes, above ONNX's limit of 2 GiB",
                         bytes);
    uint8_t *data = g_malloc(bytes);
    *file = g_bytes_new_take(data, onnx__model__pack(&model, data));
    return TN_OK;
}
