/* A model's inputs, with every dimension bound. */
#pragma once

#include "onnx/bindings.h"
#include "onnx/file.h"

/* Makes an input of each, or a constant under --const, and enters it in `values` by name. One that has an
 * initializer is a weight, and is left alone unless --const replaces it. */
MUST_USE tn_status inputs_bind(const Onnx__Graph *proto, const ParsedBindings *bindings, Graph *graph,
                               GHashTable *values, Error *err);
