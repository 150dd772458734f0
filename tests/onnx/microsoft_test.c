/* ONNX Runtime's own operators, against results worked out from their definitions. `bench/run
 * runtime_operators` compares them with ONNX Runtime itself. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

/* In attention, queries of zeros weigh alike all the keys that they see. */
#define DATA                                                                                                 \
    "floats a 3 -1,0,2; floats b 3 2,0,-2; floats m 2x2 1,2,3,4; floats g 2 1,2; floats h 2 3,-1;"           \
    "floats half - 0.5; floats one - 1; floats line 1x1x3 1,-2,3; floats tap 1x1x1 2;"                       \
    "floats q 1x3x1 0,0,0; floats v 1x3x1 3,6,12; floats w 1x3 0,0,1; floats none 3 0,0,0;"                  \
    "ints n0 1 0; ints n1 1 1; ints n2 1 2; ints n3 1 3; ints ids 1x3 1,0,1; floats step 1x1x1 6;"           \
    "ints three - 3; z = Cast three to=2; ints data 2x2 3,5,7,13; u = Cast data to=2;"                       \
    "ints cube 1x2x2 3,5,7,13; c = Cast cube to=2; ints pair 2 3,5; p = Cast pair to=2;"

#define NIBBLES "ints raw 1x1x8 105,139,0,0,0,0,0,0; nibbles = Cast raw to=2;"

