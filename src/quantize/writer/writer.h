/* A new graph, made of a network's nodes and of further ones. The network's own messages are never changed.
 */
#pragma once

#include "quantize/network/network.h"

typedef struct {
    const Network *network; /* only writer_finish and the callers read it */
    GHashTable *taken_names;
    Arena *arena;
    GPtrArray *nodes, *initializers, *inputs; /* the last two are only the new ones */
    int names_made;
} OnnxWriter;

OnnxWriter writer_start(const Network *network);
void writer_clear(OnnxWriter *writer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OnnxWriter, writer_clear)

/* One that is not taken. */
char *writer_name(OnnxWriter *writer);

/* These return the new tensor's name. The values are borrowed. */
char *writer_constant(OnnxWriter *writer, const Tensor *tensor);
char *writer_number(OnnxWriter *writer, DType type, Scalar value);
char *writer_input(OnnxWriter *writer, DType type, int64_t length);

/* Appends a node with these inputs, which end with a null, and one output of a new name. */
Onnx__Node *writer_node(OnnxWriter *writer, const char *type, const char *const inputs[]);
#define WRITER_APPLY(writer, type, ...) writer_node(writer, type, (const char *[]){__VA_ARGS__, NULL})

/* Appends a copy, which may be changed with the functions below. */
Onnx__Node *writer_copy(OnnxWriter *writer, const Onnx__Node *node);

/* Inputs before it that the node lacks are omitted ones. */
void writer_set_input(OnnxWriter *writer, Onnx__Node *node, size_t position, const char *name);
void writer_set_integer(OnnxWriter *writer, Onnx__Node *node, const char *name, int64_t value);
void writer_set_string(OnnxWriter *writer, Onnx__Node *node, const char *name, const char *value);
void writer_remove_attribute(Onnx__Node *node, const char *name);

/* The whole file, with all its weights inside, and without what the outputs do not need. */
MUST_USE tn_status writer_finish(OnnxWriter *writer, int opset, GBytes **file, Error *err);
