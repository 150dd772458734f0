/* An ONNX file, through a survey, which goes furthest, and through all passes to tasks. */
#include "onnx/survey.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_read(Arena *arena, const char *data, size_t size, Error *err) {
    const char *path = fuzz_file(arena, "model.onnx", data, size);
    Survey survey;
    if (model_survey(arena, path, &(Bindings){0}, &survey, err) != TN_OK)
        return false;
    g_autoptr(Model) model = NULL;
    bool loads = model_load(path, NULL, &model, err) == TN_OK;
    if (loads != (survey.obstacle_count == 0))
        g_error("the survey and the loader disagree: %s", loads ? survey.obstacles[0].message : err->message);
    return true;
}

void fuzz_seeds(GPtrArray *seeds) {
    fuzz_add_files(seeds, "tests/cases/*/model.onnx");
}
