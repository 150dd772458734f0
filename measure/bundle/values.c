/* These loops run over whole tensors for every trial, so f32 has a path of its own. */
#include "measure/bundle/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { POISON_BYTE = 0xff };   /* a NaN in every float type, and not the one that arithmetic makes */
enum { FARTHEST_BYTE = 0x80 }; /* flipping this bit moves a byte by 128 */

static double draw(const Fill *fill, uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return fill->low + fill->step * (double)(int64_t)(((*state >> 32) * fill->steps) >> 32);
}

void values_fill(const Fill *fill, DType type, void *data, int64_t count) {
    uint64_t state = fill->seed * 0x9e3779b97f4a7c15u;
    if (type == DTYPE_F32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)data)[i] = (float)draw(fill, &state);
        return;
    }
    bool is_float = dtype_info(type)->is_float;
    for (int64_t i = 0; i < count; i++) {
        double value = draw(fill, &state);
        dtype_store(type, data, i, is_float ? (Scalar){.real = value} : (Scalar){.integer = (int64_t)value});
    }
}

static double load_real(DType type, const void *data, int64_t index) {
    return type == DTYPE_F32 ? ((const float *)data)[index]
                             : dtype_to_double(type, dtype_load(type, data, index));
}

double values_typical(DType type, const void *data, int64_t count) {
    long double squares = 0; /* the square of a large double overflows a double */
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++) {
        long double value = load_real(type, data, i);
        if (isfinite(value)) {
            squares += value * value;
            finite++;
        }
    }
    return finite ? (double)sqrtl(squares / finite) : 0;
}

int64_t values_count_not_finite(DType type, const void *data, int64_t count) {
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += !isfinite(load_real(type, data, i));
    return found;
}

static bool is_close(double value, double expected, Tolerance tolerance) {
    return isfinite(expected) &&
           fabs(value - expected) <= tolerance.relative * (fabs(expected) + tolerance.typical);
}

bool value_agrees(DType type, Scalar value, Scalar expected, Tolerance tolerance) {
    if (type == DTYPE_U8 || type == DTYPE_I8)
        return llabs(value.integer - expected.integer) <= tolerance.steps;
    if (!dtype_info(type)->is_float)
        return value.integer == expected.integer;
    return is_close(value.real, expected.real, tolerance) || value.real == expected.real ||
           (isnan(value.real) && isnan(expected.real));
}

void values_poison(DType type, void *data, const void *expected, int64_t count) {
    size_t bytes = (size_t)count * (size_t)dtype_info(type)->bytes;
    if (dtype_info(type)->is_float) {
        memset(data, POISON_BYTE, bytes);
        return;
    }
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)data)[i] = ((const uint8_t *)expected)[i] ^ FARTHEST_BYTE;
}

static bool element_agrees(DType type, const char *value, const char *expected, Tolerance tolerance) {
    static const uint64_t POISON = UINT64_MAX;
    size_t bytes = (size_t)dtype_info(type)->bytes;
    if (!dtype_info(type)->is_float)
        return memcmp(value, expected, bytes) == 0 ||
               (tolerance.steps > 0 &&
                value_agrees(type, dtype_load(type, value, 0), dtype_load(type, expected, 0), tolerance));
    return memcmp(value, &POISON, bytes) != 0 &&
           value_agrees(type, dtype_load(type, value, 0), dtype_load(type, expected, 0), tolerance);
}

int64_t values_first_wrong(DType type, const void *data, const void *expected, int64_t count,
                           Tolerance tolerance) {
    int bytes = dtype_info(type)->bytes;
    if (!dtype_info(type)->is_float && memcmp(data, expected, (size_t)(count * bytes)) == 0)
        return -1;
    for (int64_t i = 0; i < count; i++) {
        if (type == DTYPE_F32 && is_close(((const float *)data)[i], ((const float *)expected)[i], tolerance))
            continue;
        if (!element_agrees(type, (const char *)data + i * bytes, (const char *)expected + i * bytes,
                            tolerance))
            return i;
    }
    return -1;
}
