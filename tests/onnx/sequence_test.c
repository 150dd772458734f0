/* Movement, indexing, products, attention and recurrences, on a few values. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

#define DATA                                                                                                 \
    "floats a 3 1,2,3; floats m 2x3 1,2,3,4,5,6; floats two 2x2 1,2,3,4; floats u 3 10,20,30;"               \
    "ints zero 1 0; ints one 1 1; ints twice 3 2,0,-1; ints rows 3x1 2,0,-1;"                                \
    "floats q 1x1x2x1 0,0; floats v 1x1x2x1 2,4; floats x 2x1x1 1,2; floats w 1x1x1 1;"                      \
    "floats w3 1x3x1 0,0,1; floats w4 1x4x1 0,0,0,1;"

/* Makes `name` a value that is known only at run time. */
#define LATE(name, ints) "input n -; z = Sub n n; zi = Cast z to=7; " name " = Add " ints " zi;"

static const Result RESULTS[] = {
    {"opset 19; ints p 2 4,1; y = Pad a p mode=wrap", "[8]", "3 1 2 3 1 2 3 1"},
    {"opset 19; ints p 2 -1,3; y = Pad a p mode=wrap", "[5]", "2 3 2 3 2"},
    {"ints p 2 4,0; y = Pad a p mode=reflect", "[7]", "1 2 3 2 1 2 3"},
    {"ints p 2 2,-1; y = Pad a p mode=edge", "[4]", "1 1 1 2"},
    {"ints p 2 -4,3; y = Pad a p", "[2]", "0 0"},
    {"opset 18; ints p 2 0,-2; y = Pad m p _ one", "[2, 1]", "1 4"},
    {"opset 6; y = Pad a pads=[1,0] value=7.0", "[4]", "7 1 2 3"},
    {"ints r 2 2,2; y = Tile two r", "[4, 4]", "1 2 1 2 3 4 3 4 1 2 1 2 3 4 3 4"},
    {"y = Tile a zero", "[0]", ""},
    {"opset 18; p,r,s,y = Split a num_outputs=4", "[0]", ""},
    {"ints l 2 3,2; y = ReverseSequence m l batch_axis=0 time_axis=1", "[2, 3]", "3 2 1 5 4 6"},
    {"y = Trilu m one", "[2, 3]", "0 2 3 0 0 6"},
    {LATE("k", "zero") "y = Trilu m k upper=0", "[2, 3]", "1 0 0 4 5 0"},
    {"y = EyeLike m k=1 dtype=6", "i32[2, 3]", "0 1 0 0 0 1"},
    {"ints d - 2; floats s 2 5,7; y = OneHot twice d s", "[3, 2]", "5 5 7 5 5 7"},
    {"opset 9; ints d - 2; floats s 2 5,7; y = OneHot twice d s axis=0", "[2, 3]", "5 7 5 5 5 5"},
    {"ints s - 9007199254740992; ints t - 9007199254740993; r = Range s t one; y = Sub r s", "[1]", "0"},
    {"e = Slice m zero zero; f = Unsqueeze e one; ints s 2 0,-1; y = Reshape f s", "[0, 3]", ""},
    {"opset 7; d,y = Dropout a", "f32[3]", "1 1 1"},
    {"ints g 1x2 -1,0; y = GatherElements m g", "[1, 2]", "4 2"},
    {"ints g 2x2 1,-1,0,1; y = GatherND m g", "[2]", "6 2"},
    {"ints g 2x1 -1,0; y = GatherND m g batch_dims=1", "[2]", "3 4"},
    {"ints g 2x2 0,5,7,0; y = NonZero g", "i64[2, 2]", "0 1 1 0"},
    {"c = Cast twice to=9; y = Compress m c axis=1", "[2, 2]", "1 3 4 6"},
    {"floats r 4 3,1,3,2; y = Unique r", "[3]", "1 2 3"},
    {"floats r 4 3,1,3,2; s,i,y = Unique r sorted=0", "[4]", "0 1 0 2"},
    {"floats r 3x2 3,1,0,9,3,1; s,i,j,y = Unique r axis=0", "[2]", "1 2"},

    {"opset 9; y = Scatter a twice u", "[3]", "20 2 30"},
    {"y = ScatterElements a twice u reduction=add", "[3]", "21 2 43"},
    {LATE("i", "twice") "y = ScatterElements a i u", "[3]", "20 2 30"},
    {LATE("i", "twice") "y = ScatterElements a i u reduction=mul", "[3]", "20 2 900"},
    {"ints i 1x1 1; floats s 1x1 9; y = ScatterElements m i s axis=1", "[2, 3]", "1 9 3 4 5 6"},
    {LATE(
         "i",
         "one") "ints s 2 1,3; e = Expand i s; r = Unsqueeze u zero; y = ScatterElements m e r reduction=add",
     "[2, 3]", "1 2 3 14 25 36"},
    {"y = ScatterND a rows u reduction=max", "[3]", "20 2 30"},
    {LATE("i", "rows") "y = ScatterND u i a reduction=min", "[3]", "2 20 1"},
    {"opset 29; y = ScatterND twice rows twice reduction=mean", "[3]", "1 0 0"},
    {"ints i 2x2x2 0,0,0,2,1,0,1,2; y = ScatterND m i two", "[2, 3]", "1 2 2 3 5 4"},
    {"ints i 2x2x2 0,0,0,2,1,1,1,2; y = ScatterND m i two", "[2, 3]", "1 2 2 4 3 4"},
    {"ints s 2 1,0; y = TensorScatter m two s axis=1", "[2, 3]", "1 1 2 3 4 6"},
    {"ints s 2 2,4; y = TensorScatter m two s axis=1 mode=circular", "[2, 3]", "2 2 1 4 3 4"},

    {"y = CumSum m one exclusive=1 reverse=1", "[2, 3]", "5 3 0 11 6 0"},
    {"y = CumProd m zero", "[2, 3]", "1 2 3 4 10 18"},
    {"floats s 4 -inf,0,0,1000; y = LogCumSumExp s", "[4]", "-inf 0 0.693147 1000"},
    {"floats s 4 1,nan,inf,1; ints k 1 3; t,y = TopK s k", "i64[3]", "1 2 0"},
    {"floats s 4 1,nan,inf,1; ints k 1 3; t,y = TopK s k largest=0", "[3]", "0 3 2"},
    {"opset 9; y,i = TopK m k=1 axis=0", "[1, 3]", "4 5 6"},
    {"y,i = TopK m zero", "[2, 0]", ""},

    {"i = Cast two to=6; y = Gemm i i i alpha=0.5", "i32[2, 2]", "4 7 10 15"},
    {"opset 29; y = Gemm a m transB=1", "[2]", "14 32"},
    {"floats g 2x2x1 1,0,0,1; ints i 2x1 1,0; y = GroupedMatMul two g i", "[2, 1, 1]", "2 3"},
    {"y = Einsum two equation=ii", "[]", "5"},
    {"y = Einsum m equation=bA", "[3, 2]", "1 4 2 5 3 6"},
    {"y = Einsum m a equation=i...,...->...i", "[3, 2]", "1 4 4 10 9 18"},
    {"y = Einsum two m a equation=ij,jk,k", "[2]", "78 170"},

    {"y = Attention q q v", "[1, 1, 2, 1]", "3 3"},
    {"y = Attention q q v is_causal=1", "[1, 1, 2, 1]", "2 3"},
    {"y = Attention q q v _ q v is_causal=1", "[1, 1, 2, 1]", "2.666667 3"},
    {"opset 24; y = Attention q q v _ _ _ one is_causal=1", "[1, 1, 2, 1]", "0 2"},
    {"opset 25; y = Attention q q v left_window_size=0", "[1, 1, 2, 1]", "3 4"},
    {"floats k 2x2 -inf,-inf,0,0; o,p,r,y = Attention q q v k qk_matmul_output_mode=3", "[1, 1, 2, 2]",
     "0 0 0.5 0.5"},
    {"floats g 1x2x1x1 0,0; ints k 2x1x2 0,1,1,0; b = Cast k to=9; y = Attention g q v b", "[1, 2, 1, 1]",
     "4 2"},
    {"floats r 1x1x4 1,2,3,4; floats c 1x1x2 0,1; floats s 1x1x2 1,0; y = RotaryEmbedding r c s num_heads=1",
     "[1, 1, 4]", "-3 2 1 4"},
    {"floats r 1x1x1x3 1,2,3; floats c 2x1 1,0; floats s 2x1 0,1; ints p 1x1 1; y = RotaryEmbedding r c s p rotary_embedding_dim=2 interleaved=1",
     "[1, 1, 1, 3]", "-2 1 3"},
    {"floats s 1x2x1 1,2; y = LinearAttention s s s q_num_heads=1 kv_num_heads=1 update_rule=linear",
     "[1, 2, 1]", "1 10"},
    {"floats s 1x2x1 1,2; y = LinearAttention s s s _ _ s q_num_heads=1 kv_num_heads=1 update_rule=delta",
     "[1, 2, 1]", "1 2"},
    {"floats s 1x1x2 1,2; y = CausalConvWithState s s _ w", "[1, 1, 2]", "3 5"},

    {"y = RNN x w w activations=[Relu]", "[2, 1, 1, 1]", "1 3"},
    {"y = RNN x w w activations=[Relu] direction=reverse", "[2, 1, 1, 1]", "3 2"},
    {"e = Slice x zero zero; y = RNN e w w", "[0, 1, 1, 1]", ""},
    {"y = RNN x w w activations=[Relu] direction=reverse; open x", "[2, 1, 1, 1]", "3 2"},
    {"y = RNN x w w activations=[Relu] layout=1", "[2, 1, 1, 1]", "1 2"},
    {"y = RNN x w w activations=[Affine] activation_alpha=[2.0] activation_beta=[1.0] clip=4.0",
     "[2, 1, 1, 1]", "3 9"},
    {LATE("l", "one") "y = RNN x w w _ l w activations=[Relu] direction=reverse", "[2, 1, 1, 1]", "2 0"},
    {"floats b 2x1x1 1,1; s,y = RNN x b b activations=[Relu,Affine] direction=bidirectional", "[2, 1, 1]",
     "3 3"},
    {"floats b 1x6 0,0,0,0,0,2; y = GRU x w3 w3 b activations=[Sigmoid,Relu]", "[2, 1, 1, 1]", "1.5 3.125"},
    {"floats b 1x6 0,0,0,0,0,2; y = GRU x w3 w3 b activations=[Sigmoid,Relu] linear_before_reset=1",
     "[2, 1, 1, 1]", "1 2.25"},
    {"y = LSTM x w4 w4 activations=[Sigmoid,Relu,Relu]", "[2, 1, 1, 1]", "0.25 0.6875"},
    {"floats p 1x3 1,0,0; s,h,y = LSTM w w4 w4 _ _ w w p activations=[HardSigmoid,Relu,Relu] input_forget=1",
     "[1, 1, 1]", "1.7"},
};

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

