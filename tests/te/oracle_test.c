#include "te/oracle.h"
#include "te/text.h"
#include "tests/te/support.h"

#include <float.h>
#include <math.h>

/* Of the last tensor of a program that has no argument before it. */
static Interval interval_at(const char *text, OracleRules rules, int64_t position) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Oracle) oracle = oracle_new(rules);
    TeProgram *program;
    OracleTensor *output;
    Error err;
    ASSERT_OK(te_parse(arena, text, "test", &program, &err));
    oracle_add_program(oracle, program, &output);
    return oracle_interval(oracle, output, position);
}

static const struct {
    const char *body;
    double allowed, refused;
} VERDICTS[] = {
    /* Single operations have one result. */
    {"x[0] / 255", 1, 1 + FLT_EPSILON},
    {"x[1] * x[1] - x[1] * x[1]", 0, -4e-10},
    {"sqrt(1 - x[0] / 255)", 0, NAN},
    {"log(x[2] - x[0])", NAN, 0},
    {"max(x[1], log(-x[2]))", NAN, 0.1},
    {"f32(f16(x[0] * 300))", INFINITY, 65504},
    /* Functions are close, and stay in their range. */
    {"exp(x[2])", M_E * (1 + 3e-7), M_E * (1 + 2e-6)},
    {"tanh(x[0])", 1, 1 + FLT_EPSILON},
    {"exp(-x[0] / 2.55)", 3.8e-44, 0},
    {"erf(x[1]) + 1", 1.11246292 + 2e-7, 1.11246292 + 1e-6},
    /* Sums of whole numbers are exact, and others have an error that goes by their own terms. */
    {"sum(k:1000) x[0] * x[2]", 255000, 255000.016},
    {"sum(k:1000000) x[1]", 100000.1, 100958},
    {"sum(k:2) x[k * 2 + 1]", 1e30 * (1 + 1e-7), 1e30 * (1 + 1e-5)},
    {"sum(k:4) x[k] * x[1] * 0", 0, 1e-40},
    {"sum(k:4) x[k] * x[3]", INFINITY, NAN},
    {"sum(k:3) log(x[k] - 0.5)", NAN, 0},
    /* Doubt passes through steps and poles. */
    {"floor(tenths[0])", 0, 2},
    {"floor(tenths[0])", 1, -1},
    {"sqrt(tenths[0] - 1)", NAN, 0.01},
    {"1 / (tenths[0] - 1)", -INFINITY, NAN},
    {"select(tenths[0] == 1, x[0], x[2])", 1, 256},
    {"f32(i32(tenths[0] * 3) + 1)", 3, 5},
    {"sin(tenths[0] * 1.5707963)", 1, 0.999},
};

START_TEST(it_allows_what_the_contract_does) {
    g_autofree char *text =
        g_strdup_printf("const x: f32[4] = [255, 0.1, 1, 1e30]\ntenths[i:1] = sum(k:10) x[1]\n"
                        "z[i:1] = %s\noutput y[i:1] = z[i] + 0 * tenths[0]",
                        VERDICTS[_i].body);
    Interval interval = interval_at(text, (OracleRules){0}, 0);
    ck_assert(interval_holds(DTYPE_F32, interval, (Scalar){.real = (float)VERDICTS[_i].allowed}));
    ck_assert(!interval_holds(DTYPE_F32, interval, (Scalar){.real = (float)VERDICTS[_i].refused}));
}
END_TEST

START_TEST(an_index_out_of_range_allows_anything) {
    const char *text = "const x: f32[2] = [5, 6]\nconst at: i32[2] = [1, 2]\noutput y[i:2] = x[at[i]]";
    Interval inside = interval_at(text, (OracleRules){0}, 0),
             outside = interval_at(text, (OracleRules){0}, 1);
    ck_assert(interval_is_single(DTYPE_F32, inside) && inside.low.real == 6);
    ck_assert(outside.may_be_nan && outside.low.real == -INFINITY && outside.high.real == INFINITY);
}
END_TEST

/* Without memory of what it has computed, it would take 2^60 steps. */
START_TEST(elements_are_computed_once) {
    g_autoptr(GString) text = g_string_new("s0[i:100000] = i - i + 1\n");
    for (int s = 1; s <= 60; s++)
        g_string_append_printf(text, "%ss%d[i:%d] = sum(k:2) s%d[i + k]\n", s == 60 ? "output " : "", s,
                               100000 - s, s - 1);
    Interval interval = interval_at(text->str, (OracleRules){0}, 77);
    ck_assert_int_eq(interval.low.integer, INT64_C(1) << 60);
    ck_assert_int_eq(interval.high.integer, INT64_C(1) << 60);
}
END_TEST

START_TEST(readers_go_on_from_assumed_values) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Oracle) oracle = oracle_new((OracleRules){0});
    TeProgram *program;
    Error err;
    ASSERT_OK(te_parse(arena, "input x: f32[1]\noutput y[i:1] = x[i] + 1", "test", &program, &err));
    OracleTensor *chain[] = {oracle_add_values(oracle, (float[]){1}), NULL, NULL};
    oracle_add_program(oracle, program, chain);
    oracle_add_program(oracle, program, chain + 1);
    ck_assert_double_eq(oracle_interval(oracle, chain[2], 0).low.real, 3);

    oracle_assume(chain[1], (float[]){10}, false);
    oracle_forget(oracle);
    ck_assert_double_eq(oracle_interval(oracle, chain[1], 0).low.real, 2);
    ck_assert_double_eq(oracle_interval(oracle, chain[2], 0).low.real, 11);
}
END_TEST

START_TEST(samples_cover_every_position_once) {
    int64_t count = _i;
    g_autofree bool *is_seen = g_new0(bool, count);
    for (int64_t n = 0; n < count; n++) {
        int64_t position = oracle_sample_position(count, n);
        ck_assert(!is_seen[position]);
        is_seen[position] = true;
    }
    ck_assert_int_eq(oracle_sample_position(count, MIN(1, count - 1)), count - 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, it_allows_what_the_contract_does, 0, G_N_ELEMENTS(VERDICTS));
    tcase_add_test(tests, an_index_out_of_range_allows_anything);
    tcase_add_test(tests, elements_are_computed_once);
    tcase_add_test(tests, readers_go_on_from_assumed_values);
    tcase_add_loop_test(tests, samples_cover_every_position_once, 1, 13);
}
