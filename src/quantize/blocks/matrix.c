/* Each function that reads a mapped matrix gives its pages back, so that only one is in memory at a time. */
#include "quantize/blocks/matrix.h"

#include "base/integer.h"
#include "quantize/blocks/source.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

enum {
    HASHED_VALUES = 64,
    COMPARED_ROWS = 64,
    /* How many times smaller the squared differences of neighbours are in a smooth matrix. They are about the
     * same in a table of tokens, and over 10 times smaller in one of rotary angles. */
    SMOOTHNESS = 4,
};
static const float LARGEST_HALF = 65504;

/* The value of each pattern of 16 bits. Converting an f16 is a call on many processors. */
static const float *half_values(DType type) {
    static float tables[2][UINT16_MAX + 1];
    static gsize is_filled;
    if (g_once_init_enter(&is_filled)) {
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            tables[0][bits] = (float)dtype_load(DTYPE_F16, &bits, 0).real;
            tables[1][bits] = (float)dtype_load(DTYPE_BF16, &bits, 0).real;
        }
        g_once_init_leave(&is_filled, true);
    }
    return tables[type == DTYPE_BF16];
}

static int64_t place_of(const WeightMatrix *matrix, int64_t row, int64_t column) {
    return matrix->is_column_major ? column * matrix->rows + row : row * matrix->columns + column;
}

static double value_at(const WeightMatrix *matrix, int64_t row, int64_t column) {
    return dtype_load(matrix->type, matrix->data, place_of(matrix, row, column)).real;
}

static void release(const WeightMatrix *matrix) {
    size_t bytes = (size_t)(matrix->rows * matrix->columns * dtype_info(matrix->type)->bytes);
    if (matrix->is_mapped)
        mapped_values_release((ProtobufCBinaryData){bytes, matrix->data});
}

/* Fills `length` columns, with zeros beyond the matrix. Returns how many rows are the matrix's. */
static int read_strip(const WeightMatrix *matrix, int64_t first_row, int64_t length, StripColumn strip[]) {
    const float *halves = matrix->type == DTYPE_F32 ? NULL : half_values(matrix->type);
    int rows = (int)MIN(matrix->rows - first_row, STRIP_ROWS);
    memset(strip, 0, (size_t)length * sizeof *strip);
    for (int64_t k = 0; k < matrix->columns; k++) {
        for (int r = 0; r < rows; r++) {
            int64_t place = place_of(matrix, first_row + r, k);
            if (halves)
                strip[k][r] = halves[matrix->data[2 * place] | matrix->data[2 * place + 1] << 8];
            else
                memcpy(&strip[k][r], matrix->data + place * sizeof(float), sizeof(float));
        }
    }
    return rows;
}

guint matrix_hash(const WeightMatrix *matrix) {
    guint hash = (guint)(matrix->rows * 31 + matrix->columns);
    for (int64_t i = 0; i < HASHED_VALUES; i++) {
        float value = (float)value_at(matrix, i * matrix->rows / HASHED_VALUES, i % matrix->columns);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        hash = hash * 31 + bits;
    }
    release(matrix);
    return hash;
}

bool matrix_equal(const WeightMatrix *a, const WeightMatrix *b) {
    if (a->rows != b->rows || a->columns != b->columns)
        return false;
    if (a->data == b->data && a->type == b->type && a->is_column_major == b->is_column_major)
        return true;

    g_autofree StripColumn *left = g_new(StripColumn, a->columns), *right = g_new(StripColumn, a->columns);
    bool is_equal = true;
    for (int64_t row = 0; row < a->rows && is_equal; row += STRIP_ROWS) {
        read_strip(a, row, a->columns, left);
        read_strip(b, row, b->columns, right);
        is_equal = memcmp((void *)left, (void *)right, (size_t)a->columns * sizeof *left) == 0;
    }
    release(a);
    release(b);
    return is_equal;
}

bool matrix_is_smooth(const WeightMatrix *matrix) {
    double near = 0, far = 0;
    for (int64_t i = 0; i < COMPARED_ROWS; i++) {
        int64_t row = i * (matrix->rows / 2) / COMPARED_ROWS;
        for (int64_t k = 0; k < matrix->columns; k++) {
            near += pow(value_at(matrix, row, k) - value_at(matrix, row + 1, k), 2);
            far += pow(value_at(matrix, row, k) - value_at(matrix, row + matrix->rows / 2, k), 2);
        }
    }
    release(matrix);
    return near * SMOOTHNESS < far;
}

typedef struct {
    const WeightMatrix *matrix;
    const StripFormat *format;
    uint8_t *codes;
    float *scales;
    SquareSums *sums; /* by strip */
    int64_t strip_count;
    atomic_int_fast64_t next_strip;
    atomic_bool is_out_of_range;
} MatrixJob;

static bool is_within(StripColumn strip[], int64_t length, float limit) {
    int outside = 0;
    for (int64_t k = 0; k < length; k++)
        for (int r = 0; r < STRIP_ROWS; r++)
            outside |= !(fabsf(strip[k][r]) <= limit);
    return !outside;
}

static void *quantise_strips(void *shared) {
    MatrixJob *job = shared;
    const StripFormat *format = job->format;
    int64_t length = format->block_count * format->block_size;
    g_autofree StripColumn *strip = g_new(StripColumn, length);
    for (int64_t s; !job->is_out_of_range && (s = job->next_strip++) < job->strip_count;) {
        int64_t row = s * STRIP_ROWS;
        int rows = read_strip(job->matrix, row, length, strip);
        if (is_within(strip, length, format->needs_half_scales ? LARGEST_HALF : FLT_MAX))
            job->sums[s] = search_strip(format, strip, rows, job->codes + row * length * format->bits / 8,
                                        job->scales + row * format->block_count);
        else
            job->is_out_of_range = true;
    }
    return NULL;
}

bool matrix_quantise(const WeightMatrix *matrix, const StripFormat *format, int threads, uint8_t *codes,
                     float *scales, SquareSums *sums) {
    int64_t strip_count = ceil_div(matrix->rows, STRIP_ROWS);
    g_autofree SquareSums *parts = g_new0(SquareSums, strip_count);
    MatrixJob job = {matrix, format, codes, scales, parts, .strip_count = strip_count};

    /* The others take the strips of a thread that cannot start. */
    g_autofree GThread **helpers = g_new0(GThread *, threads);
    for (int t = 1; t < MIN(threads, strip_count); t++)
        helpers[t] = g_thread_try_new("quantize", quantise_strips, &job, NULL);
    quantise_strips(&job);
    for (int t = 1; t < threads; t++)
        if (helpers[t])
            g_thread_join(helpers[t]);

    release(matrix);
    *sums = (SquareSums){0};
    for (int64_t s = 0; s < strip_count; s++)
        square_sums_add(sums, &parts[s]);
    return !job.is_out_of_range;
}

void square_sums_add(SquareSums *total, const SquareSums *part) {
    total->weights += part->weights;
    total->errors += part->errors;
    total->plain_errors += part->plain_errors;
}
