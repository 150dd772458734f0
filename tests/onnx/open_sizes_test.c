/* Models whose sizes stay open. At each size, one must do what the model that is fixed at that size does. */
#include "base/file.h"
#include "graph/open_sizes.h"
#include "onnx/operators/families/table.h"
#include "te/softmax_sum.h"
#include "te/text.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#include <string.h>

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})
#define NUMBERS                                                                                              \
    "ints k0 1 0; ints k1 1 1; ints k2 1 2; ints k3 1 3; ints back 1 -1; ints s0 - 0; ints s1 - 1; ints far 1 9223372036854775807;"
#define PICTURE "input x 1x2xNxM; weight w 2x2x3x3;"
#define TO_SIZES PICTURE "input z Mx3; s = Shape z; ints lead 2 1,2; to = Concat lead s axis=0;"
#define ATTENTION                                                                                                                      \
    "input x MxNx8; input keep MxN; weight wq 8x8; weight wk 8x8; weight wv 8x8; ints heads 4 0,0,2,4;"                                \
    "q0 = MatMul x wq; key0 = MatMul x wk; v0 = MatMul x wv; q1 = Reshape q0 heads; key1 = Reshape key0 heads; v1 = Reshape v0 heads;" \
    "q = Transpose q1 perm=[0,2,1,3]; key = Transpose key1 perm=[0,2,3,1]; v = Transpose v1 perm=[0,2,1,3];"                           \
    "s = Shape keep; b = Slice s k0 k1; n = Slice s k1 k2; square = Concat b k1 n n axis=0; ints two 2 1,2;"                           \
    "row = Unsqueeze keep two; all = Expand row square; mask = Trilu all upper=0; raw = MatMul q key;"                                 \
    "scores = Add raw mask; p = Softmax scores; y = MatMul p v"
/* As BART has it: the batch and the heads are one dimension, except where the mask is added. */
#define MERGED_HEADS                                                                                         \
    "input x MxNx8; input keep Mx1x1xN; weight w 8x8; ints heads 4 0,0,2,4; s = Shape x; b = Slice s k0 k1;" \
    "n = Slice s k1 k2; bh = Mul b k2; four = Mul k2 k2; a = MatMul x w; r = Reshape a heads;"               \
    "t = Transpose r perm=[0,2,1,3]; rows = Concat bh n four axis=0; q = Reshape t rows allowzero=1;"        \
    "key = Transpose q perm=[0,2,1]; raw = MatMul q key; apart = Concat b k2 n n axis=0;"                    \
    "split = Reshape raw apart allowzero=1; masked = Add split keep; merged = Concat bh n n axis=0;"         \
    "scores = Reshape masked merged allowzero=1; p = Softmax scores; y = MatMul p q"
#define U_NET                                                                                                \
    PICTURE "a = Conv x w pads=[1,1,1,1]; p = MaxPool a kernel_shape=[2,2] strides=[2,2]; weight u 2x2x2x2;" \
            "b = ConvTranspose p u strides=[2,2]; c = Concat a b axis=1; weight v 2x4x1x1; y = Conv c v"

