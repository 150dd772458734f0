/* The passes, against the same graph with constant inputs, which is folded node by node before any pass runs.
 */
#include "te/text.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#define IMAGE "input x 1x4x6x6; weight w 4x4x3x3; weight p 4x4x1x1; weight b 4; weight s 4x1x1;"
#define CONV " = Conv x w b pads=[1,1,1,1];"
#define NORM "weight g 4; weight m 4; positive v 4;"

static const struct {
    const char *text, *calls;
} FUSIONS[] = {
    {IMAGE "y" CONV "output y", "conv2d_bias_transpose"},
    {IMAGE NORM "c" CONV "n = BatchNormalization c g b m v; r = Relu n; y = GlobalMaxPool r; output y",
     "conv2d_bias_relu global_max_pool"},
    /* A batch norm stays behind a ReLU, and beside a second reader. */
    {IMAGE NORM "c" CONV "r = Relu c; y = BatchNormalization r g b m v; output y",
     "conv2d_bias_relu_batch_norm_transpose"},
    {IMAGE NORM "c" CONV "n = BatchNormalization c g b m v; y = Max n c; output y",
     "conv2d_bias_batch_norm_max_transpose"},
    /* A scale moves through padding into the weights, unless it is shared, or varies over the image. */
    {IMAGE "a = Mul x s; y = Conv a w pads=[1,1,1,1]; output y", "conv2d_transpose"},
    {IMAGE "a = Mul x s; c = Conv a p; y = Max c a; output y", "mul_conv2d_max_transpose"},
    {IMAGE "weight t 6; a = Mul x t; y = Conv a p; output y", "mul_conv2d_transpose"},
    {"input x 1x2x1x2; weight t 2; weight w 2x2x1x3; a = Mul x t; y = Conv a w pads=[0,0,0,1]; output y",
     "mul_conv2d"},
    /* Dead code goes, and equal nodes are one. */
    {IMAGE "a" CONV "c" CONV "dead = Conv x p; y = Mul a c; output y", "conv2d_bias_mul_transpose"},
    /* A residual sum lands in the later convolution. */
    {IMAGE "a" CONV "c = Conv x p; d = Add a c; y = Relu d; output y",
     "conv2d_bias conv2d_add_relu_transpose"},
    {IMAGE "c" CONV
           "g = GlobalAveragePool c; e = Conv g p; h = Sigmoid e; m = Mul c h; y = Conv m p; output y",
     "conv2d_bias global_average_pool conv2d_sigmoid mul_conv2d_transpose"},
    /* Transposes cancel, and a flatten moves into the weights. */
    {"input x 1x5x5x3; weight w 4x3x1x1; t = Transpose x perm=[0,3,1,2]; c = Conv t w;"
     "y = Transpose c perm=[0,2,3,1]; output y",
     "conv2d"},
    {IMAGE "weight d 5x144; c" CONV "f = Flatten c; y = Gemm f d transB=1; output y", "conv2d_bias dense"},
    {IMAGE "weight d 144x5; c" CONV "f = Flatten c; y = MatMul f d; output y f",
     "conv2d_bias_transpose dense"},
    {IMAGE "ints k 2 4,36; r = Relu x; y = Reshape r k; output y", "relu"},
    {IMAGE "y = Softmax x; output y", "softmax"},
    {IMAGE "y = Identity x; output y", "copy"},
};

START_TEST(fuses_as_expected) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(FUSIONS[_i].text, 1);
    ck_assert_str_eq(onnx_text_calls(arena, model), FUSIONS[_i].calls);
    onnx_text_check_against_folding(FUSIONS[_i].text, 1);
}

START_TEST(a_convolution_is_channels_last_with_its_weights_to_match) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load("input x 1x3x6x6; weight p 4x3x1x1; weight w 8x4x3x3; weight b 8;"
                                            "a = Conv x p; c = Conv a w b pads=[1,1,1,1]; r = Relu c;"
                                            "y = GlobalMaxPool r; output y",
                                            1);
    ck_assert_str_eq(
        te_print(arena, model->tasks[1].program),
        "input t0: f32[6, 6, 4]\n"
        "t1[i0:8, i1:8, i2:4] = select(i0 >= 1 && i0 < 7 && i1 >= 1 && i1 < 7, t0[i0 - 1, i1 - 1, i2], 0.0)\n"
        "const t2: f32[3, 3, 4, 8]\n"
        "t3[i0:6, i1:6, i2:8] = sum(r0:3, r1:3, r2:4) t1[i0 + r0, i1 + r1, r2] * t2[r0, r1, r2, i2]\n"
        "const t4: f32[8]\n"
        "t5[i0:6, i1:6, i2:8] = t3[i0, i1, i2] + t4[i2]\n"
        "output t6[i0:6, i1:6, i2:8] = max(t5[i0, i1, i2], 0.0)\n");
}

