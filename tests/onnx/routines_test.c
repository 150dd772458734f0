/* Operators that call routines. tests/runtime tests the routines themselves on more data. */
#include "te/symbols.h"
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#define DATA                                                                                                 \
    "floats a 3 1,2,3; floats m 2x3 1,2,3,4,5,6; ints zero - 0; ints one - 1; ints two - 2; ints k 1 3;"     \
    "floats boxes 1x3x4 0,0,2,2,2,3,0,0,5,5,6,6; floats scores 1x2x3 3,2,1,1,2,2; floats half - 0.5;"        \
    "floats wave 1x4x1 1,2,3,4; floats nine 1x1x3x3 1,2,3,4,5,6,7,8,9; ints first 1 0;"

#define EMPTY "input e 0x3; input f 0; none = Cast f to=9;"

static const Result RESULTS[] = {
    {"y = NonMaxSuppression boxes scores two half", "i64[4, 3]", "0 0 0 0 0 2 0 1 1 0 1 2"},
    {"floats s - 2; y = NonMaxSuppression boxes scores two half s", "[1, 3]", "0 0 0"},
    {"y = NonMaxSuppression boxes scores two half center_point_box=1", "[4, 3]", "0 0 0 0 0 1 0 1 1 0 1 2"},
    {"y = NonMaxSuppression boxes scores", "[0, 3]", ""},

    {"floats s 4 0,-0,-inf,0; v,y = TopK s k", "[3]", "0 1 3"},
    {"ints s 4 5,-9223372036854775807,-1,9223372036854775807; v,y = TopK s k largest=0", "[3]", "1 2 0"},
    {"ints s 4 5,-7,-1,9; n = Cast s to=3; v,y = TopK n k", "[3]", "3 0 2"},
    {"floats s 4 -1,nan,-2,7; n = Cast s to=11; v,y = TopK n k largest=0", "[3]", "2 0 3"},
    {"floats s 4 -1,nan,-2,7; n = Cast s to=10; v,y = TopK n k", "[3]", "1 3 0"},
    {"given a; open a; n = Shape a; y,i = TopK a n", "[3]", "3 2 1"},

    {"floats s 6 nan,0,-0,-nan,-1,0; v,i,j,y = Unique s", "[3]", "1 3 2"},
    {"floats s 2x3 2,1,2,5,7,5; y = Unique s axis=-1", "[2, 2]", "1 2 7 5"},
    {"bools s 3 1,0,1; v,y = Unique s", "[2]", "1 0"},
    {"bools c 5 0,1,1,1,1; y = Compress a c", "[2]", "2 3"},
    {"bools c 1 1; y = Compress m c axis=1", "[2, 1]", "1 4"},

    {"ints i 3x1 1,-2,1; floats u 3x1 7,8,9; y = ScatterElements m i u", "[2, 3]", "8 2 3 9 5 6"},
    {"given m; floats z 2x3 0,0,0,0,0,0; ints i 2x1 1,1; y = ScatterND z i m reduction=add", "[2, 3]",
     "0 0 0 5 7 9"},
    {"opset 29; ints i 2x1 1,1; y = ScatterND m i m reduction=mean", "[2, 3]", "1 2 3 3 4 5"},
    {"g = Greater a half; n = NonZero g; i = Transpose n; v = GatherND a i; u = Neg v; y = ScatterND a i u",
     "[3]", "-1 -2 -3"},

    {EMPTY "y = NonZero e", "[2, 0]", ""},
    {EMPTY "y = Unique e", "[0]", ""},
    {EMPTY "v,i,j,y = Unique e axis=1", "[1]", "3"},
    {EMPTY "y = Compress e none axis=1", "[0, 0]", ""},
    {EMPTY "bools c 2 1,1; y = Compress e c axis=0", "[0, 3]", ""},
    {EMPTY "y,i = TopK e first axis=0", "[0, 3]", ""},
    {EMPTY "y = CumSum e one", "[0, 3]", ""},
    {EMPTY "i = Cast e to=7; y = ScatterElements m i e", "[2, 3]", "1 2 3 4 5 6"},
    {"input r 0x4; input f 0; b = Cast f to=7; y = RoiAlign nine r b", "[0, 1, 1, 1]", ""},

    {"y = DFT wave k onesided=1", "[1, 2, 2]", "6 0 -1.5 0.866025"},
    {"opset 20; y = DFT wave two zero onesided=1", "[2, 4, 2]", "1 0 2 0 3 0 4 0 1 0 2 0 3 0 4 0"},
    {"y = STFT wave one _ two", "[1, 3, 2, 2]", "3 0 -1 0 5 0 -1 0 7 0 -1 0"},

    {"floats r 1x4 0,0,3,2; y = RoiAlign nine r first mode=max", "[1, 1, 1, 1]", "6"},
    {"floats r 1x4 -1e30,0,1e30,nan; y = RoiAlign nine r first", "[1, 1, 1, 1]", "0"},
    {"floats r 1x5 0,-1e30,0,1e30,1; y = MaxRoiPool nine r pooled_shape=[1,1]", "[1, 1, 1, 1]", "6"},
};

