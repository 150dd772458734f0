/* tuned info: what a model is, and all that keeps it from compiling. */
#include "cli/commands/commands.h"
#include "cli/commands/size_report.h"
#include "cli/shared/options.h"
#include "cli/shared/output.h"
#include "cli/shared/wording.h"
#include "onnx/model_info.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const KIND_NAMES[] = {
    [OBSTACLE_OPERATOR] = "operator", [OBSTACLE_INPUT] = "input", [OBSTACLE_SIZES] = "sizes",
    [OBSTACLE_NODE] = "node",         [OBSTACLE_MODEL] = "model",
};

static cJSON *string_or_null(const char *text) {
    return text && *text ? cJSON_CreateString(text) : cJSON_CreateNull();
}

static cJSON *number_or_null(bool is_known, double number) {
    return is_known ? cJSON_CreateNumber(number) : cJSON_CreateNull();
}

static cJSON *tensor_json(const ModelTensorInfo *tensor) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "name", tensor->name);
    cJSON_AddItemToObject(object, "type", string_or_null(tensor->type));
    cJSON *shape = tensor->rank < 0 ? cJSON_CreateNull() : cJSON_CreateArray();
    for (int d = 0; d < tensor->rank; d++) {
        const DimensionInfo *dim = &tensor->dims[d];
        cJSON_AddItemToArray(shape, dim->length < 0 ? string_or_null(dim->label)
                                                    : cJSON_CreateNumber((double)dim->length));
    }
    cJSON_AddItemToObject(object, "shape", shape);
    cJSON *assumed = tensor->assumed ? cJSON_AddArrayToObject(object, "assumed_shape") : NULL;
    for (int d = 0; assumed && d < tensor->assumed->rank; d++)
        cJSON_AddItemToArray(assumed, cJSON_CreateNumber((double)tensor->assumed->dims[d]));
    return object;
}

static void add_tensors(cJSON *object, const char *key, const ModelTensorInfo tensors[], int count) {
    cJSON *list = cJSON_AddArrayToObject(object, key);
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, tensor_json(&tensors[i]));
}

static void print_json(const ModelInfo *info) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "format", info->is_onnx ? "onnx" : "te");
    cJSON_AddItemToObject(object, "opset", number_or_null(info->is_onnx, info->opset));
    cJSON_AddItemToObject(object, "producer", string_or_null(info->producer));
    add_tensors(object, "inputs", info->inputs, info->input_count);
    add_tensors(object, "outputs", info->outputs, info->output_count);
    size_report_add_json(object, &info->open);

    cJSON *counts = cJSON_AddObjectToObject(object, "operators");
    cJSON *unsupported = cJSON_AddArrayToObject(object, "unsupported");
    for (int i = 0; i < info->operator_count; i++) {
        const OperatorUse *use = &info->operators[i];
        cJSON_AddNumberToObject(counts, use->name, use->count);
        if (!use->is_supported)
            cJSON_AddItemToArray(unsupported, cJSON_CreateString(use->name));
    }

    cJSON_AddNumberToObject(object, "weight_bytes", (double)info->weight_bytes);
    cJSON_AddItemToObject(object, "flops", number_or_null(info->has_tasks, info->flops));
    cJSON_AddItemToObject(object, "tasks", number_or_null(info->has_tasks, info->task_count));

    cJSON *obstacles = cJSON_AddArrayToObject(object, "obstacles");
    for (int i = 0; i < info->obstacle_count; i++) {
        const Obstacle *obstacle = &info->obstacles[i];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "kind", KIND_NAMES[obstacle->kind]);
        cJSON_AddStringToObject(item, "message", obstacle->message);
        cJSON_AddItemToObject(item, "hint", string_or_null(obstacle->hint));
        cJSON_AddNumberToObject(item, "count", obstacle->count);
        cJSON_AddItemToArray(obstacles, item);
    }
    cJSON *blocked = cJSON_AddArrayToObject(object, "blocked_nodes");
    for (int i = 0; i < info->blocked_count; i++)
        cJSON_AddItemToArray(blocked, cJSON_CreateString(info->blocked_nodes[i]));
    cJSON_AddNumberToObject(object, "unchecked_nodes", info->unchecked_count);
    output_json(object);
}