/* As a product with the reciprocal, 41 / 41 is just below 1. */
START_TEST(a_quotient_before_a_step_stays_exact) {
    static const struct {
        const char *text;
        float value;
    } STEPS[] = {{"y = Floor q;", 1},
                 {"floats u - 1; y = Mod q u fmod=1;", 0},
                 {"floats u - 1; d = Sub q u; y = Sign d;", 0},
                 {"y = ThresholdedRelu q alpha=0.99999994;", 1}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(
        arena_printf(arena, "input x 4; floats n - 41; z = Sub x x; a = Add z n; q = Div a n; %s output y",
                     STEPS[_i].text),
        1);
    ck_assert_float_eq(((float *)onnx_text_run(arena, model, 1)[0])[0], STEPS[_i].value);
}

START_TEST(long_chains_and_wide_joins_are_cut_to_size) {
    g_autoptr(GString) text = g_string_new("input v0 2x3; weight b 3;");
    g_autoptr(GString) all = g_string_new("y = Concat axis=1");
    for (int i = 1; i <= 400; i++) {
        g_string_append_printf(text, "v%d = %s v%d %s;", i, i % 2 ? "Add" : "Tanh", i - 1, i % 2 ? "b" : "");
        g_string_append_printf(all, " v%d", i);
    }
    g_string_append_printf(text, "%s; output y", all->str);
    onnx_text_check_against_folding(text->str, 1);
}

enum { MAX_STEPS = 12 };

/* Every value has four dimensions. */
typedef struct {
    GRand *random;
    GString *text;
    int dims[MAX_STEPS + 1][4];
} GraphGenerator;

static int pick(GraphGenerator *generator, int least, int most) {
    return g_rand_int_range(generator->random, least, most + 1);
}

static void add_window(GraphGenerator *generator, int to, int from, bool convolves) {
    int *dims = generator->dims[to], kernel = pick(generator, 1, 3), stride = pick(generator, 1, 2);
    int before = pick(generator, 0, kernel - 1), after = kernel - 1 - before;
    int groups = pick(generator, 0, 2) ? 1 : dims[1],
        filters = groups * pick(generator, 1, groups > 1 ? 2 : 4);
    if (convolves)
        g_string_append_printf(
            generator->text, "weight w%d %dx%dx%dx%d; weight b%d %d; v%d = Conv v%d w%d b%d group=%d", to,
            filters, dims[1] / groups, kernel, kernel, to, filters, to, from, to, to, groups);
    else
        g_string_append_printf(generator->text, "v%d = %sPool v%d", to,
                               pick(generator, 0, 1) ? "Max" : "Average", from);
    g_string_append_printf(generator->text, " kernel_shape=[%d,%d] strides=[%d,1] pads=[%d,%d,%d,%d];",
                           kernel, kernel, stride, before, after, after, before);
    dims[1] = convolves ? filters : dims[1];
    dims[2] = (dims[2] - 1) / stride + 1;
}

static void add_arithmetic(GraphGenerator *generator, int to, int from) {
    static const char *const OPERATORS[] = {"Mul", "Mul", "Add", "Sub", "Div"};
    const int *dims = generator->dims[to];
    g_string_append_printf(generator->text, "positive c%d ", to);
    for (int d = 0; d < 4; d++)
        g_string_append_printf(generator->text, "%dx", pick(generator, 0, d == 1 ? 1 : 5) ? 1 : dims[d]);
    g_string_append_printf(generator->text, "; v%d = %s v%d c%d;", to, OPERATORS[pick(generator, 0, 4)], from,
                           to);
}

static void add_rearrangement(GraphGenerator *generator, int to, int from) {
    int *dims = generator->dims[to], order[] = {0, 1, 2, 3}, a = pick(generator, 0, 3),
        b = pick(generator, 0, 3);
    order[a] = b;
    order[b] = a;
    for (int d = 0; d < 4; d++)
        dims[d] = generator->dims[from][order[d]];
    if (pick(generator, 0, 1))
        g_string_append_printf(generator->text, "v%d = Transpose v%d perm=[%d,%d,%d,%d];", to, from, order[0],
                               order[1], order[2], order[3]);
    else
        g_string_append_printf(generator->text, "ints s%d 4 %d,%d,%d,%d; v%d = Reshape v%d s%d;", to, dims[0],
                               dims[1], dims[2], dims[3], to, from, to);
}

static void add_step(GraphGenerator *generator, int to) {
    int from = pick(generator, 0, 3) ? to - 1 : pick(generator, 0, to - 1), kind = pick(generator, 0, 10);
    memcpy(generator->dims[to], generator->dims[from], sizeof generator->dims[to]);
    int same_shape = 0;
    while (memcmp(generator->dims[same_shape], generator->dims[from], sizeof generator->dims[from]) != 0)
        same_shape++;
    if (kind < 4)
        add_window(generator, to, from, kind > 0);
    else if (kind < 7)
        add_arithmetic(generator, to, from);
    else if (kind == 7)
        add_rearrangement(generator, to, from);
    else if (kind == 8)
        g_string_append_printf(generator->text, "v%d = Add v%d v%d;", to, same_shape, from);
    else if (kind == 9)
        g_string_append_printf(generator->text, "v%d = Softmax v%d axis=%d;", to, from,
                               pick(generator, 0, 3));
    else
        g_string_append_printf(generator->text, "v%d = LeakyRelu v%d;", to, from);
}

static char *random_network(int seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint)seed);
    GraphGenerator generator = {.random = random, .text = g_string_new(NULL)};
    int *dims = generator.dims[0], steps = pick(&generator, 2, MAX_STEPS);
    for (int d = 0; d < 4; d++)
        dims[d] = pick(&generator, 1, d ? 5 : 2);
    g_string_append_printf(generator.text, "input v0 %dx%dx%dx%d;", dims[0], dims[1], dims[2], dims[3]);
    for (int step = 1; step <= steps; step++)
        add_step(&generator, step);
    dims = generator.dims[steps];
    g_string_append_printf(generator.text,
                           "weight d 3x%d; f = Flatten v%d; y = Gemm f d transB=1; output y v%d",
                           dims[1] * dims[2] * dims[3], steps, pick(&generator, 0, steps));
    return g_string_free(generator.text, false);
}

