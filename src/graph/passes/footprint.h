/* What stages take up of a task's limits, so that no pass makes a task that is too large. */
#pragma once

#include "graph/graph.h"
#include "te/symbols.h"

/* Keeps a task well inside TE_MAX_TENSORS, and its search space and code small. */
enum { MAX_GROUP_TENSORS = 96 };

/* All zeros is that of no stage. */
typedef struct {
    int tensors; /* an upper bound */
    TeSymbols symbols;
} Footprint;

/* An in-place concatenation counts as too large for any task, so it stays a group by itself. That group comes
 * after those of its pieces and before those of its readers, and makes no call. */
Footprint footprint_of(const Node *stage);

void footprint_add(Footprint *whole, const Footprint *part);
/* Whether one task can hold both. */
bool footprint_fits_with(const Footprint *whole, const Footprint *part);
