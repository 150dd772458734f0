/* Operands that only a run gives. Each example runs with constants, and again with its tensors as inputs. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

static const char DATA[] =
    "floats v 5 1,2,3,4,5; floats m 2x3 1,2,3,4,5,6; floats c 2x1 7,8; ints zero 1 0; ints one 1 1;";

#define MAX_I64 "9223372036854775807"
#define MIN_I64 "-9223372036854775808"
#define SLICE(start, end, step)                                                                              \
    "ints s 1 " start "; ints e 1 " end "; ints t 1 " step "; y = Slice v s e zero t"
#define RANGE(start, limit, step) "ints s - " start "; ints e - " limit "; ints t - " step "; y = Range s e t"
#define EMPTY "ints s 1 2; n = Slice m s s zero;"

static const Result RESULTS[] = {
    /* A length that a run may make 1 is broadcast. */
    {"floats x 2x3 1,5,2,7,3,9; ints k 1 1; top = ReduceMax x k; y = Sub top x", "[2, 3]", "4 0 3 2 6 0"},
    {"floats x 2x3 1,5,2,7,3,9; ints k 1 0; top = ReduceMax x k; y = Sub x top; open x", "[2, 3]",
     "-6 0 -7 0 -2 0"},
    {"floats x 2x2 1,2,3,1; ints k 1 1; top = ReduceMax x k; a = Abs top; y = Pow a x", "[2, 2]", "2 4 27 3"},
    {"floats x 2x3 1,5,2,7,3,9; ints k 1 1; ints j 1 0; a = ReduceMax x k; b = ReduceMin x j; y = Sub a b",
     "[2, 3]", "4 2 3 8 6 7"},
    {"floats x 3 1,2,3; floats u 1 10; bools t - 1; graph a; output u; end; graph b; output x; end;"
     "r = If t then_branch=@a else_branch=@b; y = Add x r",
     "[3]", "11 12 13"},
    {"floats x 3 1,2,3; floats u 1 10; bools t - 0; graph a; output u; end; graph b; output x; end;"
     "r = If t then_branch=@a else_branch=@b; y = Add x r",
     "[3]", "2 4 6"},
    {SLICE("-4", MAX_I64, "2"), "[2]", "2 4"},
    {SLICE("-4", MAX_I64, "2") "; given v s e", "[2]", "2 4"},
    {SLICE(MAX_I64, MIN_I64, "-2"), "[3]", "5 3 1"},
    {SLICE(MAX_I64, MIN_I64, "-2") "; given s e; open v", "[3]", "5 3 1"},
    {SLICE(MIN_I64, MIN_I64, "-1") "; given v s", "[1]", "1"},
    {SLICE("3", "0", MIN_I64), "[1]", "4"},
    {SLICE("9", "20", "1") "; given v s e", "[0]", ""},
    {SLICE("3", "1", "1"), "[0]", ""},
    {"ints s 1 -2; ints e 1 9; ints a 1 -1; y = Slice m s e a", "[2, 2]", "2 3 5 6"},
    /* A window is shorter at the end, and one of length 1 broadcasts. */
    {"ints s 1 3; ints k 1 4; e = Add s k; y = Slice v s e; given v s", "[2]", "4 5"},
    {"ints s 1 3; e = Add s one; w = Slice v s e; y = Mul m w; given v s", "[2, 3]", "4 8 12 16 20 24"},
    {"ints n - 3; bools go - 1; graph b i g p; s = Unsqueeze i zero; e = Add s one; w = Slice v s e; q = Add p w;"
     "output g q; end; y = Loop n go c body=@b; given v n",
     "[2, 1]", "13 14"},

    {"ints s 3 0,-1,1; y = Reshape m s", "[2, 3, 1]", "1 2 3 4 5 6"},
    {"ints s 1 -1; ints k 1 2; t = Concat s k axis=0; y = Reshape m t; given m s", "[3, 2]", "1 2 3 4 5 6"},
    {"ints s 1 0; ints k 1 -1; t = Concat s k axis=0; y = Reshape m t; given s; open m", "[2, 3]",
     "1 2 3 4 5 6"},
    /* An output's elements are ready before its shape is. */
    {"r = Relu m; ints s 2 3,2; y = Reshape r s", "[3, 2]", "1 2 3 4 5 6"},
    {EMPTY "ints t 2 0,-1; y = Reshape n t", "[0, 3]", ""},
    {EMPTY "ints t 2 7,0; y = Reshape n t allowzero=1", "[7, 0]", ""},

    {"ints s 3 1,1,2; y = Expand c s", "[1, 2, 2]", "7 7 8 8"},
    {"ints s 2 1,2; y = Expand c s; given s; open c", "[2, 2]", "7 7 8 8"},
    {"ints s 2 2,0; y = Expand c s", "[2, 0]", ""},
    {"ints s 2 1,2; y = Tile c s", "[2, 2]", "7 7 8 8"},
    {"ints s 2 0,2; y = Tile c s", "[0, 2]", ""},
    {"ints s 3 1,0,4; p,q,y = Split v s", "[4]", "2 3 4 5"},

    {RANGE("5", "-2", "-3"), "i64[3]", "5 2 -1"},
    {RANGE("5", "2", "1"), "i64[0]", ""},
    {RANGE(MIN_I64, MAX_I64, MAX_I64), "i64[3]", MIN_I64 " -1 9223372036854775806"},
    {"ints s - 7; ints k - 3; ints t - 2; e = Add s k; y = Range s e t; given s", "i64[2]", "7 9"},

    {"ints p 2 -2,1; y = Pad v p", "[4]", "3 4 5 0"},
    {"ints p 2 -7,4; y = Pad v p", "[2]", "0 0"},
    {"ints p 2 3,-2; y = Pad v p mode=reflect", "[6]", "2 3 2 1 2 3"},
    {"ints p 2 -3,3; y = Pad v p mode=wrap", "[5]", "4 5 4 5 4"},
    {"ints p 2 -5,0; y = Pad v p mode=edge", "[0]", ""},
    {"opset 18; ints p 2 1,-2; ints a 1 -1; y = Pad m p _ a mode=edge", "[2, 2]", "1 1 4 4"},

    {"ints a 1 -2; y = ReduceSum m a keepdims=0", "[3]", "5 7 9"},
    {"opset 18; ints s 3 2,1,3; r = Reshape m s; ints a 2 2,0; y = ReduceMean r a; given m a", "[1, 1, 1]",
     "3.5"},
    {"ints s 2 2,0; z = ConstantOfShape s; y = ReduceSum z one; given one", "[2, 1]", "0 0"},
    {"ints a 2 3,0; y = Unsqueeze m a", "[1, 2, 3, 1]", "1 2 3 4 5 6"},
    {"ints s 1 2; t = Concat s one axis=0; e = Expand one t; y = Squeeze e; given s", "i64[2]", "1 1"},
    {"y = Squeeze c one", "[2]", "7 8"},

    {"floats k 1 0.6; y = Resize v _ k", "[3]", "1 3 5"},
    /* A run gives the batch too, which stays as it is. */
    {"floats x 2x1x2 1,3,inf,inf; ints s 3 2,1,3; r = Resize x _ _ s mode=linear; y = Slice r zero one",
     "[1, 1, 3]", "1 2 3"},
    /* A length that no size can express: 5 / sqrt(5). */
    {"s = Shape v; f = Cast s to=1; r = Sqrt f; q = Div f r; k = Cast q to=7; y = Resize v _ _ k; open v",
     "[2]", "2 4"},
};

