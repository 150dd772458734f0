/* A model's call graph, stripped to what timing the whole model needs: every buffer is a row of bytes, with
 * no name and no values. Its one variant has the calls of all the model's, which can run one after another
 * since they share no temporaries. Open sizes are fixed at the model's most common values.
 *
 * A submission carries it as the member "wiring". */
#pragma once

#include "base/json.h"
#include "graph/model.h"

/* A larger model is not timed as a whole, and neither is one of a single call. */
enum { MAX_TIMED_CALLS = 5000 };

/* Of a model's call graph, or of one that is stripped already. It lives in `arena`, and is zeros for a model
 * that is not timed as a whole. */
CallGraph stripped_graph_of(Arena *arena, const CallGraph *graph);

/* Those values; null for a graph without symbols. */
const int64_t *stripped_graph_values(const CallGraph *graph);

cJSON *stripped_graph_to_json(const CallGraph *graph, const Task tasks[]);

/* Checks all that planning the memory and running the kernels rely on. */
MUST_USE tn_status stripped_graph_from_json(Arena *arena, const cJSON *object, const Task tasks[],
                                            int task_count, CallGraph *graph, Error *err);
