/* Places a model's temporaries and its kernels' scratch in one working memory, which they share by their
 * lifetimes. Private to this folder. */
#pragma once

#include "plan/planner.h"

typedef struct {
    const tuned_buffer *temporaries; /* by buffer of the call graph; TUNED_NOWHERE for the other kinds */
    const tuned_buffer *scratch;     /* by call */
    size_t bytes;
    size_t peak_live_bytes; /* as in PlannedModel */
} WorkingMemory;

/* `kernels` is by task. The result lives in `arena`. */
WorkingMemory working_memory_place(Arena *arena, const CallGraph *graph, const TaskKernel kernels[],
                                   int threads);