static const Result RESULTS[] = {
    /* The input 101.8 is quantised to 102. */
    {"floats steps 2x1x1 255,101.8; ints wide 1x1x4 3,3,3,4; ints level 1 3; bytes = Cast wide to=3; centre = Cast level to=3; floats fine 1 0.0078125; floats coarse 1 1;"
     "y = com.microsoft.DynamicQuantizeLSTM steps bytes bytes _ _ _ _ _ fine centre coarse centre activations=[Sigmoid,Relu,Relu]",
     "[2, 1, 1, 1]", "0.498046875 0.57275390625"},
    /* The bytes hold the integers 9, 6 and 11, and 11 and 8. At accuracy level 4, 0.6 is rounded to 1. */
    {NIBBLES "floats x 1x3 1,2,4; y = com.microsoft.MatMulNBits x nibbles half K=3 N=1 block_size=16",
     "[1, 1]", "4.5"},
    {NIBBLES "floats x 3 1,2,4; y = com.microsoft.MatMulNBits x nibbles half z _ one K=3 N=1 block_size=16",
     "[1]", "23"},
    {NIBBLES "floats x 3 1,2,4; y = com.microsoft.MatMulNBits x nibbles one half K=3 N=1 block_size=16",
     "[1]", "61.5"},
    {NIBBLES
     "floats x 3 127,0,0.6; y = com.microsoft.MatMulNBits x nibbles one K=3 N=1 block_size=16 accuracy_level=4",
     "[1]", "130"},
    {"ints raw 2x1 105,139; table = Cast raw to=2; floats scales 2x1 0.5,2;"
     "y = com.microsoft.GatherBlockQuantized table ids scales block_size=16",
     "[1, 3, 2]", "6 0 0.5 -1 6 0"},
    {"y = com.microsoft.Gelu a", "[3]", "-0.1586553 0 1.9544997"},
    {"y = com.microsoft.BiasGelu a b", "[3]", "0.8413447 0 0"},
    {"y = com.microsoft.FastGelu a", "[3]", "-0.1588080 0 1.9545977"},
    {"y = com.microsoft.QuickGelu a", "[3]", "-0.1542042 0 1.9356586"},
    {"y = com.microsoft.FusedMatMul m m transA=1 alpha=0.5", "[2, 2]", "5 7 7 10"},
    {"floats t 2x2x1 1,2,3,4; floats k 1x1 1; y = com.microsoft.FusedMatMul t k transBatchA=1", "[2, 2, 1]",
     "1 3 2 4"},
    {"y = com.microsoft.TransposeMatMul m m transB=1", "[2, 2]", "5 11 11 25"},
    {"y = com.microsoft.FusedConv line tap _ v2 activation=Clip activation_params=[0.0,8.0]; floats v2 1x1x3 1,5,3",
     "[1, 1, 3]", "3 1 8"},
    {"y = com.microsoft.FusedGemm m m g alpha=-1.0 activation=LeakyRelu activation_alpha=0.5", "[2, 2]",
     "-3 -4 -7 -10"},

    {"opset 11; y = LayerNormalization m g epsilon=0.0", "[2, 2]", "-1 2 -1 2"},
    {"floats x 2 1,7; y = SimplifiedLayerNormalization x g epsilon=0.0", "[2]", "0.2 2.8"},
    {"floats x 2 1,7; n,y = SimplifiedLayerNormalization x g epsilon=0.0", "[1]", "0.2"},
    {"y = com.microsoft.SkipLayerNormalization m h g g", "[2, 2]", "2 0 2 0"},
    {"n,e,d,y = com.microsoft.SkipLayerNormalization m m g _ h", "[2, 2]", "5 3 9 7"},
    {"floats x 2 -3,6; y = com.microsoft.SkipSimplifiedLayerNormalization x h g g", "[2]", "0.2 2.8"},
    {"floats at 3x2 0,0,5,0,0,0; y = com.microsoft.EmbedLayerNormalization ids _ m at _ g g", "[1, 3, 2]",
     "0 4 2 0 0 4"},
    {"weight at 4x2; n,y = com.microsoft.EmbedLayerNormalization ids _ m at _ g g ids", "i32[1]", "2"},
    {"ints i 1x2 1,0; y = com.microsoft.QEmbedLayerNormalization i _ u u _ p p _ one one _ half one z z _ z z",
     "[1, 2, 2]", "0 3 0 3"},

    {"y = com.microsoft.Attention v w none num_heads=1 unidirectional=1", "[1, 3, 1]", "3 4.5 7"},
    {"y = com.microsoft.Attention v w none ids num_heads=1", "[1, 3, 1]", "7.5 7.5 7.5"},
    {"ints ends 2 3,1; y = com.microsoft.Attention v w none ends num_heads=1", "[1, 3, 1]", "9 9 9"},
    {"floats past 2x1x1x1x1 1,2; n,y = com.microsoft.Attention step w none _ past num_heads=1",
     "[2, 1, 1, 2, 1]", "1 0 2 6"},
    {"x = Cast v to=2; k = Cast w to=3; y = com.microsoft.QAttention x k none half one n2 z num_heads=1",
     "[1, 3, 1]", "0.75 0.75 0.75"},
    {"y = com.microsoft.MultiHeadAttention q v v _ n2 num_heads=1", "[1, 3, 1]", "4.5 4.5 4.5"},
    {"y = com.microsoft.MultiHeadAttention q v v _ n0 num_heads=1", "[1, 3, 1]", "7 7 7"},
    {"y = com.microsoft.GroupQueryAttention q v v _ _ n2 n3 num_heads=1 kv_num_heads=1 local_window_size=2",
     "[1, 3, 1]", "3 4.5 9"},
    {"y = com.microsoft.GroupQueryAttention q v v _ _ n0 n3 num_heads=1 kv_num_heads=1 local_window_size=1",
     "[1, 3, 1]", "3 3 3"},
    {"y = com.microsoft.GroupQueryAttention q v v _ _ n2 n3 num_heads=1 kv_num_heads=1 smooth_softmax=1",
     "[1, 3, 1]", "1.5 3 5.25"},
    {"floats past 1x1x3x1 2,nan,nan; floats q2 1x1x2 0,0;"
     "y = com.microsoft.GroupQueryAttention q2 step step past past n1 n2 num_heads=2 kv_num_heads=1",
     "[1, 1, 2]", "4 4"},
    {"floats x 1x2x2 1,2,3,4; floats cos 3x1 1,0,-1; floats sin 3x1 0,1,0; y = com.microsoft.RotaryEmbedding x n1 cos sin",
     "[1, 2, 2]", "-2 1 -3 -4"},

    {"wide = Cast three to=5; floats x 2 -300,0.75; y = com.microsoft.QuantizeLinear x half wide", "i16[2]",
     "-597 5"},
    {"y = com.microsoft.DequantizeLinear u half z", "[2, 2]", "0 1 2 5"},
    {"floats x 1x2 255,1; y = com.microsoft.DynamicQuantizeMatMul x u half z g", "[1, 2]", "3 262"},
    {"y = com.microsoft.MatMulIntegerToFloat u u half g z z h", "[2, 2]", "7 19 23 107"},
    {"y = com.microsoft.QGemm u half z u one z pair32 transB=1; pair32 = Cast pair to=6", "[2, 2]",
     "3.5 12.5 11.5 60.5"},
    {"y = com.microsoft.QGemm u half z u one z _ one z", "u8[2, 2]", "7 13 23 57"},
    {"y = com.microsoft.QLinearAdd u half z p one _ one", "u8[2, 2]", "3 6 5 10"},
    {"y = com.microsoft.QLinearMul u half z u one z half z", "u8[2, 2]", "3 7 19 103"},
    {"floats s - 0.01; y = com.microsoft.QLinearSigmoid u half z s", "u8[2, 2]", "50 73 88 99"},
    {"seven = Cast n7 to=2; ints n7 - 7; y = com.microsoft.QLinearLeakyRelu u one seven one z alpha=0.5",
     "u8[2, 2]", "1 2 3 9"},
    {"floats s - 0.01; y = com.microsoft.QLinearSoftmax u half z s z opset=13", "u8[2, 2]", "30 76 8 98"},
    {"y = com.microsoft.QLinearReduceMean u one z one z axes=[0] keepdims=0", "u8[2]", "5 9"},
    {"ints bits 2 1,0; t = Cast bits to=9; y = com.microsoft.QLinearWhere t u one z u half z one z",
     "u8[2, 2]", "3 4 7 8"},
    {"y = com.microsoft.QLinearConcat one z p one z p half z axis=0", "u8[4]", "3 5 3 4"},
    {"y = com.microsoft.QLinearAveragePool c one z one z kernel_shape=[2]", "u8[1, 2, 1]", "4 10"},
    {"y = com.microsoft.QLinearGlobalAveragePool c one z one z channels_last=1", "u8[1, 1, 2]", "5 9"},
    {"y = com.microsoft.NhwcMaxPool c kernel_shape=[2]", "u8[1, 1, 2]", "7 13"},
    {"ints taps 1x2x1 4,5; k = Cast taps to=2; y = com.microsoft.QLinearConv c one z k one z one z channels_last=1",
     "u8[1, 2, 1]", "7 27"},
};

