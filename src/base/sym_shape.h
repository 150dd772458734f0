/* Symbolic shapes, whose dimensions may be open. A Shape is that of a tensor which has values. */
#pragma once

#include "base/size.h"

typedef struct {
    int rank;
    Size dims[SHAPE_MAX_RANK];
} SymShape;

SymShape sym_shape_of(const Shape *shape);
bool sym_shape_is_dynamic(const SymShape *shape);
bool sym_shape_is_fixed(const SymShape *shape);
/* Of a shape that is known to be fixed; that is asserted. */
Shape sym_shape_value(const SymShape *shape);
/* With each open dimension at its typical value, and at least 1. For heuristics only. */
Shape sym_shape_typical(const SymShape *shape);
SymShape sym_shape_substitute(const SymShape *shape, int count, const Size symbols[], const Size values[]);

/* A shape from input passes this before any other function sees it. It holds the fixed dimensions to the
 * limits of a Shape, and refuses an open one that is invalid or always negative. */
MUST_USE tn_status sym_shape_check(const SymShape *shape, Error *err);

Size sym_shape_elements(const SymShape *shape);
Size sym_shape_bytes(const SymShape *shape, DType type);
/* The elements of its typical shape. */
double sym_shape_typical_elements(const SymShape *shape);
bool sym_shape_equal(const SymShape *a, const SymShape *b);
/* "[batch, 3, 2 * h]" */
const char *sym_shape_text(Arena *arena, const SymShape *shape);

/* Whether it has no element, or exactly one, at all sizes. */
static inline bool sym_shape_is_empty(const SymShape *shape) {
    return size_is(sym_shape_elements(shape), 0);
}

static inline bool sym_shape_is_single(const SymShape *shape) {
    return size_is(sym_shape_elements(shape), 1);
}

/* The typical value of an extent: at least 1 if it is open, so that heuristics can divide by it. */
static inline int64_t size_typical_extent(Size extent) {
    return size_is_fixed(extent) ? size_value(extent) : CLAMP(size_typical(extent), 1, SHAPE_MAX_ELEMENTS);
}
