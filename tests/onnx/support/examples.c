#include "tests/onnx/support/examples.h"

#include "tests/support/suite.h"

#include <math.h>

void check_result(const char *data, const Result *result) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Model) model = onnx_text_load(arena_printf(arena, "%s%s; output y", data, result->text), 0);
    const Buffer *y = &model->graph.buffers[model->graph.outputs[0]];
    const char *type = result->shape[0] == '[' ? "" : dtype_info(y->type)->name;
    const char *shape = arena_printf(arena, "%s%s", type, sym_shape_text(arena, &y->shape));
    ck_assert_msg(g_str_equal(shape, result->shape), "%s: %s, not %s", result->text, shape, result->shape);
    const void *values = onnx_text_run(arena, model, 0)[0];
    char *next = (char *)result->values;
    for (int64_t k = 0; k < size_value(sym_shape_elements(&y->shape)); k++) {
        ck_assert_msg(*next, "%s: too few values are listed", result->text);
        double got = dtype_to_double(y->type, dtype_load(y->type, values, k));
        double wanted = g_ascii_strtod(next, &next);
        bool is_right = isnan(wanted) ? isnan(got) : got == wanted || fabs(got - wanted) < 2e-6;
        ck_assert_msg(is_right, "%s: value %d is %.9g, not %.9g", result->text, (int)k, got, wanted);
    }
    ck_assert_str_eq(next, "");
}

void check_refusal(const char *data, const Refusal *refusal) {
    g_autoptr(Arena) arena = arena_new();
    const char *path = onnx_text_write(arena, arena_printf(arena, "%s%s; output y", data, refusal->text), 0);
    Model *model = NULL;
    Error err;
    ASSERT_FAILS(model_load(path, &(Bindings){0}, &model, &err), refusal->message);
}