static const Refusal REFUSALS[] = {
    {NIBBLES "y = com.microsoft.MatMulNBits a nibbles one K=3 N=1 block_size=16 bits=3", "must be 2, 4 or 8"},
    {NIBBLES "y = com.microsoft.MatMulNBits a nibbles one K=3 N=1 block_size=24", "a power of two"},
    {NIBBLES "y = com.microsoft.MatMulNBits a nibbles one K=3 N=2 block_size=16", "must have 2 x 8 elements"},
    {NIBBLES "y = com.microsoft.MatMulNBits a nibbles one K=4 N=1 block_size=16", "rows of K floats"},
    {"y = com.microsoft.nchwc.ReorderInput line", "save the model at ONNX Runtime's extended level"},
    {"y = com.microsoft.Relu a", "unsupported operator: com.microsoft.Relu"},
    {"y = BiasGelu a b", "unsupported operator: BiasGelu"},
    {"y = com.microsoft.FusedMatMul m a", "in its MatMul: the dimensions that it sums over differ"},
    {"y = com.microsoft.FusedConv line tap colour=1", "its attribute \"colour\" is not supported"},
    {"y = com.microsoft.FusedConv line tap activation=Clip", "needs a value for min"},
    {"y = com.microsoft.Attention v w none num_heads=1 do_rotary=1", "\"do_rotary\" must be 0"},
    {"y = com.microsoft.MultiHeadAttention q v v _ _ _ _ _ n1 num_heads=1",
     "its input 8, \"n1\", is not supported"},
    {"y = com.microsoft.GroupQueryAttention q v v _ _ n3 n3 num_heads=1 kv_num_heads=1",
     "3 is out of the range from 0 to 2"},
    {"y = com.microsoft.EmbedLayerNormalization ids _ m m _ g g", "longer than its table of positions"},
};

#define LAYER                                                                                                \
    "weight wq 8x8; weight wk 8x8; weight wv 8x8; weight bq 8; weight bk 8; weight bv 8; weight wo 8x8;"     \
    "weight bo 8; weight g 8; output y;"

static const char PLAIN_LAYER[] =
    LAYER "ints heads 4 0,0,2,4; ints joined 3 0,0,8; floats half - 0.5;"
          "q0 = MatMul x wq; q1 = Add q0 bq; q2 = Reshape q1 heads; q = Transpose q2 perm=[0,2,1,3];"
          "k0 = MatMul x wk; k1 = Add k0 bk; k2 = Reshape k1 heads; k = Transpose k2 perm=[0,2,3,1];"
          "v0 = MatMul x wv; v1 = Add v0 bv; v2 = Reshape v1 heads; v = Transpose v2 perm=[0,2,1,3];"
          "s0 = MatMul q k; s1 = Mul s0 half; s = Softmax s1; a0 = MatMul s v;"
          "a1 = Transpose a0 perm=[0,2,1,3]; a = Reshape a1 joined;"
          "o0 = MatMul a wo; o1 = Add o0 bo; o = Add x o1; y = LayerNormalization o g g epsilon=0.1";

static const char OPTIMISED_LAYER[] = LAYER
    "w = Concat wq wk wv axis=1; b = Concat bq bk bv axis=0; a = com.microsoft.Attention x w b num_heads=2;"
    "o = MatMul a wo; y = com.microsoft.SkipLayerNormalization x o g g bo epsilon=0.1";

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

START_TEST(an_optimised_layer_has_the_calls_of_the_plain_one) {
    g_autoptr(Arena) arena = arena_new();
    const char *input = _i ? "input x BxSx8;" : "input x 2x5x8;";
    g_autoptr(Model) plain = onnx_text_load(arena_printf(arena, "%s%s", input, PLAIN_LAYER), 0);
    g_autoptr(Model) optimised = onnx_text_load(arena_printf(arena, "%s%s", input, OPTIMISED_LAYER), 0);
    ck_assert_str_eq(onnx_text_calls(arena, optimised), onnx_text_calls(arena, plain));
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
    tcase_add_loop_test(tests, an_optimised_layer_has_the_calls_of_the_plain_one, 0, 2);
}
