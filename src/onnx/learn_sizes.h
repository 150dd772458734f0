/* Prepares the import of a model with open sizes, by finding out what its operators require of them. */
#pragma once

#include "onnx/inputs.h"

/* Builds the graph from its inputs. */
typedef void GraphWalk(void *context, ImportDiagnostics *diagnostics);

/* Leaves the graph without nodes, and with its `sizes` and `typical` ready for the last walk. Fails if the
 * sizes cannot stay open. */
MUST_USE tn_status learn_sizes(Graph *graph, const GArray *inputs, GraphWalk *walk, void *context,
                               Error *err);