static const Refusal REFUSALS[] = {
    {"ints p 2 -3,1; y = Pad a p mode=edge", "no element for the mode \"edge\" to repeat"},
    {"ints p 2 0,0; y = Pad a p mode=mirror", "its mode \"mirror\" is not"},
    {"ints p 2 -2,-2; y = Pad a p", "its pads are out of range"},
    {"ints r 1 9223372036854775807; y = Tile a r", "is out of range"},
    {"opset 13; s,y = Split a", "cannot split 3 into 2 equal parts"},
    {"ints l 3 0,1,3; y = ReverseSequence m l", "3 is out of the range from 0 to 2"},
    {"e = Slice m zero zero; ints s 2 0,-1; y = Reshape e s allowzero=1", "both 0 and -1"},
    {"opset 6; y = Dropout a", "it is for training"},
    {"ints d - -1; floats s 2 0,1; y = OneHot twice d s", "is negative"},
    {"ints g 1x2 2,0; y = GatherND m g", "index 2 is out of range for length 2"},
    {"ints g 1x3 0,0,0; y = GatherND m g", "do not fit its data's rank"},
    {"y = GatherElements two rows axis=1", "longer than its data in dimension 0"},
    {"y = ScatterND m rows u", "must have the shape [3, 3]"},
    {"y = ScatterElements a twice u reduction=xor", "the reduction \"xor\" is not supported"},
    {"ints s 2 2,0; y = TensorScatter m two s axis=1", "2 is out of the range from 0 to 1"},
    {"ints k 1 4; y,i = TopK a k", "a k from 0 to 3"},
    {"y = CumSum a one", "axis 1 is out of range"},
    {"y = Einsum m m equation=ij,jk", "has another length elsewhere"},
    {"y = Einsum m equation=ij->ii", "repeats a letter"},
    {"y = Einsum m equation=ijk", "does not fit an operand of rank 2"},
    {"y = Einsum m equation=i......", "at most one ellipsis"},
    {"y = Attention x x x", "its q_num_heads must be given"},
    {"y = Attention q q v _ q", "go together"},
    {"y = Attention q q v m", "does not broadcast"},
    {"y = LSTM x w3 w4", "must have the shape [1, 4, 1]"},
    {"y = RNN x w w activations=[Gelu]", "the activation \"Gelu\" is not supported"},
};

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
}
