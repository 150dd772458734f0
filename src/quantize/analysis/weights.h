/* A layer's weights, one output channel at a time. */
#pragma once

#include "quantize/network/network.h"

/* The weights of one output channel: `taps` of them for each of `count` input channels, from `first` on. */
typedef struct {
    int64_t first, count, taps;
    int64_t start, stride; /* weight N of them is element start + N * stride */
} WeightFilter;

int64_t weights_filter_count(const QuantLayer *layer);
WeightFilter weights_filter(const QuantLayer *layer, int64_t output);

/* Sets the layer's integers and scales, from weights that are divided by its input's factors. A convolution's
 * bias makes up for what rounding adds to an average input. */
void weights_quantise(const Network *network, QuantLayer *layer);
