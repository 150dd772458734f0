#include "quantize/analysis/engine.h"

#include "apply/apply.h"
#include "base/temporary.h"

void engine_clear(Engine *engine) {
    g_clear_pointer(&engine->library, library_free);
}

static void count_flops(const Model *model, Engine *engine) {
    for (const Task *task = model->tasks; task < model->tasks + model->task_count; task++) {
        double calls = (double)task->weight / model->graph.variant_count;
        engine->flops += calls * task->flops;
        for (int t = 0; t < task->program->count; t++) {
            const TeTensor *stage = &task->program->tensors[t];
            if (stage->reduce_count == 0 || stage->reducer != TE_ADD || stage->body->op != TE_MUL)
                continue;
            engine->contraction_flops += 2 * calls * te_stage_points(stage);
            engine->integer_flops += stage->type == DTYPE_I32 ? 2 * calls * te_stage_points(stage) : 0;
        }
    }
}

tn_status engine_compile(Engine *engine, const char *step, GBytes *file, char **outputs, Error *err) {
    const QuantizeRequest *request = engine->request;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new(&folder, err));
    request->progress(step, 0, 0);
    engine->variant = -1;

    const char *path = file ? temporary_path(folder, "model.onnx") : request->model;
    if (file)
        TRY(temporary_write(folder, "model.onnx", g_bytes_get_data(file, NULL), g_bytes_get_size(file), err));
    Bindings bindings = engine->samples->bindings;
    bindings.outputs = outputs;
    g_autoptr(Model) model = NULL;
    TRY(model_load(path, &bindings, &model, err));
    count_flops(model, engine);

    ApplyRequest apply = {.model = model,
                          .path = temporary_path(folder, "model.so"),
                          .name = "model",
                          .jobs = request->threads,
                          .interrupt = request->interrupt};
    TRY(target_resolve("native", &apply.target, err));
    apply.setting = (Setting){apply.target.name, request->threads, "calibration", "f32"};
    TRY(apply_model(arena, &apply, &(ApplyReport){0}, err));
    return library_load(apply.path, request->threads, &engine->library, err);
}

/* An input that samples lack, the layers' switches, has a fixed shape. */
static tn_status take_shapes(Engine *engine, const CalibrationSample *sample, Error *err) {
    if (!library_open_note(engine->library))
        return library_select(engine->library, sample->variant, err);

    const NamedTensors *inputs = library_inputs(engine->library);
    g_autofree Shape *shapes = g_new(Shape, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        shapes[i] = i < engine->samples->input_count ? sample->shapes[i] : inputs->tensors[i].shape;
    if (library_set_shapes(engine->library, shapes, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "%s", sample->paths[0]);
    return error_hint(err, "check that sample's shapes");
}

tn_status engine_feed(Engine *engine, const CalibrationSample *sample, Error *err) {
    if (engine->variant != sample->variant) {
        TRY(take_shapes(engine, sample, err));
        TRY(library_allocate(engine->library, err));
        engine->variant = sample->variant;
    }
    return samples_read(engine->samples, sample, library_inputs(engine->library), err);
}

tn_status engine_run(Engine *engine, const CalibrationSample *sample, Error *err) {
    TRY(apply_check_interrupt(&(ApplyRequest){.interrupt = engine->request->interrupt}, err));
    if (library_run(engine->library, err) == TN_OK)
        return TN_OK;
    error_prefix(err, "%s", sample->paths[0]);
    return error_hint(err, "check that sample's values");
}
