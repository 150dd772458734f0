/* Chooses the largest parts of a graph that compile. No path leaves a part and comes back to it. */
#pragma once

#include "provider/obstacles.h"

typedef struct {
    Part *items;
    int count;
} Parts;

/* The result lives in the graph's arena. Why nodes stay with the host goes to its log. */
Parts partition_graph(const HostGraph *graph, const Programs *programs, const OrtLogger *logger);
