/* Elementwise operators, reductions, normalisations, losses and signals, against results worked out from the
 * specification's formulas. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#include <float.h>
#include <math.h>

#define DATA                                                                                                 \
    "floats a 3 -1.5,0.5,2.5; floats b 3 2,0.5,-1; floats p 2 1,4; floats m 2x3 1,2,3,4,5,6;"                \
    "floats two 1x2x2 1,3,4,8; floats four 1x4x1 1,3,4,8; floats half - 0.5; floats ties 2x3 5,1,5,0,0,2;"   \
    "floats odd 4 inf,-inf,nan,0; floats wave 1x4x1 1,2,3,4; floats pairs 1x2x2 1,2,3,5;"                    \
    "ints i 4 7,-7,7,-6; ints j 4 2,2,-2,2; ints zero 1 0; ints one 1 1; ints labels 2 2,0;"                 \
    "ints n2 - 2; ints n3 - 3; ints n4 - 4; none = Slice m zero zero one; gt = Greater a b;"

static const Result RESULTS[] = {
    /* Activations */
    {"y = Celu a alpha=2.0", "[3]", "-1.055267 0.5 2.5"},
    {"y = Celu a alpha=-2.0", "[3]", "-2.234000 0.5 2.5"},
    {"y = Selu a", "[3]", "-1.365814 0.525351 2.626753"},
    {"opset 1; y = Selu a alpha=2.0 gamma=0.5 consumed_inputs=[0]", "[3]", "-0.776870 0.25 1.25"},
    {"y = ThresholdedRelu a", "[3]", "0 0 2.5"},
    {"y = ThresholdedRelu a alpha=0.5", "[3]", "0 0 2.5"},
    {"y = Shrink a bias=1.0", "[3]", "-0.5 0 1.5"},
    {"y = Shrink i bias=1.5 lambd=6.5", "i64[4]", "5 -5 5 0"},
    {"y = Shrink i bias=-2.0", "i64[4]", "9 -9 9 -8"},
    {"y = Softsign a", "[3]", "-0.6 0.333333 0.714286"},
    {"floats x 3 -1.5,0.5,200; y = Mish x", "[3]", "-0.298100 0.375245 200"},
    {"y = Swish half alpha=2.0", "[]", "0.365529"},
    {"y = SwiGLU p p", "[2]", "0.731059 15.712221"},
    {"y = GeGLU half half approximate=tanh", "[]", "0.172857"},
    {"y = Sign odd", "[4]", "1 -1 nan 0"},
    {"y = Sign i", "i64[4]", "1 -1 1 -1"},
    {"y = IsInf odd", "bool[4]", "1 1 0 0"},
    {"y = IsInf odd detect_positive=0", "[4]", "0 1 0 0"},
    {"y = IsInf odd detect_positive=0 detect_negative=0", "[4]", "0 0 0 0"},
    {"opset 6; x = Neg two; y = PRelu x p", "[1, 2, 2]", "-1 -3 -16 -32"},

    /* Arithmetic */
    {"opset 6; y = Add m p broadcast=1 axis=0", "[2, 3]", "2 3 4 8 9 10"},
    {"opset 6; y = Mul m b broadcast=1", "[2, 3]", "2 1 -3 8 2.5 -6"},
    {"opset 6; y = Pow m p broadcast=1 axis=0", "[2, 3]", "1 2 3 256 625 1296"},
    {"opset 6; y = Less m p broadcast=1 axis=0", "bool[2, 3]", "0 0 0 0 0 0"},
    {"y = Mod i j fmod=1", "[4]", "1 -1 1 0"},
    {"floats x 3 -7.5,0x1p100,5; floats z 3 2,3,inf; y = Mod x z fmod=1", "[3]", "-1.5 1 5"},
    {"opset 28; floats x 4 -7.5,7.5,-5,1; floats z 4 2,-2,inf,0; y = Mod x z", "[4]", "0.5 -0.5 inf nan"},
    {"opset 28; floats z - -0.5; r = Mod p z; y = Reciprocal r", "[2]", "-inf -inf"},
    {"y = Pow i j", "i64[4]", "49 49 0 36"},
    {"ints x 5 -1,-1,3,0,-2; ints e 5 -3,1001,13,0,63; y = Pow x e", "[5]",
     "-1 -1 1594323 1 -9223372036854775808"},
    {"x = Abs i; y = Pow x half", "i64[4]", "2 2 2 2"},
    {"floats x 1 -1; ints e 2 16777217,16777218; y = Pow x e", "f32[2]", "-1 1"},
    {"h = Cast p to=10; y = Pow h half", "f16[2]", "1 2"},
    {"opset 9; y = Erf i", "i64[4]", "1 -1 1 -1"},
    {"y = BitwiseAnd i j", "[4]", "2 0 6 2"},
    {"y = BitwiseOr i j", "[4]", "7 -5 -1 -6"},
    {"y = BitwiseXor i j", "[4]", "5 -5 -7 -8"},
    {"x = Cast i to=2; y = BitwiseNot x", "u8[4]", "248 6 248 5"},
    {"y = BitShift i j direction=RIGHT", "[4]", "1 -2 0 -2"},
    {"x = Cast i to=2; n = Cast j to=2; y = BitShift x n direction=LEFT", "u8[4]", "28 228 0 232"},
    {"y = BitCast p to=6", "i32[2]", "1065353216 1082130432"},
    {"input x 2; z = Mul x x; r = Max z p; h = Cast r to=10; y = BitCast h to=4", "u16[2]", "15360 17408"},
    /* Folding keeps a signalling NaN, which the evaluator would make quiet. */
    {"ints n 1 2139095041; x = Cast n to=6; f = BitCast x to=1; y = BitCast f to=6; given p", "[1]",
     "2139095041"},
    {"y = BitCast gt to=2", "u8[3]", "0 0 1"},
    {"floats top - 0; y = Clip a half top", "[3]", "0 0 0"},
    {"y = Clip i _ n2", "i64[4]", "2 -7 2 -6"},
    {"y = Cast a to=10 saturate=0", "f16[3]", "-1.5 0.5 2.5"},

    /* Reductions */
    {"y = ReduceL1 a", "[1]", "4.5"},
    {"y = ReduceL2 p keepdims=0", "[]", "4.123106"},
    {"y = ReduceL2 i", "i64[1]", "13"},
    {"y = ReduceSumSquare m axes=[1]", "[2, 1]", "14 77"},
    {"opset 18; y = ReduceSumSquare p noop_with_empty_axes=1", "[2]", "1 16"},
    {"y = ReduceLogSum p", "[1]", "1.609438"},
    {"y = ReduceLogSumExp p", "[1]", "4.048587"},
    {"floats x 3x2 1000,0,-inf,-inf,inf,1; y = ReduceLogSumExp x axes=[1] keepdims=0", "[3]",
     "1000 -inf inf"},
    {"opset 18; y = ReduceLogSumExp none one", "[2, 1]", "-inf -inf"},
    {"opset 18; y = ReduceProd none one", "[2, 1]", "1 1"},
    {"opset 18; y = ReduceMin none one", "[2, 1]", "inf inf"},
    {"opset 18; y = ReduceL1 none zero", "[1, 0]", ""},
    {"opset 20; y = ReduceMax gt", "bool[1]", "1"},
    {"opset 20; y = ReduceMin gt", "bool[1]", "0"},
    {"opset 20; x = Cast none to=9; y = ReduceMin x", "bool[1, 1]", "1"},
    {"h = Cast a to=16; y = ReduceMax h", "bf16[1]", "2.5"},
    {"ints x 2x2 -3,-4,3,4; y = ReduceMean x axes=[1]", "i64[2, 1]", "-3 3"},
    {"y = ArgMax ties", "i64[1, 3]", "0 0 0"},
    {"y = ArgMax ties axis=1 keepdims=0", "[2]", "0 2"},
    {"y = ArgMax ties axis=-1 select_last_index=1", "[2, 1]", "2 2"},
    {"y = ArgMin ties axis=1 select_last_index=1", "[2, 1]", "1 1"},
    {"y = ArgMin odd", "[1]", "2"},
    {"y = ArgMin i", "[1]", "1"},
    {"y = Hardmax ties", "[2, 3]", "1 0 0 0 0 1"},
    {"y = Hardmax two axis=1", "[1, 2, 2]", "0 0 1 1"},
    {"opset 11; y = Hardmax two", "[1, 2, 2]", "0 0 0 1"},
    {"y = Hardmax none", "[2, 0]", ""},

    /* Normalisations */
    {"y = InstanceNormalization two p p epsilon=0.0", "[1, 2, 2]", "0 2 0 8"},
    {"opset 18; y = GroupNormalization four p p num_groups=2 epsilon=0.0", "[1, 4, 1]", "0 2 0 8"},
    {"opset 21; floats s 4 1,2,3,5; y = GroupNormalization four s s num_groups=2 epsilon=0.0 stash_type=11",
     "f32[1, 4, 1]", "0 4 0 10"},
    {"z,y = LayerNormalization two p", "[1, 2, 1]", "2 6"},
    {"h = Cast two to=10; s = Cast p to=10; z,u,y = LayerNormalization h s epsilon=0.0", "f32[1, 2, 1]",
     "1 0.5"},
    {"h = Cast two to=10; s = Cast p to=10; y,u = LayerNormalization h s epsilon=0.0", "f16[1, 2, 2]",
     "-1 4 -1 4"},
    {"z,y = LayerNormalization two p axis=1 stash_type=16", "bf16[1, 1, 1]", "4"},
    {"floats x 2 1,7; y = RMSNormalization x p epsilon=0.0", "[2]", "0.2 5.6"},
    {"floats x 2 1,7; h = Cast x to=10; y = RMSNormalization h p epsilon=0.0", "f32[2]", "0.2 5.6"},
    {"floats x 2 3,-3; s = Cast p to=10; y = RMSNormalization x s epsilon=0.0", "f16[2]", "1 -4"},
    {"y = LRN four size=2 alpha=2.0 beta=1.0 bias=0.0", "[1, 4, 1]", "0.1 0.12 0.05 0.125"},
    {"floats x 1x2 3,4; y = LRN x size=1000000000 alpha=1000000000.0 bias=-9.0", "[1, 2]", "0.375 0.5"},
    {"floats x 2x2 3,-4,0,0; y = LpNormalization x", "[2, 2]", "0.6 -0.8 0 0"},
    {"y = LpNormalization p p=1 axis=0", "[2]", "0.2 0.8"},
    {"y = MeanVarianceNormalization two axes=[0,2]", "[1, 2, 2]", "-1 1 -1 1"},
    {"opset 29; y = MeanVarianceNormalization p axes=[] epsilon=0.5", "[2]", "-0.75 0.75"},
    {"opset 6; y = BatchNormalization two p p p p epsilon=0.0 is_test=1", "[1, 2, 2]", "1 3 4 12"},
    {"opset 7; floats s 2x2 1,4,9,16; y = BatchNormalization two s s s s epsilon=0.0 spatial=0", "[1, 2, 2]",
     "1 2 -6 -16"},
    {"y = BatchNormalization two p p p p epsilon=0.0 training_mode=1", "[1, 2, 2]", "0 2 0 8"},
    {"u,y,v = BatchNormalization two p p p p training_mode=1", "[2]", "1.1 4.2"},
    {"u,v,y = BatchNormalization two p p p p training_mode=1 momentum=0.25", "[2]", "1 4"},
    {"floats x 2x2 1,3,5,4; u,v,y = BatchNormalization x p p p p training_mode=1 momentum=0.5", "[2]",
     "2.5 2.125"},
    {"floats x 2x2x1 1000001,-3,1000003,5; y,u,v = BatchNormalization x p p p p epsilon=0.0 training_mode=1",
     "[2, 2, 1]", "0 0 2 8"},
    {"floats s 1 4; y = BatchNormalization p s s s s epsilon=0.0 training_mode=1", "[2]", "0 8"},
    {"h = Cast two to=10; u,y,v = BatchNormalization h p p p p training_mode=1", "f32[2]", "1.1 4.2"},
    {"opset 6; y = BatchNormalization two p p p p epsilon=0.0", "[1, 2, 2]", "0 2 0 8"},
    {"opset 9; y,u,v,w,z = BatchNormalization two p p p p epsilon=0.0", "[1, 2, 2]", "0 2 0 8"},
    {"opset 9; u,v,w,y,z = BatchNormalization two p p p p", "[2]", "2 6"},
    {"opset 9; u,v,w,z,y = BatchNormalization two p p p p epsilon=0.0", "[2]", "1 0.5"},
    {"opset 7; floats x 2x1x2 1,2,3,8; floats s 1x2 1,1; u,v,w,y,z = BatchNormalization x s s s s spatial=0",
     "[1, 2]", "2 5"},
    {"floats s 1 4; y = BatchNormalization p s s s s epsilon=0.0", "[2]", "-2 4"},
    {"h = Cast two to=10; y = BatchNormalization h p p p p epsilon=0.0", "f16[1, 2, 2]", "1 3 4 12"},
    {"opset 11; floats x 1x2x2 1,1,1,1; y = Softmax x", "[1, 2, 2]", "0.25 0.25 0.25 0.25"},

    /* Losses */
    {"y = NegativeLogLikelihoodLoss m labels", "[]", "-3.5"},
    {"y = NegativeLogLikelihoodLoss m labels b reduction=none", "[2]", "3 -8"},
    {"y = NegativeLogLikelihoodLoss m labels b", "[]", "-5"},
    {"ints t 2 -100,1; y = NegativeLogLikelihoodLoss m t b ignore_index=-100", "[]", "-5"},
    {"ints t 1x2 1,0; y = NegativeLogLikelihoodLoss two t reduction=sum", "[]", "-7"},
    {"y = SoftmaxCrossEntropyLoss m labels", "[]", "1.407606"},
    {"floats x 1x2 0,0; h = Cast x to=10; z,y = SoftmaxCrossEntropyLoss h one", "f16[1, 2]",
     "-0.693359 -0.693359"},

    /* Signals and determinants */
    {"y = HannWindow n4", "f32[4]", "0 0.5 1 0.5"},
    {"y = HannWindow n3 periodic=0 output_datatype=11", "f64[3]", "0 1 0"},
    {"y = HammingWindow n2", "[2]", "0.086957 1"},
    {"opset 29; y = HammingWindow n2", "[2]", "0.08 1"},
    {"y = BlackmanWindow n4", "[4]", "0 0.34 1 0.34"},
    {"ints n - 16; ints r - 100; floats l - 0; floats u - 50; y = MelWeightMatrix n2 n r l u", "[9, 2]",
     "0 0 0.5 0 1 0 0.5 0.5 0 1 0 0.5 0 0 0 0 0 0"},
    {"y = DFT wave", "[1, 4, 2]", "10 0 -2 2 -2 0 -2 -2"},
    {"y = DFT wave onesided=1", "[1, 3, 2]", "10 0 -2 2 -2 0"},
    {"y = DFT wave n2", "[1, 2, 2]", "3 0 -1 0"},
    {"y = DFT pairs n4", "[1, 4, 2]", "4 7 6 -1 -2 -3 -4 5"},
    {"y = DFT pairs inverse=1", "[1, 2, 2]", "2 3.5 -1 -1.5"},
    {"opset 20; s = DFT wave onesided=1; y = DFT s onesided=1 inverse=1", "[1, 4, 1]", "1 2 3 4"},
    {"opset 20; s = DFT wave n3 onesided=1; y = DFT s n3 onesided=1 inverse=1", "[1, 3, 1]", "1 2 3"},
    {"opset 20; floats x 2x2x1 1,2,3,5; y = DFT x _ zero", "[2, 2, 2]", "4 0 7 0 -2 0 -3 0"},
    {"y = STFT wave n2 p", "[1, 2, 2, 2]", "9 0 -7 0 19 0 -13 0"},
    {"y = STFT pairs n3 _ n2 onesided=0", "[1, 1, 2, 2]", "4 7 -2 -3"},
    {"y = Det two", "[1]", "-4"},
    {"floats x 2x3x3 0,2,1,0,0,4,1,1,1,0,1,2,0,3,4,0,5,6; y = Det x", "[2]", "8 0"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

static const Refusal REFUSALS[] = {
    {"y = Gelu a approximate=fast", "must be none or tanh"},
    {"y = Celu a alpha=0.0", "must not be 0"},
    {"y = SwiGLU a half", "must have the same shape"},
    {"opset 6; y = Add m p broadcast=1 axis=2", "does not fit into the first at axis 2"},
    {"opset 6; y = Add a m broadcast=1", "does not fit into the first"},
    {"y = Add m p broadcast=1 axis=0", "do not broadcast"},
    {"y = Mod a b", "floats need fmod=1"},
    {"y = Mod i j fmod=2", "must be 0 or 1"},
    {"y = Pow a gt", "must be a number"},
    {"y = BitShift i j", "must be LEFT or RIGHT"},
    {"y = BitwiseAnd a b", "the type f32 is not supported"},
    {"y = BitCast a to=7", "f32 and i64 differ in size"},
    {"y = Cast a to=17", "is not supported"},
    {"y = ArgMax none axis=1", "its axis 1 is empty"},
    {"y = ArgMax half", "out of range for rank 0"},
    {"y = InstanceNormalization p p p", "a batch and a channel dimension"},
    {"opset 21; y = GroupNormalization four p p num_groups=2", "one value for each channel"},
    {"opset 18; y = GroupNormalization four p p num_groups=4", "one value for each group"},
    {"y = GroupNormalization four p p num_groups=3", "must divide its 4 channels"},
    {"y = GroupNormalization four p p", "must divide its 4 channels"},
    {"y = LayerNormalization two p stash_type=7", "must be a float type"},
    {"y = RMSNormalization two a", "does not broadcast"},
    {"y = LRN four", "size must be at least 1"},
    {"y = LpNormalization a p=3", "must be 1 or 2"},
    {"y = MeanVarianceNormalization two", "axis 3 is out of range"},
    {"opset 6; y = BatchNormalization two p p p p spatial=0", "spatial=0 needs is_test=1"},
    {"u,y = BatchNormalization two p p p p", "its output 1, \"y\", is not supported"},
    {"opset 7; y = BatchNormalization two p p p p spatial=0", "must have the shape [2, 2]"},
    {"y = NegativeLogLikelihoodLoss m i", "labels must be i32 or i64, of the shape [2]"},
    {"y = NegativeLogLikelihoodLoss none labels", "at least one class"},
    {"y = SoftmaxCrossEntropyLoss m labels p", "one value for each class"},
    {"y = SoftmaxCrossEntropyLoss m labels reduction=max", "must be none, sum or mean"},
    {"ints n - -1; y = HannWindow n", "-1 is out of range for its size"},
    {"ints n - 1000000000000; y = HannWindow n", "more than the limit"},
    {"y = MelWeightMatrix n2 n4 n4 half n3", "half its sample_rate"},
    {"y = DFT wave axis=2", "must not be the last"},
    {"y = DFT m axis=0", "must be 1 for real numbers, or 2"},
    {"y = DFT pairs onesided=1", "its input must be real"},
    {"y = DFT wave zero", "0 is out of range for its dft_length"},
    {"y = STFT wave zero p", "0 is out of range for its frame_step"},
    {"y = STFT wave one p n3", "window and its frame_length differ"},
    {"y = STFT pairs one a onesided=0", "longer than its signal"},
    {"y = Det m", "must be a square matrix"},
    {"input x 33x33; y = Det x", "more than the limit of 32"},
};

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double mish(double x) {
    return x * tanh(softplus(x));
}

static double elu(double x) {
    return x < 0 ? expm1(x) : x;
}

static const struct {
    const char *text;
    double (*reference)(double);
} FUNCTIONS[] = {
    {"y = Acos x", acos},         {"y = Acosh x", acosh}, {"y = Asin x", asin}, {"y = Asinh x", asinh},
    {"y = Atan x", atan},         {"y = Atanh x", atanh}, {"y = Cosh x", cosh}, {"y = Elu x", elu},
    {"y = Expm1 x", expm1},       {"y = Log1p x", log1p}, {"y = Mish x", mish}, {"y = Sinh x", sinh},
    {"y = Softplus x", softplus}, {"y = Tan x", tan},
};

/* Where the textbook's formula cancels, overflows early, or leaves its domain. */
static const float HARD_SIZES[] = {0,          1e-30F,     1e-8F, 1e-3F,   0.5F,     0.99999994F, 1,
                                   1.0000001F, 1.5707964F, 3,     20,      80,       89.2F,       710.2F,
                                   1e5F,       3e8F,       1e25F, FLT_MAX, INFINITY, NAN};

static float hard_argument(size_t index) {
    return index % 2 ? -HARD_SIZES[index / 2] : HARD_SIZES[index / 2];
}

START_TEST(functions_keep_their_relative_accuracy) {
    enum { COUNT = 2 * G_N_ELEMENTS(HARD_SIZES) };
    g_autoptr(Arena) arena = arena_new();
    DType type = _i % 2 ? DTYPE_F64 : DTYPE_F32;
    double epsilon = type == DTYPE_F64 ? DBL_EPSILON : FLT_EPSILON,
           least = type == DTYPE_F64 ? DBL_MIN : FLT_MIN;
    const char *list = "", *text = FUNCTIONS[_i / 2].text;
    for (size_t k = 0; k < COUNT; k++)
        list = arena_printf(arena, "%s%s%a", list, k ? "," : "", hard_argument(k));
    g_autoptr(Model) model =
        onnx_text_load(arena_printf(arena, "floats given %d %s; x = Cast given to=%d; %s; output y", COUNT,
                                    list, dtype_info(type)->onnx_code, text),
                       0);
    const void *values = onnx_text_run(arena, model, 0)[0];
    for (size_t k = 0; k < COUNT; k++) {
        double got = dtype_load(type, values, (int64_t)k).real;
        double wanted =
            dtype_round(type, (Scalar){.real = FUNCTIONS[_i / 2].reference(hard_argument(k))}).real;
        bool is_close = isfinite(wanted) && fabs(got - wanted) <= 4 * epsilon * fabs(wanted) + least;
        ck_assert_msg(isnan(wanted) ? isnan(got) : got == wanted || is_close,
                      "%s at %.9g in %s: %.17g, not %.17g", text, hard_argument(k), dtype_info(type)->name,
                      got, wanted);
    }
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_loop_test(tests, functions_keep_their_relative_accuracy, 0, 2 * G_N_ELEMENTS(FUNCTIONS));
}
