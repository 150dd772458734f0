/* A branch, or the body of a loop, is a graph of its own. It inherits the symbols of the graph around it, and
 * what it learns of them holds only inside it: its conditions are checked each time that it is entered. It
 * may replace an inherited symbol by one with a narrower range, which then gets its value on entry. */
#pragma once

#include "graph/graph.h"

/* Builds the nodes of a body that is empty. It is called again for as long as that shows more of the sizes.
 */
typedef tn_status BodyWalk(void *context, Graph *body, Error *err);

/* A new body inside `outer`. `symbols` are inherited too. */
Graph *body_new(Graph *outer, const Size symbols[], int count);
MUST_USE tn_status body_build(Graph *body, BodyWalk *walk, void *context, Error *err);

/* A node of `graph` with the values of `node`, which belongs to it or to a graph around it. */
Node *graph_capture(Graph *graph, Node *node);

/* Makes the node a result of the body. Returns its index among the outputs. */
int body_add_result(Graph *body, Node *node);

/* A size of the body in the symbols that it has inherited; invalid if it has others. */
Size body_export_size(const Graph *body, Size size);

/* By id, whether the body's results or operations need a node. The caller frees it. */
bool *body_find_needed(const Graph *body);

/* Makes an operand of the outer graph's last operation for each captured node that is needed. */
void body_pass_captures(Graph *body);
