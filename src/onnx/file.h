/* An ONNX file, and the files of weights beside it. */
#pragma once

#include "graph/graph.h"

#include "model.pb-c.h"

typedef struct {
    Onnx__Model *proto; /* has a graph */
    int opset;          /* of the standard operators */
    char *folder;
} OnnxFile;

/* Errors start with the path. */
MUST_USE tn_status onnx_file_open(const char *path, OnnxFile *file, Error *err);
void onnx_file_close(OnnxFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OnnxFile, onnx_file_close)

bool onnx_domain_is_standard(const char *domain);

/* Makes a constant of one of the file's tensors, whose values it may take. */
MUST_USE tn_status onnx_file_constant(const OnnxFile *file, Onnx__Tensor *tensor, Graph *graph, Node **node,
                                      Error *err);
