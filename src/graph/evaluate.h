/* Runs a model in the evaluator, with no generated code. */
#pragma once

#include "graph/model.h"

/* Sees each buffer once it is written. A temporary's values last only for the call, and later calls read what
 * the visitor leaves of them. */
typedef void BufferVisitor(void *context, const Call *call, const Buffer *buffer, void *values);

/* Runs the first variant of a plain model, in which no buffer is a part and no size is open (see model_at in
 * open_sizes.h). Fails on an index that is out of range, or a constant that has no values. */
MUST_USE tn_status model_evaluate(const Model *model, void *const inputs[], BufferVisitor *visit,
                                  void *context, Error *err);
