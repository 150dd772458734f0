/* What other families need of the normalisations. */
#pragma once

#include "onnx/operator.h"

/* Over a set of axes. */
Node *normalization_log_softmax(Op *op, Node *x, uint32_t axes);
/* The exponentials of values from which their maximum has been taken. */
Node *normalization_softmax_terms(Op *op, const Node *shifted);
