#include "quantize/weights.h"

#include <math.h>

int64_t weights_filter_count(const Layer *layer) {
    return layer->weights.shape.dims[layer->output_axis];
}

Filter weights_filter(const Layer *layer, int64_t output) {
    int64_t outputs = weights_filter_count(layer), size = shape_elements(&layer->weights.shape) / outputs;
    int64_t count = layer->weights.shape.dims[!layer->output_axis];
    Filter filter = {output / (outputs / layer->groups) * count, count, size / count, output * size, 1};
    return layer->output_axis == 0 ? filter : (Filter){0, count, 1, output, outputs};
}

/* Returns how much rounding adds to the channel's result, on average. */
static double quantise_filter(Layer *layer, int64_t output) {
    const Activation *input = layer->input;
    const float *weights = layer->weights.data;
    Filter filter = weights_filter(layer, output);
    double largest = 0, drift = 0;
    for (int pass = 0; pass < 2; pass++) {
        float scale = (float)(largest / LARGEST_WEIGHT);
        scale = layer->scales[output] = isnormal(scale) ? scale : 1;
        for (int64_t c = filter.first, at = filter.start; c < filter.first + filter.count; c++) {
            double factor = input->factors ? input->factors[c] : 1;
            double mean = factor * input->channels[c].sum / input->count;
            for (int64_t tap = 0; tap < filter.taps; tap++, at += filter.stride) {
                double weight = weights[at] / factor;
                largest = MAX(largest, fabs(weight));
                if (pass == 0)
                    continue;
                layer->integers[at] = (int8_t)lrint(weight / scale);
                drift += (layer->integers[at] * (double)scale - weight) * mean;
            }
        }
    }
    return drift;
}

void weights_quantise(Arena *arena, Layer *layer) {
    int64_t count = weights_filter_count(layer);
    float *bias = ARENA_NEW(arena, float, count);
    layer->integers = ARENA_NEW(arena, int8_t, shape_elements(&layer->weights.shape));
    layer->scales = ARENA_NEW(arena, float, count);
    for (int64_t output = 0; output < count; output++)
        bias[output] = (float)((layer->bias ? layer->bias[output] : 0) - quantise_filter(layer, output));
    layer->bias = node_is(layer->node, "Conv") ? bias : NULL;
}
