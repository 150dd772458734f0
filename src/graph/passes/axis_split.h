/* Divides one dimension of a stage into two, such as the heads of attention into groups and their members. */
#pragma once

#include "graph/graph.h"

typedef struct {
    int axis;
    Size outer, inner;
} AxisSplit;

/* Whether the shape has a dimension there of that length, and room for one more. */
bool axis_split_fits(AxisSplit split, const SymShape *shape);
SymShape axis_split_shape(AxisSplit split, const SymShape *shape);

/* The same stage with two axes for that one. What it reads along the axis, it reads through a reshape. Null
 * if the result cannot be verified. */
Node *axis_split_stage(Graph *graph, const Node *node, AxisSplit split);
