/* The model whose weights are to be quantised: its graphs, and which of their tensors are stored ones. It is
 * read as protobuf messages, so it may have operators that the importer lacks. */
#pragma once

#include "onnx/format/node_order.h"
#include "tensor/tensor.h"

/* A stored tensor, as seen through any Identity, Cast between floats, and Transpose of a matrix. */
typedef struct {
    const Onnx__Tensor *tensor;
    DType type; /* after the casts */
    bool is_transposed;
} StoredFloats;

typedef struct SourceGraph SourceGraph;
struct SourceGraph {
    const Onnx__Graph *proto;
    SourceGraph *outer; /* or null */
    bool is_in_function;
    char **outputs; /* ends with a null */
    NodeOrder order;
    GHashTable *defined; /* each of its names, to its StoredFloats or to null */
};

typedef struct {
    Arena *arena;
    OnnxFile file;
    GPtrArray *graphs; /* of SourceGraph; the main one is the first */
    GHashTable *inner; /* an Onnx__Attribute or an Onnx__Function to its SourceGraph */
    GHashTable *names; /* of all graphs */
} SourceModel;

/* Opens all external data too. `source` starts as zero, and needs source_clear even after a failure. */
MUST_USE tn_status source_open(Arena *arena, const char *path, SourceModel *source, Error *err);
void source_clear(SourceModel *source);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SourceModel, source_clear)

/* `graph` or one around it; null if none defines the name. */
const SourceGraph *source_graph_defining(const SourceGraph *graph, const char *name);
/* These give null if there is none. */
const StoredFloats *source_floats(const SourceGraph *graph, const char *name);
const Onnx__Node *source_producer(const SourceGraph *graph, const char *name);

/* A tensor's dense values, at any alignment, which live as long as the source. One of a type that tuned lacks
 * must be external. */
MUST_USE tn_status source_values(const SourceModel *source, const Onnx__Tensor *tensor,
                                 ProtobufCBinaryData *values, Error *err);

/* Gives back the memory of values that lie in a mapped file. They can still be read. */
void mapped_values_release(ProtobufCBinaryData values);
