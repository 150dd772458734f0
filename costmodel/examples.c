#include "costmodel/examples.h"

#include <math.h>

enum { MAX_FITTED = 600 /* enough to fit so few rates */ };
/* A hopeless candidate still teaches a little. */
#define MIN_WEIGHT 0.05

double example_weight(const Examples *examples, int index) {
    const Example *example = &examples->items[index];
    return MAX(pow(examples->best_ms[example->group] / example->latency_ms, 2), MIN_WEIGHT);
}

void examples_fit_rates(const Examples *examples, Rates *rates) {
    Timed timings[MAX_FITTED];
    int count = MIN(examples->count, MAX_FITTED);
    for (int i = 0; i < count; i++) {
        int index = (int)((int64_t)i * examples->count / count);
        const Features *features = &examples->items[index].features;
        timings[i] =
            (Timed){&features->demands, examples->items[index].latency_ms / exp(features->correction),
                    sqrt(example_weight(examples, index))};
    }
    rates_fit(rates, timings, count);
}

double example_residual(const Example *example, const Rates *rates) {
    return log(example->latency_ms / features_ms(&example->features, rates));
}
