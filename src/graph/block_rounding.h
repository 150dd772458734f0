/* Rounds the rows of a tensor to 8 bits, with a scale for each block: its largest magnitude over 127. */
#pragma once

#include "graph/graph.h"

/* `x` is f32, and its last dimension is fixed. The result holds the values after rounding, as a stage that
 * dequantises i8. A block that holds an infinity or a NaN becomes NaN. */
Node *graph_round_in_blocks(Graph *graph, Node *x, int64_t block);
