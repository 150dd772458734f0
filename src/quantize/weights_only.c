/* The steps: find the layers; quantise each matrix; write the model; and, given samples, compile both models
 * and compare them. */
#include "quantize/quantize.h"

#include "apply/apply.h"
#include "base/integer.h"
#include "quantize/analysis/sensitivity.h"
#include "quantize/blocks/rewrite.h"
#include "quantize/refusals.h"

#include <math.h>

typedef struct {
    bool is_finite; /* or else the rest is not set */
    SquareSums sums;
    size_t codes_offset, scales_offset; /* in the output's data */
} WeightsOutcome;

static tn_status check_interrupt(const QuantizeRequest *request, Error *err) {
    return apply_check_interrupt(&(ApplyRequest){.interrupt = request->interrupt}, err);
}

static tn_status require_layers(const QuantizeRequest *request, const BlockLayers *found, Error *err) {
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint l = 0; l < found->layers->len; l++) {
        const BlockLayer *layer = &g_array_index(found->layers, BlockLayer, l);
        if (!layer->reason)
            return TN_OK;
        list_reason(list, l, found->layers->len, layer->name, layer->reason);
    }

    if (found->quantised_operator) {
        error_format(err, "%s: it is quantised already: it has a %s, and no float layer is left to quantise",
                     request->model, found->quantised_operator);
        return error_hint(err, "tune it as it is, or quantise the float model");
    }
    return refuse_nothing_quantised(request, list,
                                    "MatMul, Gemm or Gather with stored weights outside functions", err);
}

static tn_status quantise_weights(const SharedWeights *weights, ModelOutput *output, WeightsOutcome *outcome,
                                  Error *err) {
    int block_size = output->request->config->blocks.block_size;
    int64_t row_blocks = ceil_div(weights->values.columns, block_size),
            blocks = weights->values.rows * row_blocks;
    size_t code_bytes = (size_t)(blocks * block_size * weights->bits / 8);
    g_autofree uint8_t *codes = g_malloc(code_bytes);
    g_autofree float *scales = g_new(float, blocks);

    StripFormat format = {weights->bits, block_size, row_blocks, weights->scale_type == DTYPE_F16,
                          weights->importance};
    outcome->is_finite =
        matrix_quantise(&weights->values, &format, output->request->threads, codes, scales, &outcome->sums);
    if (!outcome->is_finite)
        return TN_OK;

    for (int64_t b = 0; format.needs_half_scales && b < blocks; b++)
        dtype_store(DTYPE_F16, scales, b, (Scalar){.real = scales[b]}); /* in place, behind what is read */
    TRY(output_append(output, codes, code_bytes, &outcome->codes_offset, err));
    return output_append(output, scales, (size_t)(blocks * dtype_info(weights->scale_type)->bytes),
                         &outcome->scales_offset, err);
}

static tn_status quantise_all(BlockLayers *found, ModelOutput *output, WeightsOutcome outcomes[],
                              Error *err) {
    const QuantizeRequest *request = output->request;
    int count = (int)found->weights->len;
    for (int w = 0; w < count; w++) {
        TRY(quantise_weights(&g_array_index(found->weights, SharedWeights, w), output, &outcomes[w], err));
        TRY(check_interrupt(request, err));
        request->progress("quantising", w + 1, count);
    }

    for (guint l = 0; l < found->layers->len; l++) {
        BlockLayer *layer = &g_array_index(found->layers, BlockLayer, l);
        if (!layer->reason && !outcomes[layer->weights].is_finite)
            layer->reason = "its weights are not all finite";
    }
    return require_layers(request, found, err);
}

static tn_status write_model(const SourceModel *source, const BlockLayers *found,
                             const WeightsOutcome outcomes[], ModelOutput *output, Error *err) {
    uint8_t *data;
    TRY(output_map(output, &data, err));
    PackedWeights *packed = ARENA_NEW(source->arena, PackedWeights, found->weights->len);
    for (guint w = 0; w < found->weights->len; w++)
        packed[w] = (PackedWeights){data + outcomes[w].codes_offset, data + outcomes[w].scales_offset};

    g_auto(LooseModel) model = {0};
    TRY(rewrite_model(source->arena, source, found, packed, &output->request->config->blocks, &model, err));
    return output_write(output, &model, err);
}

static tn_status choose_samples(Arena *arena, const QuantizeRequest *request, GPtrArray *notes,
                                CalibrationSet *samples, Error *err) {
    ModelInfo info;
    TRY(model_info_read(arena, request->model, request->bindings, &info, err));
    TRY(samples_choose(arena, request->config, &info, notes, samples, err));
    if (samples_bind(request->model, request->bindings, samples, err) == TN_OK)
        return TN_OK;
    return error_context(err, "to compare on the samples in \"path\", tuned must compile the model");
}

