/* What other families need of the normalisations. */
#pragma once

#include "onnx/operator.h"

/* Over a set of axes. */
Node *normalization_log_softmax(Op *op, Node *x, uint32_t axes);
