/* Bindings, and files that are not what they should be. */
#include "base/file.h"
#include "tensor/tensor.h"
#include "tests/graph/onnx_text.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})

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

static tn_status load(const char *path, Bindings bindings) {
    g_clear_pointer(&model, model_free);
    return model_load(path, &bindings, &model, &err);
}

static const char *save(const char *name, const void *bytes, size_t size) {
    const char *path = onnx_text_path(arena, name);
    ASSERT_OK(file_write(path, bytes, size, &err));
    return path;
}

static const char *save_text(const char *name, const char *text) {
    return save(name, text, strlen(text));
}

static char *constant_option(const char *name, Tensor tensor) {
    const char *path = onnx_text_path(arena, "values.npy");
    ASSERT_OK(tensor_write_npy(path, &tensor, &err));
    return arena_printf(arena, "%s=%s", name, path);
}

static const char *output_shape(int index) {
    return sym_shape_text(arena, &model->graph.buffers[model->graph.outputs[index]].shape);
}

static void assert_refused(const char *path, Bindings bindings, const char *cause, const char *hint) {
    ASSERT_FAILS(load(path, bindings), cause);
    ck_assert_msg(g_str_has_prefix(err.message, path), "%s", err.message);
    ck_assert_msg(strstr(err.hint, hint), "expected \"%s\" in \"%s\"", hint, err.hint);
    ck_assert_ptr_null(model);
}

START_TEST(bad_files_are_named_for_what_they_are) {
    Bindings none = {0};
    assert_refused(onnx_text_path(arena, "missing.onnx"), none, "No such file", "check the path");
    assert_refused(onnx_text_path(arena, "."), none, "cannot read it", "check the path");
    assert_refused(save_text("empty.onnx", ""), none, "the file is empty", "again");
    assert_refused(save_text("page.onnx", "<!DOCTYPE html>"), none, "not an ONNX model", "export");
    assert_refused(save_text("lfs.onnx", "version https://git-lfs"), none, "not an ONNX model",
                   "git lfs pull");
}

#define BYTES(literal) literal, sizeof(literal) - 1
static const struct {
    const char *bytes;
    size_t size;
    const char *what, *recipe;
} FOREIGN[] = {
    {BYTES("GGUF\3\0\0\0"), "a GGUF file", "GGUF"},
    {BYTES("\x1c\0\0\0TFL3"), "a TFLite model", "TFLite"},
    {BYTES("\x08\1\0\0\0\0\0\0{\"w\":"), "a safetensors file", "safetensors"}, /* it starts as ONNX does */
    {BYTES("PK\3\4 and more"), "a zip archive", "PyTorch"},
    {BYTES("\x80\2\x8a\n"), "a Python pickle", "PyTorch"},
    {BYTES("PK\3\4..........................metadata.json"), "a Keras model", "Keras"},
    {BYTES("\x89HDF\r\n\x1a\n"), "an HDF5 file", "Keras"},
    {BYTES("\x08\1\x12\2\n\0"), "SavedModel", "TensorFlow"},
    {BYTES("\n\3net\xa2\6\3\n\1x"), "a Caffe model's weights", "Caffe"},
    {BYTES("\n\3old\x12\3\"\1x"), "a Caffe model's weights", "Caffe"},
    {BYTES("# a net\r\ninput: \"data\"\r\nlayers {\r\n"), "a Caffe model's definition", "Caffe"},
    {BYTES("layer{"), "a Caffe model's definition", "Caffe"},
    {BYTES("\n\x08\n\1x\x12\3Add"), "not an ONNX model", "export the model"}, /* a TensorFlow graph */
    {BYTES("<style>\n.layer {"), "not an ONNX model", "export the model"},
};

START_TEST(other_formats_are_known_by_their_content) {
    const char *path = save("model.onnx", FOREIGN[_i].bytes, FOREIGN[_i].size);
    assert_refused(path, (Bindings){0}, FOREIGN[_i].what, FOREIGN[_i].recipe);
    ck_assert_int_eq(truncate(path, INT64_C(3) << 30), 0);
    bool is_known = !g_str_equal(FOREIGN[_i].what, "not an ONNX model");
    ASSERT_FAILS(load(path, (Bindings){0}), is_known ? FOREIGN[_i].what : "limit of 2 GiB");
}

