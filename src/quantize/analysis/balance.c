/* One scale serves all channels of a tensor, so a channel of large values leaves few integer steps for the
 * others. Multiplying a small channel by a factor, and dividing the weights that read it, moves some of that
 * error to the weights. The factors are chosen by the noise that both roundings would add to the layers'
 * results. They cost nothing at run time, where they are folded into the previous layer's scale. */
#include "quantize/analysis/balance.h"

#include "quantize/analysis/weights.h"

#include <math.h>

/* A channel that calibration hardly saw may be larger later, so none is raised by more than this. */
#define LARGEST_FACTOR 64.0
/* One channel's maximum predicts unseen data worse than a whole tensor's does, so a raised channel stays this
 * many times below the tensor's maximum. */
#define HEADROOM 2.0
/* Factors keep other runtimes from fusing the previous layer, so they are used only if they cut the noise to
 * this share or less. */
#define WORTHY_NOISE 0.5

static double magnitude_of(const Moments *channel) {
    return fmax(channel->max, -channel->min);
}

static void set_range(Activation *activation, const float factors[]) {
    activation->min = activation->max = 0;
    for (int64_t c = 0; c < activation->channel_count; c++) {
        activation->min = fmin(activation->min, activation->channels[c].min * factors[c]);
        activation->max = fmax(activation->max, activation->channels[c].max * factors[c]);
    }
}

/* The noise's share of the power of one output channel, times 12. */
static double filter_noise(const QuantizeConfig *config, const QuantLayer *layer, int64_t output,
                           const float factors[]) {
    const Activation *input = layer->input;
    const float *weights = layer->weights.data;
    WeightFilter filter = weights_filter(layer, output);
    double signal = 0, weight_power = 0, data_power = 0, largest = 0;
    for (int64_t c = filter.first, at = filter.start; c < filter.first + filter.count; c++) {
        double power = input->channels[c].squares / input->count, squares = 0, factor = factors[c];
        for (int64_t tap = 0; tap < filter.taps; tap++, at += filter.stride) {
            squares += (double)weights[at] * weights[at];
            largest = MAX(largest, fabsf(weights[at]) / factor);
        }
        signal += squares * power;
        weight_power += power > 0 ? squares / (factor * factor) : 0;
        data_power += (double)filter.taps * power * factor * factor;
    }
    double noise = weight_power * pow((input->max - input->min) / config->data_steps, 2) +
                   data_power * pow(largest / config->largest_weight, 2);
    return signal > 0 ? noise / (signal + noise / 12) : 0;
}

static double noise_with(const Network *network, Activation *activation, const float factors[]) {
    double noise = 0;
    set_range(activation, factors);
    for (guint l = 0; l < network->layers->len; l++) {
        const QuantLayer *layer = network->layers->pdata[l];
        for (int64_t k = 0; layer->input == activation && k < weights_filter_count(layer); k++)
            noise += filter_noise(network->config, layer, k, factors) / (double)weights_filter_count(layer);
    }
    return noise;
}

/* A strength of 1 makes all small channels equally large. */
static float *factors_of(Arena *arena, const Activation *activation, double strength) {
    float *factors = ARENA_NEW(arena, float, activation->channel_count);
    double largest = 0;
    for (int64_t c = 0; c < activation->channel_count; c++)
        largest = fmax(largest, magnitude_of(&activation->channels[c]));
    for (int64_t c = 0; c < activation->channel_count; c++) {
        double size = magnitude_of(&activation->channels[c]);
        factors[c] =
            size > 0 ? (float)fmin(pow(fmax(largest / size / HEADROOM, 1), strength), LARGEST_FACTOR) : 1;
    }
    return factors;
}

void balance_channels(const Network *network, Activation *activation) {
    static const double STRENGTHS[] = {0.5, 0.75, 1};
    float *plain = factors_of(network->arena, activation, 0);
    double min = WORTHY_NOISE * noise_with(network, activation, plain);
    for (size_t s = 0; s < G_N_ELEMENTS(STRENGTHS); s++) {
        float *factors = factors_of(network->arena, activation, STRENGTHS[s]);
        double noise = noise_with(network, activation, factors);
        if (noise < min) {
            min = noise;
            activation->factors = factors;
        }
    }
    set_range(activation, activation->factors ? activation->factors : plain);
}
