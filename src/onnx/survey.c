#include "onnx/survey.h"

#include "graph/passes/passes.h"
#include "onnx/dimension.h"
#include "onnx/import.h"
#include "onnx/load_te.h"
#include "onnx/variants.h"
#include "tensor/proto.h"

#include <stdlib.h>
#include <string.h>

static SurveyTensor fixed_tensor(Arena *arena, const char *name, DType type, const Shape *shape) {
    SurveyTensor tensor = {.name = arena_printf(arena, "%s", name),
                           .type = dtype_info(type)->name,
                           .rank = shape->rank,
                           .dims = ARENA_NEW(arena, SurveyDimension, shape->rank)};
    for (int d = 0; d < shape->rank; d++)
        tensor.dims[d].length = shape->dims[d];
    return tensor;
}

/* As the file has it. `value` may be null. */
static SurveyTensor declared_tensor(Arena *arena, const char *name, const Onnx__Value *value) {
    SurveyTensor tensor = {.name = arena_printf(arena, "%s", name), .rank = -1};
    const Onnx__TensorType *declared = value && value->type ? value->type->tensor_type : NULL;
    DType type;
    Error ignored;
    if (declared && tensor_proto_type(declared->elem_type, &type, &ignored) == TN_OK)
        tensor.type = dtype_info(type)->name;
    if (!declared || !declared->shape)
        return tensor;
    tensor.rank = (int)declared->shape->n_dim;
    tensor.dims = ARENA_NEW(arena, SurveyDimension, tensor.rank);
    for (int d = 0; d < tensor.rank; d++) {
        const Onnx__Dimension *dim = declared->shape->dim[d];
        tensor.dims[d].length = dim->has_dim_value ? MAX(dim->dim_value, -1) : -1;
        if (dimension_label(dim))
            tensor.dims[d].label = arena_printf(arena, "%s", dimension_label(dim));
    }
    return tensor;
}

static void count_tasks(const Model *model, Survey *survey) {
    survey->has_tasks = true;
    survey->task_count = model->task_count;
    for (int t = 0; t < model->task_count; t++)
        survey->flops += model->tasks[t].weight * model->tasks[t].flops;
}

static SurveyTensor *list_buffers(Arena *arena, const Model *model, const int indices[], int count) {
    SurveyTensor *tensors = ARENA_NEW(arena, SurveyTensor, count);
    for (int i = 0; i < count; i++) {
        const Buffer *buffer = &model->graph.buffers[indices[i]];
        tensors[i] = fixed_tensor(arena, buffer->name, buffer->type, &buffer->shape);
    }
    return tensors;
}

static tn_status survey_te(Arena *arena, const char *path, const Bindings *bindings, Survey *survey,
                           Error *err) {
    g_autoptr(Model) model = NULL;
    TRY(model_load(path, bindings, &model, err));
    survey->inputs =
        list_buffers(arena, model, model->graph.inputs, survey->input_count = model->graph.input_count);
    survey->outputs =
        list_buffers(arena, model, model->graph.outputs, survey->output_count = model->graph.output_count);
    survey->obstacles = ARENA_NEW(arena, Obstacle, model->graph.buffer_count);
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++) {
        if (buffer->kind != BUFFER_CONSTANT)
            continue;
        survey->weight_bytes += shape_bytes(&buffer->shape, buffer->type);
        if (!buffer->data)
            survey->obstacles[survey->obstacle_count++] = (Obstacle){
                OBSTACLE_INPUT,
                arena_printf(arena, "const `%s` has no values, which a library needs and tuning does not",
                             buffer->name),
                arena_printf(arena, "--const %s=FILE.npy", buffer->name), 1};
    }
    count_tasks(model, survey);
    return TN_OK;
}

/* Returns whether any size is assumed. */
static bool list_inputs(Arena *arena, const GArray *inputs, Survey *survey) {
    bool assumes = false;
    survey->inputs = ARENA_NEW(arena, SurveyTensor, inputs->len);
    for (guint i = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (input->values)
            continue;
        SurveyTensor *tensor = &survey->inputs[survey->input_count++];
        *tensor = input->is_bound ? fixed_tensor(arena, input->name, input->type, &input->shape)
                                  : declared_tensor(arena, input->name, input->proto);
        if (input->is_assumed)
            tensor->assumed = arena_copy(arena, &input->shape, sizeof input->shape);
        assumes |= input->is_assumed;
    }
    return assumes;
}

