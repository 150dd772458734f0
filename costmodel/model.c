/* Three layers, each of which corrects the one before: the estimate at this machine's rates, the pretrained
 * trees, and trees that are trained on this job's results. */
#include "costmodel/model.h"

#include "costmodel/ranker.h"

#include <math.h>

enum {
    MIN_NEW_EXAMPLES = 12,
    /* A model with more examples waits for more new ones, so training takes a steady share of time. */
    EXAMPLES_PER_NEW_ONE = 40,
    MAX_EXAMPLES = 6000,
};
static const Training TRAINING = {.trees = 80, .depth = 4, .step = 0.14, .least_leaf_weight = 1.5};

struct CostModel {
    GArray *examples, *best_ms; /* the second by group */
    GRand *random;
    int results, new_examples;
    Rates rates;
    Ranker *ranker; /* null until trained */
};

CostModel *cost_model_new(void) {
    CostModel *model = g_new0(CostModel, 1);
    model->examples = g_array_new(false, false, sizeof(Example));
    model->best_ms = g_array_new(false, false, sizeof(double));
    model->random = g_rand_new_with_seed(1);
    return model;
}

void cost_model_free(CostModel *model) {
    if (!model)
        return;
    ranker_free(model->ranker);
    g_array_unref(model->examples);
    g_array_unref(model->best_ms);
    g_rand_free(model->random);
    g_free(model);
}

int cost_model_add_group(CostModel *model) {
    double none = INFINITY;
    g_array_append_val(model->best_ms, none);
    return (int)model->best_ms->len - 1;
}

void cost_model_add(CostModel *model, int group, const Features *features, double latency_ms) {
    Example example = {*features, latency_ms, group};
    double *best_ms = &g_array_index(model->best_ms, double, group);
    *best_ms = fmin(*best_ms, latency_ms);
    int place = g_rand_int_range(model->random, 0, ++model->results);
    if (model->examples->len < MAX_EXAMPLES)
        g_array_append_val(model->examples, example);
    else if (place < MAX_EXAMPLES)
        g_array_index(model->examples, Example, place) = example;
    else
        return;
    model->new_examples++;
}

Rates cost_model_rates(const CostModel *model) {
    return model->rates;
}

double cost_model_estimate(const CostModel *model, const Features *features) {
    return features_ms(features, &model->rates);
}

tn_status cost_model_update(CostModel *model, Error *err) {
    int count = (int)model->examples->len;
    if (model->new_examples < MAX(MIN_NEW_EXAMPLES, count / EXAMPLES_PER_NEW_ONE))
        return TN_OK;
    model->new_examples = 0;
    Examples examples = {&g_array_index(model->examples, Example, 0), count,
                         &g_array_index(model->best_ms, double, 0), (int)model->best_ms->len};
    examples_fit_rates(&examples, &model->rates);
    g_autofree double *residuals = g_new(double, count);
    for (int i = 0; i < count; i++)
        residuals[i] = example_residual(&examples.items[i], &model->rates);
    g_clear_pointer(&model->ranker, ranker_free);
    return ranker_train(&examples, residuals, &TRAINING, &model->ranker, err);
}

tn_status cost_model_predict(const CostModel *model, int group, const Features *const candidates[], int count,
                             double latencies_ms[], Error *err) {
    if (model->ranker && count > 0)
        TRY(ranker_predict(model->ranker, group, candidates, count, latencies_ms, err));
    for (int i = 0; i < count; i++)
        latencies_ms[i] =
            cost_model_estimate(model, candidates[i]) * (model->ranker ? exp(latencies_ms[i]) : 1);
    return TN_OK;
}