START_TEST(random_networks_keep_their_values) {
    for (int seed = 0; seed < 300; seed++) {
        g_autofree char *text = random_network(seed);
        onnx_text_check_against_folding(text, seed);
    }
}

START_TEST(new_weights_give_the_same_tasks) {
    for (int seed = 0; seed < 50; seed++) {
        g_autofree char *text = random_network(seed);
        g_autoptr(Model) first = onnx_text_load(text, 1);
        g_autoptr(Model) second = onnx_text_load(text, 2);
        ck_assert_int_eq(first->task_count, second->task_count);
        for (int t = 0; t < first->task_count; t++)
            ck_assert_str_eq(first->tasks[t].key, second->tasks[t].key);
    }
}

START_TEST(shared_weights_give_the_same_task) {
    g_autoptr(Model) shared = onnx_text_load("input x 4; weight a 4; m = Mul x a; y = Add m a; output y", 1);
    g_autoptr(Model) apart =
        onnx_text_load("input x 4; weight a 4; weight b 4; m = Mul x a; y = Add m b; output y", 1);
    ck_assert_str_eq(shared->tasks[0].key, apart->tasks[0].key);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, fuses_as_expected, 0, G_N_ELEMENTS(FUSIONS));
    tcase_add_test(tests, a_convolution_is_channels_last_with_its_weights_to_match);
    tcase_add_loop_test(tests, a_quotient_before_a_step_stays_exact, 0, 4);
    tcase_add_test(tests, long_chains_and_wide_joins_are_cut_to_size);
    tcase_add_test(tests, random_networks_keep_their_values);
    tcase_add_test(tests, new_weights_give_the_same_tasks);
    tcase_add_test(tests, shared_weights_give_the_same_task);
}
