/* Which of a graph's nodes some tensors need, and an order in which to build them. */
#pragma once

#include "onnx/format/file.h"

/* Of graphs in graphs, and of calls in functions. Exporters reach three and a dozen. */
enum { MAX_BRANCH_DEPTH = 16, MAX_CALL_DEPTH = 64 };

/* The graphs inside attributes, each unpacked once. */
typedef struct Branches Branches;
Branches *branches_new(void);
void branches_free(Branches *branches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Branches, branches_free)

/* Null if the attribute holds no graph, or a damaged one, or one that is nested too deep. Its node must have
 * been through node_order. */
const Onnx__Graph *branches_find(Branches *branches, const Onnx__Attribute *attribute);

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

/* Appends the names that a node reads: its inputs, and what its graphs take from around them. */
void node_reads(Branches *branches, const Onnx__Node *node, GPtrArray *names);
