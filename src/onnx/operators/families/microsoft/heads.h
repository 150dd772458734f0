/* The steps that ONNX Runtime's kinds of attention share. */
#pragma once

#include "onnx/operators/op.h"

/* [batch, position, head * feature] as [batch, head, position, feature]. `attribute` counts the heads. */
MUST_USE tn_status heads_split(Op *op, Node *x, const char *attribute, Node **result);
/* The reverse. The heads may take several dimensions. */
Node *heads_join(Op *op, Node *x);
/* The products of queries and keys, times the attribute `scale`, or by default over the root of a head's
 * size. */
MUST_USE tn_status heads_scores(Op *op, Node *query, Node *key, Node **scores);
