#include "tests/support/kernels.h"
#include "tests/support/random_program.h"
#include "tests/support/suite.h"
#include "tests/tuner/same_values.h"
#include "tuner/rewrites/rewrite.h"

static const TeTensor *find(const TeProgram *program, const char *name) {
    return &program->tensors[te_program_find(program, name)];
}

START_TEST(pixels_merge_through_a_whole_task) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, "input x: f32[2, 7, 5, 8]\n const w: f32[8, 6]\n"
                                                 "c[n:2, h:7, v:5, k:6] = sum(c:8) x[n, h, v, c] * w[c, k]\n"
                                                 "output y[n:2, k:6] = max(h:7, v:5) c[n, h, v, k]");
    const TeProgram *merged = rewrite_merge_axes(arena, task);
    ck_assert_str_eq(sym_shape_text(arena, &find(merged, "x")->shape), "[2, 35, 8]");
    ck_assert_int_eq(find(merged, "y")->reduce_count, 1);
    check_same_values(arena, task, merged);
}

START_TEST(windows_and_transposes_do_not_merge) {
    g_autoptr(Arena) arena = arena_new();
    static const char *const BODIES[] = {"x[j, i]", "x[i, j] + x[j, i]", "x[i, j] * f32(j)",
                                         "x[i, (j + 1) % 4]"};
    for (size_t b = 0; b < G_N_ELEMENTS(BODIES); b++) {
        const char *text = arena_printf(arena, "input x: f32[4, 4]\noutput y[i:4, j:4] = %s", BODIES[b]);
        ck_assert_ptr_null(rewrite_merge_axes(arena, parse_program(arena, text)));
    }
}

START_TEST(merging_keeps_the_values_of_random_programs) {
    int merges = 0;
    for (guint32 seed = 0; seed < 1500; seed++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        const TeProgram *task = parse_program(arena, random_program_text(arena, random, false));
        const TeProgram *merged = rewrite_merge_axes(arena, task);
        if (merged && merges++ < 60)
            check_same_values(arena, task, merged);
    }
    ck_assert_int_gt(merges, 20);
}

START_TEST(a_long_reduction_splits_into_parts) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(
        arena,
        arena_printf(
            arena,
            "input x: f32[3, 4099]\n s[i:3] = %s(k:4099) x[i, k] - 2.0\noutput y[i:3] = s[i] * x[i, 0]",
            _i ? "max" : "sum"));
    const TeProgram *split = rewrite_split_reduction(arena, task);
    ck_assert_str_eq(sym_shape_text(arena, &find(split, "s_part")->shape), "[16, 3]");
    check_same_values(arena, task, split);
}

START_TEST(a_window_joins_its_few_channels) {
    static const char *const TASKS[] = {
        "input x: u8[3, 9, 12]\n const w: i8[3, 3, 3, 5]\n"
        "output y[h:4, v:5, k:5] = sum(r:3, s:3, c:3) i32(x[c, 2 * h + r, 2 * v + s + 1]) * i32(w[r, s, c, k])",
        "input x: bf16[2, 9, 3]\n const w: bf16[5, 4, 8]\n"
        "output y[n:2, v:7, k:5] = sum(c:3, s:3) f32(w[k, c, s]) * f32(x[n, v + s, c])"};
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, TASKS[_i]), *joined = rewrite_join_window(arena, task);
    const TeTensor *y = find(joined, "y");
    ck_assert_int_eq(size_value(y->reduce_extents[y->reduce_count - 1]), 12);
    check_same_values(arena, task, joined);
}

static const TeProgram *scores_then(Arena *arena, int rows, const char *rest) {
    return parse_program(
        arena, arena_printf(arena,
                            "input q: f32[2, %d, 5]\n input k: f32[2, 13, 5]\n input mask: f32[13]\n"
                            "p[b:2, i:%d, j:13] = sum(d:5) q[b, i, d] * k[b, j, d]\n"
                            "s[b:2, i:%d, j:13] = p[b, i, j] + mask[j] * f32(i)\n%s",
                            rows, rows, rows, rest));
}

START_TEST(a_product_whose_rows_are_reduced_is_stored_by_columns) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = scores_then(arena, 9,
                                        "top[b:2, i:9] = max(j:13) s[b, i, j]\n"
                                        "e[b:2, i:9, j:13] = s[b, i, 12 - j] - top[b, i]\n"
                                        "output y[b:2, i:9, d:5] = sum(j:13) e[b, i, j] * k[b, j, d]");
    const TeProgram *transposed = rewrite_transpose_rows(arena, task);
    ck_assert_str_eq(sym_shape_text(arena, &find(transposed, "e")->shape), "[2, 13, 9]");
    check_same_values(arena, task, transposed);

    ck_assert_ptr_null(
        rewrite_transpose_rows(arena, scores_then(arena, 1, "output y[b:2] = max(j:13) s[b, 0, j]")));
    static const char *const NO_GAIN[] = {
        "output y[b:2, j:13] = max(i:9) s[b, i, j]",
        "output y[b:2, i:9, d:5] = sum(j:13) s[b, i, j] * k[b, j, d]",
        "top[b:2, i:9] = max(j:13) s[b, i, j]\n output y[b:2, i:9, j:13] = s[b, i, j] - top[b, i]"};
    for (size_t n = 0; n < G_N_ELEMENTS(NO_GAIN); n++)
        ck_assert_ptr_null(rewrite_transpose_rows(arena, scores_then(arena, 9, NO_GAIN[n])));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_product_whose_rows_are_reduced_is_stored_by_columns);
    tcase_add_loop_test(tests, a_window_joins_its_few_channels, 0, 2);
    tcase_add_test(tests, pixels_merge_through_a_whole_task);
    tcase_add_test(tests, windows_and_transposes_do_not_merge);
    tcase_add_test(tests, merging_keeps_the_values_of_random_programs);
    tcase_add_loop_test(tests, a_long_reduction_splits_into_parts, 0, 2);
}
