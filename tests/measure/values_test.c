#include "measure/bundle/values.h"
#include "tests/support/suite.h"

#include <math.h>

static const Tolerance TOLERANCE = {.relative = 1e-3, .typical = 1};

START_TEST(floats_follow_the_formula) {
    static const struct {
        float value, expected;
        bool agrees;
    } CASES[] = {{9.009F, 9, true},
                 {9.011F, 9, false},
                 {0.0009F, 0, true},
                 {0.0011F, 0, false},
                 {NAN, 1, false},
                 {1, NAN, false},
                 {NAN, NAN, true},
                 {INFINITY, INFINITY, true},
                 {-INFINITY, INFINITY, false},
                 {1, INFINITY, false},
                 {INFINITY, 1, false}};
    for (size_t c = 0; c < sizeof CASES / sizeof *CASES; c++)
        ck_assert_msg((values_first_wrong(DTYPE_F32, &CASES[c].value, &CASES[c].expected, 1, TOLERANCE) <
                       0) == CASES[c].agrees,
                      "case %zu", c);
    ck_assert_double_eq(values_typical(DTYPE_F32, (float[]){1, NAN, -7, INFINITY}, 4), 5);
}
END_TEST

START_TEST(integers_are_exact) {
    int64_t expected[] = {5, INT64_MAX}, values[] = {5, INT64_MAX - 1};
    ck_assert_int_eq(values_first_wrong(DTYPE_I64, values, expected, 2, TOLERANCE), 1);
    uint8_t wanted[] = {0, 7, 255}, bytes[] = {0, 8, 0};
    ck_assert_int_eq(values_first_wrong(DTYPE_U8, bytes, wanted, 3, TOLERANCE), 1);
    ck_assert_int_eq(values_first_wrong(DTYPE_U8, bytes, wanted, 3, (Tolerance){.steps = 1}), 2);
}
END_TEST

START_TEST(poison_never_passes) {
    DType type = _i;
    const double values[] = {0, -1, 1, dtype_info(type)->is_float ? NAN : 2};
    for (int v = 0; v < 4; v++) {
        int64_t expected = 0, data = 0;
        dtype_store(type, &expected, 0,
                    dtype_info(type)->is_float ? (Scalar){.real = values[v]}
                                               : (Scalar){.integer = (int64_t)values[v]});
        ck_assert_int_eq(values_first_wrong(type, &expected, &expected, 1, TOLERANCE), -1);
        values_poison(type, &data, &expected, 1);
        ck_assert_int_eq(values_first_wrong(type, &data, &expected, 1, TOLERANCE), 0);
    }
}
END_TEST

START_TEST(a_fill_covers_its_range_and_no_more) {
    int8_t values[1000];
    int seen[5] = {0};
    values_fill(&(Fill){-2, 1, 5, 7}, DTYPE_I8, values, 1000);
    for (int i = 0; i < 1000; i++) {
        ck_assert(values[i] >= -2 && values[i] <= 2);
        seen[values[i] + 2]++;
    }
    for (int v = 0; v < 5; v++)
        ck_assert_int_gt(seen[v], 150);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, floats_follow_the_formula);
    tcase_add_test(tests, integers_are_exact);
    tcase_add_loop_test(tests, poison_never_passes, 0, DTYPE_COUNT);
    tcase_add_test(tests, a_fill_covers_its_range_and_no_more);
}
