/* Branches and loops whose results and carried values may be containers, which cross them packed. The form of
 * each must cover all that it may hold, so the branch or the loop is built again until the forms stay the
 * same. */
#pragma once

#include "graph/control_flow.h"
#include "onnx/operators/shared/container.h"

/* As graph_branch. Each branch gives one value for each of the node's outputs, which this sets. */
MUST_USE tn_status container_branch(Op *op, Size condition, BranchBuilder *build, void *context);
/* As graph_loop. What is scanned and stacked must be tensors. */
MUST_USE tn_status container_loop(Op *op, const LoopRequest *request, LoopBuilder *build, void *context,
                                  Node *results[]);

/* Gives the tensors at one position of new sequences. `op` may be inside a loop. */
typedef tn_status ItemBuilder(void *context, Op *op, Size position, Node *items[]);

/* Makes `count` sequences of this length. They are lists if `lists` allows it and the length does. */
MUST_USE tn_status container_generate(Op *op, Size length, bool lists, int count, ItemBuilder *build,
                                      void *context, Node *sequences[]);
