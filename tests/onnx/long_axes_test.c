/* Operators that change their method, or take many stages, as an axis grows. */
#include "tests/graph/interpret.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#include <math.h>

static void **run(Arena *arena, const Model *model, float *input) {
    void **outputs = ARENA_NEW(arena, void *, model->graph.output_count);
    Error err;
    ASSERT_OK(interpret_model(arena, model, (void *[]){input}, outputs, &err));
    return outputs;
}

/* Small whole numbers, so that sums are exact and ties are common. */
static float *whole_values(Arena *arena, int count, int seed) {
    float *values = onnx_text_values(arena, "x", count, seed);
    for (int i = 0; i < count; i++)
        values[i] = roundf(20 * values[i]);
    return values;
}

static const int SCAN_LENGTHS[] = {1, 15, 16, 17, 256, 257, 700};

START_TEST(running_sums_cross_blocks) {
    g_autoptr(Arena) arena = arena_new();
    int length = SCAN_LENGTHS[_i / 4], exclusive = _i & 1, reverse = _i >> 1 & 1;
    g_autoptr(Model) model = onnx_text_load(
        arena_printf(arena, "input x %dx2; ints a - 0; y = CumSum x a exclusive=%d reverse=%d; output y",
                     length, exclusive, reverse),
        0);
    float *x = whole_values(arena, 2 * length, _i), sums[2] = {0};
    const float *y = run(arena, model, x)[0];
    for (int n = 0; n < 2 * length; n++) {
        int i = reverse ? 2 * length - 1 - n : n;
        sums[i % 2] += x[i];
        ck_assert_float_eq(y[i], sums[i % 2] - (exclusive ? x[i] : 0));
    }
}

static int rising(const void *left, const void *right, void *keys) {
    float a = ((float *)keys)[*(const int *)left], b = ((float *)keys)[*(const int *)right];
    return (a > b) - (a < b);
}

/* Sorting alone, and after one or several selections. */
static const struct {
    int length, k;
} SORTS[] = {{40, 40}, {49, 1}, {1001, 7}, {2049, 600}};

START_TEST(top_k_is_a_stable_sort) {
    g_autoptr(Arena) arena = arena_new();
    int length = SORTS[_i / 2].length, k = SORTS[_i / 2].k, largest = _i % 2;
    g_autoptr(Model) model =
        onnx_text_load(arena_printf(arena, "input x %d; ints k 1 %d; v,i = TopK x k largest=%d; output i",
                                    length, k, largest),
                       0);
    float *x = whole_values(arena, length, _i), *keys = ARENA_NEW(arena, float, length);
    int *order = ARENA_NEW(arena, int, length);
    for (int i = 0; i < length; i++) {
        order[i] = i;
        keys[i] = largest ? -x[i] : x[i];
        if (x[i] == 20)
            x[i] = NAN;
    }
    g_qsort_with_data(order, length, sizeof *order, rising, keys);
    const int64_t *positions = run(arena, model, x)[0];
    for (int i = 0; i < k; i++)
        ck_assert_int_eq(positions[i], order[i]);
}

START_TEST(a_long_recurrence_keeps_its_order) {
    enum { STEPS = 300 };
    g_autoptr(Arena) arena = arena_new();
    const char *text =
        arena_printf(arena,
                     "input v %dx1x1; floats k - 20; m = Mul v k; x = Round m; floats w 2x1x1 1,1;"
                     "y = RNN x w w direction=bidirectional activations=[Affine,Affine]; output x y",
                     STEPS);
    Tensor *outputs = NULL;
    Error err;
    ASSERT_OK(onnx_text_evaluate(arena, text, &outputs, &err));

    float *x = outputs[0].data, (*y)[2] = outputs[1].data, forwards = 0, backwards = 0;
    for (int t = 0; t < STEPS; t++) {
        forwards += x[t];
        backwards += x[STEPS - 1 - t];
        ck_assert_float_eq(y[t][0], forwards);
        ck_assert_float_eq(y[STEPS - 1 - t][1], backwards);
    }
}

static const struct {
    const char *name;
    int rows;
} CELLS[] = {{"RNN", 4}, {"GRU", 12}, {"LSTM", 16}};

static Model *load_layer(Arena *arena, int cell, int steps) {
    return onnx_text_load(
        arena_printf(
            arena,
            "input x %dx2x4; weight w 2x%dx4; weight r 2x%dx4; s,y = %s x w r direction=bidirectional; output y",
            steps, CELLS[cell].rows, CELLS[cell].rows, CELLS[cell].name),
        0);
}

START_TEST(more_steps_are_no_more_tasks) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) few = load_layer(arena, _i, 10);
    g_autoptr(Model) many = load_layer(arena, _i, 100);
    ck_assert_int_eq(many->task_count, few->task_count);
    ck_assert_int_eq(many->graph.call_count, few->graph.call_count);
}

START_TEST(one_step_needs_no_loop) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = load_layer(arena, _i, 1);
    ck_assert_int_eq(model->graph.control_count, 0);
}

/* With x = [3], each of these has an index just outside its range. */
static const char *const OUT_OF_RANGE[] = {
    "y = GatherElements a i",
    "y = ScatterElements a i x",
    "y = ScatterElements a i x reduction=add",
    "floats m 2x3; ints z 1 0; t = Concat z i axis=0; floats s - 1; y = ScatterND m t s",
    "floats m 2x1; y = ReverseSequence m i",
    "floats m 1x3; floats s 1x1; y = TensorScatter m s i axis=1",
};

START_TEST(a_bad_index_fails_the_run) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(
        arena_printf(arena, "input x 1; i = Cast x to=7; floats a 3; %s; output y", OUT_OF_RANGE[_i]), 0);
    void *output = NULL;
    Error err;
    ck_assert_int_eq(interpret_model(arena, model, (void *[]){&(float){3}}, &output, &err), TN_FAILED);
    ASSERT_OK(interpret_model(arena, model, (void *[]){&(float){2}}, &output, &err));
}

START_TEST(assigning_to_a_slice_needs_no_table) {
    g_autoptr(Model) model = onnx_text_load(
        "input x 4x8; input u 2x3; ints i 2x3x2 1,2,1,4,1,6,2,2,2,4,2,6; y = ScatterND x i u; output y", 0);
    ck_assert_int_eq(model->graph.call_count, 1);
    for (int b = 0; b < model->graph.buffer_count; b++)
        ck_assert_int_ne(model->graph.buffers[b].kind, BUFFER_CONSTANT);
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_loop_test(tests, running_sums_cross_blocks, 0, 4 * G_N_ELEMENTS(SCAN_LENGTHS));
    tcase_add_loop_test(tests, top_k_is_a_stable_sort, 0, 2 * G_N_ELEMENTS(SORTS));
    tcase_add_test(tests, a_long_recurrence_keeps_its_order);
    tcase_add_loop_test(tests, more_steps_are_no_more_tasks, 0, G_N_ELEMENTS(CELLS));
    tcase_add_loop_test(tests, one_step_needs_no_loop, 0, G_N_ELEMENTS(CELLS));
    tcase_add_loop_test(tests, a_bad_index_fails_the_run, 0, G_N_ELEMENTS(OUT_OF_RANGE));
    tcase_add_test(tests, assigning_to_a_slice_needs_no_table);
}
