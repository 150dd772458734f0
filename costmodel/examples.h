/* Measured candidates to learn from. Private to this folder. */
#pragma once

#include "costmodel/feature_vector.h"

typedef struct {
    Features features;
    double latency_ms;
    int group; /* its task; only latencies within a group can be compared */
} Example;

typedef struct {
    const Example *items;
    int count;
    const double *best_ms; /* by group */
    int group_count;
} Examples;

/* Results near their task's best weigh most. */
double example_weight(const Examples *examples, int index);

/* Moves the rates towards those that explain an even sample of the examples best. */
void examples_fit_rates(const Examples *examples, Rates *rates);

/* The logarithm of the measurement over what the rates and the pretrained model expect. */
double example_surprise(const Example *example, const Rates *rates);