/* Each computes y, and has the open sizes N and M. */
static const char *const MODELS[] = {
    PICTURE "y = Conv x w strides=[2,3] auto_pad=SAME_LOWER",
    PICTURE "y = Conv x w strides=[2,1] pads=[0,1,2,0] dilations=[1,2]",
    PICTURE "y = ConvTranspose x w strides=[2,3] pads=[1,0,1,2] output_padding=[1,0]",
    PICTURE "y = ConvTranspose x w strides=[2,2] auto_pad=SAME_UPPER",
    PICTURE "v,y = MaxPool x kernel_shape=[2,3] strides=[3,2] pads=[1,0,1,0] ceil_mode=1",
    PICTURE "y = AveragePool x kernel_shape=[3,2] strides=[2,2] pads=[1,0,1,1] ceil_mode=1",
    "opset 19;" PICTURE "y = AveragePool x kernel_shape=[3,2] dilations=[2,1] pads=[3,0,1,1]",
    PICTURE "y = AveragePool x kernel_shape=[3,4] strides=[3,2]",
    "opset 19;" PICTURE
    "y = AveragePool x kernel_shape=[5,2] strides=[3,2] pads=[1,0,0,0] count_include_pad=1",
    PICTURE "positive p 2; y,u,v = BatchNormalization x p p p p training_mode=1",
    PICTURE
    "floats f 4 1,1,1.5,0.7; y = Resize x _ f mode=linear coordinate_transformation_mode=align_corners",
    "input x Nx2x1x2x1x1x2x1x1x2x1xM; t = Transpose x; y = ReduceSum t k2",
    PICTURE "floats f 4 1,1,2,3; y = Resize x _ f",
    PICTURE "floats f 4 1,1,0.5,1.5; y = Resize x _ f nearest_mode=ceil",
    PICTURE "floats f 4 1,1,2,0.5; y = Resize x _ f mode=linear",
    PICTURE "floats f 4 1,1,3,0.3; y = Resize x _ f mode=cubic exclude_outside=1",
    TO_SIZES "y = Resize x _ _ to coordinate_transformation_mode=asymmetric nearest_mode=floor",
    TO_SIZES "y = Resize x _ _ to mode=linear coordinate_transformation_mode=align_corners",
    TO_SIZES "y = Resize x _ _ to mode=linear coordinate_transformation_mode=pytorch_half_pixel",
    "opset 18;" TO_SIZES "y = Resize x _ _ to mode=cubic antialias=1 exclude_outside=1",
    "opset 18;" PICTURE "ints to 4 1,2,4,3; y = Resize x _ _ to mode=linear antialias=1",
    PICTURE "a = SpaceToDepth x blocksize=2; y = DepthToSpace a blocksize=2 mode=CRD",
    PICTURE "ints p 8 0,0,2,-1,0,0,3,1; y = Pad x p mode=reflect",
    PICTURE "a = Conv x w pads=[1,1,1,1]; ints t 3 0,2,-1; r = Reshape a t; y = Transpose r perm=[0,2,1]",
    U_NET,
    ATTENTION,
    MERGED_HEADS,
    "input x NxM; y = Slice x k2 back k1",
    "input x NxM; y = Slice x back far k0",
    "input x NxM; ints step 1 -2; ints start 1 -2; y = Slice x start k0 k0 step",
    "input x NxM; s = Shape x; m = Slice s k1 k2; from = Neg m; y = Slice x from far k0",
    "opset 18; input x NxM; a,y,b = Split x axis=0 num_outputs=3",
    "input x Nx3; input z Mx3; weight w 3x3; a = MatMul x w; b = MatMul z w; c = Concat a b axis=0; y = MatMul c w",
    "opset 19; input x NxM; ints pads 4 -1,0,2,1; y = Pad x pads mode=wrap",
    "input x NxM; y = CumSum x s0 reverse=1",
    "input x NxM; v,y = TopK x k2 axis=0",
    "input x NxM; y,i = TopK x k1 largest=0",
    "input x Nx2; input z M; s = Shape x; n = Slice s k0 k1; ints six 1 6; k = Min n six; v,y = TopK x k axis=0",
    "input x NxM; y = ArgMax x axis=1",
    "input x NxM; y = ReduceMean x axes=[0]",
    "input x NxM; s = Shape x; y = Tile x s",
    "input x NxM; ints t 2 -1,4; y = Reshape x t",
    "input x NxM; weight table 9; s = Shape x; n = Gather s s0; m = Gather s s1; e = Add n m; r = Range m e s1; y = Gather table r",
    "input x MxN; weight table 1x9; s = Shape x; n = Slice s k1 k2; p = Slice table k0 n k1; y = Add p x",
    "input x 3xMx2; input z N; weight w 1x8x2; weight r 1x8x2; y = LSTM x w r",
    "opset 23; input x 1x2xNx4; input past 1x2xMx4; y = Attention x x x _ past past is_causal=1",
    "opset 24; input x 1x2xNx4; input mask NxM; y = Attention x x x mask",
    "input x NxMx4; q,s,z = DynamicQuantizeLinear x; weight f 4x3; w = Cast f to=3; y = MatMulInteger q w z",
    /* Shape arithmetic as tf2onnx writes it, in i32; and as PyTorch does, through floats and Where. */
    ("input x NxMx2; s = Shape x; i = Cast s to=6; n = Gather i k0; rest = Slice i k1 k3; p = ReduceProd rest;"
     "j = Concat p n axis=0; t = Cast j to=7; y = Reshape x t allowzero=1"),
    "input x NxM; s = Shape x; f = Cast s to=1; floats by 2 0.75,3; g = Div f by; c = Ceil g; t = Cast c to=7; y = ConstantOfShape t",
    "input x NxM; s = Shape x; is = Equal s k2; t = Where is k3 s; y = ConstantOfShape t",
    "input x NxM; s = Shape x; u = Sub s k3; d = Div u k2; e = Abs d; y = ConstantOfShape e",
    "input x NxM; s = Shape x; ints at 1x1 0; t = ScatterND s at k2; z = ConstantOfShape t; n = Size x; f = Cast n to=1; y = Add z f",
};

