/* Float weights where they lie, seen with a row for each output or token. Blocks run along the rows. */
#pragma once

#include "base/arena.h"
#include "base/dtype.h"
#include "quantize/blocks/search.h"

typedef struct {
    DType type; /* f32, f16 or bf16 */
    uint8_t *data;
    bool is_mapped, is_column_major;
    int64_t rows, columns;
} WeightMatrix;

/* Of some of its values, so equal matrices have equal hashes however they are stored. */
guint matrix_hash(const WeightMatrix *matrix);
bool matrix_equal(const WeightMatrix *a, const WeightMatrix *b);

/* Whether neighbouring rows are much more alike than distant ones. */
bool matrix_is_smooth(const WeightMatrix *matrix);

/* Fills the codes and the scales of all rows. False if a weight is not finite, or would not be in f16 where
 * the format needs f16 scales. */
bool matrix_quantise(const WeightMatrix *matrix, const StripFormat *format, int threads, uint8_t *codes,
                     float *scales, SquareSums *sums);

void square_sums_add(SquareSums *total, const SquareSums *part);
