/* Winograd's method: its matrices, the programs that are offered, and the code for those. */
#include "schedule/data/text.h"
#include "te/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tests/tuner/same_values.h"
#include "tuner/rewrites/toom_cook.h"
#include "tuner/search/default.h"
#include "tuner/sketch/space.h"

#include <math.h>

/* What the matrices make of a product of one input and one tap, in one output. */
static double share_of(const WinogradTransform *transform, int output, int input, int tap) {
    double sum = 0;
    for (int a = 0; a < transform->points; a++)
        sum += transform->results[output][a] * transform->data[a][input] * transform->weights[a][tap];
    return sum;
}

START_TEST(the_matrices_compute_a_filter) {
    static const struct {
        int outputs, taps, stride, points;
    } CASES[] = {{2, 3, 1, 4}, {3, 3, 1, 5}, {4, 3, 1, 6}, {6, 3, 1, 8}, {2, 5, 1, 6},
                 {4, 5, 1, 8}, {2, 7, 1, 8}, {2, 3, 2, 5}, {4, 3, 2, 9}, {2, 7, 2, 9}};
    WinogradTransform transform;
    ck_assert(toom_cook(CASES[_i].outputs, CASES[_i].taps, CASES[_i].stride, &transform));
    ck_assert_int_eq(transform.points, CASES[_i].points);
    for (int output = 0; output < transform.outputs; output++)
        for (int input = 0; input < transform.inputs; input++)
            for (int tap = 0; tap < transform.taps; tap++)
                ck_assert_double_eq_tol(share_of(&transform, output, input, tap),
                                        input == output * transform.stride + tap, 1e-9);
}

START_TEST(larger_tiles_round_more_until_they_are_refused) {
    WinogradTransform small, large;
    ck_assert(toom_cook(2, 3, 1, &small) && toom_cook(6, 3, 1, &large));
    ck_assert_double_gt(large.error_growth, 2 * small.error_growth);
    ck_assert(!toom_cook(14, 3, 1, &large));
}

/* A padded, square convolution on a batch of images, channels last. */
typedef struct {
    int batch, height, width, channels, features, taps, stride;
} ConvolutionSizes;

static const TeProgram *layer_program(Arena *arena, ConvolutionSizes l) {
    int pad = l.taps / 2, rows = (l.height - 1) / l.stride + 1, columns = (l.width - 1) / l.stride + 1;
    const char *padding = arena_printf(
        arena,
        "input x: f32[%d, %d, %d, %d]\n const w: f32[%d, %d, %d, %d]\n const b: f32[%d]\n"
        "p[n:%d, h:%d, v:%d, c:%d] = select(h >= %d && h < %d && v >= %d && v < %d, x[n, h - %d, v - %d, c], 0.0)\n",
        l.batch, l.height, l.width, l.channels, l.taps, l.taps, l.channels, l.features, l.features, l.batch,
        l.height + 2 * pad, l.width + 2 * pad, l.channels, pad, l.height + pad, pad, l.width + pad, pad, pad);
    const char *axes = arena_printf(arena, "[n:%d, h:%d, v:%d, k:%d]", l.batch, rows, columns, l.features);
    return parse_program(
        arena, arena_printf(arena,
                            "%ss%s = sum(r:%d, q:%d, c:%d) p[n, h * %d + r, v * %d + q, c] * w[r, q, c, k]\n"
                            "output y%s = max(s[n, h, v, k] + b[k], 0.0)",
                            padding, axes, l.taps, l.taps, l.channels, l.stride, l.stride, axes));
}

START_TEST(tiles_keep_the_values_whether_or_not_they_divide_the_image) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    ConvolutionSizes layer = {.batch = 1 + _i % 2, .channels = 3, .features = 2, .taps = 3 + _i % 3 / 2 * 2};
    layer.stride = 1 + _i % 4 / 3;
    layer.height = g_rand_int_range(random, 7, 12);
    layer.width = g_rand_int_range(random, 7, 12);
    int tiles[] = {g_rand_int_range(random, 1, 5), g_rand_int_range(random, 2, 5)};
    const TeProgram *task = layer_program(arena, layer), *fast = rewrite_winograd(arena, task, tiles);
    ck_assert_ptr_nonnull(fast);
    check_same_values(arena, task, fast);
}

START_TEST(joined_phases_keep_the_values) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = layer_program(arena, (ConvolutionSizes){1, 13, 16, 3, 2, 5 + 2 * _i, 2 + _i / 2});
    const TeProgram *joined = rewrite_join_phases(arena, task);
    ck_assert_ptr_nonnull(joined);
    check_same_values(arena, task, joined);
    check_same_values(arena, task, rewrite_winograd(arena, joined, (int[]){2, 3}));
}