static const Refusal FAILURES[] = {
    {SLICE("0", "5", "0"), "slice#2 is -1"},
    {"ints s 2 0,0; ints a 2 1,-1; y = Slice m s s a", "(Slice) requires"},
    {"ints a 1 2; y = Slice m zero one a", "(Slice) requires"},
    {"ints s 2 -1,-1; y = Reshape m s", "reshape#1 is -1"},
    {"ints s 2 4,-1; y = Reshape m s", "6 == reshape#1 * reshape#2"},
    {"ints s 2 -2,-3; y = Reshape m s", "reshape#1 is -2"},
    {"ints s 3 2,3,0; y = Reshape m s", "reshape#3 is -2"},
    {"ints s 2 3,1; y = Expand c s", "(Expand) requires"},
    {"ints s 2 1,-1; y = Tile c s", "tile#2 is -1"},
    {"ints s 3 4,4,1; p,q,y = Split v s", "(Split) requires"},
    {RANGE("0", "5", "0"), "range#1 is -1"},
    {RANGE(MIN_I64, MAX_I64, "1"), "range#1 is -1"},
    {"ints p 2 -4,-2; y = Pad v p", "pad#1 is -1"},
    {"ints p 2 " MAX_I64 "," MAX_I64 "; y = Pad v p", "pad#1 is -1"},
    {"ints p 2 -5,1; y = Pad v p mode=edge", "(Pad) requires"},
    {"e = ConstantOfShape one; y = Squeeze e", "(Squeeze) requires"},
    {"y = Squeeze c zero", "(Squeeze) requires"},
    {"floats k 1 nan; y = Resize v _ k", "resize#1 is -1"},
    {"floats x 2x3; floats z 2x4; ints k 1 0; top = ReduceMax x k; y = Sub z top", "(Sub) requires"},
    {"floats r - 1; bools t - 1; y = Dropout v r t", "(Dropout) requires it; its ratio must be"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

START_TEST(fails_the_run) {
    check_failure(DATA, &FAILURES[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, fails_the_run, 0, G_N_ELEMENTS(FAILURES));
}
