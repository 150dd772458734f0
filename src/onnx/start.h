/* --input: starts a model's graph at tensors inside it. */
#pragma once

#include "onnx/bindings.h"
#include "onnx/format/file.h"

/* Sets `started` to a view of `file`, which is not to be closed, in which those tensors are inputs, and the
 * inputs that nothing needs any longer are gone. Bindings of those are taken out of `bindings`. */
MUST_USE tn_status start_file(Arena *arena, const OnnxFile *file, ParsedBindings *bindings, OnnxFile *started,
                              Error *err);
