/* Runs a model's calls through the evaluator. */
#pragma once

#include "graph/model.h"

/* Sets outputs[N] to the values of output N, in `arena`. In a model without controls, it also fails if a call
 * breaks a promise of model.h. */
MUST_USE tn_status interpret_model(Arena *arena, const Model *model, void *const inputs[], void *outputs[],
                                   Error *err);
