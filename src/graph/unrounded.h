/* f16 and bf16 values stay in f32 between operators. A node that rounds an operator's result remembers the
 * f32 node that it rounds, as its `unrounded`, and later arithmetic reads that. The rounded node is then
 * dead, unless it is an output. */
#pragma once

#include "graph/graph.h"

/* Takes a new stage that only moves 16-bit floats, and returns the same stage on their unrounded f32 values.
 * Null if its inputs have none. */
Node *unrounded_stage(Graph *graph, const Node *node);
