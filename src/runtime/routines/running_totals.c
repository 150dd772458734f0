/* Running sums, products, or logarithms of sums of exponentials, along one axis. The call fails unless the
 * axis is from -rank to rank - 1.
 *
 *     args   x;  axis: i64  ->  y, of the type and shape of x
 *     sizes  a tuned_reducer, a tuned_number, is_exclusive, is_reversed, rank, and each dimension
 *
 * f32 totals are kept in f64, and f64 sums carry their rounding error along. So the error of a sum does not
 * grow with its length. */
#include "common.h"

#include <math.h>

/* Neighbouring columns advance together, with their totals on the stack. */
enum { TOTALS_MAX_COLUMNS = 256 };

/* In elements. `step` is negative in reverse. */
typedef struct {
    int64_t first, step, length, columns;
    bool is_exclusive;
} TotalsWalk;

/* Each of these takes in one value, and returns the total so far. */

static inline double totals_add(double *total, const double *lost, double x) {
    (void)lost;
    return *total += x;
}

static inline double totals_add_exactly(double *total, double *lost, double x) {
    double sum = *total + x, taken = sum - *total;
    *lost += (*total - (sum - taken)) + (x - taken);
    *total = sum;
    /* With the headers of an old glibc, such as the wheel's, isfinite is a call. */
    return __builtin_isfinite(*lost) ? sum + *lost : sum;
}

static inline double totals_multiply(double *total, const double *lost, double x) {
    (void)lost;
    return *total *= x;
}

static inline double totals_log_add_exp(double *total, const double *lost, double x) {
    (void)lost;
    double gap = x == *total ? 0 : fabs(x - *total); /* equal infinities have no difference */
    return *total = TUNED_GREATER_OF(*total, x) + log1p(exp(-gap));
}

static inline uint64_t totals_add_integer(uint64_t *total, const uint64_t *lost, uint64_t x) {
    (void)lost;
    return *total += x;
}

static inline uint64_t totals_multiply_integer(uint64_t *total, const uint64_t *lost, uint64_t x) {
    (void)lost;
    return *total *= x;
}

#define DEFINE_TOTALS(name, Element, Total, neutral, take)                                                   \
    static void totals_##name(const void *restrict from, void *restrict to, TotalsWalk walk) {               \
        typedef Element Stored;                                                                              \
        Total totals[TOTALS_MAX_COLUMNS], losts[TOTALS_MAX_COLUMNS], total = (neutral), lost = 0;            \
        for (int64_t i = 0; i < walk.columns; i++) {                                                         \
            ((Stored *)to)[walk.first + i] = totals[i] = total;                                              \
            losts[i] = lost;                                                                                 \
        }                                                                                                    \
        int64_t in = walk.first, out = in + walk.is_exclusive * walk.step;                                   \
        for (int64_t n = walk.is_exclusive; n < walk.length; n++, in += walk.step, out += walk.step)         \
            if (walk.columns == 1)                                                                           \
                ((Stored *)to)[out] = take(&total, &lost, ((const Stored *)from)[in]);                       \
            else                                                                                             \
                TUNED_VECTOR_LOOP(walk.columns, ((Stored *)to)[out + i] = take(                              \
                                                    &totals[i], &losts[i], ((const Stored *)from)[in + i])); \
    }

DEFINE_TOTALS(sum_f32, tuned_f32, double, 0, totals_add)
DEFINE_TOTALS(sum_f64, tuned_f64, double, 0, totals_add_exactly)
DEFINE_TOTALS(sum_u64, tuned_u64, uint64_t, 0, totals_add_integer)
DEFINE_TOTALS(product_f32, tuned_f32, double, 1, totals_multiply)
DEFINE_TOTALS(product_f64, tuned_f64, double, 1, totals_multiply)
DEFINE_TOTALS(product_u64, tuned_u64, uint64_t, 1, totals_multiply_integer)
DEFINE_TOTALS(log_f32, tuned_f32, double, -INFINITY, totals_log_add_exp)
DEFINE_TOTALS(log_f64, tuned_f64, double, -INFINITY, totals_log_add_exp)

/* By tuned_reducer and tuned_number. */
static void (*const TOTALS_METHODS[][TUNED_NUMBER_COUNT])(const void *, void *, TotalsWalk) = {
    [TUNED_ADD] = {totals_sum_f32, totals_sum_f64, totals_sum_u64, totals_sum_u64},
    [TUNED_MULTIPLY] = {totals_product_f32, totals_product_f64, totals_product_u64, totals_product_u64},
    [TUNED_LOG_ADD_EXP] = {totals_log_f32, totals_log_f64},
};

int tuned_routine_running_totals(void *const args[], void *scratch, int thread, int nthreads,
                                 tuned_barrier *barrier, const int64_t sizes[]) {
    (void)scratch, (void)barrier;
    int64_t is_reversed = sizes[3], rank = sizes[4], axis = *(const tuned_i64 *)args[1], outer = 1, inner = 1;
    if (axis < -rank || axis >= rank)
        return TUNED_KERNEL_INDEX_OUT_OF_RANGE;

    const int64_t *dims = sizes + 5;
    axis += axis < 0 ? rank : 0;
    for (int64_t d = 0; d < rank; d++) {
        outer *= d < axis ? dims[d] : 1;
        inner *= d > axis ? dims[d] : 1;
    }

    int64_t length = dims[axis], strips = (inner + TOTALS_MAX_COLUMNS - 1) / TOTALS_MAX_COLUMNS;
    tuned_share share =
        tuned_share_of(outer * strips, thread, tuned_workers((double)(outer * length * inner), nthreads));
    for (int64_t item = share.begin; length > 0 && item < share.end; item++) {
        int64_t column = item % strips * TOTALS_MAX_COLUMNS;
        TotalsWalk walk = {.first =
                               (item / strips * length + (is_reversed ? length - 1 : 0)) * inner + column,
                           .step = is_reversed ? -inner : inner,
                           .length = length,
                           .columns = tuned_least(inner - column, TOTALS_MAX_COLUMNS),
                           .is_exclusive = sizes[2]};
        TOTALS_METHODS[sizes[0]][sizes[1]](args[0], args[2], walk);
    }
    return TUNED_KERNEL_OK;
}
