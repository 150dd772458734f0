#include "costmodel/limit.h"
#include "te/canonical.h"
#include "te/text.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"

#include <math.h>

#define DENSE(rows, width)                                                                                   \
    "input a: f32[" rows ", " width "]\nconst b: f32[" width ", " width "]\n"                                \
    "output c[i:" rows ", j:" width "] = sum(k:" width ") a[i, k] * b[k, j]"
#define SUM(length) "input a: f32[" length "]\ninput b: f32[" length "]\noutput c[i:" length "] = a[i] + b[i]"

static const struct {
    const char *task;
    bool is_cold;
    double memory_slowdown;
    const char *limit;
} CASES[] = {
    {DENSE("256", "256"), true, 1, "arithmetic"},
    {DENSE("256", "256"), true, 100, "memory"},
    {DENSE("1", "256"), true, 1, "memory"},
    {DENSE("1", "256"), false, 1, "cache"},
    {SUM("32768"), true, 1, "cache"},
    {SUM("33554432"), false, 1, "memory"},
    {"input a: f32[16, 16]\noutput b[i:16, j:16] = a[j, i]", false, 1, "cache"},
};

/* Of `schedule`, or else of the default. */
static Load load_of(const char *text, const char *schedule) {
    g_autoptr(Arena) arena = arena_new();
    TeProgram *parsed = NULL;
    Target target;
    Error err;
    ASSERT_OK(te_parse(arena, text, "task", &parsed, &err));
    ASSERT_OK(target_from_description("llvm-avx2", &target, &err));
    const TeProgram *task = te_canonical(arena, parsed, NULL);
    return limit_load(task, schedule ? schedule : default_schedule(arena, task, &target, 1, NULL), &target,
                      1);
}

START_TEST(well_known_kernels_have_their_limits) {
    Load load = load_of(CASES[_i].task, NULL);
    LimitEvidence slow = {.latency_ms = 1e3, .is_cold = CASES[_i].is_cold};
    slow.rates.logs[RATE_MEMORY] = log(CASES[_i].memory_slowdown);
    ck_assert_str_eq(limit_name(&load, &slow), CASES[_i].limit);
}

/* A typical core with AVX2 has 80 GFLOP/s. */
START_TEST(a_timing_near_the_machine_s_peak_outweighs_the_estimate) {
    Load load = load_of(DENSE("256", "256"), NULL);
    LimitEvidence evidence = {.latency_ms = 2.0 * 256 * 256 * 256 / 60e6, .rates.logs[RATE_NEAR] = log(10)};
    ck_assert_str_eq(limit_name(&load, &evidence), "arithmetic");
    evidence.peak_gain = 1.5;
    ck_assert_str_eq(limit_name(&load, &evidence), "cache");
}

START_TEST(what_is_no_schedule_has_no_limit) {
    Load load = load_of(SUM("64"), "");
    ck_assert_ptr_null(limit_name(&load, &(LimitEvidence){.latency_ms = 1}));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, well_known_kernels_have_their_limits, 0, G_N_ELEMENTS(CASES));
    tcase_add_test(tests, a_timing_near_the_machine_s_peak_outweighs_the_estimate);
    tcase_add_test(tests, what_is_no_schedule_has_no_limit);
}
