/* Places a model's temporaries and its kernels' scratch in one working memory, which they share by their
 * lifetimes. Private to this folder. */
#pragma once

#include "plan/planner.h"

/* Here and below, sizes and offsets are steps of the plan. */
typedef struct {
    int offset, bytes;
} MemorySpan;

typedef struct {
    int shared_bytes, thread_bytes;
    MemorySpan span;
} CallScratch;

typedef struct {
    const MemorySpan *temporaries; /* by buffer of the call graph; unset for the other kinds */
    const CallScratch *scratch;    /* by call */
    int bytes;
    size_t usual_bytes, peak_live_bytes; /* numbers, as in PlannedModel */
} WorkingMemory;

/* `kernels` is by task. `open` is null if all sizes are fixed. The result lives in `arena`. */
WorkingMemory working_memory_place(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                                   const OpenSizes *open, const TaskKernel kernels[]);
