/* How a model's calls hand memory to each other: all that timing the whole model needs besides its tasks. */
#pragma once

#include "base/json.h"
#include "graph/model.h"

/* A larger model is not timed as a whole, and neither is one of a single call. */
enum { WIRING_MAX_CALLS = 5000 };

/* Every buffer is a row of bytes, with no name and no values. */
typedef struct {
    Buffer *buffers;
    Call *calls;
    int buffer_count, call_count; /* 0 if the model has none */
} Wiring;

/* The model's, or a copy. The result lives in `arena`. */
Wiring wiring_copy(Arena *arena, const Wiring *wiring, const Task tasks[]);

cJSON *wiring_to_json(const Wiring *wiring, const Task tasks[]);

/* Checks all that planning the memory and running the kernels rely on. */
MUST_USE tn_status wiring_from_json(Arena *arena, const cJSON *object, const Task tasks[], int task_count,
                                    Wiring *wiring, Error *err);