static tn_status compare(const ModelOutput *output, const CalibrationSet *samples, Agreement *agreement,
                         Error *err) {
    QuantizeRequest of_draft = *output->request;
    of_draft.model = output->draft_path;
    g_auto(Engine) original = {.request = output->request, .samples = samples};
    g_auto(Engine) quantised = {.request = &of_draft, .samples = samples};
    TRY(engine_compile(&quantised, "compiling the quantised model", NULL, NULL, err));
    TRY(engine_compile(&original, "compiling the float model", NULL, NULL, err));
    return sensitivity_agreement(&original, &quantised, agreement, err);
}

static WeightError relative_errors(const SquareSums *sums) {
    if (sums->weights == 0)
        return (WeightError){0, 0};
    return (WeightError){sqrt(sums->errors / sums->weights), sqrt(sums->plain_errors / sums->weights)};
}

static void report_layers(Arena *arena, const BlockLayers *found, const WeightsOutcome outcomes[],
                          WeightsReport *report) {
    const char **first_readers = ARENA_NEW(arena, const char *, found->weights->len);
    SquareSums total = {0};
    report->layer_count = (int)found->layers->len;
    report->layers = ARENA_NEW(arena, WeightsLayerReport, report->layer_count);
    for (int l = 0; l < report->layer_count; l++) {
        const BlockLayer *layer = &g_array_index(found->layers, BlockLayer, l);
        WeightsLayerReport *row = &report->layers[l];
        *row = (WeightsLayerReport){arena_printf(arena, "%s", layer->name),
                                    arena_printf(arena, "%s", layer->node->op_type), layer->reason,
                                    .error = {NAN, NAN}};
        if (layer->reason)
            continue;

        row->bits = g_array_index(found->weights, SharedWeights, layer->weights).bits;
        row->error = relative_errors(&outcomes[layer->weights].sums);
        if ((row->tied_to = first_readers[layer->weights]))
            continue;
        first_readers[layer->weights] = row->name;
        square_sums_add(&total, &outcomes[layer->weights].sums);
    }
    report->error = relative_errors(&total);
}

static void add_notes(Arena *arena, const SourceModel *source, const BlockLayers *found,
                      const QuantizeConfig *config, GPtrArray *notes) {
    for (const char **note = config->notes; *note; note++)
        g_ptr_array_add(notes, (char *)*note);
    if (found->quantised_operator)
        g_ptr_array_add(notes,
                        arena_printf(arena, "the model has a %s: what was quantised already is unchanged",
                                     found->quantised_operator));
    if (source->file.proto->n_functions)
        g_ptr_array_add(notes,
                        "layers inside the model's functions stay in float; onnx.inliner takes them out");
    g_ptr_array_add(notes, NULL);
}

tn_status quantize_weights(Arena *arena, const QuantizeRequest *request, WeightsReport *report, Error *err) {
    g_autoptr(Arena) scratch = arena_new();
    g_autoptr(GPtrArray) notes = g_ptr_array_new();
    g_auto(SourceModel) source = {0};
    g_auto(BlockLayers) found = {0};
    g_auto(ModelOutput) output = {0};
    CalibrationSet samples = {0};
    TRY(check_request_paths(request, err));
    TRY(source_open(scratch, request->model, &source, err));
    TRY(output_open(scratch, request, &source.file, &output, err));
    if (block_layers_find(&source, request->config, &found, err) != TN_OK)
        return error_context(err, "%s", request->model);
    TRY(require_layers(request, &found, err));
    if (request->config->path)
        TRY(choose_samples(arena, request, notes, &samples, err));

    WeightsOutcome *outcomes = ARENA_NEW(scratch, WeightsOutcome, found.weights->len);
    TRY(quantise_all(&found, &output, outcomes, err));
    TRY(write_model(&source, &found, outcomes, &output, err));
    *report = (WeightsReport){.sample_count = samples.held_back.count,
                              .bytes_before = source.file.bytes + external_bytes(source.file.external),
                              .bytes_after = output.bytes,
                              .agreement = {NAN, NAN}};
    if (request->config->path)
        TRY(compare(&output, &samples, &report->agreement, err));

    report_layers(arena, &found, outcomes, report);
    add_notes(arena, &source, &found, request->config, notes);
    report->notes = (const char **)arena_copy(arena, (void *)notes->pdata, notes->len * sizeof(char *));
    report->data_path = output.has_external_data ? arena_printf(arena, "%s", output.data_path) : NULL;
    TRY(check_interrupt(request, err));
    return output_deliver(&output, err);
}
