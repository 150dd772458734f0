/* What Attention and RotaryEmbedding share. */
#pragma once

#include "onnx/operators/op.h"

/* Reshapes [batch, position, head * feature] to [batch, position, head, feature]. `attribute` names the
 * attribute that gives the number of heads. */
MUST_USE tn_status attention_split_heads(Op *op, Node *x, const char *attribute, Node **result);
