/* Branches, loops, and sizes that depend on data. */
#include "tests/onnx/support/examples.h"
#include "tests/support/suite.h"

static const char DATA[] =
    "floats a 3 -1,0,2; floats m 2x2 1,-2,0,4; floats one - 1; floats zero - 0; bools yes - 1; bools no - 0;"
    "ints three - 3; ints none - 0; ints first 1 0;";

#define RELU_OR_TWICE "graph t; u = Relu a; output u; end; graph e; v = Concat a a axis=0; output v; end;"
#define DOUBLING "graph b i c v; w = Add v v; output c w v; end;"
#define SUMMING "graph b s x; t = Add s x; output t t; end;"
#define ADDING_A "graph b i c v; w = Add v a; r = ReduceSum v keepdims=0; output c w r; end;"

static const Result RESULTS[] = {
    {RELU_OR_TWICE "y = If yes then_branch=@t else_branch=@e", "[3]", "0 0 2"},
    {RELU_OR_TWICE "y = If no then_branch=@t else_branch=@e", "[6]", "-1 0 2 -1 0 2"},
    /* A branch gives a constant, and the other what is around it. */
    {"graph t; output a; end; graph e; floats k 3 7,8,9; output k; end; y = If no then_branch=@t else_branch=@e",
     "[3]", "7 8 9"},
    /* What the second branch needs of a size holds only there. */
    {"g = Greater a one; h = Less a zero; k = And g h; v = Compress a k; n = Size v; c = Equal n none;"
     "graph t; output zero; end; graph e; f = Gather v none; output f; end; y = If c then_branch=@t else_branch=@e",
     "[]", "0"},
    /* A branch whose sizes contradict each other is no obstacle to the other. */
    {"graph t; output a; end; graph e; v = Add a m; output v; end; y = If yes then_branch=@t else_branch=@e",
     "[3]", "-1 0 2"},
    /* Of fixed shapes with two ranks, that of the else_branch counts. */
    {"graph t; output zero; end; graph e; output a; end; y = If no then_branch=@t else_branch=@e", "[3]",
     "-1 0 2"},
    /* As exporters write a squeeze. */
    {"g = Greater a one; v = Compress a g; s = Size v; ints k - 1; c = Equal s k; graph t; u = Squeeze v first; output u; end;"
     "graph e; output v; end; y = If c then_branch=@t else_branch=@e; given a",
     "[]", "2"},

    {DOUBLING "y,s = Loop three yes a body=@b", "[3]", "-8 0 16"},
    {DOUBLING "z,y = Loop three _ a body=@b", "[3, 3]", "-1 0 2 -2 0 4 -4 0 8"},
    {DOUBLING "y,s = Loop none yes a body=@b", "[3]", "-1 0 2"},
    {DOUBLING "z,y = Loop three no a body=@b", "[0, 3]", ""},
    {"ints n - -5;" DOUBLING "y,s = Loop n yes a body=@b", "[3]", "-1 0 2"},
    {"floats limit - 10; graph b i c v; w = Add v v; d = Less w limit; output d w i; end; z,y = Loop _ yes one body=@b",
     "i64[4]", "0 1 2 3"},
    {"ints n - 9223372036854775807; floats limit - 10; graph b i c v; w = Add v v; d = Less w limit; output d w; end;"
     "y = Loop n yes one body=@b",
     "[]", "16"},
    /* Two carried values change places. */
    {"graph b i c p q; output c q p; end; y,z = Loop three yes zero one body=@b", "[]", "1"},
    {"graph b i c p q; output c q p p; end; w,z,y = Loop three yes zero one body=@b", "[3]", "0 1 0"},
    /* A carried value grows at its end, at its start, by itself and by what data decides; another shrinks. */
    {"graph b i c v; e = Gather a i; r = Unsqueeze e first; w = Concat v r axis=0; output c w; end; y = Loop three yes a body=@b",
     "[6]", "-1 0 2 -1 0 2"},
    {"graph b i c v; e = Gather a i; r = Unsqueeze e first; w = Concat r v axis=0; output c w; end; y = Loop three yes a body=@b",
     "[6]", "2 0 -1 -1 0 2"},
    {"ints two - 2; floats s 1 5; graph b i c v; w = Concat v v axis=0; output c w; end; y = Loop two yes s body=@b",
     "[4]", "5 5 5 5"},
    {"graph b i c v; e = Gather a i; g = Greater a e; r = Compress a g; w = Concat v r axis=0; output c w; end; y = Loop three yes a body=@b",
     "[6]", "-1 0 2 0 2 2"},
    {"ints two - 2; graph b i c v; least = ReduceMin v keepdims=0; g = Greater v least; w = Compress v g; output c w; end; y = Loop two yes a body=@b",
     "[1]", "2"},
    /* The inner loop makes as many trips as the outer one has made. */
    {"graph inner j d v; w = Add v a; output d w; end; graph b i c p; q = Loop i c p body=@inner; output c q; end; y = Loop three yes a body=@b",
     "[3]", "-4 0 8"},
    /* Only a trip can tell the shape of what is stacked. */
    {"graph b i c; f = Cast i to=1; s = Add a f; g = Greater s f; r = Compress s g; output c r; end; y = Loop three yes body=@b",
     "[3, 1]", "2 3 4"},

    /* The first trip broadcasts a carried value, and sees it as it was given. */
    {"floats s 1 5;" ADDING_A "y,z = Loop three yes s body=@b", "[3]", "2 5 11"},
    {"floats s 1 5;" ADDING_A "z,y = Loop three yes s body=@b", "[3]", "5 16 17"},
    {"floats s 1 5;" ADDING_A "y,z = Loop none yes s body=@b; given none", "[1]", "5"},
    {ADDING_A "y,z = Loop three yes one body=@b", "[3]", "-2 1 7"},
    {"floats limit - 5; graph b i c v; w = Add v a; t = ReduceMax w keepdims=0; d = Less t limit; output d w; end; y = Loop _ yes zero body=@b",
     "[3]", "-3 0 6"},
    {"floats s 1 5; graph b i c v; u = Add v a; w = ReduceSum u keepdims=0; output c w; end; y = Loop three yes s body=@b",
     "[]", "148"},
    {"floats s 1 5; graph b i c v; u = Add v a; w = ReduceSum u keepdims=0; h = Shape v; n = Size h; output c w n; end; z,y = Loop three yes s body=@b",
     "[3]", "1 0 0"},
    /* Two appends in a trip, an append in a branch, and one in an inner loop. */
    {"floats s 1 5; graph b i c v; u = Concat v s axis=0; w = Concat u a axis=0; output c w; end; ints two - 2; y = Loop two yes a body=@b",
     "[11]", "-1 0 2 5 -1 0 2 5 -1 0 2"},
    {"graph b i c v; x = Gather a i; k = Cast x to=9; graph t; r = Unsqueeze x first; u = Concat v r axis=0; output u; end; graph e; output v; end;"
     "w = If k then_branch=@t else_branch=@e; output c w; end; y = Loop three yes a body=@b",
     "[5]", "-1 0 2 -1 2"},
    {"graph inner j d v; x = Gather a j; r = Unsqueeze x first; w = Concat v r axis=0; output d w; end; graph b i c p; q = Loop i c p body=@inner; output c q; end;"
     "y = Loop three yes a body=@b",
     "[6]", "-1 0 2 -1 -1 0"},

    {SUMMING "y,z = Scan one a body=@b num_scan_inputs=1", "[]", "2"},
    {SUMMING "z,y = Scan one a body=@b num_scan_inputs=1 scan_input_directions=[1]", "[3]", "3 3 2"},
    {SUMMING
     "z,y = Scan zero m body=@b num_scan_inputs=1 scan_input_axes=[-1] scan_output_axes=[1] scan_output_directions=[1]",
     "[2, 2]", "-1 1 4 0"},
    {"opset 8; floats s 2 10,20;" SUMMING "z,y = Scan _ s m body=@b num_scan_inputs=1", "[2, 2]",
     "11 9 20 24"},
    {"opset 8; floats s 2 10,20; ints n 2 1,2;" SUMMING
     "z,y = Scan n s m body=@b num_scan_inputs=1 directions=[1]",
     "[2, 2]", "11 0 24 24"},

    {"floats q 1x1x2x1 0,1; graph twice s; t = Add s s; output t; end; y = ai.onnx.preview.FlexAttention q q q score_mod=@twice",
     "[1, 1, 2, 1]", "0.5 0.880797078"},

    {"y = NonZero m", "i64[2, 3]", "0 0 1 0 1 1"},
    {"floats n 3 nan,-0,0; y = NonZero n", "i64[1, 1]", "0"},
    {"z = Sub m m; y = NonZero z", "i64[2, 0]", ""},
    {"p = NonZero a; e = Exp a; g = Greater e one; q = NonZero g; y = Concat p q p axis=1", "i64[1, 5]",
     "0 2 2 0 2"},
};