static void print_tensors(const char *title, const ModelTensorInfo tensors[], int count) {

    printf("\n%s\n", title);
    for (int i = 0; i < count; i++) {
        const ModelTensorInfo *tensor = &tensors[i];
        g_autoptr(GString) text = g_string_new(tensor->rank < 0 ? " of unknown shape" : "[");
        for (int d = 0; d < tensor->rank; d++) {
            g_string_append(text, d ? ", " : "");
            if (tensor->dims[d].length < 0)
                g_string_append(text, tensor->dims[d].label ? tensor->dims[d].label : "?");
            else
                g_string_append_printf(text, "%" PRId64, tensor->dims[d].length);
        }
        g_string_append(text, tensor->rank < 0 ? "" : "]");

        output_line("  %s: %s%s", tensor->name, tensor->type ? tensor->type : "?", text->str);
    }
}

static void print_obstacles(const ModelInfo *info) {
    puts(info->obstacle_count ? "\nin the way" : "\nnothing is in the way");
    for (int i = 0; i < info->obstacle_count; i++) {
        const Obstacle *obstacle = &info->obstacles[i];
        g_autofree char *count = g_strdup_printf(" (%d nodes)", obstacle->count);
        output_line("  %s%s", obstacle->message, obstacle->count > 1 ? count : "");
        bool is_repeated = i + 1 < info->obstacle_count && obstacle[1].hint == obstacle->hint;
        if (*obstacle->hint && !is_repeated)
            output_line("    try: %s", obstacle->hint);
    }
    if (info->unchecked_count)
        printf("  behind these, the attributes and shapes of %d node%s could not be checked\n",
               info->unchecked_count, plural(info->unchecked_count));
}

static void print_text(Arena *arena, const char *path, const ModelInfo *info) {
    if (info->is_onnx)
        output_line("%s: ONNX, opset %d%s%s", path, info->opset, *info->producer ? ", from " : "",
                    info->producer);
    else
        output_line("%s: tensor expressions", path);

    print_tensors("inputs", info->inputs, info->input_count);
    print_tensors("outputs", info->outputs, info->output_count);
    size_report_print_limits(&info->open);
    size_report_print_typical(&info->open);
    if (info->operator_count)
        puts("\noperators");
    for (int i = 0; i < info->operator_count; i++) {
        const OperatorUse *use = &info->operators[i];
        output_line("  %6d  %s%s", use->count, use->name, use->is_supported ? "" : "  (unsupported)");
    }

    g_autofree char *weights = g_format_size(info->weight_bytes);
    printf("\nweights: %s\n", weights);
    if (info->has_tasks)
        output_line("work: %.3f MFLOP in %d task%s%s", info->flops / 1e6, info->task_count,
                    plural(info->task_count), size_report_counted_at(arena, &info->open));
    print_obstacles(info);
}

tn_status command_info(int argc, char **argv, Error *err) {
    gboolean as_json = FALSE, lists_operators = FALSE;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print one object", NULL},
        {"operators", 0, 0, G_OPTION_ARG_NONE, &lists_operators,
         "With no model: list the supported operators", NULL},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {"tuned info MODEL",
                                 "Describes a model, and lists all that keeps it from compiling.",
                                 OPTIONS_BINDINGS | OPTIONS_GRAPH, entries,
                                 "tuned info model.onnx\n"
                                 "tuned info --operators"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));

    g_autoptr(Arena) arena = arena_new();
    if (lists_operators) {
        if (options.operand_count || as_json)
            return error_usage(err, "--operators prints a table, and takes neither a model nor --json");
        (void)fputs(model_info_operator_table(arena), stdout);
        return TN_OK;
    }
    if (options.operand_count != 1)
        return error_usage(err, "`tuned info` takes one model, an .onnx or .te file");

    ModelInfo info;
    TRY(model_info_read(arena, options.operands[0], &options.bindings, &info, err));
    if (as_json)
        print_json(&info);
    else
        print_text(arena, options.operands[0], &info);
    return TN_OK;
}
