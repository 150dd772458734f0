/* .npy and .pb files, which one reader tells apart. */
#include "tensor/tensor.h"

#include "base/file.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    Tensor tensor;
    return tensor_read(arena, fuzz_file(arena, "tensor", data, size), &tensor, err) == TN_OK;
}

void fuzz_seeds(GPtrArray *seeds) {
    fuzz_add_files(seeds, "tests/cases/*/test_data_set_0/input_0.pb");
    g_autoptr(Arena) arena = arena_new();
    const char *path = fuzz_file(arena, "seed.npy", "", 0);
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        Tensor tensor = {type, {2, {2, 3}}, (int64_t[6]){0}};
        GBytes *bytes = NULL;
        Error err;
        if (tensor_write_npy(path, &tensor, &err) != TN_OK || file_read(path, &bytes, &err) != TN_OK)
            g_error("%s", err.message);
        g_ptr_array_add(seeds, bytes);
    }
    static const char TURNED[] =
        "\x93NUMPY\1\0\x3a\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }abcdefgh";
    g_ptr_array_add(seeds, g_bytes_new(TURNED, sizeof TURNED - 1));
}
