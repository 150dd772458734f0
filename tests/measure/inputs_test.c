#include "measure/bundle/probes.h"
#include "measure/compile/inputs.h"
#include "measure/compile/spot_check.h"
#include "te/eval.h"
#include "te/text.h"
#include "tests/support/suite.h"

#include <math.h>

static Error err;

static TeProgram *parse(Arena *arena, const char *text) {
    TeProgram *task = NULL;
    ASSERT_OK(te_parse(arena, text, "test", &task, &err));
    return task;
}

/* Returns the output, which is the last argument, with the evaluator's values as the expected ones. */
static BundleBuffer *evaluate(Arena *arena, const TeProgram *task, Bundle *bundle) {
    void *arguments[TE_MAX_TENSORS];
    inputs_choose(arena, task, 0, bundle);
    for (int b = 0; b < bundle->buffer_count; b++) {
        BundleBuffer *buffer = &bundle->buffers[b];
        arguments[b] = arena_alloc(arena, bundle_buffer_bytes(buffer), 1);
        if (buffer->role == ROLE_OUTPUT)
            buffer->expected = arguments[b];
        else
            values_fill(&buffer->fill, buffer->type, arguments[b], buffer->elements);
    }
    ASSERT_OK(te_evaluate(task, arguments, &err));
    return &bundle->buffers[bundle->buffer_count - 1];
}

static const char *const TASKS[] = {
    "input a: f32[8, 4096]\nconst b: f32[4096, 8]\nc[i:8, j:8] = sum(k:4096) a[i, k] * b[k, j]\noutput d[i:8, j:8] = exp(c[i, j])",
    "input a: f32[64]\ninput b: f32[64]\noutput c[i:64] = log(a[i]) / sqrt(b[i])",
    "input a: f32[8, 300]\nconst b: f32[300]\nc[i:8] = sum(k:300) a[i, k] * b[k]\noutput d[i:8] = log(c[i])",
    "input a: f32[64, 500]\noutput c[i:64] = prod(k:500) a[i, k]",
    "input rows: i64[200]\nconst table: f32[5, 3]\noutput c[i:200, j:3] = table[rows[i], j]",
    "input rows: i8[200]\nconst table: f32[1000]\noutput c[i:200] = table[i64(rows[i])]",
};

START_TEST(outputs_are_finite_and_of_ordinary_size) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = {0};
    const BundleBuffer *output = evaluate(arena, parse(arena, TASKS[_i]), &bundle);
    ck_assert_int_eq(values_count_not_finite(output->type, output->expected, output->elements), 0);
    double typical = values_typical(output->type, output->expected, output->elements);
    ck_assert_msg(typical > 0.05 && typical < 20, "typical value %g", typical);
}
END_TEST

/* Each would magnify a difference in the last bit of c. */
static const char *const JUMPS[] = {"floor(c[i])", "1.0 / (c[i] - a[i] * b[i])"};

START_TEST(sums_before_a_jump_are_exact_in_any_order) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = {0};
    inputs_choose(
        arena,
        parse(arena,
              arena_printf(
                  arena,
                  "input a: f32[999]\nconst b: f32[999]\nc[i:1] = sum(k:999) a[k] * b[k]\noutput d[i:1] = %s",
                  JUMPS[_i])),
        0, &bundle);
    float a[999], b[999], rounded = 0;
    double exact = 0;
    values_fill(&bundle.buffers[0].fill, DTYPE_F32, a, 999);
    values_fill(&bundle.buffers[1].fill, DTYPE_F32, b, 999);
    for (int k = 0; k < 999; k++) {
        rounded += a[k] * b[k];
        exact += (double)a[k] * b[k];
    }
    ck_assert_double_eq(rounded, exact);
}
END_TEST

