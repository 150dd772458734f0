/* Broadcasting that only a run can decide, of the sizes for which graph_may_stretch holds. */
#pragma once

#include "onnx/operators/op.h"

/* Replaces each node that has such a size by one with the length that it is broadcast to. */
MUST_USE tn_status stretch_nodes(Op *op, Node *nodes[], int count);
