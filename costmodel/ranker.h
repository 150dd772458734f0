/* Boosted trees that put each task's candidates in order. Private to this folder. */
#pragma once

#include "costmodel/examples.h"

typedef struct Ranker Ranker;

typedef struct {
    int trees, depth;
    double step, least_leaf_weight;
} Training;

/* Learns `residuals`, one for each example, up to a constant for each group. */
MUST_USE tn_status ranker_train(const Examples *examples, const double residuals[], const Training *training,
                                Ranker **ranker, Error *err);
void ranker_free(Ranker *ranker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ranker, ranker_free)

/* The residuals to expect. A group that it did not learn from has no constant. */
MUST_USE tn_status ranker_predict(const Ranker *ranker, int group, const Features *const candidates[],
                                  int count, double residuals[], Error *err);

/* Each tree as XGBoost writes it in JSON. They are borrowed until the ranker's next use. */
MUST_USE tn_status ranker_dump(const Ranker *ranker, const char ***trees, int *count, Error *err);
