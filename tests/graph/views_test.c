/* Slices, concatenations, parallel layers and shuffles: which calls remain, and that no value changes. */
#include "te/text.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

/* a, b and c are channels-last, and cannot be combined into one contraction. */
#define IMAGE "input x 1x4x5x5; weight p 4x4x1x1; weight q 4x4x3x3; weight r 4x4x1x3;"
#define A "a = Conv x p;"
#define B "b = Conv x q pads=[1,1,1,1];"
#define C "c = Conv x r pads=[0,1,0,1];"
#define POOLED "y = GlobalMaxPool j; output y"
#define HEADS "input x 1x6x8; weight p 8x8; weight q 8x8; weight r 8x8; ints h 4 1,6,2,4; ints m 3 1,6,8;"

static const struct {
    const char *text, *calls;
} CASES[] = {
    /* Slices are read in place: by several groups, through padding, and by a softmax that stays whole. */
    {IMAGE A "weight u 4x2x3x3; weight v 4x2x1x1; s,t = Split a axis=1; d = Conv t u pads=[1,1,1,1];"
             "e = Conv t v; f = Conv s v; g = Add d e; j = Add g f;" POOLED,
     "conv2d conv2d conv2d_add conv2d_add global_max_pool"},
    {"input x 3x8; s,t = Split x axis=1; y = Softmax t; output y", "softmax"},
    {"input x 3x8; s,t = Split x axis=1; y = Relu t; output y s", "split relu"},
    {IMAGE "ints f 2 -1,1; ints e 2 -9,5; ints d 2 2,3; ints k 2 -2,2; s = Slice x f e d k;"
           "j = Conv s q pads=[1,1,1,1];" POOLED,
     "conv2d global_max_pool"},
    /* Pieces are written in place: columns, rows, nested, and with other readers. */
    {IMAGE A B "j = Concat a b axis=1;" POOLED, "conv2d conv2d global_max_pool"},
    {IMAGE A B "j = Concat a b axis=2;" POOLED, "conv2d conv2d global_max_pool"},
    {IMAGE A B C "i = Concat a b axis=1; j = Concat c i axis=1;" POOLED,
     "conv2d conv2d conv2d global_max_pool"},
    {IMAGE A B "weight w 8x4x1x1; c = Conv x w; i = Concat a b axis=1; j = Concat c i axis=2;" POOLED,
     "conv2d conv2d conv2d global_max_pool"},
    {IMAGE A "b = Conv a q pads=[1,1,1,1]; j = Concat a b axis=1;" POOLED, "conv2d conv2d global_max_pool"},
    /* Both halves of a split are their source. */
    {IMAGE A "weight u 2x2x3x3; s,t = Split a axis=1; d = Conv t u pads=[1,1,1,1]; e = Add d t;"
             "j = Concat s t e axis=1;" POOLED,
     "conv2d conv2d_add global_max_pool"},
    /* A concatenation that a later one extends is a part of it. */
    {IMAGE A B
     "weight w 4x8x1x1; i = Concat a b axis=1; n = Relu i; c = Conv n w; j = Concat a b c axis=1;" POOLED,
     "conv2d conv2d relu_conv2d global_max_pool"},
    /* Only what cannot be in place is copied: an input, a value twice, an output, a regrouped value. */
    {IMAGE A "j = Concat a x axis=1;" POOLED, "conv2d concat global_max_pool"},
    {IMAGE A "j = Concat a a axis=1;" POOLED, "conv2d_concat global_max_pool"},
    {"input x 3x4; weight p 4x4; a = MatMul x p; b = MatMul a p; j = Concat a b axis=1; y = Softmax j; output y a",
     "dense_concat dense softmax"},
    {"input x 4x4; weight p 4x4; ints k 2 2,8; a = MatMul x p; b = MatMul a p; f = Reshape a k; z = Relu f;"
     "j = Concat a b axis=1; y = Softmax j; output y z",
     "dense_concat dense relu softmax"},
    /* The concatenation stays: in its elementwise reader, along a middle axis, and with a single column. */
    {IMAGE A "i = Concat a x axis=1; j = Relu i;" POOLED, "conv2d concat_relu_global_max_pool"},
    {IMAGE A B "j = Concat a b axis=3;" POOLED, "conv2d conv2d concat_global_max_pool"},
    {IMAGE A "weight w 1x4x1x1; b = Conv x w; j = Concat a b axis=1;" POOLED,
     "conv2d conv2d concat_global_max_pool"},
    /* Parallel contractions are combined, unless their epilogues differ or one would have to be copied. */
    {IMAGE
     "weight w 6x4x1x1; weight u 4x6x3x3; weight s 4; weight t 6; a = Conv x p s; b = Conv x w t;"
     "c = Relu a; d = Relu b; e = Conv c q pads=[1,1,1,1]; f = Conv d u pads=[1,1,1,1]; j = Add e f;" POOLED,
     "conv2d_bias_relu conv2d conv2d_add global_max_pool"},
    {IMAGE
     "weight w 4x4x3x3; floats s - 2; floats t - 3; b = Conv x q pads=[1,1,1,1]; c = Conv x w pads=[1,1,1,1];"
     "d = Max b s; e = Max c t; y = GlobalAveragePool d; z = GlobalAveragePool e; output y z",
     "conv2d_max global_average_pool global_average_pool"},
    {IMAGE A
     "weight w 4x4x1x1; b = Conv x w; c = Relu a; d = Tanh b; y = GlobalMaxPool c; z = GlobalMaxPool d; output y z",
     "conv2d_relu conv2d_tanh global_max_pool global_max_pool"},
    {IMAGE A "weight w 4x4x1x1; b = Conv x w; j = Concat a b axis=1;" POOLED,
     "conv2d conv2d global_max_pool"},
    /* Heads are split and merged with no copy. */
    {HEADS
     "a = MatMul x p; b = MatMul x q; c = MatMul x r; d = Reshape a h; e = Reshape b h; f = Reshape c h;"
     "g = Transpose d perm=[0,2,1,3]; k = Transpose e perm=[0,2,3,1]; v = Transpose f perm=[0,2,1,3];"
     "s = MatMul g k; t = Softmax s; u = MatMul t v; w = Transpose u perm=[0,2,1,3]; y = Reshape w m; output y",
     "dense matmul softmax matmul"},
    /* A channel shuffle is one pass, with the concatenation before it. */
    {IMAGE A "ints g 5 1,2,3,5,5; ints k 4 1,6,5,5; weight w 4x6x1x1; s,t = Split a axis=1; weight u 4x2x1x1;"
             "b = Conv t u; i = Concat s b axis=1; d = Reshape i g; e = Transpose d perm=[0,2,1,3,4];"
             "f = Reshape e k; j = Conv f w;" POOLED,
     "conv2d conv2d concat_transpose conv2d global_max_pool"},
};

