/* Image operators on a few values, against results worked out from the specification's formulas. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#define DATA                                                                                                 \
    "floats row 1x1x4 1,2,3,4; floats k 1x1x2 1,10; floats k3 1x1x3 1,10,100; floats pair 2 0,4;"            \
    "floats four 4 1,2,3,4; floats square 1x1x2x2 1,2,3,4; floats deep 1x8x1x1 0,1,2,3,4,5,6,7;"             \
    "floats nine 1x1x3x3 1,2,3,4,5,6,7,8,9; floats twice 1 2; floats halve 1 0.5; ints three 1 3;"           \
    "ints two 1 2; ints first 1 0; floats places 1x4x1 -1.5,-0.75,0,1.5;"                                    \
    "floats wild 1x3x1 inf,-inf,1e30;"

#define HYPERCUBE "floats x 1x1x2x1x1x2 1,2,3,4;"

static const Result RESULTS[] = {
    {"y = ConvTranspose k k3 strides=[2]", "[1, 1, 5]", "1 10 110 100 1000"},
    {"y = ConvTranspose k k3 strides=[2] auto_pad=SAME_UPPER", "[1, 1, 4]", "1 10 110 100"},
    {"y = ConvTranspose k k3 strides=[2] auto_pad=SAME_LOWER", "[1, 1, 4]", "10 110 100 1000"},
    {"y = ConvTranspose k k3 strides=[2] auto_pad=VALID", "[1, 1, 5]", "1 10 110 100 1000"},
    {"y = ConvTranspose k k3 strides=[2] output_shape=[3]", "[1, 1, 3]", "10 110 100"},
    {"y = ConvTranspose k k3 halve strides=[2] output_shape=[6]", "[1, 1, 6]",
     "1.5 10.5 110.5 100.5 1000.5 0.5"},
    {"floats x 1x2x1 1,10; floats w 2x2x1 1,2,3,4; y = ConvTranspose x w group=2", "[1, 4, 1]", "1 2 30 40"},
    {"floats x 0x1x2 ; y = ConvTranspose x k3 strides=[2]", "[0, 1, 5]", ""},
    {"x = Cast row to=2; w = Cast k to=3; z = Cast two to=2; y = ConvInteger x w z pads=[1,0]", "[1, 1, 4]",
     "-10 -1 10 21"},
    {"x = Cast row to=2; w = Cast k to=2; z = Cast first to=2; floats s - 0.3;"
     "y = QLinearConv x twice z w twice z s z",
     "[1, 1, 3]", "255 255 255"},
    {"x = Cast row to=2; w = Cast k to=2; z = Cast first to=2; o = Cast two to=3;"
     "y = QLinearConv x halve z w twice z twice o",
     "[1, 1, 3]", "12 18 24"},
    {"floats o 1x2x3 0.5,0,-3,0,0,0.5; y = DeformConv row k o", "[1, 1, 3]", "21.5 32 20"},
    {"floats o 1x2x3 0,0,0,0,0,0; floats m 1x2x3 0,1,2,1,0,0.5; y = DeformConv row k o halve m", "[1, 1, 3]",
     "20.5 2.5 26.5"},
    {"y = CausalConvWithState row k", "[1, 1, 4]", "10 21 32 43"},
    {"y = CausalConvWithState row k _ k dilation=2", "[1, 1, 4]", "11 30 31 42"},
    {"floats x 1x1x1 7; v,y = CausalConvWithState x k3 _ k", "[1, 1, 2]", "10 7"},
    {"floats x 1x2x2 1,2,3,4; y = Col2Im x three two", "[1, 1, 3]", "1 5 4"},

    {"v,y = MaxPool nine kernel_shape=[2,2] strides=[1,2]", "[1, 1, 2, 1]", "4 7"},
    {"v,y = MaxPool nine kernel_shape=[2,2] strides=[1,2] storage_order=1", "[1, 1, 2, 1]", "4 5"},
    {"floats f 1x2x2 0,0,0,0; x = Cast f to=2; v,y = MaxPool x kernel_shape=[2] pads=[1,0]", "[1, 2, 2]",
     "0 0 2 2"},
    {"floats x 1x1x3 1,nan,5; v,y = MaxPool x kernel_shape=[3]", "[1, 1, 1]", "1"},
    {"y = MaxPool row kernel_shape=[2] dilations=[2]", "[1, 1, 2]", "3 4"},
    {"y = MaxPool row kernel_shape=[1] strides=[2] ceil_mode=1", "[1, 1, 2]", "1 3"},
    {"y = AveragePool row kernel_shape=[3] strides=[2] ceil_mode=1 count_include_pad=1", "[1, 1, 2]",
     "2 3.5"},
    {"y = MaxPool row kernel_shape=[3] strides=[2] ceil_mode=1 auto_pad=VALID", "[1, 1, 2]", "3 4"},
    {"opset 19; y = AveragePool row kernel_shape=[2] dilations=[2] strides=[2] ceil_mode=1 count_include_pad=1",
     "[1, 1, 2]", "2 1.5"},
    /* Windows of four dimensions. */
    {HYPERCUBE "y = MaxPool x kernel_shape=[2,1,1,1]", "[1, 1, 1, 1, 1, 2]", "3 4"},
    {HYPERCUBE "y = Conv x x pads=[0,0,0,1,0,0,0,0]", "[1, 1, 1, 1, 1, 2]", "14 30"},
    {HYPERCUBE "y = ConvTranspose x x strides=[1,1,1,2]", "[1, 1, 3, 1, 1, 4]",
     "1 2 2 4 6 10 10 16 9 12 12 16"},
    {HYPERCUBE "floats o 1x16x1x1x1x1 0,0,0,0.5,0,0,0,0,0,0,0,0,-1,0,0,0; y = DeformConv x x o",
     "[1, 1, 1, 1, 1, 1]", "22.5"},
    {HYPERCUBE "v,i = MaxPool x kernel_shape=[1,1,1,2]; y = MaxUnpool v i kernel_shape=[1,1,1,2]",
     "[1, 1, 2, 1, 1, 2]", "0 2 0 4"},
    /* Windows that are larger than the data, with ONNX Runtime's results. */
    {"y = AveragePool row kernel_shape=[6] strides=[3] auto_pad=VALID", "[1, 1, 1]", "2.5"},
    {"y = AveragePool nine kernel_shape=[4,2] strides=[2,1]", "[1, 1, 1, 2]", "4.5 5.5"},
    {"y = AveragePool row kernel_shape=[7] strides=[3] pads=[1,1] count_include_pad=1", "[1, 1, 1]",
     "1.428571"},
    {"opset 19; y = AveragePool row kernel_shape=[7] strides=[3] pads=[1,1] count_include_pad=1", "[1, 1, 1]",
     "1.666667"},
    {"y = LpPool row kernel_shape=[5] strides=[3]", "[1, 1, 1]", "5.477226"},
    {"ints x 1x1x2 -7,-3; y = MaxPool x kernel_shape=[3] strides=[2]", "i64[1, 1, 1]", "-3"},
    {"ints x 1x2x2 -7,-3,5,4; v,y = MaxPool x kernel_shape=[3] strides=[2]", "[1, 2, 1]", "1 2"},
    {"y = LpPool row kernel_shape=[2] strides=[2]", "[1, 1, 2]", "2.236068 5"},
    {"x = Neg row; y = LpPool x kernel_shape=[2] pads=[0,1] p=1", "[1, 1, 4]", "3 5 7 4"},
    {"y = GlobalLpPool row p=3", "[1, 1, 1]", "4.641589"},
    {"ints i 1x1x2 3,0; y = MaxUnpool k i kernel_shape=[2] strides=[2]", "[1, 1, 4]", "10 0 0 1"},
    {"ints i 1x1x2 1,1; y = MaxUnpool k i kernel_shape=[2]", "[1, 1, 3]", "0 10 0"},
    {"ints i 1x1x2 1,4; ints s 3 1,1,5; y = MaxUnpool k i s kernel_shape=[2] strides=[2]", "[1, 1, 5]",
     "0 1 0 0 10"},
    {"ints i 1x1x2x2 0,3,11,18; ints s 4 1,1,4,5; y = MaxUnpool square i s kernel_shape=[2,2] strides=[2,2]",
     "[1, 1, 4, 5]", "1 0 0 2 0 0 0 0 0 0 0 3 0 0 0 0 0 0 4 0"},
    {"floats r 2x5 0,0,0,2,1,0,5,5,6,6; y = MaxRoiPool nine r pooled_shape=[1,2]", "[2, 1, 1, 2]", "5 6 0 0"},
    {"floats r 1x4 0.5,0.5,2.5,2.5; y = RoiAlign nine r first output_width=2 sampling_ratio=2",
     "[1, 1, 1, 2]", "4.5 5.5"},
    {"opset 10; floats r 1x4 0,0,2,4; y = RoiAlign nine r first spatial_scale=0.5", "[1, 1, 1, 1]", "4.5"},
    {"floats r 1x4 -6,0,6,1; y = RoiAlign nine r first", "[1, 1, 1, 1]", "0.833333"},
    {"floats r 1x4 1,1,2,2; y = RoiAlign nine r first mode=max sampling_ratio=1", "[1, 1, 1, 1]", "5"},

    {"y = Resize pair _ twice mode=linear", "[4]", "0 1 3 4"},
    {"y = Resize pair _ _ three mode=linear coordinate_transformation_mode=align_corners", "[3]", "0 2 4"},
    {"y = Resize pair _ twice mode=cubic", "[4]", "-0.421875 0.90625 3.09375 4.421875"},
    {"floats s 1 0.6; y = Resize four _ s mode=linear coordinate_transformation_mode=align_corners", "[2]",
     "1 4"},
    {"opset 11; floats s 1 1.4; y = Resize four _ s mode=linear coordinate_transformation_mode=align_corners",
     "[5]", "1 1.75 2.5 3.25 4"},
    {"floats s 1 0.3; y = Resize four _ s mode=cubic coordinate_transformation_mode=align_corners", "[1]",
     "1"},
    {"floats r 2 0.25,0.75; floats s 1 1.6; y = Resize four r s mode=linear coordinate_transformation_mode=tf_crop_and_resize",
     "[6]", "1.75 2.05 2.35 2.65 2.95 3.25"},
    {"y = Resize four _ halve mode=linear", "[2]", "1.5 3.5"},
    {"y = Resize four _ halve mode=linear antialias=1", "[2]", "1.625 3.375"},
    {"y = Resize four _ halve mode=linear antialias=1 exclude_outside=1", "[2]", "1.714286 3.285714"},
    {"y = Resize four _ _ three nearest_mode=round_prefer_ceil", "[3]", "1 3 4"},
    {"floats s 1 0.6; y = Resize four _ s mode=linear coordinate_transformation_mode=half_pixel_symmetric",
     "[2]", "1.666667 3.333333"},
    {"floats r 2 0.5,1.5; y = Resize four r _ three mode=linear extrapolation_value=9.0 "
     "coordinate_transformation_mode=tf_crop_and_resize",
     "[3]", "2.5 4 9"},
    {"ints s 2 1,4; y = Resize square _ _ s axes=[-1,2] keep_aspect_ratio_policy=not_larger", "[1, 1, 1, 1]",
     "1"},
    {"floats f 2 0,255; x = Cast f to=2; y = Resize x _ twice mode=cubic", "[4]", "0 58 197 255"},
    {"y = Resize four _ _ first mode=linear", "[0]", ""},
    {"opset 10; floats s 1 0.6; y = Resize four s", "[2]", "1 3"},
    {"opset 9; y = Upsample pair twice mode=linear", "[4]", "0 2 4 4"},
    {"opset 6; y = Upsample square height_scale=1.0 width_scale=2.0", "[1, 1, 2, 4]", "1 1 2 2 3 3 4 4"},

    {"y = GridSample row places", "[1, 1, 4]", "0 1 2.5 0"},
    {"y = GridSample row places padding_mode=border align_corners=1", "[1, 1, 4]", "1 1.375 2.5 4"},
    {"y = GridSample row places padding_mode=reflection", "[1, 1, 4]", "1.5 1 2.5 3.5"},
    {"y = GridSample row places padding_mode=reflection align_corners=1", "[1, 1, 4]", "1.75 1.375 2.5 3.25"},
    {"x = Cast row to=7; y = GridSample x places mode=nearest", "[1, 1, 4]", "0 1 3 0"},
    {"y = GridSample row places mode=cubic", "[1, 1, 4]", "-0.09375 1 2.5 -0.375"},
    {"y = GridSample row wild", "[1, 1, 3]", "0 0 0"},
    {"y = GridSample row wild padding_mode=border mode=cubic", "[1, 1, 3]", "4 1 4"},
    {"floats g 1x2x1 nan,inf; v = GridSample row g padding_mode=reflection; y = IsNaN v", "[1, 1, 2]", "1 1"},
    {"floats g 1x1x1x2 0.5,-0.5; y = GridSample square g", "[1, 1, 1, 1]", "2"},
    {"floats t 1x2x3 2,0,1,0,1,3; ints s 4 1,1,1,2; y = AffineGrid t s", "[1, 1, 2, 2]", "0 3 2 3"},

    {"y = DepthToSpace deep blocksize=2", "[1, 2, 2, 2]", "0 2 4 6 1 3 5 7"},
    {"y = DepthToSpace deep blocksize=2 mode=CRD", "[1, 2, 2, 2]", "0 1 2 3 4 5 6 7"},
    {"floats x 1x2x2x2 0,1,2,3,4,5,6,7; y = SpaceToDepth x blocksize=2", "[1, 8, 1, 1]", "0 4 1 5 2 6 3 7"},
    {"ints s 2 2,4; y = CenterCropPad nine s axes=[2,-1]", "[1, 1, 2, 4]", "1 2 3 0 4 5 6 0"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

static const Refusal REFUSALS[] = {
    {"y = Conv row k auto_pad=SAME", "auto_pad \"SAME\" is not supported"},
    {"y = ConvTranspose row k output_shape=[1,2]", "its output_shape must have 1 values"},
    {"y = ConvTranspose row k output_shape=[9223372036854775807]", "more than the limit"},
    {"y = ConvTranspose k k pads=[2,2]", "its result would be empty"},
    {"y = ConvTranspose k k group=2", "do not fit group=2"},
    {"y = DeformConv row k row", "must have the shape [1, 2, 3]"},
    {"y = CausalConvWithState row k _ k", "its past state must have the shape [1, 1, 1]"},
    {"y = Col2Im row three two", "one column for each place"},
    {"y = Col2Im row three first", "positive values"},
    {"y = MaxPool row kernel_shape=[7] strides=[3]", "its window is larger"},
    {"y = AveragePool row kernel_shape=[5]", "its window is larger"},
    {"floats x 1x1x0 ; y = AveragePool x kernel_shape=[2] strides=[3]", "its window is larger"},
    {"floats w 1x1x5 1,1,1,1,1; y = Conv row w strides=[3]", "its window is larger"},
    {"y = LpPool row kernel_shape=[2] p=0", "its p must be positive"},
    {"y = MaxUnpool k two kernel_shape=[2]", "an i64 index for each element"},
    {"floats r 1x4 0,0,1,1; y = MaxRoiPool nine r pooled_shape=[1,1]", "regions of 5 values"},
    {"y = Resize four _ halve two", "either scales or sizes"},
    {"floats s 1 nan; y = Resize four _ s", "its scales must be positive"},
    {"floats s 1 1e30; y = Resize four _ s", "the length of dimension 0 is out of range"},
    {"y = Resize four _ twice mode=area", "mode \"area\" is not supported"},
    {"y = Resize four _ _ two coordinate_transformation_mode=tf_crop_and_resize", "its roi must be 2 floats"},
    {"y = GridSample nine places", "its grid must have"},
    {"floats t 1x2x3 1,0,0,0,1,0; y = AffineGrid t two", "its theta must be"},
    {"y = DepthToSpace nine blocksize=2", "no multiple of 4"},
    {"y = SpaceToDepth nine blocksize=0", "its blocksize must be from 1"},
    {"y = CenterCropPad nine two", "a size for each axis"},
};

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

/* Against the definition, in which each element adds the kernel to its own window. */
static void check_transposed(int kernel, int stride, int dilation, int before, int after) {
    enum { LENGTH = 5 };
    int more = (before + after) % stride;
    int length = (LENGTH - 1) * stride + (kernel - 1) * dilation + 1 + more - before - after;
    if (length < 1)
        return;
    g_autoptr(Arena) arena = arena_new();
    const char *text = arena_printf(arena,
                                    "input x 1x1x%d; weight w 1x1x%d; y = ConvTranspose x w strides=[%d] "
                                    "dilations=[%d] pads=[%d,%d] output_padding=[%d]; output y",
                                    LENGTH, kernel, stride, dilation, before, after, more);
    g_autoptr(Model) model = onnx_text_load(text, 1);
    ck_assert_int_eq(size_value(sym_shape_elements(&model->graph.buffers[model->graph.outputs[0]].shape)),
                     length);
    const float *x = onnx_text_values(arena, "x", LENGTH, 1), *w = onnx_text_values(arena, "w", kernel, 1);
    const float *y = onnx_text_run(arena, model, 1)[0];
    for (int place = 0; place < length; place++) {
        float wanted = 0;
        for (int i = 0; i < LENGTH * kernel; i++)
            if (i / kernel * stride + i % kernel * dilation == place + before)
                wanted += x[i / kernel] * w[i % kernel];
        ck_assert_msg(ABS(y[place] - wanted) < 2e-6F, "%s: element %d", text, place);
    }
}

START_TEST(transposes_by_any_stride_and_dilation) {
    for (int stride = 1; stride <= 4; stride++)
        for (int dilation = 1; dilation <= 4; dilation++)
            for (int pads = 0; pads < 8; pads++)
                check_transposed(_i, stride, dilation, pads % 4, pads / 4 * 2);
}

START_TEST(transposed_convolution_multiplies_no_zeros) {
    g_autoptr(Model) model = onnx_text_load(
        "input x 1x64x32x32; weight w 64x8x3x3; y = ConvTranspose x w strides=[2,2]; output y", 0);
    double flops = 0, needed = 2.0 * 64 * 32 * 32 * 8 * 3 * 3;
    for (int t = 0; t < model->task_count; t++)
        flops += model->tasks[t].flops * model->tasks[t].weight;
    ck_assert(flops >= needed && flops < 1.1 * needed); /* the rest is at the borders */
}

static const struct {
    const char *text, *calls;
} BETWEEN_CONVOLUTIONS[] = {
    {"weight u 4x4x2x2; b = ConvTranspose a u strides=[2,2]", "conv2d conv_transpose conv2d"},
    {"floats s 4 1,1,2,2; b = Resize a _ s", "conv2d resize_conv2d"},
    {"floats s 4 1,1,1.5,2; b = Resize a _ s mode=linear", "conv2d resize_conv2d"},
};

START_TEST(needs_no_transpose_between_convolutions) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(
        arena_printf(
            arena,
            "input x 1x3x6x6; weight v 4x3x3x3; weight w 1x4x3x3; a = Conv x v; %s; y = Conv b w; output y",
            BETWEEN_CONVOLUTIONS[_i].text),
        0);
    ck_assert_str_eq(onnx_text_calls(arena, model), BETWEEN_CONVOLUTIONS[_i].calls);
}

