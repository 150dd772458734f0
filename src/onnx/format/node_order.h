/* Which of a graph's nodes some tensors need, and an order in which to build them. */
#pragma once

#include "onnx/format/file.h"

typedef struct {
    GPtrArray *nodes;   /* of Onnx__Node, each after those that it reads, and otherwise in the file's order */
    GHashTable *needed; /* the names that are wanted or read, borrowed */
    GHashTable *producers; /* a name to the place in the graph's array of the node that gives it */
} NodeOrder;

/* `wanted` ends with a null. Fails on a cycle. `order` needs node_order_clear even then. */
MUST_USE tn_status node_order(Branches *branches, const Onnx__Graph *graph, char *const wanted[],
                              NodeOrder *order, Error *err);
void node_order_clear(NodeOrder *order);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(NodeOrder, node_order_clear)
