/* Fusion patterns, against the same graph with a call for each stage. */
#include "base/file.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

static Error err;

/* The table is written with ' for ". */
static tn_status load(Arena *arena, const char *text, const char *table, Model **model) {
    char *json = g_strdelimit(arena_printf(arena, "{'patterns': [%s]}", table), "'", '"');
    Bindings bindings = {.patterns = (char *)onnx_text_path(arena, "patterns.json")};
    ASSERT_OK(file_write(bindings.patterns, json, strlen(json), &err));
    return model_load(onnx_text_write(arena, text, 1), &bindings, model, &err);
}

/* Returns the calls' names. */
static const char *check(Arena *arena, const char *text, const char *table) {
    g_autoptr(Model) model = NULL, plain = NULL;
    ASSERT_OK(load(arena, text, table, &model));
    ASSERT_OK(model_load_plain(onnx_text_write(arena, text, 1), &(Bindings){0}, &plain, &err));
    void **got = onnx_text_run(arena, model, 1), **wanted = onnx_text_run(arena, plain, 1);
    for (int i = 0; i < model->graph.output_count; i++) {
        const float *a = got[i], *b = wanted[i];
        for (int64_t k = 0;
             k < size_value(sym_shape_elements(&model->graph.buffers[model->graph.outputs[i]].shape)); k++)
            if (!(fabsf(a[k] - b[k]) <= 1e-4F * (1 + fabsf(b[k]))))
                ck_abort_msg("output %d: %g, not %g, in %s with %s", i, a[k], b[k], text, table);
    }
    return onnx_text_calls(arena, model);
}

#define IMAGE "input x 1x4x6x6; weight w 4x4x3x3; weight b 4; c = Conv x w b pads=[1,1,1,1]; r = Relu c;"
#define POOL " kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1];"
#define ROWS "input x 4x4; weight w 4x4; weight b 4;"
#define MLP ROWS "m = MatMul x w; a = Add m b; r = Relu a; y = MatMul r w; output y"

static const struct {
    const char *text, *table, *calls;
} CASES[] = {
    {IMAGE "y = MaxPool r" POOL "output y", "", "conv2d_bias_relu_maxpool2d_transpose"},
    {"input x 1x4x6x6; weight w 4x4x1x1; c = Conv x w; r = Relu c; p = MaxPool r" POOL
     "y = GlobalMaxPool p; output y",
     "", "conv2d_bias_relu_maxpool2d global_max_pool"},
    /* An inner value that is read outside becomes a second output. */
    {IMAGE "p = MaxPool r" POOL "y = GlobalMaxPool p; z = GlobalAveragePool r; output y z", "",
     "conv2d_bias_relu_maxpool2d global_max_pool global_average_pool"},
    {IMAGE "z = GlobalAveragePool c; p = MaxPool r" POOL "y = GlobalMaxPool p; output y z", "",
     "conv2d_bias_relu_maxpool2d global_average_pool global_max_pool"},
    /* A built-in pattern is replaced by name. */
    {IMAGE "p = MaxPool r" POOL "y = GlobalMaxPool p; output y",
     "{'name': 'conv2d_bias_relu_maxpool2d', 'members': []}", "conv2d_bias_relu maxpool2d global_max_pool"},
    {ROWS "t = Tanh x; a = Add t x; y = Sigmoid a; output y", "", "elwise"},
    {ROWS "y = Tanh x; output y", "", "tanh"},
    {MLP, "", "dense_bias_relu dense"},
    {MLP, "{'name': 'mlp', 'members': ['dense', 'bias?', 'gelu|relu', 'dense', 'bias?']}", "mlp"},
    {MLP, "{'name': 'mlp', 'members': ['softmax?', 'dense', 'elementwise+', 'dense']}", "mlp"},
    {MLP, "{'name': 'late', 'members': ['relu', 'dense']}", "dense_bias late"},
    {MLP, "{'name': 'affine', 'members': ['dense', 'bias']}", "affine relu_dense"},
    {MLP, "{'name': 'affine', 'members': ['dense', 'bias'], 'open': true}", "affine_relu dense"},
    {MLP, "{'name': 'one', 'members': ['bias', 'relu']}, {'name': 'two', 'members': ['relu', 'dense']}",
     "dense one dense"},
    {MLP, "{'name': 'two', 'members': ['relu', 'dense']}, {'name': 'one', 'members': ['bias', 'relu']}",
     "dense_bias two"},
    /* The softmax would have to run in the middle of the match. */
    {ROWS "t = Tanh x; s = Softmax t; y = Mul t s; output y", "{'name': 'no', 'members': ['tanh', 'mul']}",
     "tanh_softmax_mul"},
    /* A task cannot see its own stage under another shape. */
    {ROWS
     "ints s 2 2,8; ints u 2 4,4; t = Tanh x; v = Reshape t s; e = Exp v; f = Reshape e u; y = Mul t f; output y",
     "{'name': 'no', 'members': ['tanh', 'mul']}", "tanh exp mul"},
};

