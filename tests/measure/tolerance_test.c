#include "measure/compile/tolerance.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"

static const struct {
    const char *stages;
    int steps;
} CASES[] = {
    {"output y[i:4] = u8(round(f[i, 0] * 3.0))", 0},
    {"s[i:4] = sum(k:4) i32(q[i, k])\n output y[i:4] = u8(round(f32(s[i]) * 0.1))", 0},
    {"s[i:4] = sum(k:4) f[i, k]\n output y[i:4] = u8(round(s[i]) + 3.0)", 1},
    {"r[i:4] = u8(round(exp(f[i, 0])))\n output y[i:4] = u8(round(f32(r[i]) * 0.5))", 2},
};

START_TEST(only_a_rounding_of_an_inexact_value_may_be_a_step_off) {
    g_autoptr(Arena) arena = arena_new();
    const char *stages = CASES[_i].stages;
    const char *input = strstr(stages, "q[") ? "q: u8" : "f: f32";
    const TeProgram *task = parse_program(arena, arena_printf(arena, "input %s[4, 4]\n%s", input, stages));
    Tolerance tolerance = tolerance_of(task, task->count - 1);
    ck_assert_int_eq(tolerance.steps, CASES[_i].steps);
    ck_assert(tolerance.steps > 0 || tolerance.relative < 2e-4);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_a_rounding_of_an_inexact_value_may_be_a_step_off, 0, G_N_ELEMENTS(CASES));
}
