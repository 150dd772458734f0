#include "cli/commands/apply_best/summary.h"

#include "apply/setting.h"
#include "cli/shared/output.h"
#include "measure/process/machine.h"

#include <stdio.h>
#include <string.h>

static const char *const SOURCE_NAMES[SOURCE_COUNT] = {"exact", "adapted", "default"};

static int count_source(const Model *model, const ApplyReport *report, ScheduleSource source) {
    int count = 0;
    for (int t = 0; t < model->task_count; t++)
        count += report->choices[t].source == source;
    return count;
}

static bool is_emulated(const Choice *choice) {
    return choice->runner && (strstr(choice->runner, MACHINE_EMULATED_SUFFIX) ||
                              g_str_has_prefix(choice->recorded_in.device, MACHINE_EMULATED_PREFIX));
}

static int count_emulated(const Model *model, const ApplyReport *report) {
    int count = 0;
    for (int t = 0; t < model->task_count; t++)
        count += is_emulated(&report->choices[t]);
    return count;
}

static void add_setting(cJSON *object, const Setting *setting) {
    cJSON_AddStringToObject(object, "target", setting->target);
    cJSON_AddNumberToObject(object, "threads", setting->threads);
    cJSON_AddStringToObject(object, "device", setting->device);
    cJSON_AddStringToObject(object, "precision", setting->precision);
}

static cJSON *task_json(const Task *task, const Choice *choice) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "key", task->key);
    cJSON_AddStringToObject(object, "name", task->name);
    cJSON_AddNumberToObject(object, "weight", task->weight);
    cJSON_AddStringToObject(object, "source", SOURCE_NAMES[choice->source]);
    if (choice->source == SOURCE_EXACT)
        cJSON_AddNumberToObject(object, "latency_ms", choice->latency_ms);
    if (choice->sizes)
        cJSON_AddStringToObject(object, "sizes", choice->sizes);
    cJSON_AddNumberToObject(object, "schedules", choice->alternatives + 1);
    if (choice->source == SOURCE_ADAPTED)
        add_setting(cJSON_AddObjectToObject(object, "adapted_from"), &choice->recorded_in);
    if (choice->source != SOURCE_DEFAULT)
        cJSON_AddBoolToObject(object, "emulated", is_emulated(choice));
    if (choice->must_be_direct)
        cJSON_AddTrueToObject(object, "avoids_winograd");
    if (choice->follows_sibling)
        cJSON_AddTrueToObject(object, "shares_weights");
    if (choice->note)
        cJSON_AddStringToObject(object, "note", choice->note);
    return object;
}

static void add_target(cJSON *object, const ApplyRequest *request, const ApplyReport *report) {
    add_setting(object, &request->setting);
    cJSON_AddNumberToObject(object, "weight_bytes", (double)report->weight_bytes);
    cJSON_AddNumberToObject(object, "working_bytes", (double)report->working_bytes);
    cJSON_AddNumberToObject(object, "peak_live_bytes", (double)report->peak_live_bytes);
    for (ScheduleSource source = 0; source < SOURCE_COUNT; source++)
        cJSON_AddNumberToObject(object, SOURCE_NAMES[source], count_source(request->model, report, source));
    cJSON_AddBoolToObject(object, "emulated", count_emulated(request->model, report) > 0);
    cJSON *tasks = cJSON_AddArrayToObject(object, "tasks");
    for (int t = 0; t < request->model->task_count; t++)
        cJSON_AddItemToArray(tasks, task_json(&request->model->tasks[t], &report->choices[t]));
}

static void add_usual_sizes(cJSON *object, const OpenSizes *open, const int64_t values[]) {
    cJSON *sizes = cJSON_AddObjectToObject(object, "sizes");
    for (int s = 0; s < open->symbol_count; s++)
        cJSON_AddNumberToObject(sizes, size_as_symbol(open->symbols[s])->name, (double)values[s]);
}

