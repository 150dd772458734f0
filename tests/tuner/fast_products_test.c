/* Winograd's inner product and Strassen's method: what is offered, and the code for it. */
#include "schedule/data/text.h"
#include "tests/tuner/same_values.h"
#include "tuner/sketch/space.h"

static const FastProduct METHODS[] = {
    {.has_pairs = true}, {.has_strassen = true}, {.has_strassen = true, .has_pairs = true}};

/* An odd number of rows and a last vector that is not full; weights by rows; a window with a stride. */
static const char *const PRODUCTS[] = {
    "input x: f32[61, 132]\n const w: f32[132, 139]\n const b: f32[139]\n"
    "s[i:61, j:139] = sum(k:132) x[i, k] * w[k, j]\n output y[i:61, j:139] = max(s[i, j] + b[j], 0.0)",
    "input x: f32[62, 128]\n const w: f32[130, 128]\n output y[i:62, j:130] = sum(k:128) w[j, k] * x[i, k]",
    "input x: f32[15, 17, 16]\n const w: f32[3, 3, 16, 128]\n"
    "output y[h:7, v:8, j:128] = sum(r:3, q:3, c:16) x[h * 2 + r, v * 2 + q, c] * w[r, q, c, j]",
};

START_TEST(each_method_keeps_the_values) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, PRODUCTS[_i]),
                    *fast = rewrite_fast_products(arena, task, METHODS[_i], 8);
    ck_assert_ptr_nonnull(fast);
    check_same_values(arena, task, fast);
}

START_TEST(samples_of_each_method_compute_the_task) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    Target target = runnable_target(_i % 2 ? "llvm-avx2" : "llvm-avx512");
    Space *space = space_new(arena, parse_program(arena, PRODUCTS[_i]), &target, 1 + _i % 3, random);
    space_add_fast_products(space, arena);
    ck_assert_int_eq(space->fast_product_count, SPACE_MAX_FAST_PRODUCTS);

    KernelCase cases[SPACE_MAX_FAST_PRODUCTS];
    for (int count = 0; count < SPACE_MAX_FAST_PRODUCTS;) {
        const LoopTree *tree = space_sample(space, arena, space->program_count - 1 - count);
        if (tree)
            cases[count++] = (KernelCase){space->task, schedule_print(arena, tree->schedule), "a sample",
                                          .tolerance = 1e-5};
    }
    check_kernels(&target, cases, SPACE_MAX_FAST_PRODUCTS);
}

START_TEST(what_gains_nothing_or_has_no_weights_is_left_alone) {
    static const char *const TEXTS[] = {
        "input x: f32[8, 512]\n const w: f32[512, 512]\n output y[i:8, j:512] = sum(k:512) x[i, k] * w[k, j]",
        "input x: f32[999, 32]\n const w: f32[32, 512]\n output y[i:999, j:512] = sum(k:32) x[i, k] * w[k, j]",
        "input x: f32[64, 257]\n const w: f32[257, 256]\n output y[i:64, j:256] = sum(k:257) x[i, k] * w[k, j]",
        "input x: f32[64, 256]\n input w: f32[256, 256]\n output y[i:64, j:256] = sum(k:256) x[i, k] * w[k, j]",
        "input x: i32[64, 256]\n const w: i32[256, 256]\n output y[i:64, j:256] = sum(k:256) x[i, k] * w[k, j]",
        "input x: f32[64, 256]\n const w: f32[256, 256]\n output y[i:64, j:256] = max(k:256) x[i, k] * w[k, j]",
    };
    g_autoptr(Arena) arena = arena_new();
    for (size_t m = 0; m < G_N_ELEMENTS(METHODS); m++)
        ck_assert_ptr_null(rewrite_fast_products(arena, parse_program(arena, TEXTS[_i]), METHODS[m], 8));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_method_keeps_the_values, 0, 3);
    tcase_add_loop_test(tests, samples_of_each_method_compute_the_task, 0, 3);
    tcase_add_loop_test(tests, what_gains_nothing_or_has_no_weights_is_left_alone, 0, 6);
}
