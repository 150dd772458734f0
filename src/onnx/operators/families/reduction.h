/* What other families need of the reductions. */
#pragma once

#include "onnx/operators/operator.h"

/* The i64 position along `axis` of the greatest value (TE_MAX) or the least (TE_MIN), or of a NaN if there is
 * one. The axis is not empty, and gets length 1. */
Node *reduction_position(Op *op, Node *x, TeOp extreme, int axis, bool takes_last);
