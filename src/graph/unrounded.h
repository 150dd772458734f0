/* f16 and bf16 values stay in f32 between operators. A node that rounds an operator's result remembers the
 * f32 node that it rounds, as its `unrounded`, and later arithmetic reads that. The rounded node is then
 * dead, unless it is an output. */
#pragma once

#include "graph/graph.h"

/* For a new stage of 16-bit floats that only moves values: the same stage on the unrounded ones. Null if
 * there are none. */
Node *unrounded_stage(Graph *graph, const Node *node);
