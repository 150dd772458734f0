#include "onnx/model_info.h"

#include "graph/open_sizes.h"
#include "graph/passes/passes.h"
#include "graph/traffic.h"
#include "onnx/format/catalog.h"
#include "onnx/format/dimension.h"
#include "onnx/import.h"
#include "onnx/load_te.h"
#include "onnx/operators/families/table.h"
#include "onnx/start.h"
#include "onnx/typical.h"
#include "onnx/variants.h"
#include "tensor/proto.h"

#include <stdlib.h>
#include <string.h>

static ModelTensorInfo inferred_tensor(Arena *arena, const char *name, DType type, const SymShape *shape) {
    ModelTensorInfo tensor = {.name = arena_printf(arena, "%s", name),
                              .type = dtype_info(type)->name,
                              .rank = shape->rank,
                              .dims = ARENA_NEW(arena, DimensionInfo, shape->rank)};
    Shape typical = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++) {
        Size size = shape->dims[d];
        tensor.dims[d] = size_is_fixed(size) ? (DimensionInfo){size_value(size), NULL}
                                             : (DimensionInfo){-1, size_text(arena, size)};
        typical.dims[d] = size_typical(size);
    }
    tensor.assumed = sym_shape_is_fixed(shape) ? NULL : arena_copy(arena, &typical, sizeof typical);
    return tensor;
}

/* As the file has it. `value` may be null. */
static ModelTensorInfo declared_tensor(Arena *arena, const char *name, const Onnx__Value *value) {
    ModelTensorInfo tensor = {.name = arena_printf(arena, "%s", name), .rank = -1};
    const Onnx__TensorType *declared = value && value->type ? value->type->tensor_type : NULL;
    DType type;
    Error ignored;
    if (declared && tensor_proto_type(declared->elem_type, &type, &ignored) == TN_OK)
        tensor.type = dtype_info(type)->name;
    if (!declared || !declared->shape)
        return tensor;
    tensor.rank = (int)declared->shape->n_dim;
    tensor.dims = ARENA_NEW(arena, DimensionInfo, tensor.rank);
    for (int d = 0; d < tensor.rank; d++) {
        const Onnx__Dimension *dim = declared->shape->dim[d];
        tensor.dims[d].length = dim->has_dim_value ? MAX(dim->dim_value, -1) : -1;
        if (dimension_label(dim))
            tensor.dims[d].label = arena_printf(arena, "%s", dimension_label(dim));
    }
    return tensor;
}

static void count_tasks(Arena *arena, const Model *model, ModelInfo *info) {
    info->open = open_sizes_copy(arena, &model->graph.open);
    info->has_tasks = true;
    info->task_count = model->task_count;
    const double *flops = traffic_usual_flops(arena, model);
    for (int t = 0; t < model->task_count; t++)
        info->flops += model->tasks[t].weight * flops[t];
}

static ModelTensorInfo *list_buffers(Arena *arena, const Model *model, const int indices[], int count) {
    ModelTensorInfo *tensors = ARENA_NEW(arena, ModelTensorInfo, count);
    for (int i = 0; i < count; i++) {
        const Buffer *buffer = &model->graph.buffers[indices[i]];
        tensors[i] = inferred_tensor(arena, buffer->name, buffer->type, &buffer->shape);
    }
    return tensors;
}

static tn_status inspect_te(Arena *arena, const char *path, const Bindings *bindings, ModelInfo *info,
                            Error *err) {
    g_autoptr(Model) model = NULL;
    TRY(model_load(path, bindings, &model, err));

    info->inputs =
        list_buffers(arena, model, model->graph.inputs, info->input_count = model->graph.input_count);
    info->outputs =
        list_buffers(arena, model, model->graph.outputs, info->output_count = model->graph.output_count);

    info->obstacles = ARENA_NEW(arena, Obstacle, model->graph.buffer_count);
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++) {
        if (buffer->kind != BUFFER_CONSTANT)
            continue;
        info->weight_bytes += buffer_bytes(buffer);
        if (!buffer->data)
            info->obstacles[info->obstacle_count++] = (Obstacle){
                OBSTACLE_INPUT,
                arena_printf(arena, "const `%s` has no values, which a library needs and tuning does not",
                             buffer->name),
                arena_printf(arena, "--const %s=FILE.npy", buffer->name), 1, NULL};
    }
    count_tasks(arena, model, info);
    return TN_OK;
}

