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

static void print_sizes(size_t bytes_before, size_t bytes_after) {
    g_autofree char *before = g_format_size(bytes_before), *after = g_format_size(bytes_after);
    output_line("size:      %s before, %s after (%.2f)", before, after,
                (double)bytes_after / (double)bytes_before);
}

static void print_agreement(const Agreement *agreement, int count, const char *samples) {
    output_line("agreement: error %.2f%%, same largest value in %.1f%% of rows, on %d %s",
                100 * agreement->error, 100 * agreement->same_top, count, samples);
}

static void print_report(Arena *arena, const QuantizeRequest *request, const QuantizeReport *report) {
    print_layers(arena, report, request->config->debug);
    output_line("%s", "");
    for (int n = 0; n < report->note_count; n++)
        output_line("note: %s", report->notes[n]);
    output_line(
        "int8:      %d of %d layers, with %.1f%% of the contractions' FLOPs, calibrated on %d samples",
        count_int8(report), report->layer_count, 100 * report->int8_share, report->used_samples);
    print_sizes(report->bytes_before, report->bytes_after);
    print_agreement(&report->agreement, report->held_samples, "held-back samples");
    output_line("wrote %s", request->output);
}

static void add_text_or_null(cJSON *object, const char *key, const char *text) {
    cJSON_AddItemToObject(object, key, text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static cJSON *layer_json(const LayerReport *layer) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "name", layer->name);
    cJSON_AddStringToObject(object, "operator", layer->type);
    cJSON_AddBoolToObject(object, "int8", !layer->reason);
    add_text_or_null(object, "reason", layer->reason);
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

static void print_weights_report(const QuantizeRequest *request, const WeightsReport *report) {
    int width = (int)strlen("layer"), quantised = 0;
    for (int l = 0; l < report->layer_count; l++)
        width = MAX(width, (int)strlen(report->layers[l].name));
    output_line("%-*s  %-13s  %7s  %7s  %s", width, "layer", "operator", "error", "plain", "weights");
    for (const WeightsLayerReport *layer = report->layers; layer < report->layers + report->layer_count;
         layer++) {
        quantised += !layer->reason;
        if (layer->reason)
            output_line("%-*s  %-13s  %7s  %7s  float: %s", width, layer->name, layer->type, "-", "-",
                        layer->reason);
        else
            output_line("%-*s  %-13s  %6.2f%%  %6.2f%%  %d bits%s%s", width, layer->name, layer->type,
                        100 * layer->error.searched, 100 * layer->error.plain, layer->bits,
                        layer->tied_to ? ", shared with " : "", layer->tied_to ? layer->tied_to : "");
    }
    output_line("A layer's error is that of its weights, beside what plain rounding would give.");

    output_line("%s", "");
    for (const char **note = report->notes; *note; note++)
        output_line("note: %s", *note);
    output_line("weights:   %d of %d layers in blocks of %d, error %.2f%% (plain rounding: %.2f%%)",
                quantised, report->layer_count, request->config->blocks.block_size,
                100 * report->error.searched, 100 * report->error.plain);
    print_sizes(report->bytes_before, report->bytes_after);
    if (report->sample_count)
        print_agreement(&report->agreement, report->sample_count, "samples");
    output_line("wrote %s%s%s", request->output, report->data_path ? " and " : "",
                report->data_path ? report->data_path : "");
}

static void add_weight_error(cJSON *object, const WeightError *error) {
    cJSON_AddNumberToObject(object, "weight_error", error->searched);
    cJSON_AddNumberToObject(object, "plain_weight_error", error->plain);
}

static void print_weights_json(const WeightsReport *report) {
    g_autoptr(cJSON) object = cJSON_CreateObject();
    cJSON *layers = cJSON_AddArrayToObject(object, "layers");
    for (const WeightsLayerReport *layer = report->layers; layer < report->layers + report->layer_count;
         layer++) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "name", layer->name);
        cJSON_AddStringToObject(item, "operator", layer->type);
        cJSON_AddNumberToObject(item, "bits", layer->reason ? NAN : (double)layer->bits);
        add_text_or_null(item, "reason", layer->reason);
        add_text_or_null(item, "shared_with", layer->tied_to);
        add_weight_error(item, &layer->error);
        cJSON_AddItemToArray(layers, item);
    }

    cJSON_AddItemToObject(object, "notes",
                          cJSON_CreateStringArray(report->notes, (int)g_strv_length((char **)report->notes)));
    add_weight_error(object, &report->error);
    add_text_or_null(object, "external_data", report->data_path);
    cJSON_AddNumberToObject(object, "bytes_before", (double)report->bytes_before);
    cJSON_AddNumberToObject(object, "bytes_after", (double)report->bytes_after);
    cJSON_AddNumberToObject(object, "samples", report->sample_count);
    cJSON_AddNumberToObject(object, "error", report->agreement.error);
    cJSON_AddNumberToObject(object, "same_top", report->agreement.same_top);
    output_json(object);
}

