/* The graphs inside attributes, each unpacked once. */
#pragma once

#include "model.pb-c.h"

#include <glib.h>

/* Of graphs in graphs. Exporters reach three. */
enum { MAX_BRANCH_DEPTH = 16 };

typedef struct Branches Branches;
Branches *branches_new(void);
void branches_free(Branches *branches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Branches, branches_free)

/* Null if the attribute holds no graph, or a damaged one, or one that is nested too deep. Its node must have
 * been through node_order. */
const Onnx__Graph *branches_find(Branches *branches, const Onnx__Attribute *attribute);

/* Appends the names that a node reads: its inputs, and what its graphs take from around them. */
void node_reads(Branches *branches, const Onnx__Node *node, GPtrArray *names);