static void list_inputs(Arena *arena, const GArray *inputs, const Graph *graph, ModelInfo *info) {
    info->inputs = ARENA_NEW(arena, ModelTensorInfo, inputs->len);
    for (guint i = 0, built = 0; i < inputs->len; i++) {
        const Input *input = &g_array_index(inputs, Input, i);
        if (!input->values)
            info->inputs[info->input_count++] =
                input->node ? inferred_tensor(arena, input->name, input->type,
                                              &g_array_index(graph->input_shapes, SymShape, built++))
                            : declared_tensor(arena, input->name, input->proto);
    }
}

/* An inferred shape is better than the file's note of it. */
static void list_outputs(Arena *arena, const Onnx__Graph *proto, char **chosen, const Graph *graph,
                         ModelInfo *info) {
    info->output_count = (int)(chosen ? g_strv_length(chosen) : proto->n_output);
    info->outputs = ARENA_NEW(arena, ModelTensorInfo, info->output_count);
    guint built = (guint)graph->operand_count;
    for (int i = 0; i < info->output_count; i++) {
        const char *name = chosen ? chosen[i] : proto->output[i]->name;
        ModelTensorInfo *tensor = &info->outputs[i];
        *tensor = declared_tensor(arena, name, chosen ? NULL : proto->output[i]);
        if (built == graph->outputs->len ||
            !g_str_equal(g_array_index(graph->outputs, GraphOutput, built).name, name))
            continue;
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, built++);
        *tensor = inferred_tensor(arena, name, output->node->type, &output->shape);
    }
}