static tn_status quantize_and_report(Arena *arena, const QuantizeRequest *request, bool as_json, Error *err) {
    if (request->config->blocks.bits) {
        WeightsReport report;
        TRY(quantize_weights(arena, request, &report, err));
        if (as_json)
            print_weights_json(&report);
        else
            print_weights_report(request, &report);
        return TN_OK;
    }

    QuantizeReport report;
    TRY(quantize_model(arena, request, &report, err));
    if (as_json)
        print_json(&report);
    else
        print_report(arena, request, &report);
    return TN_OK;
}

static tn_status read_block_options(const char *bits, const char *size, const char *activations,
                                    BlockFormat *format, Error *err) {
    if (bits && (options_integer("bits", bits, 1, G_MAXINT, &format->bits, err) != TN_OK ||
                 !block_bits_are_supported(format->bits)))
        return error_usage(err, "--bits takes 4 or 8, not \"%s\"", bits);
    if (size && (options_integer("block-size", size, 1, G_MAXINT, &format->block_size, err) != TN_OK ||
                 !block_size_is_supported(format->block_size)))
        return error_usage(err, "--block-size takes 16, 32, 64, 128 or 256, not \"%s\"", size);

    if (!activations)
        return TN_OK;
    format->activations = g_str_equal(activations, "int8") ? ACTIVATIONS_INT8 : ACTIVATIONS_EXACT;
    if (format->activations == ACTIVATIONS_EXACT && !g_str_equal(activations, "exact"))
        return error_usage(err, "--activations takes exact or int8, not \"%s\"", activations);
    return TN_OK;
}

tn_status command_quantize(int argc, char **argv, Error *err) {
    gboolean as_json = FALSE, external_data = FALSE;
    g_autofree char *bits = NULL, *block_size = NULL, *activations = NULL;
    const GOptionEntry entries[] = {
        {"bits", 0, 0, G_OPTION_ARG_FILENAME, &bits, "Quantise only the weights, in blocks", "4|8"},
        {"block-size", 0, 0, G_OPTION_ARG_FILENAME, &block_size, "Weights that share a scale (32)", "N"},
        {"activations", 0, 0, G_OPTION_ARG_FILENAME, &activations, "What those weights multiply (exact)",
         "exact|int8"},
        {"external-data", 0, 0, G_OPTION_ARG_NONE, &external_data, "Write OUT.onnx.data even below 2 GB",
         NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Report as JSON", NULL},
        {0}};
    CommandLine command = {"tuned quantize MODEL OUT.onnx [CONFIG.json]",
                           "Writes an int8 model, calibrated on the samples that the config names, as in\n"
                           "{\"path\": \"calib\", \"mean\": 127.5, \"normal\": 0.00784314}.\n"
                           "With --bits, quantises only the weights, and needs no samples and no config.",
                           OPTIONS_SHAPES | OPTIONS_FORCE, entries,
                           "tuned quantize model.onnx int8.onnx config.json\n"
                           "tuned quantize decoder.onnx q4.onnx --bits 4 --activations int8"};

    g_auto(Options) options = {0};
    TRY(options_parse(&command, argc, argv, &options, err));
    BlockFormat given = {.has_external_data = external_data};
    TRY(read_block_options(bits, block_size, activations, &given, err));
    if (options.operand_count != 3 && !(options.operand_count == 2 && bits)) {
        error_format(err, "expected a model, an output, and a config or --bits, and got %d files",
                     options.operand_count);
        error_format_hint(err, "%s", command.usage);
        return TN_USAGE;
    }

    g_autoptr(Arena) arena = arena_new();
    QuantizeConfig config;
    const char *config_path = options.operands[2];
    TRY(quantize_config_read(arena, config_path, &given, &config, err));
    const char *inputs[] = {options.operands[0], config_path ? config_path : options.config, options.config,
                            NULL};
    QuantizeRequest request = {options.operands[0], options.operands[1],    &config,
                               &options.bindings,   machine_cores(),        show_progress,
                               interrupt_catch(),   {inputs, options.force}};
    output_survive_failed_writes();
    return quantize_and_report(arena, &request, as_json, err);
}
