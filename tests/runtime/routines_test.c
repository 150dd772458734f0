/* The routines that compute, against their definitions. A test's number is its seed. */
#include "tests/runtime/routines.h"

#include "base/dtype.h"

static const DType TYPES[TUNED_NUMBER_COUNT] = {DTYPE_F32, DTYPE_F64, DTYPE_I64, DTYPE_U64};

static void *stored_as(Arena *arena, tuned_number number, const float values[], int64_t count) {
    void *stored = ARENA_NEW(arena, int64_t, count + 1);
    for (int64_t i = 0; i < count; i++)
        dtype_store(TYPES[number], stored, i,
                    number <= TUNED_F64 ? (Scalar){.real = values[i]}
                                        : (Scalar){.integer = (int64_t)values[i]});
    return stored;
}

static double element(tuned_number number, const void *values, int64_t i) {
    return number == TUNED_F32   ? ((const float *)values)[i]
           : number == TUNED_F64 ? ((const double *)values)[i]
                                 : (double)((const int64_t *)values)[i];
}

static double reduce(tuned_reducer reducer, double a, double b) {
    switch (reducer) {
    case TUNED_REPLACE: return b;
    case TUNED_ADD: return a + b;
    case TUNED_MULTIPLY: return a * b;
    case TUNED_LOG_ADD_EXP: return log(exp(a) + exp(b));
    default: return isnan(a) || isnan(b) ? NAN : reducer == TUNED_MAX ? fmax(a, b) : fmin(a, b);
    }
}

START_TEST(a_scatter_applies_its_updates_in_order) {
    static const int64_t WIDTHS[] = {1, 2, 0, 301, 130, 3, 257};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    tuned_reducer reducer = _i % 5;
    tuned_number number = _i / 5 % 3;
    int64_t slots = 37, count = _i == 1 ? 0 : 60, width = WIDTHS[_i % G_N_ELEMENTS(WIDTHS)], targets[60];
    float *data = whole_floats(arena, random, slots * width, 3, number != TUNED_I64),
          *updates = whole_floats(arena, random, count * width, 3, number != TUNED_I64);
    void *result = ARENA_NEW(arena, int64_t, slots *width + 1);
    DirectCall call = {tuned_routine_scatter,
                       (void *[]){stored_as(arena, number, data, slots * width), targets,
                                  stored_as(arena, number, updates, count * width), result},
                       (int64_t[]){slots, count, width, dtype_info(TYPES[number])->bytes, reducer, number, 0},
                       0, 0};
    for (int64_t u = 0; u < count; u++) {
        targets[u] = g_rand_int_range(random, 0, (int)slots);
        for (int64_t i = 0; i < width; i++)
            data[targets[u] * width + i] =
                (float)reduce(reducer, data[targets[u] * width + i], updates[u * width + i]);
    }
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);
    for (int64_t i = 0; i < slots * width; i++)
        expect_near(element(number, result, i), data[i], 0, i);

    targets[30] = _i & 2 ? slots : -1;
    ck_assert_int_eq(call_routine(_i, call), count ? TUNED_KERNEL_INDEX_OUT_OF_RANGE : TUNED_KERNEL_OK);
}

