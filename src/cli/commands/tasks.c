/* tuned tasks: what a model is cut into. */
#include "base/json.h"
#include "cli/commands/commands.h"
#include "cli/commands/sampled_model.h"
#include "cli/commands/size_report.h"
#include "cli/commands/task_forms.h"
#include "cli/shared/options.h"
#include "cli/shared/output.h"
#include "cli/shared/task_table.h"
#include "cli/shared/wording.h"
#include "graph/task_nodes.h"
#include "graph/traffic.h"
#include "te/shape_text.h"
#include "te/symbols.h"

#include <stdio.h>
#include <string.h>

static const Call *first_call(const Model *model, int t) {
    const Call *call = model->graph.calls;
    while (call->task != t)
        call++;
    return call;
}

/* The task's program in its first call, in the model's own symbols. */
static const TeProgram *program_in_model(Arena *arena, const Model *model, int t) {
    const TeProgram *program = model->tasks[t].program;
    TeSymbols symbols = te_symbols(program);
    return symbols.count ? te_program_substitute(arena, program, &symbols, first_call(model, t)->sizes)
                         : program;
}

static void print_json(const Model *model) {
    const double *flops = traffic_usual_flops(model->arena, model);
    const char *const *nodes = task_nodes_of(model->arena, model, SIZE_MAX);
    g_autoptr(cJSON) list = cJSON_CreateArray();
    for (int t = 0; t < model->task_count; t++) {
        g_autoptr(Arena) arena = arena_new();
        cJSON *item = cJSON_CreateObject();
        cJSON_AddNumberToObject(item, "number", t);
        cJSON_AddStringToObject(item, "key", model->tasks[t].key);
        cJSON_AddStringToObject(item, "name", model->tasks[t].name);
        cJSON_AddStringToObject(item, "shapes", te_shapes_text(arena, program_in_model(arena, model, t)));
        cJSON_AddStringToObject(item, "nodes", nodes[t]);
        cJSON_AddNumberToObject(item, "weight", model->tasks[t].weight);
        cJSON_AddNumberToObject(item, "flops", flops[t]);
        cJSON_AddItemToArray(list, item);
    }
    output_json(list);
}

static char *output_text(const Model *model, int t) {
    g_autoptr(Arena) arena = arena_new();
    return printable(te_output_shape_text(arena, program_in_model(arena, model, t)));
}

static void print_table(const Model *model) {
    enum { MIN_OUTPUT_COLUMNS = 16, MAX_OUTPUT_COLUMNS = 64 };
    int width = task_name_width(model->tasks, model->task_count), output_width = MIN_OUTPUT_COLUMNS;
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func(g_free);
    for (int t = 0; t < model->task_count; t++) {
        g_ptr_array_add(outputs, output_text(model, t));
        output_width = CLAMP((int)strlen(outputs->pdata[t]), output_width, MAX_OUTPUT_COLUMNS);
    }

    const double *flops = traffic_usual_flops(model->arena, model);
    const char *const *nodes = task_nodes_of(model->arena, model, SIZE_MAX);
    double total = 0;
    printf("%4s  %-*s  %-*s %6s %10s  %-*s  %s\n", "#", width, "task", output_width, "output", "weight",
           "MFLOP", model->task_count ? (int)strlen(model->tasks->key) : 0, "key", "nodes");
    for (int t = 0; t < model->task_count; t++) {
        const Task *task = &model->tasks[t];
        g_autofree char *name = printable(task->name), *computed = shortened_text(nodes[t], NODES_COLUMNS);
        printf("%4d  %-*s  %-*s %6d %10.3f  %s  %s\n", t, width, name, output_width,
               (const char *)outputs->pdata[t], task->weight, flops[t] / 1e6, task->key, computed);
        total += task->weight * flops[t];
    }

    g_autoptr(Arena) arena = arena_new();
    output_line("%d task%s, %d call%s, %.3f MFLOP in all%s", model->task_count, plural(model->task_count),
                model->graph.call_count, plural(model->graph.call_count), total / 1e6,
                size_report_counted_at(arena, &model->graph.open));
    size_report_print_typical(&model->graph.open);
}