static const Refusal FAILURES[] = {
    {"floats s 2x1x1; floats w 1x1x1; ints n 1 3; y = RNN s w w _ n", "out of"},
    {"graph t; output a; end; graph e; v = Add a m; output v; end; y = If no then_branch=@t else_branch=@e",
     "must take its then_branch, since the other cannot run"},
    {"graph b i c; e = Gather a i; g = Greater a e; r = Compress a g; output c r; end; y = Loop three yes body=@b",
     "must have one shape"},
    {"ints n - 4; graph b i c; e = Gather a i; output c e; end; y = Loop n yes body=@b", "trip#"},
    {"g = Greater a zero; h = Less a one; p = Compress a g; q = Compress a h; y = Add p q",
     "(Add) requires it"},
};

static const Refusal REFUSALS[] = {
    {"ints n - 10000000000; graph b i c v; w = Concat v a axis=0; output c w; end; y = Loop n yes a body=@b",
     "limit"},
    {RELU_OR_TWICE "y = If a then_branch=@t else_branch=@e", "its condition must be one bool"},
    {RELU_OR_TWICE "y = If yes else_branch=@e; given yes", "it has no then_branch"},
    {"graph t; output a; end; graph e; output first; end; y = If yes then_branch=@t else_branch=@e; given yes",
     "the types f32 and i64"},
    {"graph t; output a a; end; y = If yes then_branch=@t else_branch=@t",
     "it has 1 outputs, and its then_branch has 2"},
    {"graph t; output a; end; graph e; v = Sideways a; output v; end; y = If yes then_branch=@t else_branch=@e; given yes",
     "unsupported operator: Sideways"},
    {"graph b i c; output c; end; y = Loop three yes a body=@b", "its body has 2 inputs, and must have 3"},
    {"graph b i c v; output c a; end; y = Loop three yes m body=@b", "type and rank must stay"},
    {"graph b i c v; w = Unsqueeze v first; output c w; end; y = Loop three yes a body=@b",
     "type and rank must stay"},
    {SUMMING "y,z = Scan zero a body=@b num_scan_inputs=3", "its num_scan_inputs does not fit"},
    {SUMMING "y,z = Scan zero a body=@b num_scan_inputs=1 scan_input_axes=[1]", "axis 1 is out of range"},
    {SUMMING "y,z = Scan zero a body=@b num_scan_inputs=1 scan_output_directions=[0,1]", "must have 1 items"},
    {SUMMING "y,z = Scan m a body=@b num_scan_inputs=2", "must have one length"},
    {DOUBLING "y,s = Loop one yes a body=@b", "its trip count must be one i64"},
};

