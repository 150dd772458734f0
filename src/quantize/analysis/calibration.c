/* The samples are run twice: for each channel's moments, and then, with the ranges and the channels' factors
 * known, for histograms or moving averages. */
#include "quantize/analysis/calibration.h"

#include "quantize/analysis/balance.h"
#include "quantize/analysis/clipping.h"
#include "quantize/analysis/engine.h"
#include "quantize/analysis/weights.h"

#include <math.h>

/* What is left of a batch's weight in the moving average after each later batch. It is MNN's. */
#define EMA_DECAY 0.99

/* Sees one run of values that belong to one channel. */
typedef void Observer(Activation *activation, int64_t channel, const float values[], int64_t count);

static void add_moments(Activation *activation, int64_t channel, const float values[], int64_t count) {
    Moments moments = activation->channels[channel];
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        moments = (Moments){MIN(moments.min, value), MAX(moments.max, value), moments.sum + value,
                            moments.squares + value * value};
    }
    activation->channels[channel] = moments;
    activation->count += channel == 0 ? (double)count : 0;
}

static void add_to_histogram(Activation *activation, int64_t channel, const float values[], int64_t count) {
    if (!activation->histogram)
        return;
    double bins_per_unit = HISTOGRAM_BINS / fmax(activation->max, -activation->min) *
                           (activation->factors ? activation->factors[channel] : 1);
    for (int64_t i = 0; i < count; i++)
        if (values[i] != 0)
            activation->histogram[(int)MIN(fabsf(values[i]) * bins_per_unit, HISTOGRAM_BINS - 1)]++;
}

static void add_to_batch(Activation *activation, int64_t channel, const float values[], int64_t count) {
    MovingRange *range = &activation->moving;
    double factor = activation->factors ? activation->factors[channel] : 1;
    for (int64_t i = 0; i < count; i++) {
        range->min = MIN(range->min, values[i] * factor);
        range->max = MAX(range->max, values[i] * factor);
    }
}

static void end_batch(MovingRange *range) {
    *range = (MovingRange){.min_sum = EMA_DECAY * range->min_sum + range->min,
                           .max_sum = EMA_DECAY * range->max_sum + range->max,
                           .weight = EMA_DECAY * range->weight + 1};
}

/* Samples that would not fill a last batch are spread over the others. */
static bool is_last_of_batch(const CalibrationSet *samples, int batch_size, int position) {
    int64_t count = samples->used.count;
    int64_t batches = CLAMP(count * samples->items_per_sample / batch_size, 1, count);
    return (position + 1) * batches / count > position * batches / count;
}

static bool is_finite(const Activation *activation) {
    for (int64_t c = 0; c < activation->channel_count; c++)
        if (!isfinite(activation->channels[c].squares))
            return false;
    return true;
}

static void observe(Arena *arena, Activation *activation, const Tensor *tensor, Observer *observer) {
    int axis = activation->axis < 0 ? tensor->shape.rank - 1 : activation->axis;
    int64_t strides[SHAPE_MAX_RANK], elements = shape_elements(&tensor->shape);
    shape_strides(&tensor->shape, strides);
    activation->rank = tensor->shape.rank;
    activation->channel_count = tensor->shape.dims[axis];
    if (!activation->channels)
        activation->channels = ARENA_NEW(arena, Moments, activation->channel_count);
    for (int64_t at = 0, run = 0; at < elements; at += strides[axis], run++)
        observer(activation, run % activation->channel_count, (const float *)tensor->data + at,
                 strides[axis]);
}

static tn_status run_pass(Engine *engine, Network *network, const char *step, Observer *observer,
                          Error *err) {
    const SampleList *used = &engine->samples->used;
    for (int s = 0; s < used->count; s++) {
        TRY(engine_feed(engine, &used->items[s], err));
        TRY(engine_run(engine, &used->items[s], err));
        const NamedTensors *outputs = library_outputs(engine->library);
        for (guint a = 0; a < network->activations->len; a++) {
            Activation *activation = network->activations->pdata[a];
            int output = 0;
            while (!g_str_equal(outputs->names[output], activation->name))
                output++;
            observe(network->arena, activation, &outputs->tensors[output], observer);
            if (!activation->not_finite_in && !is_finite(activation))
                activation->not_finite_in = used->items[s].paths[0];
            if (observer == add_to_batch && is_last_of_batch(engine->samples, network->config->batch_size, s))
                end_batch(&activation->moving);
        }
        engine->request->progress(step, s + 1, used->count);
    }
    return TN_OK;
}

static void find_ranges(Network *network) {
    for (guint a = 0; a < network->activations->len; a++) {
        Activation *activation = network->activations->pdata[a];
        if (activation->count > 0 && !activation->not_finite_in)
            balance_channels(network, activation);
        if (activation->max > activation->min)
            activation->histogram = ARENA_NEW(network->arena, double, HISTOGRAM_BINS);
    }

    for (guint l = 0; l < network->layers->len; l++) {
        QuantLayer *layer = network->layers->pdata[l];
        if (layer->reason)
            continue;
        if (layer->input->histogram)
            weights_quantise(network, layer);
        else if (layer->input->not_finite_in)
            layer->reason =
                arena_printf(network->arena, "its input was not finite for %s", layer->input->not_finite_in);
        else
            layer->reason = "its input was zero in every sample";
    }
}

static void choose_range(const QuantizeConfig *config, Activation *activation) {
    if (config->method == CLIP_EMA) {
        activation->low = activation->moving.min_sum / activation->moving.weight;
        activation->high = activation->moving.max_sum / activation->moving.weight;
        return;
    }
    double threshold = clipping_threshold(config, activation->histogram, activation->min, activation->max);
    activation->low = fmax(activation->min, -threshold);
    activation->high = fmin(activation->max, threshold);
}

tn_status calibration_run(const QuantizeRequest *request, const CalibrationSet *samples, Network *network,
                          Error *err) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint a = 0; a < network->activations->len; a++) {
        char *name = (char *)((const Activation *)network->activations->pdata[a])->name;
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, name);
    }
    for (char **output = network->outputs; *output; output++) /* so that every layer is checked */
        if (!g_ptr_array_find_with_equal_func(names, *output, g_str_equal, NULL))
            g_ptr_array_add(names, *output);
    g_ptr_array_add(names, NULL);

    g_auto(Engine) engine = {.request = request, .samples = samples};
    TRY(engine_compile(&engine, "compiling the float model", NULL, (char **)names->pdata, err));
    TRY(run_pass(&engine, network, "finding ranges", add_moments, err));

    find_ranges(network);
    if (request->config->method == CLIP_EMA)
        TRY(run_pass(&engine, network, "averaging ranges", add_to_batch, err));
    else if (request->config->method != CLIP_MIN_MAX)
        TRY(run_pass(&engine, network, "making histograms", add_to_histogram, err));

    for (guint a = 0; a < network->activations->len; a++) {
        Activation *activation = network->activations->pdata[a];
        if (activation->histogram)
            choose_range(request->config, activation);
    }
    return TN_OK;
}
