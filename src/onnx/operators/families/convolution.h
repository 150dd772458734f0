/* What the kinds of convolution share. */
#pragma once

#include "onnx/operators/op.h"

typedef struct {
    int64_t count, inputs, outputs; /* groups, and the channels of each */
} Groups;

/* Checks `group` against the channels of the data and of the weights. */
MUST_USE tn_status convolution_groups(Op *op, const Node *w, bool is_transposed, Groups *groups);
/* The input channel that output channel `axis 1` reads as channel `within` of its group. */
const TeExpr *convolution_channel(Op *op, const Groups *groups, const TeExpr *within);
/* Adds the bias, if that input is given. */
MUST_USE tn_status convolution_add_bias(Op *op, int input, Node **sum);
