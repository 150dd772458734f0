/* An ONNX file, through model_info_read, which goes furthest, and through all passes to tasks. */
#include "onnx/model_info.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    const char *path = fuzz_file(arena, "model.onnx", data, size);
    ModelInfo info;
    if (model_info_read(arena, path, &(Bindings){0}, &info, err) != TN_OK)
        return false;
    g_autoptr(Model) model = NULL;
    bool loads = model_load(path, NULL, &model, err) == TN_OK;
    if (loads != (info.obstacle_count == 0))
        g_error("model_info_read and model_load disagree: %s",
                loads ? info.obstacles[0].message : err->message);
    return true;
}

void fuzz_seeds(GPtrArray *seeds) {
    fuzz_add_files(seeds, "tests/cases/*/model.onnx");
}
