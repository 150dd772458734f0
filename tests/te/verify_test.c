#include "te/eval.h"
#include "te/range.h"
#include "te/verify.h"
#include "tests/te/support.h"

/* Extents are too large to try every point, except where a case says otherwise. The second of each row is a
 * piece of the first, and the third replaces it to make a read go outside. */
static const char *const GUARDED[][3] = {
    {"sum(r:3) select(i + r - 1 >= 0 && i + r - 1 < 1000000000, a[i + r - 1], 0)", ">= 0", ">= -1"},
    {"sum(r:3) select(i * 2 + r < 1 || 1000000000 < i * 2 + r, 0, a[i * 2 + r - 1])", "r < 1", "r < 0"},
    {"select(i < 8, b[i], select(i < 16, b[i - 8], a[i - 16]))", "i < 16", "i < 17"},
    {"select(i == 0, 0, a[i - 1])", "== 0", "== 1"},
    {"select(!(i != 11), b[i - 4], 0)", "11", "12"},
    {"b[i % 8] + a[i / 2 + 500000000]", "% 8", "% 9"},
    {"b[bit_and(i - 5, 7)]", "7", "8"},
    {"b[shift_right(i, 27)]", "27", "26"},
    {"b[max(0, min(7, i - 3))]", "max(0", "max(-1"},
    {"b[min(max(i64(floor(f32(i) * 0.3)), 0), 7)]", "7)", "8)"},
    {"a[999999999 - abs(999999999 - abs(i * 2 - 3))]", "- 3", "- 1999999999"},
    {"a[select(i < 2, 2 - i, i - 2)]", "i < 2", "i < 1"},
    {"sum(r:3) select(i - r >= 0 && (i - r) % 2 == 0 && (i - r) / 2 < 8, b[(i - r) / 2], 0)", "< 8", "< 9"},
    {"sum(j:9, r:3, s:3) select(i + r >= 1 && i + r <= 125000000 && j + s >= 1 && j + s <= 8, a[(i + r - 1) * 8 + j + s - 1], 0)",
     "j + s >= 1", "j + s >= 0"},
    {"select(a[i] > 0 && i < 8, b[i], 0)", "&&", "||"},
    {"select(i < 0, b[i + 100], 0)", "< 0", "< 1"},
    {"sum(r:32) select(r / 4 < 2 || r == 3, b[r], 0)", "== 3", "== 8"}, /* proved by trying every r */
};

START_TEST(guards_are_understood) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) text =
        g_string_new("input a: f32[1000000000]\ninput b: f32[8]\noutput y[i:1000000000] = ");
    g_string_append(text, GUARDED[_i][0]);
    Error err;
    TeProgram *program = parse(arena, text->str);
    ASSERT_OK(te_verify(program, &err));
    ck_assert_int_eq(g_string_replace(text, GUARDED[_i][1], GUARDED[_i][2], 1), 1);
    ASSERT_FAILS(te_parse(arena, text->str, "test.te", &program, &err), "reads outside");
}
END_TEST

START_TEST(proofs_agree_with_the_evaluator) {
    enum { ROWS = 7, COLUMNS = 5, EXTENT = 4 };
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int proved_by_guard = 0;
    for (int trial = 0; trial < 30000; trial++) {
        g_autoptr(Arena) arena = arena_new();
        const TeExpr *index = random_index(arena, random, 1 + trial % 3);
        const TeExpr *condition = random_condition(arena, random, trial % 2 + 1);
        TeGuard guard = {condition, true, NULL};
        TeProgram *program =
            program_of(arena, ROWS, COLUMNS, te_select(arena, condition, index, te_index(arena, 0)));
        if (!te_prove_in_range(program->tensors, &guard, index, EXTENT))
            continue;
        proved_by_guard += !te_prove_in_range(program->tensors, NULL, index, EXTENT);
        int64_t values[ROWS * COLUMNS];
        Error err;
        ASSERT_OK(te_evaluate(program, (void *[]){values}, &err));
        for (int i = 0; i < ROWS * COLUMNS; i++)
            if (values[i] < 0 || values[i] >= EXTENT)
                ck_abort_msg("trial %d: %s", trial, te_print(arena, program));
    }
    ck_assert_int_gt(proved_by_guard, 1000);
}
END_TEST

START_TEST(built_programs_are_checked) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    const TeExpr *axis = te_axis(arena, 0);
    ASSERT_FAILS(te_verify(te_program_new(arena), &err), "no output");
    ASSERT_FAILS(te_verify(program_of(arena, 2, 0, axis), &err), "extent 0");
    ASSERT_FAILS(te_verify(program_of(arena, 2, 2, te_axis(arena, 2)), &err), "axis that it does not have");
    ASSERT_FAILS(te_verify(program_of(arena, 2, 2, te_unary(arena, TE_EXP, axis)), &err),
                 "not defined on i64");
    ASSERT_FAILS(te_verify(program_of(arena, 2, 2, te_load(arena, 0, DTYPE_I64, 1, &axis)), &err),
                 "does not come before");
    TeProgram *program = parse(arena, "input a: f32[2]\noutput y[i:2] = a[i]");
    program->tensors[0].type = DTYPE_I32;
    ASSERT_FAILS(te_verify(program, &err), "wrong rank or type");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, guards_are_understood, 0, G_N_ELEMENTS(GUARDED));
    tcase_add_test(tests, proofs_agree_with_the_evaluator);
    tcase_add_test(tests, built_programs_are_checked);
}
