/* From ONNX's graph to ours. Shapes are inferred, and constants folded, as each node is built. */
#pragma once

#include "onnx/inputs.h"

/* Only what the outputs need is read, so --output can cut away what is not supported. */
MUST_USE tn_status onnx_import(const OnnxFile *file, const ParsedBindings *bindings, Graph *graph,
                               Error *err);

/* The same, but obstacles go into `diagnostics`, and the graph gets only the outputs that could be built.
 * Fills `inputs`. Fails only on bindings that do not fit the model. */
MUST_USE tn_status onnx_import_with_diagnostics(const OnnxFile *file, const ParsedBindings *bindings,
                                                Graph *graph, GArray *inputs, ImportDiagnostics *diagnostics,
                                                Error *err);