void apply_summary_print_json(const ApplyRequest *request, const ApplyReport *report) {
    g_autoptr(cJSON) root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "library", request->path);
    cJSON_AddStringToObject(root, "header", report->header_path);
    cJSON_AddStringToObject(root, "name", request->name);
    cJSON *locations = cJSON_AddArrayToObject(root, "external_data");
    for (int f = 0; f < request->model->weight_file_count; f++)
        cJSON_AddItemToArray(locations, cJSON_CreateString(request->model->weight_files[f].location));
    add_usual_sizes(root, &request->model->graph.open, report->usual_values);
    add_target(root, request, report);
    cJSON *fallbacks = cJSON_AddArrayToObject(root, "fallbacks");
    for (; request->fallback; request = request->fallback, report = report->fallback) {
        cJSON *object = cJSON_CreateObject();
        cJSON_AddItemToArray(fallbacks, object);
        add_target(object, request->fallback, report->fallback);
    }
    output_json(root);
}

static const char *describe_choice(Arena *arena, const Choice *choice) {
    if (choice->must_be_direct)
        return "; direct, as its weights do not suit the faster method";
    if (choice->follows_sibling)
        return "; changed to share its weights with another variant";
    if (choice->source == SOURCE_EXACT)
        return arena_printf(arena, ", %.4f ms%s%s%s", choice->latency_ms, choice->sizes ? " at " : "",
                            choice->sizes ? choice->sizes : "",
                            is_emulated(choice) ? MACHINE_EMULATED_SUFFIX : "");
    if (choice->source == SOURCE_ADAPTED)
        return arena_printf(arena, " from %s", apply_setting_text(arena, &choice->recorded_in));
    return choice->note ? arena_printf(arena, "; its record cannot be used: %s", choice->note) : "";
}

static void print_target(const ApplyRequest *request, const ApplyReport *report) {
    g_autoptr(Arena) arena = arena_new();
    const Model *model = request->model;
    if (model->task_count > 0)
        printf("%4s  %-40s %5s  %s\n", "task", "name", "calls", "schedule");
    for (int t = 0; t < model->task_count; t++) {
        const Choice *choice = &report->choices[t];
        output_line("%4d  %-40s %5d  %s%s%s", t, model->tasks[t].name, model->tasks[t].weight,
                    SOURCE_NAMES[choice->source], describe_choice(arena, choice),
                    choice->alternatives
                        ? arena_printf(arena, "; %d schedules by size", choice->alternatives + 1)
                        : "");
    }
    output_line("%d exact, %d adapted, %d default for %s", count_source(model, report, SOURCE_EXACT),
                count_source(model, report, SOURCE_ADAPTED), count_source(model, report, SOURCE_DEFAULT),
                apply_setting_text(arena, &request->setting));
    if (count_emulated(model, report) > 0)
        output_line(
            "%d of the schedules were timed under an emulator: they are correct, but not chosen for any processor's speed",
            count_emulated(model, report));
}

void apply_summary_print(const ApplyRequest *request, const ApplyReport *report) {
    size_t weight_bytes = 0, working_bytes = 0;
    g_autoptr(GString) sizes = g_string_new(NULL);
    const OpenSizes *open = &request->model->graph.open;
    for (int s = 0; s < open->symbol_count; s++)
        g_string_append_printf(sizes, "%s%s=%" G_GINT64_FORMAT, s ? "," : " at the typical sizes ",
                               size_as_symbol(open->symbols[s])->name, report->usual_values[s]);

    const char *library = request->path, *header = report->header_path;
    for (; request; request = request->fallback, report = report->fallback) {
        print_target(request, report);
        weight_bytes += report->weight_bytes;
        working_bytes = MAX(working_bytes, report->working_bytes);
    }
    g_autofree char *weights = g_format_size(weight_bytes), *working = g_format_size(working_bytes);
    output_line("wrote %s and %s: %s of weights, %s of working memory%s", library, header, weights, working,
                sizes->str);
}