/* The ONNX loader checks a value by reading a table of one zero at whether the value is outside. */
START_TEST(checked_values_cover_their_range) {
    static const int ENDS[] = {1, 2, 50, 1000};
    g_autoptr(Arena) arena = arena_new();
    const char *text = arena_printf(arena,
                                    "input x: i32[9999]\nconst zero: i64[1]\nwide[i:9999] = i64(x[i])\n"
                                    "output y[i:9999] = wide[i] + zero[i64(wide[i] < 0 || wide[i] >= %d)]",
                                    ENDS[_i]);
    Bundle bundle = {0};
    const int64_t *y = evaluate(arena, parse(arena, text), &bundle)->expected;
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int i = 0; i < 9999; i++) {
        least = MIN(least, y[i]);
        most = MAX(most, y[i]);
    }
    ck_assert_int_eq(least, 0);
    ck_assert_int_eq(most, ENDS[_i] - 1);
}
END_TEST

START_TEST(positions_spread_over_what_they_index) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = {0};
    evaluate(arena, parse(arena, "input p: f32[99]\ninput x: f32[300]\noutput y[i:99] = x[i64(floor(p[i]))]"),
             &bundle);
    const Fill *fill = &bundle.buffers[0].fill;
    ck_assert(fill->step < 1 && fill->low + fill->step * fill->steps == 300);
}
END_TEST

START_TEST(constant_indices_are_found) {
    g_autoptr(Arena) arena = arena_new();
    ck_assert(!inputs_have_constant_indices(parse(arena, TASKS[4])));
    ck_assert(inputs_have_constant_indices(
        parse(arena, "const rows: i64[9]\ninput x: f32[5]\noutput c[i:9] = x[rows[i]]")));
}
END_TEST

START_TEST(a_wrong_reference_is_caught) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse(arena, TASKS[0]);
    Bundle bundle = {0};
    BundleBuffer *output = evaluate(arena, task, &bundle);
    ASSERT_OK(spot_check(task, &bundle, &err));
    ((float *)output->expected)[63] *= 1.001F;
    ASSERT_FAILS(spot_check(task, &bundle, &err), "element 63 of d");
}
END_TEST

/* The evaluator stands for a right kernel, and one that fuses a product with the difference for a wrong one.
 */
START_TEST(probes_pass_right_results_and_catch_a_last_bit) {
    enum { COUNT = 600 };
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse(
        arena, "input a: f32[600]\ninput b: f32[600]\noutput c[i:600] = sqrt(a[i] * a[i] - b[i] * b[i])");
    Bundle bundle = {0};
    const BundleBuffer *output = evaluate(arena, task, &bundle);
    spot_check_add_probes(arena, task, &bundle);
    ck_assert_int_eq(probes_count_draws(&bundle), MAX_HARD_DRAWS);

    float a[COUNT], b[COUNT], c[COUNT];
    for (int draw = MAX_HARD_DRAWS - 1; draw >= 0; draw--) {
        probes_fill_input(&bundle, &bundle.buffers[0], draw, a);
        probes_fill_input(&bundle, &bundle.buffers[1], draw, b);
        ASSERT_OK(te_evaluate(task, (void *[]){a, b, c}, &err));
        ASSERT_OK(probes_check(output, 2, draw, c, &err));
    }

    for (int i = 0; i < COUNT; i++)
        c[i] = a[i] == b[i] ? sqrtf(fmaf(a[i], a[i], -(b[i] * b[i]))) : c[i];
    ASSERT_FAILS(probes_check(output, 2, 0, c, &err), "and should be 0");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, probes_pass_right_results_and_catch_a_last_bit);
    tcase_add_loop_test(tests, outputs_are_finite_and_of_ordinary_size, 0, G_N_ELEMENTS(TASKS));
    tcase_add_loop_test(tests, sums_before_a_jump_are_exact_in_any_order, 0, G_N_ELEMENTS(JUMPS));
    tcase_add_loop_test(tests, checked_values_cover_their_range, 0, 4);
    tcase_add_test(tests, positions_spread_over_what_they_index);
    tcase_add_test(tests, constant_indices_are_found);
    tcase_add_test(tests, a_wrong_reference_is_caught);
}