START_TEST(a_trip_appends_more_dynamic_parts_than_a_task_has_sizes) {
    enum { PARTS = 36 };
    g_autoptr(GString) text = g_string_new("graph b i c v0;");
    for (int p = 0; p < PARTS; p++)
        g_string_append_printf(
            text,
            "floats h%d - 0.%02d; g%d = Greater a h%d; r%d = Compress a g%d; v%d = Concat v%d r%d axis=0;", p,
            p, p, p, p, p, p + 1, p, p);
    g_string_append_printf(
        text, "output c v%d; end; w = Loop three yes a body=@b; y = ReduceSum w keepdims=0", PARTS);
    check_result(DATA, &(Result){text->str, "[]", "217"});
}

START_TEST(gives_the_result) {
    check_result(DATA, &RESULTS[_i]);
}

START_TEST(fails_the_run) {
    check_failure(DATA, &FAILURES[_i]);
}

START_TEST(is_refused) {
    check_refusal(DATA, &REFUSALS[_i]);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_trip_appends_more_dynamic_parts_than_a_task_has_sizes);
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, gives_the_result, 0, G_N_ELEMENTS(RESULTS));
    tcase_add_loop_test(tests, fails_the_run, 0, G_N_ELEMENTS(FAILURES));
    tcase_add_loop_test(tests, is_refused, 0, G_N_ELEMENTS(REFUSALS));
}
