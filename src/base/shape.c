#include "base/shape.h"

#include <inttypes.h>
#include <string.h>

tn_status shape_check(const Shape *shape, Error *err) {
    if (shape->rank < 0 || shape->rank > SHAPE_MAX_RANK)
        return error_set(err, "rank %d is above the limit of %d", shape->rank, SHAPE_MAX_RANK);
    int64_t elements = 1;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->dims[d] < 0)
            return error_set(err, "dimension %d is negative (%" PRId64 ")", d, shape->dims[d]);
        if (__builtin_mul_overflow(elements, MAX(shape->dims[d], 1), &elements) ||
            elements > SHAPE_MAX_ELEMENTS)
            return error_set(err, "the tensor has more than the limit of %" PRId64 " elements",
                             SHAPE_MAX_ELEMENTS);
    }
    return TN_OK;
}

int64_t shape_elements(const Shape *shape) {
    int64_t elements = 1;
    for (int d = 0; d < shape->rank; d++)
        elements *= shape->dims[d];
    return elements;
}

size_t shape_bytes(const Shape *shape, DType type) {
    return (size_t)(shape_elements(shape) * dtype_info(type)->bytes);
}

int64_t shape_row_length(const Shape *shape) {
    return shape->rank ? shape->dims[shape->rank - 1] : 1;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

void shape_strides(const Shape *shape, int64_t strides[SHAPE_MAX_RANK]) {
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        strides[d] = stride;
        stride *= shape->dims[d];
    }
}

const char *shape_text(Arena *arena, const Shape *shape) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (int d = 0; d < shape->rank; d++) {
        g_string_append(text, d ? ", " : "");
        if (shape->dims[d] < 0)
            g_string_append_c(text, '?');
        else
            g_string_append_printf(text, "%" PRId64, shape->dims[d]);
    }
    return arena_printf(arena, "[%s]", text->str);
}
