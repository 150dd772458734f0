/* tuned quantize: its options, its progress and its report. */
#include "quantize/quantize.h"
#include "cli/commands/commands.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/output.h"
#include "measure/process/machine.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { LINES_PER_STEP = 4 /* where stderr is no terminal */ };

static void show_progress(const char *step, int done, int total) {
    if (total == 0)
        (void)fprintf(stderr, "%s\n", step);
    else if (isatty(STDERR_FILENO))
        (void)fprintf(stderr, "\r%s: %d/%d%s", step, done, total, done == total ? "\n" : "");
    else if ((int64_t)done * LINES_PER_STEP % total < LINES_PER_STEP)
        (void)fprintf(stderr, "%s: %d/%d\n", step, done, total);
}

static int count_int8(const QuantizeReport *report) {
    int count = 0;
    for (int l = 0; l < report->layer_count; l++)
        count += !report->layers[l].reason;
    return count;
}

static void print_layers(Arena *arena, const QuantizeReport *report, bool debug) {
    int width = 0;
    for (int l = 0; l < report->layer_count; l++)
        width = MAX(width, (int)strlen(report->layers[l].name));
    output_line("%-*s  %-13s  %7s  %s", width, "layer", "operator", "error", "runs in");
    for (const LayerReport *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        bool was_tried = !isnan(layer->error);
        output_line("%-*s  %-13s  %7s  %s%s", width, layer->name, layer->type,
                    was_tried ? arena_printf(arena, "%.2f%%", 100 * layer->error) : "-",
                    layer->reason ? "float: " : "int8", layer->reason ? layer->reason : "");
        if (debug && was_tried)
            output_line("    input%s from %.4g to %.4g, kept from %.4g to %.4g",
                        layer->is_balanced ? ", balanced," : "", layer->min, layer->max, layer->low,
                        layer->high);
    }
    output_line("A layer's error is that of the outputs, with it alone in int8.");
}

static void print_report(Arena *arena, const QuantizeRequest *request, const QuantizeReport *report) {
    g_autofree char *before = g_format_size(report->bytes_before),
                    *after = g_format_size(report->bytes_after);
    print_layers(arena, report, request->config->debug);
    output_line("%s", "");
    for (int n = 0; n < report->note_count; n++)
        output_line("note: %s", report->notes[n]);
    output_line(
        "int8:      %d of %d layers, with %.1f%% of the contractions' FLOPs, calibrated on %d samples",
        count_int8(report), report->layer_count, 100 * report->int8_share, report->used_samples);
    output_line("size:      %s before, %s after (%.2f)", before, after,
                (double)report->bytes_after / (double)report->bytes_before);
    output_line("agreement: error %.2f%%, same largest value in %.1f%% of rows, on %d held-back samples",
                100 * report->agreement.error, 100 * report->agreement.same_top, report->held_samples);
    output_line("wrote %s", request->output);
}

static cJSON *layer_json(const LayerReport *layer) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "name", layer->name);
    cJSON_AddStringToObject(object, "operator", layer->type);
    cJSON_AddBoolToObject(object, "int8", !layer->reason);
    cJSON_AddItemToObject(object, "reason",
                          layer->reason ? cJSON_CreateString(layer->reason) : cJSON_CreateNull());
    cJSON_AddNumberToObject(object, "error", layer->error);
    if (isnan(layer->error))
        return object;
    cJSON_AddBoolToObject(object, "balanced", layer->is_balanced);
    cJSON_AddItemToObject(object, "seen", cJSON_CreateDoubleArray((double[]){layer->min, layer->max}, 2));
    cJSON_AddItemToObject(object, "kept", cJSON_CreateDoubleArray((double[]){layer->low, layer->high}, 2));
    return object;
}

static void print_json(const QuantizeReport *report) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    cJSON *layers = cJSON_AddArrayToObject(object, "layers"),
          *notes = cJSON_AddArrayToObject(object, "notes");
    for (int l = 0; l < report->layer_count; l++)
        cJSON_AddItemToArray(layers, layer_json(&report->layers[l]));
    for (int n = 0; n < report->note_count; n++)
        cJSON_AddItemToArray(notes, cJSON_CreateString(report->notes[n]));
    cJSON_AddNumberToObject(object, "int8_share", report->int8_share);
    cJSON_AddNumberToObject(object, "bytes_before", (double)report->bytes_before);
    cJSON_AddNumberToObject(object, "bytes_after", (double)report->bytes_after);
    cJSON_AddNumberToObject(object, "used_samples", report->used_samples);
    cJSON_AddNumberToObject(object, "held_back_samples", report->held_samples);
    cJSON_AddNumberToObject(object, "error", report->agreement.error);
    cJSON_AddNumberToObject(object, "same_top", report->agreement.same_top);
    output_json(object);
}

tn_status command_quantize(int argc, char **argv, Error *err) {
    gboolean as_json = FALSE;
    const GOptionEntry entries[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Report as JSON", NULL}, {0}};
    CommandLine command = {"tuned quantize MODEL OUT.onnx CONFIG.json",
                           "Writes an int8 model, calibrated on the samples that the config names, as in\n"
                           "{\"path\": \"calib\", \"mean\": 127.5, \"normal\": 0.00784314}.",
                           OPTIONS_SHAPES | OPTIONS_FORCE, entries,
                           "tuned quantize model.onnx int8.onnx config.json"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    if (options.operand_count != 3) {
        error_format(err, "expected a model, an output and a config, and got %d files",
                     options.operand_count);
        error_format_hint(err, "%s", command.usage);
        return TN_USAGE;
    }

    g_autoptr(Arena) arena = arena_new();
    QuantizeConfig config;
    TRY(quantize_config_read(arena, options.operands[2], &config, err));
    const char *inputs[] = {options.operands[0], options.operands[2], options.config, NULL};
    QuantizeRequest request = {options.operands[0], options.operands[1],    &config,
                               &options.bindings,   machine_cores(),        show_progress,
                               interrupt_catch(),   {inputs, options.force}};

    QuantizeReport report;
    TRY(quantize_model(arena, &request, &report, err));
    if (as_json)
        print_json(&report);
    else
        print_report(arena, &request, &report);
    return TN_OK;
}
