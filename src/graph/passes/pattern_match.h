/* Finding fusion patterns in a graph. */
#pragma once

#include "graph/graph.h"

/* Keeps a task well inside TE_MAX_TENSORS, and its search space and code small. */
enum { MAX_GROUP_TENSORS = 96 };

/* An upper bound on the tensors that a stage adds to a task. An in-place concatenation counts as too large
 * for any task, so it stays a group by itself. That group comes after those of its pieces and before those of
 * its readers, and makes no call. */
static inline int node_tensors(const Node *node) {
    return node->is_in_place_concat ? MAX_GROUP_TENSORS + 1 : 1 + node->load_count;
}

/* Sets the `match` of nodes, by all patterns but the leftover ones. */
void match_patterns(Graph *graph);
/* Reorders the graph so that the nodes of each match are adjacent. Drops a match for which that is
 * impossible. */
void match_sort_graph(Graph *graph);

/* After fusion: matches the leftover patterns against whole groups. */
void match_leftovers(Graph *graph);
