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

/* Any element of a node with a fixed shape, as an expression without axes. It looks through small stages, so
 * what is known of a shape stays known though another of its elements comes from data. */
const TeExpr *shape_values_trace(Graph *graph, const Node *node, int64_t index);
/* The position of the element that the expression loads, or -1 if it is anything else. */
int64_t shape_values_position(const Graph *graph, const TeExpr *expr);

/* Replaces each load of a closed element by that element. */
const TeExpr *shape_values_inline(Graph *graph, const TeExpr *body);
