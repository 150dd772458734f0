/* The destination's rows are cut into strips of a cache line or so. For one strip at a time, the source is
 * walked in its own order, so that reads form a few sequential streams and writes fill whole lines. */
#include "tensor/permute.h"

#include <string.h>

enum { STRIP_ELEMENTS = 16 };

static void gather(char *to, const char *from, int64_t count, int64_t step_bytes, int element_bytes) {
    if (element_bytes == sizeof(float)) { /* a copy of constant size is one instruction */
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * (int64_t)sizeof(float), from + i * step_bytes, sizeof(float));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * element_bytes, from + i * step_bytes, (size_t)element_bytes);
}

void tensor_permute(const Tensor *source, const int order[], void *destination) {
    Shape shape = source->shape;
    int bytes = dtype_info(source->type)->bytes;
    if (shape.rank == 0) {
        memcpy(destination, source->data, (size_t)bytes);
        return;
    }

    int64_t from_strides[SHAPE_MAX_RANK], to_strides[SHAPE_MAX_RANK] = {0}, stride = 1;
    shape_strides(&shape, from_strides);
    for (int d = shape.rank - 1; d >= 0; d--) {
        to_strides[order[d]] = stride;
        stride *= shape.dims[order[d]];
    }

    int row = order[shape.rank - 1];
    int64_t row_length = shape.dims[row];
    shape.dims[row] = 1;
    int64_t row_count = shape_elements(&shape);
    for (int64_t start = 0; start < row_length; start += STRIP_ELEMENTS) {
        int64_t position[SHAPE_MAX_RANK] = {0}, from = start * from_strides[row], to = start;
        for (int64_t n = 0; n < row_count; n++) {
            gather((char *)destination + to * bytes, (const char *)source->data + from * bytes,
                   MIN(STRIP_ELEMENTS, row_length - start), from_strides[row] * bytes, bytes);
            for (int d = shape.rank - 1; d >= 0; d--) {
                from += from_strides[d];
                to += to_strides[d];
                if (++position[d] < shape.dims[d])
                    break;
                from -= from_strides[d] * shape.dims[d];
                to -= to_strides[d] * shape.dims[d];
                position[d] = 0;
            }
        }
    }
}