static Arena *arena;
static Model *model;
static Error err;

static void set_up(void) {
    arena = arena_new();
    onnx_text_set_up();
}

static void tear_down(void) {
    onnx_text_tear_down();
    g_clear_pointer(&model, model_free);
    arena_free(arena);
}

static const char *save(const char *text) {
    return onnx_text_write(arena, arena_printf(arena, NUMBERS "%s; output y", text), 0);
}

static tn_status load(const char *text, Bindings bindings) {
    g_clear_pointer(&model, model_free);
    return model_load(save(text), &bindings, &model, &err);
}

static const char *input_shape(int index) {
    return sym_shape_text(arena, &model->graph.buffers[model->graph.inputs[index]].shape);
}

static const char *typical(int index) {
    return open_sizes_text(arena, &model->graph.open, model->graph.open.typical[index].values);
}

START_TEST(equals_the_fixed_model_at_each_size) {
    static const int SIZES[][2] = {{0, 2}, {1, 1}, {2, 0}, {2, 6}, {5, 3}, {8, 1}, {3, 7}, {34, 4}};
    ASSERT_OK(load(MODELS[_i], (Bindings){0}));
    for (int t = 0; t < model->task_count; t++) /* a task stands without the model's ranges */
        ASSERT_OK(
            te_parse(arena, te_print(arena, model->tasks[t].program), "task", &(TeProgram *){NULL}, &err));

    const char *path = save(MODELS[_i]);
    int compared = 0;
    for (size_t s = 0; s < G_N_ELEMENTS(SIZES); s++) {
        g_autoptr(Model) fixed = NULL;
        Bindings bindings = {
            .dims = LIST(arena_printf(arena, "N=%d", SIZES[s][0]), arena_printf(arena, "M=%d", SIZES[s][1]))};
        if (model_load(path, &bindings, &fixed, &err) == TN_OK) {
            onnx_text_check_against_fixed(model, fixed, MODELS[_i]);
            compared++;
            continue;
        }
        const OpenSizes *open = &model->graph.open;
        int64_t values[2];
        for (int k = 0; k < open->symbol_count; k++)
            values[k] = SIZES[s][g_str_equal(size_as_symbol(open->symbols[k])->name, "M")];
        ck_assert_msg(open_sizes_check(open, values, &err) != TN_OK, "%s works at %s", MODELS[_i],
                      open_sizes_text(arena, open, values));
    }
    ck_assert_int_gt(compared, 1);
}

START_TEST(no_buffer_grows_with_the_square_of_a_length) {
    ASSERT_OK(load(_i ? MERGED_HEADS : ATTENTION, (Bindings){0}));
    for (int b = 0; b < model->graph.buffer_count; b++)
        for (int s = 0; s < model->graph.open.symbol_count; s++)
            ck_assert_int_le(size_degree(sym_shape_elements(&model->graph.buffers[b].shape),
                                         size_as_symbol(model->graph.open.symbols[s])),
                             1);
}

