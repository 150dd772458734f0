/* Runs a model in the evaluator, with no generated code. */
#pragma once

#include "graph/model.h"

/* Sees a buffer after a call or a routine has written it, and an output in any case. A temporary's values
 * last only for the visit, and later calls read what the visitor leaves of them. */
typedef void BufferVisitor(void *context, const Buffer *buffer, const Shape *shape, void *values);

/* Runs the first variant, with the seed 0. `symbols` has a value for each open size of the inputs, at which
 * the model works. Fails where a run would, and on a constant that has no values. */
MUST_USE tn_status model_evaluate(const Model *model, const int64_t symbols[], void *const inputs[],
                                  BufferVisitor *visit, void *context, Error *err);
