/* Arguments whose rows lie apart. */
#include "te/canonical.h"
#include "te/eval.h"
#include "te/oracle.h"
#include "tests/te/support.h"

static const char *const PROGRAMS[] = {
    "input x: f32[2, 2] pitch 3\noutput y[i:2, j:2] pitch 4 = sum(k:2) x[i, k] * x[k, j]\n",
    "input x: f32[2, 2] pitch 3\noutput y[i:2, j:2] pitch 4 = x[i, 0] * x[0, j] + x[i, 1] * x[1, j]\n",
};

START_TEST(it_is_printed_and_evaluated) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program = parse(arena, PROGRAMS[_i]);
    ck_assert_str_eq(te_print(arena, program), PROGRAMS[_i]);
    float x[] = {1, 2, 99, 3, 4}, y[] = {0, 0, -1, -1, 0, 0}, wanted[] = {7, 10, -1, -1, 15, 22};
    Error err;
    ASSERT_OK(te_evaluate(program, (void *[]){x, y}, &err));
    for (size_t i = 0; i < G_N_ELEMENTS(y); i++)
        ck_assert_float_eq(y[i], wanted[i]);

    g_autoptr(Oracle) oracle = oracle_new((OracleRules){0});
    OracleTensor *arguments[] = {oracle_add_values(oracle, x), NULL};
    oracle_add_program(oracle, program, arguments);
    ck_assert_double_eq(oracle_interval(oracle, arguments[1], 2).low.real, 15);
}

START_TEST(the_canonical_form_keeps_it_and_its_dimension) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *program =
        parse(arena, "input x: f32[1, 4, 1] pitch 3\npitch[i:4] = x[0, i, 0]\noutput y[i:4] = pitch[i]");
    ck_assert_str_eq(te_print(arena, te_canonical(arena, program, NULL)),
                     "input t0: f32[4, 1] pitch 3\nt1[i0:4] = t0[i0, 0]\noutput t2[i0:4] = t1[i0]\n");
}

static const char *const REFUSED[][2] = {
    {"const w: f32[2, 2] pitch 3", "neither an input nor an output"},
    {"t[i:2, j:2] pitch 3 = 1.0", "neither an input nor an output"},
    {"input x: f32[] pitch 3", "only one row"},
    {"input x: f32[2, 2] pitch 2", "above its last extent"},
    {"input x: f32[4, 2] pitch 8589934592", "too large"},
};

START_TEST(a_senseless_one_is_refused) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *program = NULL;
    Error err;
    ASSERT_FAILS(te_parse(arena, REFUSED[_i][0], "test.te", &program, &err), REFUSED[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, it_is_printed_and_evaluated, 0, G_N_ELEMENTS(PROGRAMS));
    tcase_add_test(tests, the_canonical_form_keeps_it_and_its_dimension);
    tcase_add_loop_test(tests, a_senseless_one_is_refused, 0, G_N_ELEMENTS(REFUSED));
}
