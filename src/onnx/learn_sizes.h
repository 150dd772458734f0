/* Builds a model's graph, and finds out on the way what its operators require of its open sizes. */
#pragma once

#include "onnx/inputs.h"

/* Builds the graph from its inputs. */
typedef void GraphWalk(void *context, ImportDiagnostics *diagnostics);

/* Walks until nothing more is learned. The graph is that of the last walk, whose obstacles go into
 * `diagnostics`, as does a reason why the sizes cannot stay open. */
void learn_sizes(Graph *graph, const GArray *inputs, GraphWalk *walk, void *context,
                 ImportDiagnostics *diagnostics);
