/* The open sizes of a .te file, under the bindings. */
#pragma once

#include "onnx/bindings.h"

/* Replaces the program by one with the numbers and the ranges that the bindings give. Sets `open` to the
 * symbols that are left, and to guessed typical sizes. All lives in the program's arena. */
MUST_USE tn_status te_sizes_bind(TeProgram **program, const ParsedBindings *bindings, OpenSizes *open,
                                 Error *err);
