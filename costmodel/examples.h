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

/* What the trees are trained on: log(measured time / time expected by the rates and the pretrained trees). */
double example_residual(const Example *example, const Rates *rates);