START_TEST(only_these_calls_remain) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(CASES[_i].text, 1);
    onnx_text_check_against_folding(CASES[_i].text, 1);
    ck_assert_str_eq(onnx_text_calls(arena, model), CASES[_i].calls);
}

START_TEST(a_piece_has_the_pitch_of_its_concatenation) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model =
        onnx_text_load("input x 3x4; weight p 4x5; weight q 5x2; a = MatMul x p; b = MatMul a q;"
                       "j = Concat a b axis=1; y = Softmax j; output y",
                       1);
    ck_assert_str_eq(te_print(arena, model->tasks[1].program),
                     "input t0: f32[3, 5] pitch 7\nconst t1: f32[5, 2]\n"
                     "output t2[i0:3, i1:2] pitch 7 = sum(r0:5) t0[i0, r0] * t1[r0, i1]\n");
    ck_assert_int_eq(size_value(model->graph.buffers[model->graph.calls[1].buffers[2]].offset), 5);
}

/* Small matrices, named v0, v1 and so on. */
typedef struct {
    GRand *random;
    GString *text;
    int count, rows[32], columns[32];
} RandomNetwork;

static int pick(const RandomNetwork *network) {
    return g_rand_int_range(network->random, MAX(network->count - 5, 0), network->count);
}

static void add_concat(RandomNetwork *network, int first, int axis) {
    int n = network->count, *along = axis ? network->columns : network->rows,
        *across = axis ? network->rows : network->columns;
    g_string_append_printf(network->text, "v%d = Concat v%d", n, first);
    for (int tries = 0; tries < 3; tries++) {
        int other = pick(network);
        if (across[other] != across[first] || along[n] + along[other] > 24)
            continue;
        g_string_append_printf(network->text, " v%d", other);
        along[n] += along[other];
    }
    g_string_append_printf(network->text, " axis=%d;", axis);
}

static void add_step(RandomNetwork *network) {
    int n = network->count, from = pick(network), choice = g_rand_int_range(network->random, 0, 11);
    int *rows = &network->rows[n], *columns = &network->columns[n];
    *rows = network->rows[from];
    *columns = network->columns[from];
    if (choice < 4) {
        int width = g_rand_int_range(network->random, 1, 5);
        g_string_append_printf(network->text, "weight w%d %dx%d; v%d = MatMul v%d w%d;", n, *columns, width,
                               n, from, n);
        *columns = width;
    } else if (choice < 8) {
        add_concat(network, from, choice > 4);
    } else if (choice == 8 && *columns % 2 == 0) {
        g_string_append_printf(
            network->text, n % 2 ? "v%d,u%d = Split v%d axis=1;" : "u%d,v%d = Split v%d axis=1;", n, n, from);
        *columns /= 2;
    } else if (choice == 9 && *rows % 2 == 0) {
        *rows /= 2;
        *columns *= 2;
        g_string_append_printf(network->text, "ints k%d 2 %d,%d; v%d = Reshape v%d k%d;", n, *rows, *columns,
                               n, from, n);
    } else {
        g_string_append_printf(network->text, "v%d = Tanh v%d;", n, from);
    }
    network->count++;
}

START_TEST(random_splits_and_joins_keep_their_values) {
    for (int seed = 0; seed < 1500; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GString) text = g_string_new("input v0 4x4;");
        RandomNetwork network = {random, text, 1, {4}, {4}};
        while (network.count < 6 + seed % 14)
            add_step(&network);
        int last = network.count - 1;
        g_string_append_printf(text, "a = Softmax v%d; b = Softmax v%d; c = Softmax v%d; output a b c v%d",
                               last, last - 1, last - 2, pick(&network));
        onnx_text_check_against_folding(text->str, seed);
    }
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, only_these_calls_remain, 0, G_N_ELEMENTS(CASES));
    tcase_add_test(tests, a_piece_has_the_pitch_of_its_concatenation);
    tcase_add_test(tests, random_splits_and_joins_keep_their_values);
}
