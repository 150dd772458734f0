/* Which of a model's nodes each task computes. */
#pragma once

#include "graph/model.h"

/* By task: the names as in Call.nodes, with "; " between those of its calls. Calls of the same nodes, as in
 * two variants, count once. The texts are UTF-8, and live in `arena`. One that would have more than
 * `max_bytes` is cut to that, and ends in "...". */
const char *const *task_nodes_of(Arena *arena, const Model *model, size_t max_bytes);
