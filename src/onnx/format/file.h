/* An ONNX file, and the files of weights beside it. */
#pragma once

#include "graph/graph.h"
#include "onnx/format/branches.h"
#include "onnx/format/external.h"

typedef struct {
    Onnx__Model *proto; /* has a graph */
    int opset;          /* of the standard operators; inside a function, the function's own */
    size_t bytes;
    ExternalData *external;
    /* Onnx__Tensor to GBytes, since each import and each call of a function reads a constant again. The keys
     * are addresses, so the branches that hold some of those tensors must live as long. */
    GHashTable *values;
    Branches *branches;
} OnnxFile;

/* Errors start with the path. */
MUST_USE tn_status onnx_file_open(const char *path, OnnxFile *file, Error *err);
void onnx_file_close(OnnxFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OnnxFile, onnx_file_close)

bool onnx_domain_is_standard(const char *domain);
/* With its domain, unless that is the standard one. The caller frees it. */
char *onnx_operator_name(const char *domain, const char *op_type);
/* The type that the file notes for a tensor, if that has a shape; or null. Such notes go stale. */
const Onnx__TensorType *onnx_noted_type(const Onnx__Graph *proto, const char *name);
int onnx_standard_opset(Onnx__Opset *const imports[], size_t count, int otherwise);
/* Borrowed from the graph, and then a null. */
char **onnx_output_names(Arena *arena, const Onnx__Graph *proto);

/* The size of the tensors that have been made constants. */
size_t onnx_file_weight_bytes(const OnnxFile *file);

/* Makes a constant of one of the file's tensors, whose values it may take. */
MUST_USE tn_status onnx_file_constant(const OnnxFile *file, Onnx__Tensor *tensor, Graph *graph, Node **node,
                                      Error *err);
