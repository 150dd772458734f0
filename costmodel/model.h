/* The learned cost model, shared by all tasks of a job. One thread uses it at a time. */
#pragma once

#include "base/arena.h"

typedef struct CostModel CostModel;

CostModel *cost_model_new(void);
void cost_model_free(CostModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CostModel, cost_model_free)

/* Call between batches. Trains again if enough results have arrived since the last time, else returns at
 * once. */
MUST_USE tn_status cost_model_update(CostModel *model, Error *err);
