/* When a reader can load a slice's elements from where the slice takes them. */
#pragma once

#include "graph/graph.h"

/* Whether each index of a load is a sum of multiples of axes and of numbers. */
bool slices_can_redirect(const TeExpr *load);

/* Whether a reshape only splits dimensions, so that its source's indices are affine in its own. */
bool slices_only_splits(const Node *reshape);
