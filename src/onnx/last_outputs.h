/* --last: outputs of which only the last position is wanted. */
#pragma once

#include "graph/graph.h"

/* Slices the named outputs of a finished graph. `names` may be null. */
MUST_USE tn_status last_outputs_slice(Graph *graph, char *const names[], Error *err);