START_TEST(sizes_that_must_be_equal_are_fused_as_equal) {
    ASSERT_OK(load(U_NET, (Bindings){.dims = LIST("N=8", "M=6")}));
    const char *calls = onnx_text_calls(arena, model);
    ASSERT_OK(load(U_NET, (Bindings){0}));
    ck_assert_str_eq(onnx_text_calls(arena, model), calls);
    ck_assert_str_eq(input_shape(0), "[1, 2, N, M]");
    ASSERT_FAILS(open_sizes_check(&model->graph.open, (int64_t[]){8, 7}, &err), "node \"c\" (Concat)");
    for (int t = 0; t < model->graph.open.typical_count; t++)
        ASSERT_OK(open_sizes_check(&model->graph.open, model->graph.open.typical[t].values, &err));
}

START_TEST(operators_decide_which_dimensions_are_equal) {
    ASSERT_OK(load("input x ?x?; input z Bx4; y = Add x z", (Bindings){0}));
    ck_assert_str_eq(input_shape(0), "[B, 4]");
    ASSERT_OK(load("input x SxS; y = Relu x", (Bindings){0}));
    ck_assert_str_eq(input_shape(0), "[S, x[1]]");
    ASSERT_OK(load("input m P+1; input p P; input x N; c = Concat p x axis=0; y = Add c m", (Bindings){0}));
    ck_assert_str_eq(input_shape(0), "[N + P]");
    ASSERT_OK(load("input x H*32xA+B; y = Relu x", (Bindings){0}));
    ck_assert_str_eq(input_shape(0), "[32 * H, A+B]");
}

START_TEST(ranges_come_from_the_bindings_and_the_operators) {
    const char *text = "input x N; weight w 9; s = Shape x; p = Slice w k0 s; y = Add p x";
    ASSERT_OK(load(text, (Bindings){.dims = LIST("N=2..")}));
    ASSERT_FAILS(open_sizes_check(&model->graph.open, (int64_t[]){1}, &err), "at least 2");
    ASSERT_FAILS(open_sizes_check(&model->graph.open, (int64_t[]){10}, &err), "at most 9");
    ASSERT_OK(load("input x 1x3; y = Relu x", (Bindings){.shapes = LIST("x=1..8x3")}));
    ck_assert_str_eq(input_shape(0), "[x[0], 3]");
    ASSERT_FAILS(load("input x 1x3; y = Reshape x k3", (Bindings){.shapes = LIST("x=1..8x3")}),
                 "works only if it is 1");
}

START_TEST(guarded_attention_can_have_a_running_softmax) {
    static const char *const GUARDED[] = {
        "opset 23; input q 1x2xNx4; input k 1x2xMx4; input v 1x2xMx4; y = Attention q k v is_causal=1",
        ("input q Nx4; input k 4xM; input v Mx4; floats zero - 0; s = MatMul q k; p = Softmax s; bad = IsNaN p;"
         "w = Where bad zero p; y = MatMul w v"),
    };
    ASSERT_OK(load(GUARDED[_i], (Bindings){0}));
    const TeProgram *task = model->tasks[model->task_count - 1].program;
    SoftmaxSum sum;
    ck_assert(te_find_softmax_sum(arena, task, task->count - 1, &sum));
    ck_assert_int_eq(sum.guard, _i ? GUARD_ALL_NAN : GUARD_HIDDEN_ROWS);
}

START_TEST(a_decoder_is_tuned_for_steps) {
    static const char *const DECODERS[][2] = {
        {"input x 1xNx4; input past 1xPx4; present = Concat past x axis=1; y = Relu x; output present",
         "N=1, P=701"},
        /* The new positions are the end of a mask. */
        {("input x 1xNx4; input mask 1xTx4; input past 1xPx4; s = Shape past start=1 end=2; e = Slice mask s far k1;"
          "h = Add x e; y = Concat past h axis=1"),
         "T=702, P=701"},
        /* No output is as long as the cache and the embeddings together. */
        {("input x 1xNx4; input past 1xPx4; input more 1x1x4; present = Concat past more axis=1; y = Relu x;"
          "output present"),
         "N=1, P=701"},
    };
    ASSERT_OK(load(DECODERS[_i][0], (Bindings){0}));
    ck_assert_str_eq(typical(3), DECODERS[_i][1]);
    ck_assert_double_eq_tol(model->graph.open.typical[3].share, 0.5, 1e-9);
}

