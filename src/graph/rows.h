/* Tensors that grow by appending rows. A loop copies only the rows that a trip adds, so branches and inner
 * loops must keep it visible that they append. These functions follow a node's `joined`, and so work while
 * importing. */
#pragma once

#include "graph/graph.h"

/* The rows of `first` and then those of `second`. */
Node *rows_join(Graph *graph, Node *first, Node *second);
/* The node that all was appended to, which may be `node` itself. */
Node *rows_base(Node *node);
/* What was appended to that. The node's rank is not 0. */
Node *rows_appended(Graph *graph, Node *node);
