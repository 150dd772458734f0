/* Each candidate maps a block's largest magnitude to a place near one end of the codes. Its scale is then
 * fitted to the codes that this gives, rounded as it will be stored, and judged by the cost of its true
 * errors. */
#include "quantize/blocks/search.h"

#include "quantize/request/config.h"

#include <math.h>

#define EACH_ROW(r) for (int r = 0; r < STRIP_ROWS; r++) /* NOLINT(bugprone-macro-parentheses): a name */

/* The places, in codes beyond the end. */
static const float FIRST_PLACE = -1.4F, PLACE_STEP = 0.2F;
enum { PLACE_COUNT = 13 };

/* The further cost of an error in a block's largest weight. Least squares alone clips large weights, always
 * toward zero, and a language model then does worse than after plain rounding. */
static const float LARGE_WEIGHT_COST = 4;

/* Adding this times a power of two, and subtracting it again, rounds to the precision of the sum. */
static const float TO_INTEGER = 0x1.8p23F, TO_HALF = 0x1.8p13F;
static const float LEAST_NORMAL_HALF = 0x1p-14F;
/* A row has f16 scales if its largest is in this range: it then keeps 8 bits, and has room to grow. */
static const float MIN_HALF_SCALE = 0x1p-17F, MAX_HALF_SCALE = 0x1p15F;

/* One block of each row. Its values are divided by `unit`, so that no square overflows or vanishes. */
typedef struct {
    int size;
    float lowest, highest; /* of the codes, less the zero point */
    StripColumn *values;
    StripColumn costs[MAX_BLOCK_SIZE]; /* of each value's squared error */
    StripColumn unit, sign;            /* the largest magnitude, and its sign */
    StripColumn rounder;               /* TO_HALF, or 0 for f32 scales */
} Blocks;

typedef struct {
    StripColumn scale, error, cost;
} Candidate;

static float larger(float a, float b) {
    return a > b ? a : b;
}

static float smaller(float a, float b) {
    return a < b ? a : b;
}

static float nearest_code(float value, float lowest, float highest) {
    return smaller(larger(value, lowest), highest) + TO_INTEGER - TO_INTEGER;
}

static float inverse_of(float scale) {
    return scale != 0 ? 1 / scale : 0;
}

static float stored_scale(float scale, float rounder) {
    union {
        float real;
        uint32_t bits;
    } power = {larger(fabsf(scale), LEAST_NORMAL_HALF)};
    power.bits &= 0x7f800000; /* the exponent */
    return scale + power.real * rounder - power.real * rounder;
}

/* `steps` are scales in units of the block. */
static Candidate judge(const Blocks *blocks, const StripColumn steps) {
    Candidate result = {0};
    StripColumn step, inverse;
    EACH_ROW(r) {
        result.scale[r] = stored_scale(steps[r] * blocks->unit[r], blocks->rounder[r]);
        step[r] = result.scale[r] / blocks->unit[r];
        inverse[r] = inverse_of(step[r]);
    }

    for (int k = 0; k < blocks->size; k++) {
        EACH_ROW(r) {
            float value = blocks->values[k][r];
            float off = value - step[r] * nearest_code(value * inverse[r], blocks->lowest, blocks->highest);
            result.error[r] += off * off;
            result.cost[r] += off * off * blocks->costs[k][r];
        }
    }
    return result;
}

/* The scales of least cost for the codes that the blocks get when their largest magnitude is at `place`. */
static void fit(const Blocks *blocks, float place, StripColumn steps) {
    StripColumn products = {0}, squares = {0};
    for (int k = 0; k < blocks->size; k++) {
        EACH_ROW(r) {
            float value = blocks->values[k][r];
            float code = nearest_code(value * blocks->sign[r] * place, blocks->lowest, blocks->highest);
            products[r] += blocks->costs[k][r] * code * value;
            squares[r] += blocks->costs[k][r] * code * code;
        }
    }
    EACH_ROW(r) steps[r] = products[r] * inverse_of(squares[r]);
}

