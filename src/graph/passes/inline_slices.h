/* When a reader can load a slice's elements from where the slice takes them. */
#pragma once

#include "graph/graph.h"

/* Whether each index of a load is a sum of multiples of axes and of sizes. */
bool slices_can_redirect(const TeExpr *load);

/* For matching the two sides of a reshape: whether a product of dimensions needs more of them to cover one on
 * the other side. */
bool slices_falls_short(Size product, Size wanted);

/* Whether a reshape only splits dimensions, with only the outermost part of each open, so that its source's
 * indices are affine in its own. */
bool slices_only_splits(const Node *reshape);
