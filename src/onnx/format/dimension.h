/* A dynamic dimension's label is a name, or an expression of names such as "past + 1" or "(height//2)". */
#pragma once

#include "base/size.h"

#include "model.pb-c.h"

/* Null if it has none. */
const char *dimension_label(const Onnx__Dimension *dimension);

/* True of "seq", and of "dim-1", which can also be read as an expression. */
bool dimension_may_be_name(const char *label);

/* Gives an invalid size for a name that is not bound. */
typedef Size DimensionLookup(const char *name, void *context);

/* The label is first looked up as a whole. Invalid if it has no value. */
Size dimension_evaluate(const char *label, DimensionLookup *look_up, void *context);

/* The names in an expression, or else the label itself, and then a null. `label` may be null. */
const char *const *dimension_names(Arena *arena, const char *label);