START_TEST(other_filters_keep_their_values) {
    static const char *const TEXTS[] = {
        /* One window, with an offset; channels first; groups; a strided view; a reader with a window. */
        "input x: f32[21, 3]\n const w: f32[3, 3, 2]\n"
        "output y[t:17, k:2] = sum(r:3, c:3) w[r, c, k] * x[t + r + 2, c]",
        "input x: f32[3, 9, 10]\n const w: f32[2, 3, 3, 3]\n"
        "output y[k:2, h:7, v:8] = sum(c:3, r:3, q:3) x[c, h + r, v + q] * w[k, c, r, q]",
        "input x: f32[9, 9, 6]\n const w: f32[3, 3, 3, 4]\n"
        "output y[h:7, v:7, k:4] = sum(r:3, q:3, c:3) x[h + r, v + q, k / 2 * 3 + c] * w[r, q, c, k]",
        "input x: f32[9, 9, 8]\n const w: f32[3, 3, 3, 2]\n"
        "output y[h:7, v:7, k:2] = sum(r:3, q:3, c:3) x[h + r, v + q, c + 4] * w[r, q, c, k]",
        "input x: f32[10, 10, 2]\n const w: f32[3, 3, 2, 2]\n"
        "output s[h:8, v:8, k:2] = sum(r:3, q:3, c:2) x[h + r, v + q, c] * w[r, q, c, k]\n"
        "output y[h:4, v:4, k:2] = max(r:2, q:2) s[h * 2 + r, v * 2 + q, k]",
    };
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, TEXTS[_i]),
                    *fast = rewrite_winograd(arena, task, (int[]){4, 3});
    ck_assert_ptr_nonnull(fast);
    check_same_values(arena, task, fast);
}

START_TEST(what_is_no_filter_or_gains_nothing_is_left_alone) {
    static const char *const TEXTS[] = {
        "input x: f32[66, 64]\n input w: f32[3, 64, 64]\n"
        "output y[t:64, k:64] = sum(r:3, c:64) x[t + r, c] * w[r, c, k]",
        "input x: f32[66, 64]\n const w: f32[3, 64, 64]\n"
        "output y[t:64, k:64] = max(r:3, c:64) x[t + r, c] * w[r, c, k]",
        "input x: i32[66, 64]\n const w: i32[3, 64, 64]\n"
        "output y[t:64, k:64] = sum(r:3, c:64) x[t + r, c] * w[r, c, k]",
        "input x: f32[66, 64]\n const w: f32[3, 64]\noutput y[t:64, k:64] = sum(r:3) x[t + r, k] * w[r, k]",
    };
    g_autoptr(Arena) arena = arena_new();
    WinogradVariant offers[MAX_WINOGRAD_VARIANTS];
    ck_assert_int_eq(winograd_choose_variants(arena, parse_program(arena, TEXTS[_i]), 16, offers), 0);
}

START_TEST(samples_of_each_offer_compute_the_task) {
    enum { SAMPLES = 2 };
    static const ConvolutionSizes LAYERS[] = {
        {1, 13, 14, 24, 40, 3, 1}, {2, 9, 11, 16, 24, 5, 1}, {1, 29, 30, 6, 32, 7, 2}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    Target target = runnable_target(_i % 2 ? "llvm-avx2" : "llvm-avx512");
    const Space *space = space_new(arena, layer_program(arena, LAYERS[_i]), &target, 1, random);
    KernelCase cases[SAMPLES * SPACE_MAX_PROGRAMS];
    int count = 0;
    ck_assert_int_gt(space->program_count, 1);
    while (count < SAMPLES * (space->program_count - 1)) {
        const LoopTree *tree = space_sample(space, arena, 1 + count / SAMPLES);
        if (tree)
            cases[count++] = (KernelCase){space->task, schedule_print(arena, tree->schedule), "a sample",
                                          .tolerance = 1e-4};
    }
    check_kernels(&target, cases, count);
}

START_TEST(a_wide_layer_defaults_to_transforms_in_blocks) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx512");
    const char *schedule = default_schedule(
        arena, layer_program(arena, (ConvolutionSizes){1, 112, 112, 64, 64, 3, 1}), &target, 1, NULL);
    ck_assert_msg(strstr(schedule, "\"stage\":\"s_product\",\"place\":\"inside\""), "%.2000s", schedule);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_matrices_compute_a_filter, 0, 10);
    tcase_add_test(tests, larger_tiles_round_more_until_they_are_refused);
    tcase_add_loop_test(tests, tiles_keep_the_values_whether_or_not_they_divide_the_image, 0, 12);
    tcase_add_loop_test(tests, joined_phases_keep_the_values, 0, 3);
    tcase_add_loop_test(tests, other_filters_keep_their_values, 0, 5);
    tcase_add_loop_test(tests, what_is_no_filter_or_gains_nothing_is_left_alone, 0, 4);
    tcase_add_loop_test(tests, samples_of_each_offer_compute_the_task, 0, 3);
    tcase_add_test(tests, a_wide_layer_defaults_to_transforms_in_blocks);
}
