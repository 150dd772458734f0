/* Shapes of dense, row-major tensors. */
#pragma once

#include "base/arena.h"
#include "base/dtype.h"

enum { SHAPE_MAX_RANK = 12 };
/* Far above any real tensor, and far enough below 2^63 that byte offsets cannot overflow. */
#define SHAPE_MAX_ELEMENTS (INT64_C(1) << 34)

typedef struct {
    int rank;
    int64_t dims[SHAPE_MAX_RANK];
} Shape;

/* A shape from input passes this before any other function sees it. */
MUST_USE tn_status shape_check(const Shape *shape, Error *err);

int64_t shape_elements(const Shape *shape);
size_t shape_bytes(const Shape *shape, DType type);
/* The length of the last dimension; 1 for rank 0. */
int64_t shape_row_length(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
/* In elements. */
void shape_strides(const Shape *shape, int64_t strides[SHAPE_MAX_RANK]);
/* "[1, 3, 224, 224]"; a negative dimension prints as "?". */
const char *shape_text(Arena *arena, const Shape *shape);
