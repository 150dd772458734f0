/* The learned cost model, shared by all tasks of a job. One thread uses it at a time. */
#pragma once

#include "base/arena.h"
#include "costmodel/rates.h"

typedef struct CostModel CostModel;
typedef struct Features Features; /* costmodel/feature_vector.h */

CostModel *cost_model_new(void);
void cost_model_free(CostModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CostModel, cost_model_free)

/* Call between batches. Trains again only if enough results have arrived since the last time. */
MUST_USE tn_status cost_model_update(CostModel *model, Error *err);

/* Each task takes a group: its results are compared only with each other. */
int cost_model_add_group(CostModel *model);

/* The model keeps an even sample of its results, so neither memory nor training grows with a long job. */
void cost_model_add(CostModel *model, int group, const Features *features, double latency_ms);

/* Those that the results so far show; a typical core's until the first training. */
Rates cost_model_rates(const CostModel *model);

/* The estimate at the rates that the results so far show, corrected by the pretrained trees but not by the
 * job's own. */
double cost_model_estimate(const CostModel *model, const Features *features);

/* Until the first training, the predictions are the estimates. */
MUST_USE tn_status cost_model_predict(const CostModel *model, int group, const Features *const candidates[],
                                      int count, double latencies_ms[], Error *err);
