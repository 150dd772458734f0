/* Finding fusion patterns in a graph. */
#pragma once

#include "graph/graph.h"

/* Sets the `match` of nodes, by all patterns but the leftover ones. */
void match_patterns(Graph *graph);
/* Reorders the graph so that the nodes of each match are adjacent. Drops a match for which that is
 * impossible. */
void match_sort_graph(Graph *graph);

/* After fusion: matches the leftover patterns against whole groups. */
void match_leftovers(Graph *graph);