START_TEST(typical_sizes_change_no_task) {
    ASSERT_OK(load(U_NET, (Bindings){0}));
    const char *key = arena_printf(arena, "%s", model->tasks[0].key);
    ASSERT_OK(load(U_NET, (Bindings){.typical = LIST("N=4,M=6@70", "x=1x2x2000x1000")}));
    ck_assert_str_eq(model->tasks[0].key, key);
    ck_assert_str_eq(typical(0), "N=4, M=6");
    ck_assert_str_eq(typical(1), "N=2000, M=1000");
    ck_assert_double_eq_tol(model->graph.open.typical[1].share, 0.3, 1e-9);

    ASSERT_FAILS(load(U_NET, (Bindings){.typical = LIST("N=5")}), "does not hold at N=5");
    ASSERT_FAILS(load(U_NET, (Bindings){.typical = LIST("K=4")}), "neither an open dimension");
    ck_assert_int_eq(load(U_NET, (Bindings){.typical = LIST("N=4@")}), TN_USAGE);
}

START_TEST(an_operator_that_needs_a_number_names_the_dimension) {
    ASSERT_FAILS(load("input x 3x1x2; input w 1x2xT; y = RNN x w w", (Bindings){0}), "the open size T");
    ck_assert_ptr_nonnull(strstr(err.hint, "--dim T=N"));
    ASSERT_FAILS(load("input x NxM; y = Relu x", (Bindings){.variants = LIST("N=2")}),
                 "a variant is compiled for fixed sizes");
}

/* The manual's table of what must be fixed is made of these rows. */
START_TEST(an_operator_that_needs_a_number_says_so_in_its_row) {
    static const char *const REFUSED[][2] = {
        {"Conv", "input x 1x2x9; input w 2x2xN; y = Conv x w"},
        {"ConvTranspose", "input x 1x2xN; weight w 2x2x3; y = ConvTranspose x w output_shape=[9]"},
        {"Det", "input x NxN; y = Det x"},
        {"DFT", "input x 1x4xN; y = DFT x"},
        {"GatherND", "input x 3x3; input f 2xN; i = Cast f to=7; y = GatherND x i"},
        {"GRU", "input x 3x1x2; input w 1x6xN; y = GRU x w w"},
        {"Squeeze", "input x Nx3; y = Squeeze x"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(REFUSED); i++) {
        ASSERT_FAILS(load(REFUSED[i][1], (Bindings){0}), "in place of the open size");
        ck_assert_ptr_nonnull(operator_find(REFUSED[i][0])->needs_fixed);
    }
}

START_TEST(a_te_file_takes_the_same_options) {
    const char *path = onnx_text_path(arena, "a.te"),
               *text = "input x: f32[n, m]\noutput y[i:n] = sum(k:m) x[i, k]";
    ASSERT_OK(file_write(path, text, strlen(text), &err));
    ASSERT_OK(
        model_load(path, &(Bindings){.shapes = LIST("x=1..9x4"), .typical = LIST("n=7")}, &model, &err));
    ck_assert_str_eq(input_shape(0), "[n, 4]");
    ck_assert_str_eq(typical(0), "n=7");
    ASSERT_FAILS(open_sizes_check(&model->graph.open, (int64_t[]){10}, &err), "at most 9");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, equals_the_fixed_model_at_each_size, 0, G_N_ELEMENTS(MODELS));
    tcase_add_loop_test(tests, no_buffer_grows_with_the_square_of_a_length, 0, 2);
    tcase_add_test(tests, sizes_that_must_be_equal_are_fused_as_equal);
    tcase_add_test(tests, operators_decide_which_dimensions_are_equal);
    tcase_add_test(tests, ranges_come_from_the_bindings_and_the_operators);
    tcase_add_loop_test(tests, guarded_attention_can_have_a_running_softmax, 0, 2);
    tcase_add_loop_test(tests, a_decoder_is_tuned_for_steps, 0, 3);
    tcase_add_test(tests, typical_sizes_change_no_task);
    tcase_add_test(tests, an_operator_that_needs_a_number_names_the_dimension);
    tcase_add_test(tests, an_operator_that_needs_a_number_says_so_in_its_row);
    tcase_add_test(tests, a_te_file_takes_the_same_options);
}