START_TEST(running_totals_follow_any_axis) {
    static const tuned_reducer REDUCERS[] = {TUNED_ADD, TUNED_MULTIPLY, TUNED_LOG_ADD_EXP};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    tuned_reducer reducer = REDUCERS[_i % 3];
    tuned_number number =
        g_rand_int_range(random, 0, reducer == TUNED_LOG_ADD_EXP ? TUNED_I64 : TUNED_NUMBER_COUNT);
    int64_t dims[] = {5, _i == 7 ? 0 : 7, 263}, count = dims[0] * dims[1] * dims[2],
            axis = g_rand_int_range(random, -3, 3);
    int64_t is_exclusive = _i >> 1 & 1, is_reversed = _i >> 2 & 1, d = (axis + 3) % 3,
            step = d == 2   ? 1
                   : d == 1 ? dims[2]
                            : dims[1] * dims[2];
    float *x = whole_floats(arena, random, count, reducer == TUNED_MULTIPLY ? 1 : 9, number <= TUNED_F64);
    void *y = ARENA_NEW(arena, int64_t, count + 1);
    DirectCall call = {tuned_routine_running_totals, (void *[]){stored_as(arena, number, x, count), &axis, y},
                       (int64_t[]){reducer, number, is_exclusive, is_reversed, 3, dims[0], dims[1], dims[2]},
                       0, 0};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);

    for (int64_t first = 0; first < count; first++) {
        double total = reducer == TUNED_ADD ? 0 : reducer == TUNED_MULTIPLY ? 1 : -INFINITY;
        for (int64_t n = 0; first / step % dims[d] == 0 && n < dims[d]; n++) {
            int64_t i = first + (is_reversed ? dims[d] - 1 - n : n) * step;
            double next = reduce(reducer, total, x[i]);
            expect_near(element(number, y, i), is_exclusive ? total : next,
                        reducer == TUNED_LOG_ADD_EXP ? 1e-6 : 0, i);
            total = next;
        }
    }
    axis = _i & 2 ? 3 : -4;
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_INDEX_OUT_OF_RANGE);
}

START_TEST(a_long_running_sum_does_not_drift) {
    enum { LENGTH = 100000 };
    g_autoptr(Arena) arena = arena_new();
    void *x = ARENA_NEW(arena, double, LENGTH), *y = ARENA_NEW(arena, double, LENGTH);
    for (int i = 0; i < LENGTH; i++)
        dtype_store(TYPES[_i], x, i, (Scalar){.real = 0.1});
    DirectCall call = {tuned_routine_running_totals, (void *[]){x, &(int64_t){0}, y},
                       (int64_t[]){TUNED_ADD, _i, 0, 0, 1, LENGTH}, 0, 0};
    ck_assert_int_eq(call_routine(0, call), TUNED_KERNEL_OK);
    double sum = element(_i, x, 0) * LENGTH;
    expect_near(element(_i, y, LENGTH - 1), sum, sum * (_i == TUNED_F32 ? 0x1p-24 : 0x1p-52), LENGTH - 1);
}

/* The frames overlap, have a window, and are padded with a zero. */
START_TEST(an_fft_equals_the_sum_that_defines_it) {
    static const int64_t LENGTHS[] = {1, 2, 3, 6, 8, 20, 61, 67, 105, 134, 257, 400, 512};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    tuned_number number = g_rand_boolean(random);
    int64_t n = LENGTHS[_i / 6], given = MAX(n - 1, 1), kind = _i / 2 % 3, frames = 35,
            is_inverse = kind == 2 || g_rand_boolean(random);
    int64_t in_parts = kind == 0 ? 1 : 2, out_parts = kind == 2 ? 1 : 2, count = (frames + n) * in_parts;
    given = kind == 2 ? n / 2 + 1 : given;
    float *x = whole_floats(arena, random, count, 9, false),
          *window = whole_floats(arena, random, n, 2, false);
    void *y = ARENA_NEW(arena, double, frames *n * 2);
    DirectCall call = {
        tuned_routine_fourier,
        (void *[]){stored_as(arena, number, x, count), stored_as(arena, number, window, n), y},
        (int64_t[]){n, given, n, in_parts, out_parts, is_inverse, 1, number, 1, frames, 0, 1, 1, 0, n},
        n * TUNED_FOURIER_SHARED_BYTES, n * TUNED_FOURIER_THREAD_BYTES};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);

    for (int64_t at = 0; at < frames * n; at += MAX(n / 16, 1) | 1) {
        double sums[2] = {0}, scale = is_inverse ? 1 / (double)n : 1;
        for (int64_t t = 0; t < given; t++) {
            const float *sample = x + (at / n + t) * in_parts;
            double angle = (is_inverse ? 2 : -2) * M_PI * (double)(at % n * t % n) / (double)n,
                   imaginary = in_parts == 2 ? sample[1] : 0;
            double weight = scale * window[t] * (kind == 2 && 2 * t % n ? 2 : 1);
            sums[0] += weight * (sample[0] * cos(angle) - imaginary * sin(angle));
            sums[1] += weight * (sample[0] * sin(angle) + imaginary * cos(angle));
        }
        for (int part = 0; part < out_parts; part++)
            expect_near(element(number, y, at * out_parts + part), sums[part],
                        1e-13 * (double)n * scale + (number == TUNED_F32 ? fabs(sums[part]) * 0x1p-24 : 0),
                        at);
    }
}

