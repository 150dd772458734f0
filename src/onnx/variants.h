/* --variant: the sets of bindings that one library holds. */
#pragma once

#include "onnx/bindings.h"
#include "onnx/format/file.h"

/* Each variant is `shared` with the values of one of `texts` in place of its own. `shared` comes first by
 * itself, if it leaves no size open. The list lives in `arena`. */
MUST_USE tn_status variants_list(Arena *arena, const OnnxFile *file, const ParsedBindings *shared,
                                 char **texts, ParsedBindings **variants, int *count, Error *err);
