/* The ONNX messages for single things of the host's graph. They live in `arena`, and borrow from the host. */
#pragma once

#include "provider/host.h"

#include "model.pb-c.h"

void *message_new(Arena *arena, const ProtobufCMessageDescriptor *descriptor);
#define MESSAGE_NEW(arena, type, descriptor) ((type *)message_new(arena, &(descriptor)))

/* Its bytes, in `arena`. */
ProtobufCBinaryData message_pack(Arena *arena, const ProtobufCMessage *message);

/* An omitted one is null. */
typedef struct {
    size_t count;
    const OrtValueInfo **items;
} HostValueInfos;

/* With a pair of the host's functions, such as Node_GetNumInputs and Node_GetInputs. */
MUST_USE tn_status host_list_values(Arena *arena, const OrtNode *node,
                                    OrtStatus *(*count)(const OrtNode *, size_t *),
                                    OrtStatus *(*list)(const OrtNode *, const OrtValueInfo **, size_t),
                                    HostValueInfos *values, Error *err);
/* As far as possible in the order of the model's file, on which fusion and so the tasks' keys depend. */
MUST_USE tn_status host_list_nodes(Arena *arena, const OrtGraph *graph, const OrtNode ***nodes, size_t *count,
                                   Error *err);

/* It has a type only if it is a tensor, and a shape only if its rank is known. */
MUST_USE tn_status host_value_message(Arena *arena, const OrtValueInfo *info, Onnx__Value **value,
                                      Error *err);

/* Both fail for strings, and the second for a node with a seed. */
MUST_USE tn_status host_initializer_message(Arena *arena, const OrtValueInfo *info, Onnx__Tensor **tensor,
                                            Error *err);
MUST_USE tn_status host_node_message(Arena *arena, const OrtNode *handle, Onnx__Node **node, Error *err);