START_TEST(matches_become_tasks) {
    g_autoptr(Arena) arena = arena_new();
    ck_assert_str_eq(check(arena, CASES[_i].text, CASES[_i].table), CASES[_i].calls);
}

START_TEST(any_table_leaves_any_graph_right) {
    static const char *const OPERATORS[] = {"Tanh", "Softmax", "Transpose", "Add", "Mul", "MatMul"};
    static const char *const WORDS[] = {"tanh",   "softmax",     "add|mul",
                                        "matmul", "elementwise", "transpose|add"};
    static const char *const MARKS[] = {"", "", "", "?", "+", "*"};
    int matched = 0;
    for (guint32 seed = 0; seed < 150; seed++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(GString) text = g_string_new("input v0 3x3;"), table = g_string_new(NULL);
        for (int v = 1; v <= 14; v++) {
            int kind = g_rand_int_range(random, 0, G_N_ELEMENTS(OPERATORS));
            g_string_append_printf(text, "v%d = %s v%d", v, OPERATORS[kind],
                                   g_rand_int_range(random, MAX(v - 2, 0), v));
            g_string_append_printf(text, kind >= 3 ? " v%d;" : ";", g_rand_int_range(random, 0, v));
        }
        g_string_append_printf(text, "output v14 v%d", g_rand_int_range(random, 1, 14));
        for (int p = 0; p < 4; p++) {
            g_string_append_printf(table, "%s{'name': 'own', 'open': %s, 'members': [", p ? ", " : "",
                                   g_rand_boolean(random) ? "true" : "false");
            for (int m = 0, count = g_rand_int_range(random, 2, 4); m < count; m++)
                g_string_append_printf(table, "%s'%s%s'", m ? ", " : "",
                                       WORDS[g_rand_int_range(random, 0, G_N_ELEMENTS(WORDS))],
                                       MARKS[g_rand_int_range(random, 0, G_N_ELEMENTS(MARKS))]);
            g_string_append(table, "]}");
        }
        matched += strstr(check(arena, text->str, table->str), "own") != NULL;
    }
    ck_assert_int_gt(matched, 100);
}

static const char *const FAULTS[][2] = {
    {"{'name': 'a b', 'members': []}", "pattern 1: \"name\""},
    {"{'name': 'a', 'members': 'relu'}", "\"members\" must be given"},
    {"{'name': 'a', 'members': []}, {'name': 'b', 'members': ['relu', 'x?+']}", "pattern 2: member 2"},
    {"{'name': 'a', 'members': [3]}", "member 1"},
    {"{'name': 'a', 'members': [], 'open': 1}", "\"open\" must be true or false"},
    {"{'name': 'a', 'member': []}", "unknown key \"member\""},
};

START_TEST(faults_in_a_table_are_named) {
    g_autoptr(Arena) arena = arena_new();
    ASSERT_FAILS(load(arena, MLP, FAULTS[_i][0], &(Model *){NULL}), FAULTS[_i][1]);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, matches_become_tasks, 0, G_N_ELEMENTS(CASES));
    tcase_add_test(tests, any_table_leaves_any_graph_right);
    tcase_add_loop_test(tests, faults_in_a_table_are_named, 0, G_N_ELEMENTS(FAULTS));
}