static const char *const SAMPLERS[] = {
    "input t 1x2x3; ints s 4 1,2,6,10; g = AffineGrid t s; y = GridSample x g",
    "input t 1x2x3; ints s 4 1,2,6,10; g = AffineGrid t s; y = GridSample x g mode=nearest",
    "input r 2x4; ints b 2 0,0; y = RoiAlign x r b output_height=3 output_width=3 sampling_ratio=2",
    "input o 1x8x5x5; weight w 2x2x2x2; y = DeformConv x w o",
};

/* Whether all floats that are rounded come straight from the task's inputs, but for being clamped. */
static bool rounds_only_inputs(const TeProgram *task, const TeExpr *expr, bool is_rounded) {
    if (expr->op == TE_LOAD)
        return !is_rounded || task->tensors[expr->index].kind != TE_STAGE;
    if (is_rounded && expr->count && expr->op != TE_MIN && expr->op != TE_MAX)
        return false;
    for (int a = 0; a < expr->count; a++)
        if (!rounds_only_inputs(task, expr->args[a],
                                is_rounded || expr->op == TE_FLOOR || expr->op == TE_ROUND))
            return false;
    return true;
}

START_TEST(taps_share_one_position) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model =
        onnx_text_load(arena_printf(arena, "input x 1x2x6x6; %s; output y", SAMPLERS[_i]), 0);
    for (int t = 0; t < model->task_count; t++) {
        const TeProgram *task = model->tasks[t].program;
        for (const TeTensor *stage = task->tensors; stage < task->tensors + task->count; stage++)
            ck_assert(stage->kind != TE_STAGE || rounds_only_inputs(task, stage->body, false));
    }
}

/* Too large for a search of all indices. */
START_TEST(unpools_a_large_layer) {
    enum { PAIRS = 2000 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load("input x 2x2x1000; v,i = MaxPool x kernel_shape=[2] strides=[2];"
                                            "y = MaxUnpool v i kernel_shape=[2] strides=[2]; output y",
                                            1);
    const float *x = onnx_text_values(arena, "x", 2L * PAIRS, 1), *y = onnx_text_run(arena, model, 1)[0];
    for (int i = 0; i < 2 * PAIRS; i++)
        ck_assert_float_eq(y[i], x[i] > x[i ^ 1] || (x[i] == x[i ^ 1] && i % 2 == 0) ? x[i] : 0);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_loop_test(tests, transposes_by_any_stride_and_dilation, 1, 6);
    tcase_add_test(tests, transposed_convolution_multiplies_no_zeros);
    tcase_add_loop_test(tests, needs_no_transpose_between_convolutions, 0,
                        G_N_ELEMENTS(BETWEEN_CONVOLUTIONS));
    tcase_add_loop_test(tests, taps_share_one_position, 0, G_N_ELEMENTS(SAMPLERS));
    tcase_add_test(tests, unpools_a_large_layer);
}