START_TEST(every_truncation_is_refused) {
    g_autoptr(GBytes) whole = NULL;
    ASSERT_OK(
        file_read(onnx_text_write(arena, "input x 2; weight w 2; y = Add x w; output y", 0), &whole, &err));
    for (size_t size = 1; size < g_bytes_get_size(whole); size++)
        assert_refused(save("cut.onnx", g_bytes_get_data(whole, NULL), size), (Bindings){0}, "truncated",
                       "again");
}

START_TEST(unsupported_operators_are_listed_at_once_and_can_be_cut_off) {
    const char *path =
        onnx_text_write(arena, "input x 2; a = Relu x; b = Frob a; c = Twiddle b; y = Frob c; output y", 0);
    assert_refused(path, (Bindings){0}, "unsupported operators: Frob, Twiddle", "--define Frob=FILE.te");
    ASSERT_OK(load(path, (Bindings){.outputs = LIST("a", "x")}));
    ck_assert_int_eq(model->graph.output_count, 2);
    ck_assert_str_eq(model->graph.buffers[model->graph.outputs[1]].name, "x");
    assert_refused(path, (Bindings){.outputs = LIST("z")}, "--output: no input", "check the name");
}

START_TEST(dimensions_are_bound_by_name_or_by_shape) {
    const char *path = onnx_text_write(arena, "input x Bx3; input z Bx1; y = Add x z; output y", 0);
    ASSERT_OK(load(path, (Bindings){0}));
    ck_assert_str_eq(output_shape(0), "[B, 3]");
    ASSERT_OK(load(path, (Bindings){.shapes = LIST("x=4x2")}));
    ck_assert_str_eq(output_shape(0), "[4, 2]");
    ASSERT_OK(load(path, (Bindings){.dims = LIST("B=5")}));
    ck_assert_str_eq(output_shape(0), "[5, 3]");
    ASSERT_OK(load(path, (Bindings){.shapes = LIST("z=4x1")}));
    ck_assert_str_eq(output_shape(0), "[4, 3]");
    assert_refused(path, (Bindings){.shapes = LIST("x=4")}, "the model has [?, 3]", "keep the rank");
    assert_refused(path, (Bindings){.shapes = LIST("w=4")}, "not among the model's inputs", "\"x\", \"z\"");
    assert_refused(path, (Bindings){.dims = LIST("C=4")}, "not among the model's named dimensions", "\"B\"");
    ASSERT_FAILS(load(path, (Bindings){.shapes = LIST("x=4x3"), .dims = LIST("B=5")}), "--dim makes it 5");
}

