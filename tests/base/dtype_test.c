#include "base/dtype.h"
#include "tests/support/suite.h"

#include <math.h>

START_TEST(types_are_found_by_name_and_by_code) {
    DType found = DTYPE_COUNT;
    ck_assert(dtype_from_name(dtype_info(_i)->name, &found) && found == (DType)_i);
    ck_assert(dtype_from_onnx(dtype_info(_i)->onnx_code, &found) && found == (DType)_i);
}

START_TEST(unknown_types_are_not_found) {
    enum { ONNX_UNDEFINED = 0, ONNX_STRING = 8 };
    DType found = DTYPE_COUNT;
    ck_assert(!dtype_from_name("F32", &found) && !dtype_from_name("", &found));
    ck_assert(!dtype_from_onnx(ONNX_UNDEFINED, &found) && !dtype_from_onnx(ONNX_STRING, &found));
}

START_TEST(a_store_at_an_odd_address_touches_one_element) {
    size_t bytes = (size_t)dtype_info(_i)->bytes;
    unsigned char memory[32];
    memset(memory, 0xAA, sizeof memory);
    dtype_store(_i, memory + 1, 2, dtype_info(_i)->is_float ? (Scalar){.real = 1} : (Scalar){.integer = 1});
    ck_assert_double_eq(dtype_to_double(_i, dtype_load(_i, memory + 1, 2)), 1);
    for (size_t i = 0; i < sizeof memory; i++)
        ck_assert_int_eq(memory[i] != 0xAA, i >= 1 + 2 * bytes && i < 1 + 3 * bytes);
}

static const struct {
    DType type;
    double value, stored;
} FLOATS[] = {
    {DTYPE_F64, 0.1, 0.1},
    {DTYPE_F32, 1 + 0x1p-24, 1},
    {DTYPE_F32, 1 + 0x3p-24, 1 + 0x1p-22},
    {DTYPE_F16, 1 + 0x1p-11, 1},
    {DTYPE_F16, 1 + 0x3p-11, 1 + 0x1p-9},
    {DTYPE_F16, 65519, 65504},
    {DTYPE_F16, 65520, INFINITY},
    {DTYPE_F16, 0x1p-24, 0x1p-24},
    {DTYPE_BF16, 1 + 0x1p-8, 1},
    {DTYPE_BF16, -1 - 0x3p-8, -1 - 0x1p-6},
    {DTYPE_BF16, 0x1.fffffep127, INFINITY},
    {DTYPE_BF16, -INFINITY, -INFINITY},
};

START_TEST(floats_round_to_nearest_even) {
    ck_assert(dtype_round(FLOATS[_i].type, (Scalar){.real = FLOATS[_i].value}).real == FLOATS[_i].stored);
    ck_assert(isnan(dtype_round(FLOATS[_i].type, (Scalar){.real = NAN}).real));
}

static const struct {
    DType type;
    int64_t value, stored;
} INTEGERS[] = {
    {DTYPE_BOOL, 256, 1},
    {DTYPE_BOOL, 0, 0},
    {DTYPE_I8, 128, -128},
    {DTYPE_U8, -1, 255},
    {DTYPE_I16, -32769, 32767},
    {DTYPE_U16, 65537, 1},
    {DTYPE_I32, INT64_C(1) << 31, INT32_MIN},
    {DTYPE_U32, -1, UINT32_MAX},
    {DTYPE_I64, INT64_MIN, INT64_MIN},
};

START_TEST(integers_wrap) {
    Scalar stored = dtype_round(INTEGERS[_i].type, (Scalar){.integer = INTEGERS[_i].value});
    ck_assert_int_eq(stored.integer, INTEGERS[_i].stored);
}

START_TEST(the_top_bit_of_u64_is_not_a_sign) {
    ck_assert_double_eq(dtype_to_double(DTYPE_U64, (Scalar){.integer = INT64_MIN}), 0x1p63);
    ck_assert_double_eq(dtype_to_double(DTYPE_I64, (Scalar){.integer = INT64_MIN}), -0x1p63);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, types_are_found_by_name_and_by_code, 0, DTYPE_COUNT);
    tcase_add_test(tests, unknown_types_are_not_found);
    tcase_add_loop_test(tests, a_store_at_an_odd_address_touches_one_element, 0, DTYPE_COUNT);
    tcase_add_loop_test(tests, floats_round_to_nearest_even, 0, sizeof FLOATS / sizeof FLOATS[0]);
    tcase_add_loop_test(tests, integers_wrap, 0, sizeof INTEGERS / sizeof INTEGERS[0]);
    tcase_add_test(tests, the_top_bit_of_u64_is_not_a_sign);
}
