/* The sizes of the inputs' dimensions, from the file and the bindings. */
#pragma once

#include "onnx/inputs.h"

/* Sets the shapes of inputs whose ranks are set. Reads the values of those under --const. */
MUST_USE tn_status input_sizes_bind(Arena *arena, GArray *inputs, const ParsedBindings *bindings, Error *err);

/* Null if the file gives it none. */
const char *input_dimension_label(const Input *input, int d);
/* The name of a dimension that is no other, such as "x[2]". */
const char *input_dimension_name(Arena *arena, const Input *input, int d);
