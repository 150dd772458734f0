/* Generating a buffer's values, and comparing them with a reference. */
#pragma once

#include "base/dtype.h"

/* Values drawn evenly from `steps` points: low, low + step, and so on. The same on every machine. */
typedef struct {
    double low, step;
    uint32_t steps;
    uint64_t seed;
} Fill;

void values_fill(const Fill *fill, DType type, void *data, int64_t count);

/* The root mean square of the finite values. */
double values_typical(DType type, const void *data, int64_t count);
int64_t values_count_not_finite(DType type, const void *data, int64_t count);

/* A float may be off by relative * (|expected| + typical), and an integer of 8 bits by `steps`. */
typedef struct {
    double relative, typical;
    int steps;
} Tolerance;

/* Other integers must be equal. An infinity or a NaN agrees only with its like. */
bool value_agrees(DType type, Scalar value, Scalar expected, Tolerance tolerance);

/* Writes values that all fail values_first_wrong. Floats become NaN. */
void values_poison(DType type, void *data, const void *expected, int64_t count);

/* The position of the first value that does not agree, or -1. */
int64_t values_first_wrong(DType type, const void *data, const void *expected, int64_t count,
                           Tolerance tolerance);