static int most_used_first(const void *left, const void *right) {
    const OperatorUse *a = left, *b = right;
    return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static void list_diagnostics(Arena *arena, const ImportDiagnostics *diagnostics, ModelInfo *info) {
    const char *hint = diagnostics_operator_hint(diagnostics);
    info->operators = ARENA_NEW(arena, OperatorUse, diagnostics->operators->len);
    info->obstacles = ARENA_NEW(arena, Obstacle, diagnostics->operators->len + diagnostics->obstacles->len);
    for (guint i = 0; i < diagnostics->operators->len; i++) {
        const OperatorUse *use = diagnostics->operators->pdata[i];
        info->operators[info->operator_count++] = *use;
        if (use->is_supported)
            continue;
        const char *message = arena_printf(arena, "unsupported operator %s%s%s", use->name,
                                           use->reason ? ": " : "", use->reason ? use->reason : "");
        info->obstacles[info->obstacle_count++] =
            (Obstacle){OBSTACLE_OPERATOR, message, hint, use->count, NULL};
    }
    qsort(info->operators, (size_t)info->operator_count, sizeof(OperatorUse), most_used_first);
    for (guint i = 0; i < diagnostics->obstacles->len; i++)
        info->obstacles[info->obstacle_count++] = *(const Obstacle *)diagnostics->obstacles->pdata[i];
    info->blocked_count = (int)diagnostics->blocked_nodes->len;
    info->blocked_nodes = (const char **)arena_copy(arena, (const void *)diagnostics->blocked_nodes->pdata,
                                                    diagnostics->blocked_nodes->len * sizeof(char *));
    info->unchecked_count = diagnostics->unchecked_count;
}

static tn_status inspect_onnx(Arena *arena, const OnnxFile *file, const ParsedBindings *bindings,
                              FusionPatterns patterns, ModelInfo *info, Error *err) {
    g_autoptr(Graph) graph = graph_new();
    graph->patterns = patterns;
    g_autoptr(GArray) inputs = inputs_new();
    g_auto(ImportDiagnostics) diagnostics = diagnostics_start(arena, true);
    TRY(onnx_import_with_diagnostics(file, bindings, graph, inputs, &diagnostics, err));

    const Onnx__Model *proto = file->proto;
    info->is_onnx = true;
    info->opset = file->opset;
    info->producer = g_strstrip(arena_printf(arena, "%s %s", proto->producer_name, proto->producer_version));
    info->weight_bytes = onnx_file_weight_bytes(file);
    list_inputs(arena, inputs, graph, info);
    list_outputs(arena, proto->graph, bindings->outputs, graph, info);
    OpenSizes open = size_facts_open(arena, &graph->sizes);
    info->open = open_sizes_copy(arena, &open);

    bool has_outputs =
        graph->states->len > 0 || (bindings->states.count == 0 &&
                                   graph->outputs->len == (guint)(graph->operand_count + info->output_count));
    if (info->output_count > 0 && has_outputs && open.symbol_count <= TE_MAX_SYMBOLS) {
        g_autoptr(Model) model = NULL;
        if (graph_to_model(graph, &model, err) == TN_OK &&
            typical_choose(model, &graph->sizes, bindings->typical, err) == TN_OK)
            count_tasks(arena, model, info);
        else
            diagnostics_add(&diagnostics, OBSTACLE_MODEL, NULL, err);
    }
    list_diagnostics(arena, &diagnostics, info);
    return TN_OK;
}

tn_status model_info_read(Arena *arena, const char *path, const Bindings *bindings, ModelInfo *info,
                          Error *err) {
    *info = (ModelInfo){.producer = ""};
    ParsedBindings parsed;
    TRY(bindings_parse(arena, bindings, &parsed, err));
    if (is_te_path(path))
        return inspect_te(arena, path, bindings, info, err);
    FusionPatterns patterns;
    TRY(patterns_load(arena, bindings->patterns, &patterns, err));
    g_auto(OnnxFile) whole = {0};
    OnnxFile file;
    TRY(onnx_file_open(path, &whole, err));
    if (start_file(arena, &whole, &parsed, &file, err) != TN_OK)
        return error_context(err, "%s", path);
    ParsedBindings *variants = NULL;
    int variant_count = 0;
    TRY(variants_list(arena, &file, &parsed, bindings->variants, &variants, &variant_count, err));
    tn_status status = inspect_onnx(arena, &file, &variants[0], patterns, info, err);
    if (status != TN_OK)
        error_prefix(err, "%s", path);
    return status;
}

static int by_name(const void *left, const void *right) {
    return g_ascii_strcasecmp(*(const char *const *)left, *(const char *const *)right);
}

static void append_fixed_sizes(GString *table, const GPtrArray *names) {
    g_string_append(table, "\n| operator | what cannot be an open size |\n|---|---|\n");
    for (guint i = 0; i < names->len; i++) {
        const Operator *row = operator_find(names->pdata[i]);
        const char *what = row->needs_fixed;
        if (what)
            g_string_append_printf(table, "| %s | %s |\n", (const char *)names->pdata[i], what);
    }
}

static int by_row_name(const void *left, const void *right) {
    return by_name(&(*(const Operator *const *)left)->name, &(*(const Operator *const *)right)->name);
}

static void append_other_domains(GString *table, const GPtrArray *rows) {
    g_string_append(table, "\n| other operators | domain | what cannot be an open size |\n|---|---|---|\n");
    for (guint i = 0; i < rows->len; i++) {
        const Operator *row = rows->pdata[i];
        g_string_append_printf(table, "| %s | %s | %s |\n", row->name,
                               *row->domain ? row->domain : "the default",
                               row->needs_fixed ? row->needs_fixed : "");
    }
}

const char *model_info_operator_table(Arena *arena) {
    g_autoptr(GPtrArray) names = g_ptr_array_new(), others = g_ptr_array_new();
    for (const Operator *const *family = OPERATOR_FAMILIES; *family; family++)
        for (const Operator *row = *family; row->name; row++)
            g_ptr_array_add(row->domain ? others : names, row->domain ? (void *)row : (void *)row->name);
    g_ptr_array_sort(names, by_name);
    g_ptr_array_sort(others, by_row_name);

    g_autoptr(GString) table = g_string_new(NULL);
    g_string_printf(table, "| | %u operators, up to opset %d |\n|---|---", names->len, ONNX_NEWEST_OPSET);
    char letter = '\0';
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        if (*name == letter)
            g_string_append_printf(table, ", %s", name);
        else
            g_string_append_printf(table, "%s|\n| %c | %s", letter ? " " : "", *name, name);
        letter = *name;
    }
    g_string_append(table, " |\n");

    append_fixed_sizes(table, names);
    append_other_domains(table, others);
    return arena_printf(arena, "%s", table->str);
}
