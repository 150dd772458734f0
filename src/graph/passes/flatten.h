/* A flatten between a convolution and a dense layer, without a copy. */
#pragma once

#include "graph/graph.h"

/* The source of `reshape` lies in memory with its dimensions in `order`. If the reshape's only reader is a
 * dense layer that can take the elements as they lie, reorders that layer's weights to match. */
bool flatten_absorb(Graph *graph, const Node *reshape, const int order[]);