enum { HEIGHT = 6, WIDTH = 9, CHANNELS = 23 };

/* Corner 0 or 1 of a sample. Returns its weight, which is 0 outside the image. */
static double corner(const double bin[2], int sample, int which, int length, int *pixel) {
    double position = bin[0] + (sample + 0.5) * (bin[1] / ceil(bin[1])),
           inside = CLAMP(position, 0, length - 1);
    *pixel = (int)inside + which;
    return position < -1 || position > length ? 0 : 1 - fabs(inside - *pixel);
}

static double aligned_bin(const float image[], const double row[2], const double column[2], bool takes_max) {
    int rows = row[1] > 0 ? (int)ceil(row[1]) : 0, columns = column[1] > 0 ? (int)ceil(column[1]) : 0;
    double total = takes_max && rows * columns > 0 ? -INFINITY : 0;
    for (int i = 0; i < 2 * rows; i++)
        for (int j = 0, y = 0, x = 0; j < 2 * columns; j++) {
            double weight = corner(row, i / 2, i % 2, HEIGHT, &y) * corner(column, j / 2, j % 2, WIDTH, &x);
            double term = weight == 0 ? 0 : weight * image[(y * WIDTH + x) * CHANNELS];
            total = takes_max ? reduce(TUNED_MAX, total, term) : total + term / (rows * columns);
        }
    return total;
}

START_TEST(a_region_pools_each_of_its_samples) {
    enum { REGIONS = 400, PIXELS = HEIGHT * WIDTH * CHANNELS, SAMPLES = 2 * WIDTH + TUNED_SPARE_SAMPLES };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    int64_t takes_max = _i >> 1 & 1, batches[REGIONS];
    tuned_number number = _i >> 2;
    double bins[2][REGIONS][2];
    for (int r = 0; r < REGIONS; r++) {
        batches[r] = r % 2;
        for (int d = 0; d < 2; d++) {
            bins[d][r][0] = g_rand_int_range(random, r % 20 ? -12 : -160, 32) / 4.0;
            bins[d][r][1] = r == 3 ? NAN : g_rand_int_range(random, -2, r % 20 ? 16 : 240) / 4.0;
        }
    }
    float *image = whole_floats(arena, random, 2 * PIXELS, 9, true);
    void *pooled = ARENA_NEW(arena, double, REGIONS *CHANNELS);
    DirectCall call = {
        tuned_routine_pool_regions,
        (void *[]){stored_as(arena, number, image, 2 * PIXELS), batches, bins[0], bins[1], pooled},
        (int64_t[]){2, HEIGHT, WIDTH, CHANNELS, REGIONS, 1, 1,
                    takes_max ? TUNED_ALIGN_MAX : TUNED_ALIGN_AVERAGE, number, SAMPLES},
        0, SAMPLES * TUNED_SAMPLE_BYTES};
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_OK);
    for (int i = 0; i < REGIONS * CHANNELS; i += 2) {
        int r = i / CHANNELS;
        expect_near(
            element(number, pooled, i),
            aligned_bin(image + batches[r] * PIXELS + i % CHANNELS, bins[0][r], bins[1][r], takes_max),
            number == TUNED_F32 ? 4e-6 : 1e-13, i);
    }

    batches[7] = 2;
    ck_assert_int_eq(call_routine(_i, call), TUNED_KERNEL_INDEX_OUT_OF_RANGE);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_scatter_applies_its_updates_in_order, 0, 60);
    tcase_add_loop_test(tests, running_totals_follow_any_axis, 0, 48);
    tcase_add_loop_test(tests, a_long_running_sum_does_not_drift, TUNED_F32, TUNED_F64 + 1);
    tcase_add_loop_test(tests, an_fft_equals_the_sum_that_defines_it, 0, 78);
    tcase_add_loop_test(tests, a_region_pools_each_of_its_samples, 0, 8);
}