/* The task with the sizes that count most in the model's traffic as its typical ones. */
static Task at_weightiest_sizes(const Model *model, int t) {
    Task task = model->tasks[t];
    Traffic traffic = traffic_of_task(traffic_of(model->arena, model), t);
    const TrafficPoint *best = traffic.points;
    for (int p = 1; p < traffic.count; p++)
        best = traffic.points[p].worth > best->worth ? &traffic.points[p] : best;
    if (traffic.count > 0 && best->sizes.count > 0)
        task.program = te_program_typically_at(model->arena, task.program, best->sizes.items);
    return task;
}

static tn_status print_task(const Model *model, const char *number, TaskForm form, const char *schedule_path,
                            const Options *options, Error *err) {
    int t = 0;
    if (!model->task_count)
        return error_usage(err, "--show %s: the model has no tasks", number);
    TRY(options_integer("show", number, 0, model->task_count - 1, &t, err));
    Task task = at_weightiest_sizes(model, t);
    TRY(task_form_print(&task, form, schedule_path, options, err));

    TeSymbols symbols = te_symbols(model->tasks[t].program);
    for (int s = 0; form == TASK_FORM_TE && s < symbols.count; s++)
        output_line("# in its first call, %s is %s", size_as_symbol(symbols.items[s])->name,
                    size_text(model->arena, first_call(model, t)->sizes[s]));
    return TN_OK;
}

static tn_status print_graph(const Options *options, const char *pass, Error *err) {
    g_autofree char *text = NULL;
    TRY(model_print_graph(options->operands[0], &options->bindings, pass, &text, err));
    (void)fputs(text, stdout);
    return TN_OK;
}

tn_status command_tasks(int argc, char **argv, Error *err) {
    gboolean as_json = FALSE;
    g_autofree char *show = NULL, *form_name = NULL, *schedule_path = NULL, *pass = NULL;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print an array with an object for each task", NULL},
        {"show", 0, 0, G_OPTION_ARG_FILENAME, &show, "Print task N, counted from 0, as a .te file", "N"},
        {"as", 0, 0, G_OPTION_ARG_FILENAME, &form_name,
         "What --show prints: te, schedule, loops, ir, llvm or asm (te)", "FORM"},
        {"schedule", 0, 0, G_OPTION_ARG_FILENAME, &schedule_path,
         "The schedule for --as, in JSON (the default schedule)", "FILE"},
        {"graph", 0, 0, G_OPTION_ARG_FILENAME, &pass, "Print the graph after a pass, from import to fusion",
         "PASS"},
        G_OPTION_ENTRY_NULL,
    };
    const CommandLine command = {
        "tuned tasks MODEL",
        "Lists the distinct kernels that a model needs, or prints one at any step from its\n"
        "tensor expression to assembly. --target and --threads matter only to --as.",
        OPTIONS_BINDINGS | OPTIONS_GRAPH | OPTIONS_SAMPLES | OPTIONS_TARGETS, entries,
        "tuned tasks model.onnx\n"
        "tuned tasks model.onnx --show 0 > task.te\n"
        "tuned tasks model.onnx --show 0 --as loops --target llvm-avx2"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count != 1)
        return error_usage(err, "`tuned tasks` takes one model, an .onnx or .te file");
    if ((show != NULL) + (pass != NULL) + as_json > 1)
        return error_usage(err,
                           "--show, --graph and --json each choose what is printed, and cannot be combined");

    TaskForm form = TASK_FORM_TE;
    TRY(task_form_parse(form_name, &form, err));
    if (form_name && !show)
        return error_usage(err, "--as prints one task, so it needs --show N");
    if (schedule_path && form == TASK_FORM_TE)
        return error_usage(err, "--schedule needs an --as other than te, such as --as loops");

    if (pass)
        return print_graph(&options, pass, err);
    g_autoptr(Model) model = NULL;
    TRY(sampled_model_load(options.operands[0], &options, &model, err));
    if (show)
        return print_task(model, show, form, schedule_path, &options, err);
    if (as_json)
        print_json(model);
    else
        print_table(model);
    return TN_OK;
}
