/* From ONNX's graph to ours. Shapes are inferred, and constants folded, as each node is built. */
#pragma once

#include "onnx/bindings.h"
#include "onnx/file.h"

/* Only what the outputs need is read, so --output can cut away what is not supported. */
MUST_USE tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph,
                               Error *err);
