#include "cli/commands/sampled_model.h"

#include "apply/apply.h"
#include "base/temporary.h"
#include "graph/moments.h"
#include "graph/open_sizes.h"
#include "loader/loaded_library.h"
#include "measure/process/machine.h"

#include <string.h>

enum { MAX_SAMPLES = 64 };

/* One sample's run. */
typedef struct {
    const CallGraph *graph;
    LoadedLibrary *library;
    GPtrArray *calls; /* of Call, as the library numbers them; null for a routine's */
    int64_t *values;
    double *repeats;
} SampleRun;

/* The input whose name and "=" the text starts with, or -1. Either may hold "=", so the longest wins. */
static int input_at(const CallGraph *graph, const char *text) {
    int found = -1;
    size_t longest = 0;
    for (int i = 0; i < graph->input_count; i++) {
        const char *name = graph->buffers[graph->inputs[i]].name;
        if (g_str_has_prefix(text, name) && text[strlen(name)] == '=' && strlen(name) >= longest) {
            found = i;
            longest = strlen(name);
        }
    }
    return found;
}

/* A path may hold a comma, so only one that an input's name follows ends it. */
static tn_status read_sample(Arena *arena, const CallGraph *graph, const char *text, Tensor tensors[],
                             Error *err) {
    while (*text) {
        int input = input_at(graph, text);
        if (input < 0 || tensors[input].data)
            return error_set(err, "expected NAME=FILE once for each input, with commas between");
        const char *path = text + strlen(graph->buffers[graph->inputs[input]].name) + 1, *end = path;
        while (*end && !(*end == ',' && input_at(graph, end + 1) >= 0))
            end++;
        TRY(tensor_read(arena, arena_printf(arena, "%.*s", (int)(end - path), path), &tensors[input], err));
        text = end + (*end == ',');
    }

    for (int i = 0; i < graph->input_count; i++) {
        const Buffer *input = &graph->buffers[graph->inputs[i]];
        if (!tensors[i].data)
            return error_set(err, "input \"%s\" is not given", input->name);
        if (tensors[i].type != input->type && !(input->type == DTYPE_BF16 && tensors[i].type == DTYPE_F32))
            return error_set(err, "input \"%s\" must be %s, and is %s", input->name,
                             dtype_info(input->type)->name, dtype_info(tensors[i].type)->name);
    }
    return TN_OK;
}

static tn_status feed(const Model *model, LoadedLibrary *library, const Tensor tensors[], int64_t values[],
                      Error *err) {
    g_autofree Shape *shapes = g_new(Shape, model->graph.input_count + 1);
    for (int i = 0; i < model->graph.input_count; i++)
        shapes[i] = tensors[i].shape;
    TRY(model_sizes_of_inputs(model, shapes, values, err));
    TRY(library_open_note(library) ? library_set_shapes(library, shapes, err)
                                   : library_select(library, 0, err));
    TRY(library_allocate(library, err));

    for (int i = 0; i < model->graph.input_count; i++) {
        const Tensor *own = &library_inputs(library)->tensors[i];
        for (int64_t e = shape_elements(&own->shape) - 1; e >= 0; e--)
            dtype_store(own->type, own->data, e, dtype_load(tensors[i].type, tensors[i].data, e));
    }
    return TN_OK;
}

/* A size that a loop changes keeps its value from the last call that ran after its update. */
static void note_call(void *context, int number, void *const arguments[]) {
    (void)arguments;
    SampleRun *run = context;
    const OpenSizes *open = &run->graph->open;
    const Call *call = number < 0 ? NULL : run->calls->pdata[number];
    if (!call)
        return;

    run->repeats[call - run->graph->calls]++;
    const int64_t *now = library_follow_run(run->library);
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    for (int s = 0; s < call->size_count; s++)
        size_collect_symbols(call->sizes[s], symbols);
    for (int d = 0; d < open->dynamic_count; d++)
        for (guint s = 0; s < symbols->len; s++)
            if (size_equal(g_array_index(symbols, Size, s), open->dynamic[d].symbol))
                run->values[open->symbol_count + d] = now[open->symbol_count + d];
}

static tn_status run_sample(Model *model, LoadedLibrary *library, const char *text, TypicalSizes *set,
                            Error *err) {
    const CallGraph *graph = &model->graph;
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GPtrArray) calls = g_ptr_array_new();
    const Moment *moments = moments_of(arena, graph);
    for (int m = 0; m < moment_count(graph); m++)
        if (moments[m].call)
            g_ptr_array_add(calls, moments[m].control ? NULL : (void *)moments[m].call);

    SampleRun run = {graph, library, calls,
                     ARENA_NEW(model->arena, int64_t, graph->open.symbol_count + graph->open.dynamic_count),
                     ARENA_NEW(model->arena, double, graph->call_count)};
    Tensor *tensors = ARENA_NEW(arena, Tensor, graph->input_count);
    TRY(read_sample(arena, graph, text, tensors, err));
    TRY(feed(model, library, tensors, run.values, err));
    open_sizes_guess_dynamic(&graph->open, run.values);
    *set = (TypicalSizes){run.values, 0, run.repeats};
    return library_observe(library, note_call, &run, err);
}

static tn_status build_library(const Model *model, const char *precision, LoadedLibrary **library,
                               Error *err) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(TemporaryFolder) folder = NULL;
    TRY(temporary_new(&folder, err));
    ApplyRequest request = {
        .model = model, .path = temporary_path(folder, "model.so"), .name = "model", .jobs = machine_cpus()};
    TRY(target_resolve("native", &request.target, err));
    request.setting = (Setting){request.target.name, request.jobs, "samples", precision};
    TRY(apply_model(arena, &request, &(ApplyReport){0}, err));
    return library_load(request.path, 0, library, err);
}

static tn_status take_samples(Model *model, const Options *options, Error *err) {
    int count = (int)g_strv_length(options->samples);
    g_autoptr(LoadedLibrary) library = NULL;
    TRY(build_library(model, options->precision, &library, err));

    TypicalSizes *sets = ARENA_NEW(model->arena, TypicalSizes, count);
    for (int s = 0; s < count; s++) {
        if (run_sample(model, library, options->samples[s], &sets[s], err) != TN_OK) {
            error_prefix(err, "--sample %s", options->samples[s]);
            return *err->hint
                       ? TN_FAILED
                       : error_hint(
                             err,
                             "--sample x=picture.npy,sizes=sizes.npy, with the inputs that `tuned info` lists");
        }
        sets[s].share = 1.0 / count;
    }
    model->graph.open.typical = sets;
    model->graph.open.typical_count = count;
    return TN_OK;
}

tn_status sampled_model_load(const char *path, const Options *options, Model **model, Error *err) {
    const Bindings *bindings = &options->bindings;
    if (!options->samples || !options->samples[0])
        return model_load(path, bindings, model, err);
    if (bindings->typical || bindings->variants || bindings->calls || bindings->states)
        return error_usage(err, "--sample goes with none of --typical, --variant, --call and --state");
    if (g_strv_length(options->samples) > MAX_SAMPLES)
        return error_usage(err, "--sample is given more than the limit of %d times", MAX_SAMPLES);

    g_autoptr(Model) loaded = NULL;
    TRY(model_load(path, bindings, &loaded, err));
    TRY(take_samples(loaded, options, err));
    *model = g_steal_pointer(&loaded);
    return TN_OK;
}
