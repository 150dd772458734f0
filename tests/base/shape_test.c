#include "base/integer.h"
#include "base/shape.h"
#include "tests/support/suite.h"

START_TEST(sizes_and_strides_are_row_major) {
    Shape shape = {3, {2, 3, 5}};
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&shape, strides);
    ck_assert(strides[0] == 15 && strides[1] == 5 && strides[2] == 1);
    ck_assert_uint_eq(shape_bytes(&shape, DTYPE_F16), 60);
    ck_assert_int_eq(shape_elements(&(Shape){0}), 1);
    ck_assert_int_eq(shape_elements(&(Shape){2, {4, 0}}), 0);
}

START_TEST(equality_ends_at_the_rank) {
    Shape shape = {1, {2, 3}};
    ck_assert(shape_equal(&shape, &(Shape){1, {2, 4}}));
    ck_assert(!shape_equal(&shape, &(Shape){2, {2, 3}}));
    ck_assert(!shape_equal(&shape, &(Shape){1, {3, 3}}));
}

START_TEST(text_marks_unknown_dimensions) {
    g_autoptr(Arena) arena = arena_new();
    ck_assert_str_eq(shape_text(arena, &(Shape){3, {-1, 3, 0}}), "[?, 3, 0]");
    ck_assert_str_eq(shape_text(arena, &(Shape){0}), "[]");
}

START_TEST(limits_hold_without_overflow) {
    Error err;
    ASSERT_OK(shape_check(&(Shape){1, {SHAPE_MAX_ELEMENTS}}, &err));
    ASSERT_FAILS(shape_check(&(Shape){1, {SHAPE_MAX_ELEMENTS + 1}}, &err), "limit");
    ASSERT_FAILS(shape_check(&(Shape){2, {4, INT64_C(1) << 62}}, &err), "limit");
    /* It is empty, but its strides would still overflow. */
    ASSERT_FAILS(shape_check(&(Shape){3, {0, INT64_MAX, INT64_MAX}}, &err), "limit");
    ASSERT_FAILS(shape_check(&(Shape){2, {1, -2}}, &err), "dimension 1 is negative");
    ASSERT_FAILS(shape_check(&(Shape){.rank = SHAPE_MAX_RANK + 1}, &err), "rank 13");
}

START_TEST(index_division_rounds_as_named) {
    for (int64_t a = -20; a <= 20; a++)
        for (int64_t b = 1; b <= 7; b++) {
            ck_assert(floor_div(a, b) * b <= a && a < (floor_div(a, b) + 1) * b);
            ck_assert(ceil_div(a, b) * b >= a && a > (ceil_div(a, b) - 1) * b);
            ck_assert_int_eq(floor_div(-a, -b), floor_div(a, b));
            ck_assert_int_eq(floor_mod(a, b), (a % b + b) % b);
        }
    ck_assert(round_up(16, 16) == 16 && round_up(17, 16) == 32);
    ck_assert(round_up_to_power_of_two(8) == 8 && round_up_to_power_of_two(9) == 16);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, sizes_and_strides_are_row_major);
    tcase_add_test(tests, equality_ends_at_the_rank);
    tcase_add_test(tests, text_marks_unknown_dimensions);
    tcase_add_test(tests, limits_hold_without_overflow);
    tcase_add_test(tests, index_division_rounds_as_named);
}
