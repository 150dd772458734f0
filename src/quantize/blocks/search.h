/* Chooses the scale of each block of weights, and rounds them. A weight is `(code - 2^(bits-1)) * scale`.
 *
 * The rows of a strip are searched side by side, so every loop runs over them and vectorises with no sum
 * reordered. The result is then the same for any number of threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { STRIP_ROWS = 16 };
typedef float StripColumn[STRIP_ROWS];

/* Sums of squares: of the weights, of their errors, and of the errors of plain rounding, which gives the
 * lowest code to a block's largest magnitude. */
typedef struct {
    double weights, errors, plain_errors;
} SquareSums;

typedef struct {
    int bits, block_size;
    int64_t block_count;     /* in a row */
    bool needs_half_scales;  /* even in a row that is too small for them */
    const float *importance; /* of an error, by column, from 0 to 1; null if all count alike */
} StripFormat;

/* `strip` has whole blocks of finite weights, with zeros as padding, and is overwritten. Writes the packed
 * codes and the scales of its first `rows` rows. No block's squared error is above that of plain rounding. */
SquareSums search_strip(const StripFormat *format, StripColumn strip[], int rows, uint8_t *codes,
                        float *scales);
