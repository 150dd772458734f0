/* Which inputs an output may overwrite. The tests of generated code run it that way. */
#include "schedule/data/plain.h"
#include "schedule/data/text.h"
#include "schedule/loops/loop_tree.h"
#include "tests/te/support.h"

static const struct {
    const char *stages;
    bool may_overwrite;
} CASES[] = {
    {"t[i:8, j:8] = sum(k:8) b[i, k] * b[k, j]\noutput y[i:8, j:8] = t[i, j] + a[i, j]", true},
    {"t[i:8, j:8] = sum(k:8) a[i, k] * b[k, j]\noutput y[i:8, j:8] = t[i, j] + a[i, j]", false},
    {"output y[i:8, j:8] = a[j, i]", false},
    {"output y[i:8, j:8] = a[i, j] + a[i, 0]", false},
    {"output y[i:8, j:4] = a[i, j]", false},
    {"output y[i:8, j:8] = f64(a[i, j])", false},
    {"output y[i:8, j:8] pitch 9 = a[i, j]", false},
    {"output y[i:8, j:8] = -a[i, j]\noutput z[i:8, j:8] = a[i, j]", false},
};

START_TEST(only_an_input_that_is_read_at_the_stored_element) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task =
        parse(arena, arena_printf(arena, "input a: f32[8, 8]\ninput b: f32[8, 8]\n%s", CASES[_i].stages));
    Schedule *schedule = NULL;
    LoopTree *tree = NULL;
    Error err;
    ASSERT_OK(schedule_parse(arena, task, schedule_plain_text(arena, task), &schedule, &err));
    ASSERT_OK(loop_tree_build(arena, schedule, &tree, &err));
    ck_assert_int_eq(tree->info.overwritten_by[0], CASES[_i].may_overwrite ? 3 : 0);
    ck_assert_int_eq(tree->info.overwritten_by[1], 0);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_an_input_that_is_read_at_the_stored_element, 0, G_N_ELEMENTS(CASES));
}
