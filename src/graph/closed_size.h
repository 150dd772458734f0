/* The Size that a closed expression is. A closed expression has no axis and no load. */
#pragma once

#include "graph/graph.h"

/* Of an integer, or of a bool as 0 or 1. Invalid if no size has exactly its value. Arithmetic in i32 or f32
 * is exact only up to some magnitude, which the graph then requires of its sizes. */
Size closed_size(Graph *graph, const TeExpr *expr);

/* An integer as a size, or a bool as a literal, where that is possible. Otherwise `expr`. */
const TeExpr *closed_simplify(Graph *graph, const TeExpr *expr);
