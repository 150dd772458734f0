/* The operators on 8-bit integers, against results worked out from the specification's formulas. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#define DATA                                                                                                  \
    "floats a 4 -300,0.25,0.75,300; floats half - 0.5; floats one - 1; floats both 2 1,0.5;"                  \
    "ints three - 3; uz = Cast three to=2; sz = Cast three to=3;"                                             \
    "ints data 2x2 255,255,0,4; u = Cast data to=2; ints weights 2x2 -128,127,-128,1; s = Cast weights to=3;" \
    "ints image 1x1x3 255,4,5; row = Cast image to=2; ints taps 1x1x2 2,5; k = Cast taps to=3;"

static const Result RESULTS[] = {
    {"y = QuantizeLinear a half", "u8[4]", "0 0 2 255"},
    {"y = QuantizeLinear a half sz", "i8[4]", "-128 3 5 127"},
    {"y = DequantizeLinear u half uz", "[2, 2]", "126 126 -1.5 0.5"},
    {"y = DequantizeLinear s both axis=0", "[2, 2]", "-128 127 -64 0.5"},
    {"floats d 3 -55,0,200; y,scale,zero = DynamicQuantizeLinear d", "u8[3]", "0 55 255"},
    {"y = MatMulInteger u s", "i32[2, 2]", "-65280 32640 -512 4"},
    {"y = MatMulInteger u s uz sz", "i32[2, 2]", "-66024 30744 262 -374"},
    {"y = QLinearMatMul u half uz s one sz one sz", "i8[2, 2]", "-128 127 127 -128"},
    {"y = ConvInteger row k uz pads=[1,0]", "i32[1, 1, 3]", "1260 509 12"},
    {"y = QLinearConv row half uz k one sz one uz", "u8[1, 1, 2]", "0 5"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
}
