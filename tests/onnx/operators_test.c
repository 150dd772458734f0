/* Each operator on a few values, against results worked out from the specification's formulas. */
#include "base/file.h"
#include "onnx/operators/families/table.h"
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#define DATA                                                                                                 \
    "floats a 3 -1.5,0.5,2.5; floats b 3 2,0.5,-1; floats p 2 1,4; floats m 2x3 1,2,3,4,5,6;"                \
    "floats row 1x1x4 1,2,3,4; floats k 1x1x2 1,10; floats two 1x2x2 1,2,3,4; floats half - 0.5;"            \
    "ints i 4 7,-7,7,-6; ints j 4 2,2,-2,2; ints zero 1 0; ints one 1 1; ints back 1 -1;"                    \
    "gt = Greater a b; ge = GreaterOrEqual a b;"

/* Each computes y. */
static const Result RESULTS[] = {
    {"y = Abs a", "[3]", "1.5 0.5 2.5"},
    {"y = Add m a", "[2, 3]", "-0.5 2.5 5.5 2.5 5.5 8.5"},
    {"y = And gt ge", "[3]", "0 0 1"},
    {"y = AveragePool row kernel_shape=[2] pads=[1,0]", "[1, 1, 4]", "1 1.5 2.5 3.5"},
    {"y = AveragePool row kernel_shape=[2] pads=[1,0] count_include_pad=1", "[1, 1, 4]", "0.5 1.5 2.5 3.5"},
    {"y = BatchNormalization two p p p p epsilon=0.0", "[1, 2, 2]", "1 2 2 4"},
    {"y = Cast a to=6", "[3]", "-1 0 2"},
    {"h = Cast a to=10; y = Mul h h", "[3]", "2.25 0.25 6.25"},
    {"y = CastLike a i", "[3]", "-1 0 2"},
    {"y = Ceil a", "[3]", "-1 1 3"},
    {"y = Clip a half", "[3]", "0.5 0.5 2.5"},
    {"opset 9; y = Clip a min=0.0 max=1.0", "[3]", "0 0.5 1"},
    {"y = Concat a p a axis=-1", "[8]", "-1.5 0.5 2.5 1 4 -1.5 0.5 2.5"},
    {"y = Constant value_ints=[3,4]", "[2]", "3 4"},
    {"y = ConstantOfShape one", "[1]", "0"},
    {"y = Conv row k dilations=[2]", "[1, 1, 2]", "31 42"},
    {"y = Conv row k auto_pad=SAME_LOWER", "[1, 1, 4]", "10 21 32 43"},
    {"floats w 4x1x1 1,2,3,4; y = Conv two w group=2", "[1, 4, 2]", "1 2 2 4 9 12 12 16"},
    {"y = ConvTranspose k k strides=[2]", "[1, 1, 4]", "1 10 10 100"},
    {"y = Cos p", "[2]", "0.540302 -0.653644"},
    {"y = Div a b", "[3]", "-0.75 1 -2.5"},
    {"y = Div i j", "[4]", "3 -3 -3 -3"},
    {"y = Dropout p", "[2]", "1 4"},
    {"y = Elu a", "[3]", "-0.776870 0.5 2.5"},
    {"y = Equal a b", "[3]", "0 1 0"},
    {"y = Erf half", "[]", "0.520500"},
    {"y = Exp half", "[]", "1.648721"},
    {"ints s 2 2,1; y = Expand p s", "[2, 2]", "1 4 1 4"},
    {"y = Flatten two axis=2", "[2, 2]", "1 2 3 4"},
    {"y = Floor a", "[3]", "-2 0 2"},
    {"ints g 2 -1,0; y = Gather m g axis=1", "[2, 2]", "3 1 6 4"},
    {"y = Gelu half", "[]", "0.345731"},
    {"y = Gelu half approximate=tanh", "[]", "0.345714"},
    {"y = Gemm m m p transB=1 alpha=2.0 beta=0.5", "[2, 2]", "28.5 66 64.5 156"},
    {"y = GlobalAveragePool two", "[1, 2, 1]", "1.5 3.5"},
    {"y = GlobalMaxPool two", "[1, 2, 1]", "2 4"},
    {"y = Greater a b", "[3]", "0 0 1"},
    {"y = GreaterOrEqual a b", "[3]", "0 1 1"},
    {"y = HardSigmoid a", "[3]", "0.2 0.6 1"},
    {"y = HardSwish a", "[3]", "-0.375 0.291667 2.291667"},
    {"y = Identity p", "[2]", "1 4"},
    {"r = Sqrt a; y = IsNaN r", "[3]", "1 0 0"},
    {"y = LayerNormalization two p p epsilon=0.0", "[1, 2, 2]", "0 8 0 8"},
    {"y = LeakyRelu a alpha=0.5", "[3]", "-0.75 0.5 2.5"},
    {"y = Less a b", "[3]", "1 0 0"},
    {"y = LessOrEqual a b", "[3]", "1 1 0"},
    {"y = Log p", "[2]", "0 1.386294"},
    {"y = LogSoftmax p", "[2]", "-3.048587 -0.048587"},
    {"y = MatMul m b", "[2]", "0 4.5"},
    {"y = MatMul p two", "[1, 2]", "13 18"},
    {"y = Max a b half", "[3]", "2 0.5 2.5"},
    {"y = MaxPool row kernel_shape=[3] strides=[2] ceil_mode=1", "[1, 1, 2]", "3 4"},
    {"y = Mean a b", "[3]", "0.25 0.5 0.75"},
    {"y = Min a b", "[3]", "-1.5 0.5 -1"},
    {"y = Mod i j", "[4]", "1 1 -1 0"},
    {"y = Mul a b", "[3]", "-3 0.25 -2.5"},
    {"y = Neg p", "[2]", "-1 -4"},
    {"y = Not gt", "[3]", "1 1 0"},
    {"y = Or gt ge", "[3]", "0 1 1"},
    {"y = PRelu a b", "[3]", "-3 0.5 2.5"},
    {"ints s 2 1,-1; y = Pad a s half", "[3]", "0.5 -1.5 0.5"},
    {"ints s 2 2,1; y = Pad a s mode=reflect", "[6]", "2.5 0.5 -1.5 0.5 2.5 0.5"},
    {"ints s 2 1,1; y = Pad p s mode=edge", "[4]", "1 1 4 4"},
    {"y = Pow p half", "[2]", "1 2"},
    {"ints three - 3; y = Pow a three", "[3]", "-3.375 0.125 15.625"},
    {"ints s - 5; ints t - -2; y = Range s zero t", "[3]", "5 3 1"},
    {"y = Reciprocal p", "[2]", "1 0.25"},
    {"y = ReduceMax m axes=[0] keepdims=0", "[3]", "4 5 6"},
    {"y = ReduceMean m axes=[-1]", "[2, 1]", "2 5"},
    {"y = ReduceMin m", "[1, 1]", "1"},
    {"y = ReduceProd m keepdims=0", "[]", "720"},
    {"y = ReduceSum m one keepdims=0", "[2]", "6 15"},
    {"y = Relu a", "[3]", "0 0.5 2.5"},
    {"ints s 3 0,-1,1; y = Reshape m s", "[2, 3, 1]", "1 2 3 4 5 6"},
    {"floats s 1 2; y = Resize p _ s", "[4]", "1 1 4 4"},
    {"ints s 1 2; y = Resize a _ _ s", "[2]", "-1.5 2.5"},
    {"y = Round a", "[3]", "-2 0 2"},
    {"y = Shape two start=-2", "[2]", "2 2"},
    {"y = Sigmoid half", "[]", "0.622459"},
    {"y = Sin half", "[]", "0.479426"},
    {"y = Size m", "[]", "6"},
    {"ints far 1 -9223372036854775808; y = Slice a back far zero back", "[3]", "2.5 0.5 -1.5"},
    {"y = Slice a one one", "[0]", ""},
    {"y = Softmax p", "[2]", "0.047426 0.952574"},
    {"floats big 2 -200,200; y = Softplus big", "[2]", "0 200"},
    {"opset 18; first,y = Split m axis=1 num_outputs=2", "[2, 1]", "3 6"},
    {"y = Sqrt p", "[2]", "1 2"},
    {"y = Squeeze k", "[2]", "1 10"},
    {"y = Sub a b", "[3]", "-3.5 0 3.5"},
    {"y = Sum a b a", "[3]", "-1 1.5 4"},
    {"y = Tanh half", "[]", "0.462117"},
    {"y = Transpose m", "[3, 2]", "1 4 2 5 3 6"},
    {"y = Unsqueeze p back", "[2, 1]", "1 4"},
    {"y = Where gt a b", "[3]", "2 0.5 2.5"},
    {"y = Xor gt ge", "[3]", "0 1 0"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

static const Refusal REFUSALS[] = {
    {"y = Add a p", "node \"y\" (Add of f32[3], f32[2]): the shapes [3] and [2] do not broadcast"},
    {"y = Add a one", "must have the same type"},
    {"y = Add a", "its input 1 is missing"},
    {"y = Relu a a", "takes at most 1"},
    {"y = Relu a slope=2", "its attribute \"slope\" is not supported"},
    {"y = Relu nothing", "gives the tensor \"nothing\""},
    {"y = Exp i", "the type i64 is not supported"},
    {"y = Cast a to=8", "the element type string is not supported"},
    {"y = Conv two k", "do not fit group=1"},
    {"y = Conv row k strides=[0]", "0 is out of range for its strides"},
    {"y = Conv k row", "its window is larger"},
    {"y = MatMul m m", "the dimensions that it sums over differ"},
    {"v,y = Relu row", "its output 1, \"y\", is not supported"},
    {"y = Gather a i", "index 7 is out of range for length 3"},
    {"y = Reshape m one", "do not fill the shape [1]"},
    {"ints s 2 1000000,1000000; y = Expand half s", "more than the limit"},
    {"y = Softmax a axis=1", "axis 1 is out of range for rank 1"},
    {"y = Transpose m perm=[0,0]", "axis 0 is given twice"},
};

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

/* The text of all the tests in this folder. */
static const char *read_tests(Arena *arena) {
    g_autoptr(GDir) folder = g_dir_open(SOURCE_ROOT "/tests/onnx", 0, NULL);
    const char *all = "";
    for (const char *name = g_dir_read_name(folder); name; name = g_dir_read_name(folder)) {
        const char *text = "";
        Error err;
        if (g_str_has_suffix(name, "_test.c"))
            ASSERT_OK(
                file_read_text(arena, arena_printf(arena, SOURCE_ROOT "/tests/onnx/%s", name), &text, &err));
        all = arena_printf(arena, "%s%s", all, text);
    }
    return all;
}

static const char *domain_of(const Operator *row) {
    return row->domain ? row->domain : "";
}

START_TEST(every_operator_has_a_test) {
    g_autoptr(Arena) arena = arena_new();
    const char *tests = read_tests(arena);
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            ck_assert_msg(strstr(tests, arena_printf(arena, "= %s%s%s ", domain_of(row),
                                                     *domain_of(row) ? "." : "", row->name)),
                          "%s has no test", row->name);
}

/* A second row would be shadowed by the first. */
START_TEST(no_operator_has_two_rows) {
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            ck_assert_msg(operator_find_in(domain_of(row), row->name) == row, "%s has two rows", row->name);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_test(tests, every_operator_has_a_test);
    tcase_add_test(tests, no_operator_has_two_rows);
}
