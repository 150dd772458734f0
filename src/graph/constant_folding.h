/* Constant folding. */
#pragma once

#include "graph/graph.h"

/* The values of a stage that reads only constants. Null if it reads anything else, has an open size, is too
 * much work, or cannot be evaluated; it then stays a stage, and any fault in it is reported with its task. */
GBytes *constant_fold(Graph *graph, const Node *node);

/* The same for graph_call_routine. False if it is left to the run. */
bool constant_fold_routine(Graph *graph, const RoutineCall *call, Node *const operands[], int operand_count,
                           const TensorType types[], int result_count, Node *results[]);
