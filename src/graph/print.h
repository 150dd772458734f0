/* A graph as text, for `tuned tasks --graph PASS`. */
#pragma once

#include "graph/graph.h"

/* One line for each node, in nearly the syntax of a .te file. Node N is named nN. The caller frees the text.
 */
char *graph_print(const Graph *graph);
