#include "provider/host_messages.h"

#include "onnx/format/attribute_type.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

void *message_new(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

ProtobufCBinaryData message_pack(Arena *arena, const ProtobufCMessage *message) {
    uint8_t *bytes = ARENA_NEW(arena, uint8_t, protobuf_c_message_get_packed_size(message));
    return (ProtobufCBinaryData){protobuf_c_message_pack(message, bytes), bytes};
}

tn_status host_list_values(Arena *arena, const OrtNode *node, OrtStatus *(*count)(const OrtNode *, size_t *),
                           OrtStatus *(*list)(const OrtNode *, const OrtValueInfo **, size_t),
                           HostValueInfos *values, Error *err) {
    TRY_HOST(count(node, &values->count));
    values->items = ARENA_NEW(arena, const OrtValueInfo *, values->count);
    return host_check(list(node, values->items, values->count), err);
}

static tn_status list_graph_values(Arena *arena, const OrtGraph *graph,
                                   OrtStatus *(*count)(const OrtGraph *, size_t *),
                                   OrtStatus *(*list)(const OrtGraph *, const OrtValueInfo **, size_t),
                                   HostValueInfos *values, Error *err) {
    TRY_HOST(count(graph, &values->count));
    values->items = ARENA_NEW(arena, const OrtValueInfo *, values->count);
    return host_check(list(graph, values->items, values->count), err);
}

/* The host numbers the file's nodes in their order, and then those that it has made. */
static int in_order_of_numbers(const void *left, const void *right) {
    size_t a = 0, b = 0;
    ort->ReleaseStatus(ort->Node_GetId(*(const OrtNode *const *)left, &a));
    ort->ReleaseStatus(ort->Node_GetId(*(const OrtNode *const *)right, &b));
    return (a > b) - (a < b);
}

tn_status host_list_nodes(Arena *arena, const OrtGraph *graph, const OrtNode ***nodes, size_t *count,
                          Error *err) {
    TRY_HOST(ort->Graph_GetNumNodes(graph, count));
    *nodes = ARENA_NEW(arena, const OrtNode *, *count);
    TRY_HOST(ort->Graph_GetNodes(graph, *nodes, *count));
    qsort((void *)*nodes, *count, sizeof(const OrtNode *), in_order_of_numbers);
    return TN_OK;
}

/* Values. */

static tn_status describe_tensor(Arena *arena, const OrtTensorTypeAndShapeInfo *info, Onnx__TensorType *type,
                                 Error *err) {
    HostShape shape;
    TRY(host_read_shape(arena, info, &shape, err));
    type->has_elem_type = true;
    type->elem_type = (int32_t)shape.type;
    if (!ort->TensorTypeAndShape_HasShape(info))
        return TN_OK;

    const char **labels = ARENA_NEW(arena, const char *, shape.rank);
    TRY_HOST(ort->GetSymbolicDimensions(info, labels, shape.rank));
    type->shape = MESSAGE_NEW(arena, Onnx__Shape, onnx__shape__descriptor);
    type->shape->n_dim = shape.rank;
    type->shape->dim = ARENA_NEW(arena, Onnx__Dimension *, shape.rank);
    for (size_t d = 0; d < shape.rank; d++) {
        Onnx__Dimension *dim = type->shape->dim[d] =
            MESSAGE_NEW(arena, Onnx__Dimension, onnx__dimension__descriptor);
        dim->has_dim_value = shape.dims[d] >= 0;
        dim->dim_value = shape.dims[d];
        if (!dim->has_dim_value && labels[d] && *labels[d])
            dim->dim_param = (char *)labels[d];
    }
    return TN_OK;
}

tn_status host_value_message(Arena *arena, const OrtValueInfo *info, Onnx__Value **result, Error *err) {
    Onnx__Value *value = *result = MESSAGE_NEW(arena, Onnx__Value, onnx__value__descriptor);
    TRY_HOST(ort->GetValueInfoName(info, (const char **)&value->name));
    const OrtTypeInfo *type = NULL;
    enum ONNXType kind = ONNX_TYPE_UNKNOWN;
    if (host_check(ort->GetValueInfoTypeInfo(info, &type), err) == TN_OK && type)
        TRY_HOST(ort->GetOnnxTypeFromTypeInfo(type, &kind));
    if (kind != ONNX_TYPE_TENSOR)
        return TN_OK;

    const OrtTensorTypeAndShapeInfo *tensor;
    TRY_HOST(ort->CastTypeInfoToTensorInfo(type, &tensor));
    value->type = MESSAGE_NEW(arena, Onnx__Type, onnx__type__descriptor);
    value->type->tensor_type = MESSAGE_NEW(arena, Onnx__TensorType, onnx__tensor_type__descriptor);
    return describe_tensor(arena, tensor, value->type->tensor_type, err);
}

static tn_status tensor_message(Arena *arena, const OrtValue *value, Onnx__Tensor **result, Error *err) {
    HostTensor own;
    TRY(host_read_tensor(arena, value, &own, err));
    Onnx__Tensor *tensor = *result = MESSAGE_NEW(arena, Onnx__Tensor, onnx__tensor__descriptor);
    tensor->n_dims = own.shape.rank;
    tensor->dims = own.shape.dims;
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = (int32_t)own.shape.type;
    tensor->raw_data = (ProtobufCBinaryData){own.bytes, own.bytes ? (uint8_t *)own.data : (uint8_t *)""};
    return TN_OK;
}

tn_status host_initializer_message(Arena *arena, const OrtValueInfo *info, Onnx__Tensor **tensor,
                                   Error *err) {
    const OrtValue *value = NULL;
    TRY_HOST(ort->ValueInfo_GetInitializerValue(info, &value));
    if (!value)
        return error_set(err, "an initializer has no values");
    TRY(tensor_message(arena, value, tensor, err));
    return host_check(ort->GetValueInfoName(info, (const char **)&(*tensor)->name), err);
}

/* The graphs inside a node. */

static tn_status value_messages(Arena *arena, HostValueInfos infos, Onnx__Value ***values, size_t *count,
                                Error *err) {
    *values = ARENA_NEW(arena, Onnx__Value *, infos.count);
    for (; *count < infos.count; ++*count)
        TRY(host_value_message(arena, infos.items[*count], &(*values)[*count], err));
    return TN_OK;
}

static tn_status add_initializers(Arena *arena, HostValueInfos infos, Onnx__Graph *graph, Error *err) {
    graph->initializer = ARENA_NEW(arena, Onnx__Tensor *, infos.count);
    for (size_t i = 0; i < infos.count; i++) {
        bool is_outer;
        TRY_HOST(ort->ValueInfo_IsFromOuterScope(infos.items[i], &is_outer));
        if (!is_outer)
            TRY(host_initializer_message(arena, infos.items[i], &graph->initializer[graph->n_initializer++],
                                         err));
    }
    return TN_OK;
}

static tn_status pack_graph(Arena *arena, const OrtGraph *handle, ProtobufCBinaryData *bytes, Error *err) {
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    graph.name = "inner";
    HostValueInfos inputs, outputs, initializers;
    TRY(list_graph_values(arena, handle, ort->Graph_GetNumInputs, ort->Graph_GetInputs, &inputs, err));
    TRY(list_graph_values(arena, handle, ort->Graph_GetNumOutputs, ort->Graph_GetOutputs, &outputs, err));
    TRY(list_graph_values(arena, handle, ort->Graph_GetNumInitializers, ort->Graph_GetInitializers,
                          &initializers, err));
    TRY(value_messages(arena, inputs, &graph.input, &graph.n_input, err));
    TRY(value_messages(arena, outputs, &graph.output, &graph.n_output, err));
    TRY(add_initializers(arena, initializers, &graph, err));

    const OrtNode **nodes;
    TRY(host_list_nodes(arena, handle, &nodes, &graph.n_node, err));
    graph.node = ARENA_NEW(arena, Onnx__Node *, graph.n_node);
    for (size_t n = 0; n < graph.n_node; n++)
        TRY(host_node_message(arena, nodes[n], &graph.node[n], err));
    *bytes = message_pack(arena, &graph.base);
    return TN_OK;
}

static tn_status read_graph_attribute(Arena *arena, const OrtNode *node, Onnx__Attribute *attribute,
                                      Error *err) {
    size_t count;
    TRY_HOST(ort->Node_GetNumSubgraphs(node, &count));
    const OrtGraph **graphs = ARENA_NEW(arena, const OrtGraph *, count);
    const char **names = ARENA_NEW(arena, const char *, count);
    TRY_HOST(ort->Node_GetSubgraphs(node, graphs, count, names));
    attribute->has_g = true;
    for (size_t g = 0; g < count; g++)
        if (g_str_equal(names[g], attribute->name))
            return pack_graph(arena, graphs[g], &attribute->g, err);
    return error_set(err, "the attribute %s has no graph", attribute->name);
}

/* Attributes. */

static tn_status read_tensor_attribute(Arena *arena, const OrtOpAttr *handle, Onnx__Attribute *attribute,
                                       Error *err) {
    OrtValue *value = NULL;
    TRY_HOST(ort->OpAttr_GetTensorAttributeAsOrtValue(handle, &value));
    tn_status status = tensor_message(arena, value, &attribute->t, err);
    if (status == TN_OK)
        attribute->t->raw_data.data =
            arena_copy(arena, attribute->t->raw_data.data, attribute->t->raw_data.len);
    ort->ReleaseValue(value);
    return status;
}

/* They come one after another, each with its 0. */
static void split_strings(Arena *arena, char *all, size_t bytes, Onnx__Attribute *attribute) {
    attribute->strings = ARENA_NEW(arena, char *, bytes);
    for (size_t at = 0; at < bytes; at += strlen(all + at) + 1)
        attribute->strings[attribute->n_strings++] = all + at;
}

static tn_status read_plain_attribute(Arena *arena, const OrtOpAttr *handle, OrtOpAttrType type,
                                      Onnx__Attribute *attribute, Error *err) {
    size_t bytes = 0;
    ort->ReleaseStatus(ort->ReadOpAttr(handle, type, NULL, 0, &bytes)); /* fails, and tells the size */
    void *data = arena_alloc(arena, bytes + 1, 1);
    if (bytes > 0)
        TRY_HOST(ort->ReadOpAttr(handle, type, data, bytes, &bytes));

    if ((attribute->has_i = type == ORT_OP_ATTR_INT)) {
        attribute->i = *(const int64_t *)data;
    } else if ((attribute->has_f = type == ORT_OP_ATTR_FLOAT)) {
        attribute->f = *(const float *)data;
    } else if (type == ORT_OP_ATTR_INTS) {
        attribute->ints = data;
        attribute->n_ints = bytes / sizeof(int64_t);
    } else if (type == ORT_OP_ATTR_FLOATS) {
        attribute->floats = data;
        attribute->n_floats = bytes / sizeof(float);
    } else if (type == ORT_OP_ATTR_STRING) {
        attribute->s = data;
    } else {
        split_strings(arena, data, bytes, attribute);
    }
    return TN_OK;
}

static tn_status attribute_message(Arena *arena, const OrtNode *node, const OrtOpAttr *handle,
                                   Onnx__Attribute **result, Error *err) {
    static const int32_t ONNX_TYPES[] = {
        [ORT_OP_ATTR_INT] = ATTRIBUTE_INT,       [ORT_OP_ATTR_INTS] = ATTRIBUTE_INTS,
        [ORT_OP_ATTR_FLOAT] = ATTRIBUTE_FLOAT,   [ORT_OP_ATTR_FLOATS] = ATTRIBUTE_FLOATS,
        [ORT_OP_ATTR_STRING] = ATTRIBUTE_STRING, [ORT_OP_ATTR_STRINGS] = ATTRIBUTE_STRINGS,
        [ORT_OP_ATTR_GRAPH] = ATTRIBUTE_GRAPH,   [ORT_OP_ATTR_TENSOR] = ATTRIBUTE_TENSOR};
    Onnx__Attribute *attribute = *result = MESSAGE_NEW(arena, Onnx__Attribute, onnx__attribute__descriptor);
    OrtOpAttrType type;
    TRY_HOST(ort->OpAttr_GetName(handle, (const char **)&attribute->name));
    TRY_HOST(ort->OpAttr_GetType(handle, &type));
    if ((size_t)type >= G_N_ELEMENTS(ONNX_TYPES) || !ONNX_TYPES[type])
        return error_set(err, "the attribute %s is of an unknown type", attribute->name);

    if (g_str_equal(attribute->name, "seed"))
        return error_set(err, "only the host can repeat its own random numbers");

    attribute->has_type = true;
    attribute->type = ONNX_TYPES[type];
    if (type == ORT_OP_ATTR_GRAPH)
        return read_graph_attribute(arena, node, attribute, err);
    if (type == ORT_OP_ATTR_TENSOR)
        return read_tensor_attribute(arena, handle, attribute, err);
    return read_plain_attribute(arena, handle, type, attribute, err);
}

/* Nodes. */

static tn_status list_names(Arena *arena, HostValueInfos infos, char ***names, size_t *count, Error *err) {
    *names = ARENA_NEW(arena, char *, infos.count);
    for (; *count < infos.count; ++*count) {
        (*names)[*count] = "";
        if (infos.items[*count])
            TRY_HOST(ort->GetValueInfoName(infos.items[*count], (const char **)&(*names)[*count]));
    }
    return TN_OK;
}

tn_status host_node_message(Arena *arena, const OrtNode *handle, Onnx__Node **result, Error *err) {
    Onnx__Node *node = *result = MESSAGE_NEW(arena, Onnx__Node, onnx__node__descriptor);
    TRY_HOST(ort->Node_GetName(handle, (const char **)&node->name));
    TRY_HOST(ort->Node_GetOperatorType(handle, (const char **)&node->op_type));
    TRY_HOST(ort->Node_GetDomain(handle, (const char **)&node->domain));

    HostValueInfos inputs, outputs;
    TRY(host_list_values(arena, handle, ort->Node_GetNumInputs, ort->Node_GetInputs, &inputs, err));
    TRY(host_list_values(arena, handle, ort->Node_GetNumOutputs, ort->Node_GetOutputs, &outputs, err));
    TRY(list_names(arena, inputs, &node->input, &node->n_input, err));
    TRY(list_names(arena, outputs, &node->output, &node->n_output, err));

    TRY_HOST(ort->Node_GetNumAttributes(handle, &node->n_attribute));
    const OrtOpAttr **attributes = ARENA_NEW(arena, const OrtOpAttr *, node->n_attribute);
    TRY_HOST(ort->Node_GetAttributes(handle, attributes, node->n_attribute));
    node->attribute = ARENA_NEW(arena, Onnx__Attribute *, node->n_attribute);
    for (size_t a = 0; a < node->n_attribute; a++)
        TRY(attribute_message(arena, handle, attributes[a], &node->attribute[a], err));
    return TN_OK;
}
