#include "apply/contents.h"

#include "apply/notes.h"
#include "apply/runtime_object.h"
#include "base/cpu.h"

#include <elf.h>

enum { X86_LARGE_SECTION = 0x10000000 }; /* SHF_X86_64_LARGE */

static void describe_tensor(DataObject *object, const Buffer *buffer, tuned_tensor_info *info) {
    const SymShape *shape = &buffer->shape;
    int64_t *dims = DATA_NEW(object, int64_t, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        dims[d] = size_is_fixed(shape->dims[d]) ? size_value(shape->dims[d]) : -1;

    info->type = dtype_info(buffer->type)->onnx_code;
    info->rank = shape->rank;
    info->bytes = sym_shape_is_fixed(shape) ? buffer_bytes(buffer) : 0;
    data_point_to_text(object, &info->name, buffer->name);
    data_point(object, &info->shape, dims);
}

/* They are the same for every target. */
static const tuned_tensor_info *describe_tensors(DataObject *object, const CallGraph *graph) {
    tuned_tensor_info *tensors = DATA_NEW(object, tuned_tensor_info,
                                          graph->variant_count * (graph->input_count + graph->output_count));
    tuned_tensor_info *next = tensors;
    for (int v = 0; v < graph->variant_count; v++) {
        for (int i = 0; i < graph->input_count; i++)
            describe_tensor(object, &graph->buffers[call_graph_inputs(graph, v)[i]], next++);
        for (int o = 0; o < graph->output_count; o++)
            describe_tensor(object, &graph->buffers[call_graph_outputs(graph, v)[o]], next++);
    }
    return tensors;
}

static const void *list_kernels(Arena *arena, DataObject *object, const ApplyRequest *request) {
    int tasks = request->model->task_count;
    g_autoptr(GPtrArray) routines = planner_list_routines(&request->model->graph);
    uint64_t *kernels = DATA_NEW(object, uint64_t, tasks + routines->len);
    for (int t = 0; t < tasks; t++)
        data_point_to_symbol(object, &kernels[t], kernel_symbol(arena, request, t), 0);
    for (guint r = 0; r < routines->len; r++)
        data_point_to_symbol(
            object, &kernels[tasks + r],
            runtime_symbol(arena, request->name, runtime_routine_name(arena, routines->pdata[r], r)), 0);
    return kernels;
}

static void list_features(Arena *arena, DataObject *object, const Target *target, tuned_target_code *own) {
    g_auto(GStrv) names = g_strsplit(target->features, ",", -1);
    own->feature_count = g_strv_length(names);
    tuned_feature *features = DATA_NEW(object, tuned_feature, own->feature_count);
    for (size_t f = 0; f < own->feature_count; f++)
        features[f] = *cpu_find_feature(target_architecture(arena, target), names[f]);
    data_point(object, &own->features, features);
}

static void describe_target(Arena *arena, DataObject *object, const TargetCode *code,
                            const tuned_tensor_info *tensors, tuned_target_code *own) {
    const ApplyRequest *request = code->request;
    tuned_program *program = &own->program;
    data_point(object, &program->plan, data_copy(object, code->plan, tuned_plan_bytes(code->plan)));
    data_point(object, &program->kernels, list_kernels(arena, object, request));
    data_point_to_symbol(object, &program->weights, runtime_symbol(arena, request->name, "weights"),
                         code->weights_start);
    data_point(object, &program->tensors, tensors);

    own->hot_weight_bytes = code->hot_weight_bytes;
    list_features(arena, object, &request->target, own);
    data_point_to_text(object, &own->note.target, request->target.name);
}

static void describe_targets(Arena *arena, DataObject *object, const TargetCode *first,
                             tuned_contents *contents) {
    for (const TargetCode *code = first; code; code = code->fallback)
        contents->target_count++;
    tuned_target_code *targets = DATA_NEW(object, tuned_target_code, contents->target_count);
    data_point(object, &contents->targets, targets);

    const tuned_tensor_info *tensors = describe_tensors(object, &first->request->model->graph);
    for (const TargetCode *code = first; code; code = code->fallback)
        describe_target(arena, object, code, tensors, targets++);
}

GBytes *contents_object(const TargetCode *code) {
    const ApplyRequest *request = code->request;
    const CallGraph *graph = &request->model->graph;
    g_autoptr(Arena) arena = arena_new();
    const char *architecture = target_architecture(arena, &request->target);
    g_autoptr(DataObject) object = data_object_new(architecture);

    tuned_contents *contents = DATA_NEW(object, tuned_contents, 1);
    data_define(object, runtime_symbol(arena, request->name, "tuned_library_contents"), contents);
    contents->variant_count = graph->variant_count;
    contents->input_count = graph->input_count - graph->state_count;
    contents->output_count = graph->output_count - graph->state_count;
    contents->state_count = graph->state_count;
    describe_targets(arena, object, code, contents);
    notes_add(object, request, contents);

    uint64_t flags = SHF_ALLOC | (g_str_equal(architecture, "x86_64") ? X86_LARGE_SECTION : 0);
    data_define(
        object, runtime_symbol(arena, request->name, "weights"),
        data_alloc_section(object, WEIGHTS_SECTION, flags, TUNED_ALIGNMENT_BYTES, TUNED_PADDING_BYTES));
    return data_object_finish(object);
}
