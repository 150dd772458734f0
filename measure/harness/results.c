#include "measure/harness/results.h"

#include <string.h>

enum { UNWRITTEN_BYTE = 0xff /* NaN in every float type, so that a gap adds nothing to the typical value */ };

void results_poison(const BundleBuffer *buffer, char *data) {
    int64_t run = bundle_buffer_run(buffer), bytes = dtype_info(buffer->type)->bytes;
    if (buffer->gap || !buffer->expected)
        memset(data, UNWRITTEN_BYTE, bundle_buffer_bytes(buffer));
    for (int64_t first = 0; buffer->expected && first < buffer->elements; first += run + buffer->gap)
        values_poison(buffer->type, data + first * bytes, (const char *)buffer->expected + first * bytes,
                      run);
}

static bool is_unwritten(const char *start, int64_t bytes) {
    return *start == (char)UNWRITTEN_BYTE && memcmp(start, start + 1, (size_t)bytes - 1) == 0;
}

tn_status results_check(const BundleBuffer *buffer, int argument, const char *data, Error *err) {
    DType type = buffer->type;
    const char *expected = buffer->expected;
    int64_t run = bundle_buffer_run(buffer), bytes = dtype_info(type)->bytes;
    for (int64_t first = 0; first < buffer->elements; first += run + buffer->gap) {
        if (first > 0 && !is_unwritten(data + (first - buffer->gap) * bytes, buffer->gap * bytes))
            return error_set(err, "it wrote between the rows of argument %d", argument);
        if (!expected)
            continue;
        int64_t wrong =
            values_first_wrong(type, data + first * bytes, expected + first * bytes, run, buffer->tolerance);
        if (wrong >= 0)
            return error_set(err, "element %" G_GINT64_FORMAT " of argument %d is %.9g, not %.9g",
                             first + wrong, argument,
                             dtype_to_double(type, dtype_load(type, data, first + wrong)),
                             dtype_to_double(type, dtype_load(type, expected, first + wrong)));
    }
    return TN_OK;
}
