/* The parts of a softmax that other operators use. */
#pragma once

#include "onnx/operators/operator.h"

/* Over a set of axes. */
Node *softmax_logarithm(Op *op, Node *x, uint32_t axes);
/* The exponentials of values from which their maximum has been taken. */
Node *softmax_exponentials(Op *op, const Node *shifted);