/* An inferred shape is better than the file's note of it, unless it follows from assumed sizes. */
static void list_outputs(Arena *arena, const Onnx__Graph *proto, char **chosen, const Graph *graph,
                         bool assumes, Survey *survey) {
    survey->output_count = (int)(chosen ? g_strv_length(chosen) : proto->n_output);
    survey->outputs = ARENA_NEW(arena, SurveyTensor, survey->output_count);
    guint built = 0;
    for (int i = 0; i < survey->output_count; i++) {
        const char *name = chosen ? chosen[i] : proto->output[i]->name;
        SurveyTensor *tensor = &survey->outputs[i];
        *tensor = declared_tensor(arena, name, chosen ? NULL : proto->output[i]);
        if (built == graph->outputs->len ||
            !g_str_equal(g_array_index(graph->outputs, GraphOutput, built).name, name))
            continue;
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, built++);
        if (!assumes) {
            *tensor = fixed_tensor(arena, name, output->node->type, &output->shape);
            continue;
        }
        tensor->type = dtype_info(output->node->type)->name;
        tensor->assumed = arena_copy(arena, &output->shape, sizeof output->shape);
    }
}

static int most_used_first(const void *left, const void *right) {
    const OperatorUse *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static void list_findings(Arena *arena, const Findings *findings, Survey *survey) {
    const char *hint = findings_operator_hint(findings);
    survey->operators = ARENA_NEW(arena, OperatorUse, findings->operators->len);
    survey->obstacles = ARENA_NEW(arena, Obstacle, findings->operators->len + findings->obstacles->len);
    for (guint i = 0; i < findings->operators->len; i++) {
        const OperatorUse *use = findings->operators->pdata[i];
        survey->operators[survey->operator_count++] = *use;
        if (use->is_supported)
            continue;
        const char *message = arena_printf(arena, "unsupported operator %s%s%s", use->name,
                                           use->reason ? ": " : "", use->reason ? use->reason : "");
        survey->obstacles[survey->obstacle_count++] =
            (Obstacle){OBSTACLE_OPERATOR, message, hint, use->count};
    }
    qsort(survey->operators, (size_t)survey->operator_count, sizeof(OperatorUse), most_used_first);
    for (guint i = 0; i < findings->obstacles->len; i++)
        survey->obstacles[survey->obstacle_count++] = *(const Obstacle *)findings->obstacles->pdata[i];
    survey->unchecked_count = findings->unchecked_count;
}

static tn_status survey_onnx(Arena *arena, const OnnxFile *file, const ParsedBindings *bindings,
                             Patterns patterns, Survey *survey, Error *err) {
    g_autoptr(Graph) graph = graph_new();
    graph->patterns = patterns;
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(Findings) findings = findings_start(arena, true);
    TRY(onnx_walk(file, bindings, graph, inputs, &findings, err));
    const Onnx__Model *proto = file->proto;
    survey->is_onnx = true;
    survey->opset = file->opset;
    survey->producer =
        g_strstrip(arena_printf(arena, "%s %s", proto->producer_name, proto->producer_version));
    survey->weight_bytes = onnx_file_weight_bytes(file);
    bool assumes = list_inputs(arena, inputs, survey);
    list_outputs(arena, proto->graph, bindings->outputs, graph, assumes, survey);
    if (survey->output_count > 0 && graph->outputs->len == (guint)survey->output_count) {
        g_autoptr(Model) model = NULL;
        if (graph_to_model(graph, &model, err) == TN_OK)
            count_tasks(model, survey);
        else
            findings_add(&findings, assumes ? OBSTACLE_ASSUMED : OBSTACLE_MODEL, NULL, err);
    }
    list_findings(arena, &findings, survey);
    return TN_OK;
}

tn_status model_survey(Arena *arena, const char *path, const Bindings *bindings, Survey *survey, Error *err) {
    *survey = (Survey){.producer = ""};
    ParsedBindings parsed;
    TRY(bindings_parse(arena, bindings, &parsed, err));
    if (is_te_path(path))
        return survey_te(arena, path, bindings, survey, err);
    Patterns patterns;
    TRY(patterns_load(arena, bindings->patterns, &patterns, err));
    g_auto(OnnxFile) file = {0};
    TRY(onnx_file_open(path, &file, err));
    ParsedBindings *variants = NULL;
    int variant_count = 0;
    TRY(variants_list(arena, &file, &parsed, bindings->variants, &variants, &variant_count, err));
    tn_status status = survey_onnx(arena, &file, &variants[0], patterns, survey, err);
    if (status != TN_OK)
        error_prefix(err, "%s", path);
    return status;
}
