/* The steps: choose samples; calibrate; try each layer alone; write the model; compile that, and judge it. */
#include "quantize/quantize.h"

#include "base/file.h"
#include "quantize/analysis/calibration.h"
#include "quantize/analysis/sensitivity.h"
#include "quantize/refusals.h"
#include "quantize/writer/opset.h"
#include "quantize/writer/qdq.h"

static tn_status require_layers(const QuantizeRequest *request, const Network *network, Error *err) {
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint l = 0; l < network->layers->len; l++) {
        const QuantLayer *layer = network->layers->pdata[l];
        if (!layer->reason)
            return TN_OK;
        list_reason(list, l, network->layers->len, layer->name, layer->reason);
    }
    return refuse_nothing_quantised(request, list, "Conv, Gemm or MatMul outside functions and branches",
                                    err);
}

static void report_layers(Arena *arena, const Network *network, QuantizeReport *report) {
    report->layer_count = (int)network->layers->len;
    report->layers = ARENA_NEW(arena, LayerReport, report->layer_count);
    for (int l = 0; l < report->layer_count; l++) {
        const QuantLayer *layer = network->layers->pdata[l];
        const Activation *input = layer->input ? layer->input : &(Activation){0};
        report->layers[l] = (LayerReport){arena_printf(arena, "%s", layer->name),
                                          arena_printf(arena, "%s", layer->node->op_type),
                                          layer->reason,
                                          layer->error,
                                          input->min,
                                          input->max,
                                          input->low,
                                          input->high,
                                          input->factors != NULL};
    }
}

static tn_status write_and_judge(const QuantizeRequest *request, const CalibrationSet *samples,
                                 Network *network, QuantizeReport *report, Error *err) {
    g_autoptr(GBytes) both_ways = NULL;
    g_autoptr(GBytes) file = NULL;
    g_auto(Engine) switched = {.request = request, .samples = samples};
    g_auto(Engine) quantised = switched;

    TRY(qdq_write_switched(network, &both_ways, err));
    TRY(engine_compile(&switched, "compiling each layer both ways", both_ways, NULL, err));
    TRY(sensitivity_measure(&switched, network, err));
    TRY(require_layers(request, network, err));

    TRY(qdq_write(network, &file, err));
    TRY(engine_compile(&quantised, "compiling the quantised model", file, NULL, err));
    if (quantised.integer_flops == 0)
        return error_set(err, "%s: nothing was quantised: no layer of the result would run in int8",
                         request->model);
    TRY(sensitivity_agreement(&switched, &quantised, &report->agreement, err));

    report->int8_share = quantised.integer_flops / quantised.contraction_flops;
    report->bytes_before = network->file.bytes + external_bytes(network->file.external);
    report->bytes_after = g_bytes_get_size(file);
    TRY(check_request_paths(request, err)); /* a file may have appeared meanwhile */
    return file_write(request->output, g_bytes_get_data(file, NULL), report->bytes_after, err);
}

tn_status quantize_model(Arena *arena, const QuantizeRequest *request, QuantizeReport *report, Error *err) {
    const QuantizeConfig *config = request->config;
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    g_auto(Network) network = {0};
    ModelInfo info;
    CalibrationSet samples;
    TRY(check_request_paths(request, err));
    TRY(model_info_read(arena, request->model, request->bindings, &info, err));
    TRY(samples_choose(arena, config, &info, notes, &samples, err));
    /* Nothing below need check what the importer has. */
    TRY(samples_bind(request->model, request->bindings, &samples, err));

    TRY(network_open(arena, request->model, config, &network, err));
    TRY(require_layers(request, &network, err));
    TRY(opset_prepare(&network, request->model, &samples.bindings, err));
    TRY(calibration_run(request, &samples, &network, err));
    TRY(require_layers(request, &network, err));

    *report = (QuantizeReport){.used_samples = samples.used.count, .held_samples = samples.held_back.count};
    TRY(write_and_judge(request, &samples, &network, report, err));
    report_layers(arena, &network, report);

    for (const char **note = config->notes; *note; note++)
        g_ptr_array_add(notes, (char *)*note);
    if (network.file.opset < PER_CHANNEL_OPSET)
        g_ptr_array_add(
            notes, arena_printf(arena, "the opset was raised from %d to %d, for a scale for each channel",
                                network.file.opset, PER_CHANNEL_OPSET));
    if (config->error_budget > 0 && report->agreement.error > config->error_budget)
        g_ptr_array_add(
            notes, "the error is within the budget on calibration samples, and above it on held-back ones");

    report->note_count = (int)notes->len;
    report->notes = ARENA_NEW(arena, const char *, notes->len);
    for (guint n = 0; n < notes->len; n++)
        report->notes[n] = notes->pdata[n];
    return TN_OK;
}