static const Refusal REFUSALS[] = {
    {"floats t - 1.5; y = NonMaxSuppression boxes scores two t", "iou_threshold must be from 0 to 1"},
    {"y = NonMaxSuppression wave scores", "must have the shape [1, 3, 4]"},
    {"y = NonMaxSuppression boxes scores half", "must be one i64"},
    {"y = NonMaxSuppression boxes scores center_point_box=2", "must be 0 or 1"},
    {"y = CumSum a half", "its axis must be one integer"},
};

static const Refusal FAILURES[] = {
    {"floats t - 1.5; y = NonMaxSuppression boxes scores two t", "out of range"},
    {"ints n 1 4; y,i = TopK a n", "TopK"},
    {"y = CumSum m two", "out of range"},
    {"ints i 1x2 0,3; floats u 1 9; y = ScatterND m i u", "out of range"},
    {"opset 20; y = DFT wave _ two", "DFT"},
    {"y = STFT wave zero _ two", "STFT"},
    {"floats r 1x4 0,0,1,1; y = RoiAlign nine r k", "out of range"},
    {"floats r 1x4 0,0,1,1; y = RoiAlign nine r k sampling_ratio=2", "out of range"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

START_TEST(fails_the_run) {
    check_failure(DATA, &FAILURES[_i]);
}

START_TEST(expanded_indices_of_a_scatter_are_never_stored) {
    g_autoptr(Model) model = onnx_text_load(
        "input x Nx8x3x3; input u Mx8x3x3; input f Mx1x1x1; c = Cast f to=7; s = Shape u; i = Expand c s;"
        "y = ScatterElements x i u; output y",
        0);
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++)
        ck_assert(buffer->type != DTYPE_I64 || size_as_symbol(sym_shape_elements(&buffer->shape)));
}

/* Each part has one dynamic size, and is gathered from a tensor that has two others. */
START_TEST(fusion_keeps_to_a_tasks_limit_of_sizes) {
    enum { PARTS = 16 };
    static const char PART[] =
        "a@ = Greater x h@; b@ = Less x h@; c@ = Equal x h@; r@ = Compress x a@; s@ = Compress x b@;"
        "u@ = Unsqueeze r@ last; m@ = Add u@ s@; f@ = Reshape m@ last; n@ = NonZero c@; k@ = Reshape n@ last;"
        "part@ = Gather f@ k@;";
    g_autoptr(GString) text = g_string_new("input x N; ints last 1 -1;");
    for (int p = 0; p < PARTS; p++) {
        g_autofree char *number = g_strdup_printf("%d", p);
        g_string_append_printf(text, "floats h@ - @; %s", PART);
        g_string_replace(text, "@", number, 0);
    }
    g_string_append(text, "y = Concat");
    for (int p = 0; p < PARTS; p++)
        g_string_append_printf(text, " part%d", p);
    g_string_append(text, " axis=0; output y");

    g_autoptr(Model) model = onnx_text_load(text->str, 0);
    for (int t = 0; t < model->task_count; t++)
        ck_assert(te_symbols_fit(model->tasks[t].program));
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_loop_test(tests, fails_the_run, 0, G_N_ELEMENTS(FAILURES));
    tcase_add_test(tests, fusion_keeps_to_a_tasks_limit_of_sizes);
    tcase_add_test(tests, expanded_indices_of_a_scatter_are_never_stored);
}