static void try_place(const Blocks *blocks, float place, const Candidate *plain, Candidate *best) {
    StripColumn steps;
    fit(blocks, place, steps);
    Candidate tried = judge(blocks, steps);
    EACH_ROW(r) {
        bool is_better = (tried.cost[r] < best->cost[r]) & (tried.error[r] <= plain->error[r]);
        best->scale[r] = is_better ? tried.scale[r] : best->scale[r];
        best->error[r] = is_better ? tried.error[r] : best->error[r];
        best->cost[r] = is_better ? tried.cost[r] : best->cost[r];
    }
}

static void normalise(Blocks *blocks, const float importance[], StripColumn squares) {
    StripColumn low = {0}, high = {0};
    for (int k = 0; k < blocks->size; k++) {
        EACH_ROW(r) {
            low[r] = smaller(low[r], blocks->values[k][r]);
            high[r] = larger(high[r], blocks->values[k][r]);
        }
    }
    EACH_ROW(r) {
        blocks->sign[r] = high[r] > -low[r] ? 1 : -1;
        blocks->unit[r] = high[r] > low[r] ? larger(high[r], -low[r]) : 1;
    }

    for (int k = 0; k < blocks->size; k++) {
        EACH_ROW(r) {
            float value = blocks->values[k][r] /= blocks->unit[r];
            squares[r] += value * value;
            blocks->costs[k][r] = (importance ? importance[k] : 1) * (1 + LARGE_WEIGHT_COST * value * value);
        }
    }
}

static void pack(const Blocks *blocks, int row, float scale, int bits, uint8_t *codes) {
    float inverse = inverse_of(scale / blocks->unit[row]);
    for (int k = 0; k < blocks->size; k++) {
        int code = (int)(nearest_code(blocks->values[k][row] * inverse, blocks->lowest, blocks->highest) -
                         blocks->lowest);
        if (bits == 8)
            codes[k] = (uint8_t)code;
        else
            codes[k / 2] = (uint8_t)(k % 2 ? codes[k / 2] | code << 4 : code);
    }
}

/* A block that is too small for f16 in a row that is not adds nothing that matters to the row's error. */
static void choose_precision(const StripFormat *format, StripColumn strip[], Blocks *blocks) {
    StripColumn largest = {0};
    for (int64_t k = 0; k < format->block_count * format->block_size; k++)
        EACH_ROW(r) largest[r] = larger(largest[r], fabsf(strip[k][r]));
    EACH_ROW(r) {
        float scale = largest[r] / -blocks->lowest;
        bool fits = scale >= MIN_HALF_SCALE && scale <= MAX_HALF_SCALE;
        blocks->rounder[r] = fits || format->needs_half_scales ? TO_HALF : 0;
    }
}

SquareSums search_strip(const StripFormat *format, StripColumn strip[], int rows, uint8_t *codes,
                        float *scales) {
    float zero_point = (float)(1 << (format->bits - 1));
    Blocks blocks = {.size = format->block_size, .lowest = -zero_point, .highest = zero_point - 1};
    choose_precision(format, strip, &blocks);

    SquareSums sums = {0};
    for (int64_t b = 0; b < format->block_count; b++) {
        StripColumn squares = {0}, steps;
        blocks.values = strip + b * blocks.size;
        normalise(&blocks, format->importance ? format->importance + b * blocks.size : NULL, squares);

        EACH_ROW(r) steps[r] = squares[r] > 0 ? blocks.sign[r] / blocks.lowest : 0;
        Candidate plain = judge(&blocks, steps), best = plain;
        for (int p = 0; p < PLACE_COUNT; p++) {
            float beyond = FIRST_PLACE + (float)p * PLACE_STEP;
            try_place(&blocks, blocks.lowest - beyond, &plain, &best);
            try_place(&blocks, blocks.highest + beyond, &plain, &best);
        }

        for (int r = 0; r < rows; r++) {
            int64_t block = r * format->block_count + b;
            double unit_squared = (double)blocks.unit[r] * blocks.unit[r];
            scales[block] = best.scale[r];
            pack(&blocks, r, best.scale[r], format->bits, codes + block * blocks.size * format->bits / 8);
            sums.weights += unit_squared * squares[r];
            sums.errors += unit_squared * best.error[r];
            sums.plain_errors += unit_squared * plain.error[r];
        }
    }
    return sums;
}
