/* The models in tests/cases, through the evaluator, against their expected outputs. */
#include "base/file.h"
#include "te/text.h"
#include "tensor/tensor.h"
#include "tests/graph/interpret.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#include <math.h>

#define CASES SOURCE_ROOT "/tests/cases"

static Tensor read_data(Arena *arena, const char *name, const char *kind, int index) {
    Tensor tensor;
    Error err;
    ASSERT_OK(tensor_read(arena, arena_printf(arena, CASES "/%s/test_data_set_0/%s_%d.pb", name, kind, index),
                          &tensor, &err));
    return tensor;
}

static Model *load_case(Arena *arena, const char *name) {
    Bindings bindings = {0};
    char *shapes[] = {NULL, NULL};
    if (g_str_has_prefix(name, "dynamic_dims")) {
        Shape shape = read_data(arena, name, "input", 0).shape;
        shapes[0] = arena_printf(arena, "x=%d", (int)shape.dims[0]);
        for (int d = 1; d < shape.rank; d++)
            shapes[0] = arena_printf(arena, "%sx%d", shapes[0], (int)shape.dims[d]);
        bindings.shapes = shapes;
    }
    Model *model = NULL;
    Error err;
    ASSERT_OK(model_load(arena_printf(arena, CASES "/%s/model.onnx", name), &bindings, &model, &err));
    return model;
}

static void check_outputs(Arena *arena, const char *name, const Model *model) {
    void **inputs = ARENA_NEW(arena, void *, model->graph.input_count);
    void **outputs = ARENA_NEW(arena, void *, model->graph.output_count);
    for (int i = 0; i < model->graph.input_count; i++)
        inputs[i] = read_data(arena, name, "input", i).data;
    Error err;
    ASSERT_OK(interpret_model(arena, model, inputs, outputs, &err));
    for (int i = 0; i < model->graph.output_count; i++) {
        Tensor wanted = read_data(arena, name, "output", i);
        const Buffer *buffer = &model->graph.buffers[model->graph.outputs[i]];
        ck_assert_msg(buffer->type == wanted.type && buffer->shape.rank == wanted.shape.rank, "%s", name);
        for (int d = 0; d < wanted.shape.rank; d++)
            ck_assert_msg(size_is_dynamic(buffer->shape.dims[d]) ||
                              size_is(buffer->shape.dims[d], wanted.shape.dims[d]),
                          "%s", name);
        for (int64_t k = 0; k < shape_elements(&wanted.shape); k++) {
            double a = dtype_to_double(wanted.type, dtype_load(wanted.type, outputs[i], k));
            double b = dtype_to_double(wanted.type, dtype_load(wanted.type, wanted.data, k));
            if (!(fabs(a - b) <= 1e-5 + 1e-5 * fabs(b)))
                ck_abort_msg("%s: output %d has %g, not %g", name, i, a, b);
        }
    }
}

static void check_tasks_load_back(Arena *arena, const Model *model) {
    for (int t = 0; t < model->task_count; t++) {
        const char *path = onnx_text_path(arena, "task.te"), *text = te_print(arena, model->tasks[t].program);
        g_autoptr(Model) again = NULL;
        Error err;
        ASSERT_OK(file_write(path, text, strlen(text), &err));
        ASSERT_OK(model_load(path, &(Bindings){0}, &again, &err));
        ck_assert_int_eq(again->task_count, 1);
        ck_assert_str_eq(again->tasks[0].key, model->tasks[t].key);
    }
}

START_TEST(every_case_is_right_and_its_tasks_load_back) {
    g_autoptr(GDir) folder = g_dir_open(CASES, 0, NULL);
    int count = 0;
    for (const char *name; (name = g_dir_read_name(folder)); count++) {
        g_autoptr(Arena) arena = arena_new();
        g_autoptr(Model) model = load_case(arena, name);
        check_outputs(arena, name, model);
        check_tasks_load_back(arena, model);
    }
    ck_assert_int_gt(count, 0);
}

START_TEST(a_diamond_is_two_tasks_used_twice) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = load_case(arena, "fuse_diamond");
    ck_assert_str_eq(onnx_text_calls(arena, model), "conv2d conv2d conv2d_add conv2d_add");
    ck_assert_int_eq(model->task_count, 2);
    ck_assert_int_eq(model->tasks[0].weight, 2);
    ck_assert_int_eq(model->tasks[1].weight, 2);
    ck_assert_str_eq(model->graph.calls[3].nodes, "c4, y");
}

START_TEST(a_shared_scale_is_not_folded) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = load_case(arena, "scale_before_relu_and_shared_use");
    ck_assert_str_eq(onnx_text_calls(arena, model), "mul_relu_add_conv2d");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, onnx_text_set_up, onnx_text_tear_down);
    tcase_add_test(tests, every_case_is_right_and_its_tasks_load_back);
    tcase_add_test(tests, a_diamond_is_two_tasks_used_twice);
    tcase_add_test(tests, a_shared_scale_is_not_folded);
}
