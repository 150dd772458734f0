/* Tensor files, byte by byte, and transposition against its definition. */
#include "base/file.h"
#include "tensor/permute.h"
#include "tests/support/scratch.h"
#include "tests/support/suite.h"

static tn_status read_bytes(Arena *arena, const void *bytes, size_t size, Tensor *tensor, Error *err) {
    g_auto(Scratch) file = scratch_file("tensor");
    TRY(file_write(file.path, bytes, size, err));
    return tensor_read(arena, file.path, tensor, err);
}

static GString *npy_file(const char *header, const char *data, int size) {
    GString *file = g_string_new("\x93NUMPY");
    const char version_and_length[] = {1, 0, (char)strlen(header), 0};
    g_string_append_len(file, version_and_length, sizeof version_and_length);
    return g_string_append_len(g_string_append(file, header), data, size);
}

START_TEST(every_type_survives_a_file) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(Scratch) file = scratch_file("tensor");
    Error err;
    Tensor written = {(DType)_i, {_i % 3, {2, 3}}, ARENA_NEW(arena, double, 6)}, read;
    for (int i = 0; i < 6; i++)
        dtype_store(written.type, written.data, i,
                    dtype_info(written.type)->is_float ? (Scalar){.real = i + 1}
                                                       : (Scalar){.integer = i + 1});
    ASSERT_OK(tensor_write_npy(file.path, &written, &err));
    ASSERT_OK(tensor_read(arena, file.path, &read, &err));
    ck_assert_int_eq(read.type, written.type == DTYPE_BF16 ? DTYPE_F32 : written.type);
    ck_assert(shape_equal(&read.shape, &written.shape));
    for (int i = 0; i < shape_elements(&read.shape); i++)
        ck_assert_int_eq(dtype_load(read.type, read.data, i).integer,
                         dtype_load(written.type, written.data, i).integer);
}

START_TEST(column_major_and_big_endian) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) file = npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n",
                                       "\0\1\0\4\0\2\0\5\0\3\0\6", 12);
    Error err;
    Tensor tensor;
    ASSERT_OK(read_bytes(arena, file->str, file->len, &tensor, &err));
    ck_assert_str_eq(shape_text(arena, &tensor.shape), "[2, 3]");
    ck_assert_mem_eq(tensor.data, ((int16_t[]){1, 2, 3, 4, 5, 6}), 12);
    for (size_t size = 0; size < file->len; size++)
        ck_assert_int_eq(read_bytes(arena, file->str, size, &tensor, &err), TN_FAILED);
}

START_TEST(onnx_tensor_with_typed_values) {
    g_autoptr(Arena) arena = arena_new();
    Error err;
    Tensor tensor;
    const uint8_t two_u8[] = {0x08, 2, 0x10, 2, 0x2a, 2, 7, 9}, too_few[] = {0x08, 3, 0x10, 2, 0x2a, 2, 7, 9};
    ASSERT_OK(read_bytes(arena, two_u8, sizeof two_u8, &tensor, &err));
    ck_assert_int_eq(tensor.type, DTYPE_U8);
    ck_assert_mem_eq(tensor.data, "\7\11", 2);
    ASSERT_FAILS(read_bytes(arena, too_few, sizeof too_few, &tensor, &err), "its shape needs 3");
}

START_TEST(bad_files_name_the_cause) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) complex = npy_file("{'descr': '<c8', 'fortran_order': False, 'shape': (), }", "", 0);
    g_autoptr(GString) huge =
        npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999, 99999999999), }", "", 0);
    Error err;
    Tensor tensor;
    ASSERT_FAILS(read_bytes(arena, complex->str, complex->len, &tensor, &err), "\"<c8\" is not supported");
    ASSERT_FAILS(read_bytes(arena, huge->str, huge->len, &tensor, &err), "limit");
    ASSERT_FAILS(read_bytes(arena, "1, 2, 3\n", 8, &tensor, &err), "neither");
    ASSERT_FAILS(read_bytes(arena, "", 0, &tensor, &err), "empty");
}

START_TEST(permutation_moves_every_element) {
    static const int ORDERS[][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    enum { COUNT = 15 * 16 * 17 };
    const int *order = ORDERS[_i];
    int32_t values[COUNT], permuted[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    Tensor source = {DTYPE_I32, {3, {15, 16, 17}}, values};
    int64_t strides[SHAPE_MAX_RANK];
    shape_strides(&source.shape, strides);
    tensor_permute(&source, order, permuted);
    for (int i = 0; i < COUNT; i++) {
        int64_t rest = i, expected = 0;
        for (int d = 2; d >= 0; d--) {
            expected += rest % source.shape.dims[order[d]] * strides[order[d]];
            rest /= source.shape.dims[order[d]];
        }
        ck_assert_int_eq(permuted[i], expected);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_type_survives_a_file, 0, DTYPE_COUNT);
    tcase_add_test(tests, column_major_and_big_endian);
    tcase_add_test(tests, onnx_tensor_with_typed_values);
    tcase_add_test(tests, bad_files_name_the_cause);
    tcase_add_loop_test(tests, permutation_moves_every_element, 0, 6);
}