START_TEST(malformed_bindings_are_wrong_usage) {
    const char *path = onnx_text_write(arena, "input x ?; y = Relu x; output y", 0);
    char *shapes[] = {"x",
                      "x=",
                      "=3",
                      "x=3,4",
                      "x=-1",
                      "x=3x",
                      "x=5..4",
                      "x=1...4",
                      "x=1x1x1x1x1x1x1x1x1x1x1x1x1",
                      "x=99999999999999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        ck_assert_int_eq(load(path, (Bindings){.shapes = LIST(shapes[i])}), TN_USAGE);
    ck_assert_int_eq(load(path, (Bindings){.shapes = LIST("x=1", "x=2")}), TN_USAGE);
    ck_assert_int_eq(load(path, (Bindings){.dims = LIST("n=2x2")}), TN_USAGE);
    ck_assert_int_eq(load(path, (Bindings){.constants = LIST("x")}), TN_USAGE);
}

START_TEST(a_constant_input_can_decide_a_shape) {
    const char *path =
        onnx_text_write(arena, "input x 6; input s ?; t = Cast s to=7; y = Reshape x t; output y", 0);
    ASSERT_OK(load(path, (Bindings){.constants = LIST(constant_option(
                                        "s", (Tensor){DTYPE_F32, {1, {2}}, (float[]){3, 2}}))}));
    ck_assert_int_eq(model->graph.input_count, 1);
    ck_assert_str_eq(output_shape(0), "[3, 2]");
    char *integers = constant_option("s", (Tensor){DTYPE_I32, {1, {2}}, (int32_t[]){3, 2}});
    assert_refused(path, (Bindings){.constants = LIST(integers)}, "holds i32, and the model wants f32",
                   "astype");
}

static tn_status load_external(const char *location) {
    const char *text = arena_printf(arena, "external w 2 %s; y = Neg w; output y", location);
    const char *path = onnx_text_path(arena, "inner/model.onnx");
    ck_assert_int_eq(rename(onnx_text_write(arena, text, 0), path), 0);
    return load(path, (Bindings){0});
}

START_TEST(external_data_stays_inside_the_folder) {
    const float values[] = {1, 2};
    ck_assert_int_eq(mkdir(onnx_text_path(arena, "inner"), 0700), 0);
    const char *outside = save("inner.bin", values, sizeof values);
    save("inner/whole.bin", values, sizeof values);
    save("inner/short.bin", values, sizeof values - 1);
    ck_assert_int_eq(symlink(outside, onnx_text_path(arena, "inner/link.bin")), 0);
    ck_assert_int_eq(mkfifo(onnx_text_path(arena, "inner/pipe"), 0600), 0);
    ASSERT_OK(load_external("whole.bin"));
    ck_assert_float_eq(((float *)onnx_text_run(arena, model, 0)[0])[1], -2);
    ASSERT_FAILS(load_external("../inner.bin"), "outside the model's folder");
    ASSERT_FAILS(load_external(outside), "outside the model's folder");
    ASSERT_FAILS(load_external("link.bin"), "outside the model's folder");
    ASSERT_FAILS(load_external("short.bin"), "is truncated");
    ASSERT_FAILS(load_external("gone.bin"), "No such file");
    ASSERT_FAILS(load_external("pipe"), "is not a file");
}

START_TEST(a_te_file_is_one_task) {
    const char *path = save_text("scaled.te", "input unused: f32[1]\r\nconst w: f32[2]\r\ninput x: f32[2]\r\n"
                                              "t[i:2] = x[i] * w[i]\r\noutput y[i:2] = t[i] + 1.0");
    ASSERT_OK(load(path, (Bindings){0}));
    ck_assert_str_eq(onnx_text_calls(arena, model), "scaled");
    ck_assert_int_eq(model->graph.input_count, 2);

    char *weights = constant_option("w", (Tensor){DTYPE_F32, {1, {2}}, (float[]){2, 4}});
    ASSERT_OK(load(path, (Bindings){.constants = LIST(weights), .outputs = LIST("t")}));
    ck_assert_float_eq(((float *)onnx_text_run(arena, model, 0)[0])[1],
                       4 * onnx_text_values(arena, "x", 2, 0)[1]);

    weights = constant_option("w", (Tensor){DTYPE_F32, {1, {1}}, (float[]){2}});
    ASSERT_FAILS(load(path, (Bindings){.constants = LIST(weights)}),
                 "has shape [1], and the model wants [2]");
    assert_refused(path, (Bindings){.shapes = LIST("x=3")}, "does not fit input `x`", "in the file");
    ASSERT_FAILS(load(save_text("bad.te", "input x: f32[2]\noutput y[i:2] = z[i]"), (Bindings){0}),
                 "bad.te:2:");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, bad_files_are_named_for_what_they_are);
    tcase_add_loop_test(tests, other_formats_are_known_by_their_content, 0, G_N_ELEMENTS(FOREIGN));
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, unsupported_operators_are_listed_at_once_and_can_be_cut_off);
    tcase_add_test(tests, dimensions_are_bound_by_name_or_by_shape);
    tcase_add_test(tests, malformed_bindings_are_wrong_usage);
    tcase_add_test(tests, a_constant_input_can_decide_a_shape);
    tcase_add_test(tests, external_data_stays_inside_the_folder);
    tcase_add_test(tests, a_te_file_is_one_task);
}
