#include "quantize/analysis/weights.h"

#include <math.h>

enum { MAX_ADMM_ROUNDS = 50 };
/* MNN's ADMM starts from a scale that is this much finer than the largest weight asks for. */
#define ADMM_FINER_START 1.25

/* The weights of one output channel, divided by the input's factors. */
typedef struct {
    double *values;
    int64_t count;
    int limit; /* of their integers' magnitude */
} Row;

typedef struct {
    double scale, squared_error;
} Fit;

int64_t weights_filter_count(const QuantLayer *layer) {
    return layer->weights.shape.dims[layer->output_axis];
}

WeightFilter weights_filter(const QuantLayer *layer, int64_t output) {
    int64_t outputs = weights_filter_count(layer), size = shape_elements(&layer->weights.shape) / outputs;
    int64_t count = layer->weights.shape.dims[!layer->output_axis];
    WeightFilter filter = {output / (outputs / layer->groups) * count, count, size / count, output * size, 1};
    return layer->output_axis == 0 ? filter : (WeightFilter){0, count, 1, output, outputs};
}

static double integer_of(const Row *row, int64_t w, double scale) {
    double integer = rint(row->values[w] / scale);
    return CLAMP(integer, -row->limit, row->limit);
}

/* Rounds the weights, takes the scale that fits those integers best, and repeats. No round adds error. */
static Fit alternate(const Row *row, double scale) {
    Fit fit = {scale, INFINITY};
    for (int round = 0; round < MAX_ADMM_ROUNDS; round++) {
        double products = 0, squares = 0, error = 0;
        for (int64_t w = 0; w < row->count; w++) {
            double integer = integer_of(row, w, scale), off = integer * scale - row->values[w];
            products += integer * row->values[w];
            squares += integer * integer;
            error += off * off;
        }
        if (!(error < fit.squared_error))
            break;
        fit = (Fit){scale, error};
        scale = products / squares;
    }
    return fit;
}

static float scale_of(const Row *row, WeightMethod method) {
    double largest = 0;
    for (int64_t w = 0; w < row->count; w++)
        largest = MAX(largest, fabs(row->values[w]));
    double scale = largest / row->limit;

    if (method == WEIGHTS_ADMM && largest > 0) {
        Fit whole = alternate(row, scale), clipped = alternate(row, scale / ADMM_FINER_START);
        scale = clipped.squared_error < whole.squared_error ? clipped.scale : whole.scale;
    }
    return isnormal((float)scale) ? (float)scale : 1;
}

/* Returns how much rounding adds to the channel's result, on average. */
static double quantise_filter(const QuantizeConfig *config, QuantLayer *layer, int64_t output) {
    const Activation *input = layer->input;
    const float *weights = layer->weights.data;
    WeightFilter filter = weights_filter(layer, output);
    int64_t count = filter.count * filter.taps;
    g_autofree double *values = g_new(double, count);
    Row row = {values, count, config->largest_weight};
    for (int64_t w = 0; w < row.count; w++)
        values[w] = (double)weights[filter.start + w * filter.stride] /
                    (input->factors ? input->factors[filter.first + w / filter.taps] : 1);

    double scale = layer->scales[output] = scale_of(&row, config->weight_method), drift = 0;
    for (int64_t w = 0; w < row.count; w++) {
        int64_t c = filter.first + w / filter.taps;
        double mean = (input->factors ? input->factors[c] : 1) * input->channels[c].sum / input->count;
        double integer = integer_of(&row, w, scale);
        layer->integers[filter.start + w * filter.stride] = (int8_t)integer;
        drift += (integer * scale - values[w]) * mean;
    }
    return drift;
}

void weights_quantise(const Network *network, QuantLayer *layer) {
    Arena *arena = network->arena;
    int64_t count = weights_filter_count(layer);
    float *bias = ARENA_NEW(arena, float, count);
    layer->integers = ARENA_NEW(arena, int8_t, shape_elements(&layer->weights.shape));
    layer->scales = ARENA_NEW(arena, float, count);
    for (int64_t output = 0; output < count; output++)
        bias[output] = (float)((layer->bias ? layer->bias[output] : 0) -
                               quantise_filter(network->config, layer, output));
    layer->bias = node_is(layer->node, "Conv") ? bias : NULL;
}
