/* Upper bounds on the magnitudes of a graph's values, for every input. They start from constants and from
 * normalisations, whose results are bounded whatever they read. A NaN is within any bound. */
#pragma once

#include "graph/graph.h"

typedef struct {
    const Graph *graph;
    GHashTable *known; /* by node */
    int depth;
} Magnitudes;

/* For a graph as it was imported. */
Magnitudes magnitudes_start(const Graph *graph);
void magnitudes_clear(Magnitudes *magnitudes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Magnitudes, magnitudes_clear)

/* A bound that holds up to rounding errors. Infinite if none is known. */
double magnitudes_bound(Magnitudes *magnitudes, const Node *node);
