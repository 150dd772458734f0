/* Shape arithmetic. A small tensor that follows from constants and open sizes is folded into a closed
 * expression for each element: one with no axis and no load. Operators read sizes from those. Such a tensor
 * is also a stage that reads nothing, for when its values are needed at run time. */
#pragma once

#include "graph/graph.h"

/* A node with these elements, which may all be literals. Its shape is fixed, and small. */
Node *shape_values_new(Graph *graph, DType type, const SymShape *shape, const TeExpr *const elements[]);
/* The same of a new stage. Null if it is too large, or reads anything but constants and such nodes. */
Node *shape_values_fold(Graph *graph, const Node *stage);

/* Whether the node is a constant, or has closed elements. */
bool shape_values_are_known(const Node *node);
const TeExpr *shape_values_element(Graph *graph, const Node *node, int64_t index);

/* Replaces each load of a closed element by that element. */
const TeExpr *shape_values_inline(Graph *graph, const TeExpr *body);
