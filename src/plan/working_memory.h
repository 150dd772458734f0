/* Places a model's temporaries and its kernels' scratch in one working memory, which they share by their
 * lifetimes. Those whose sizes are checked only during a run share blocks instead, and a dynamic output has
 * two of its own. Private to this folder. */
#pragma once

#include "graph/moments.h"
#include "plan/planner.h"

enum { NO_BLOCK = -1 };

/* Here and below, sizes and offsets are steps of the plan. */
typedef struct {
    int block; /* or NO_BLOCK */
    int offset, bytes;
} MemorySpan;

typedef struct {
    int shared_bytes, thread_bytes;
    MemorySpan span;
} CallScratch;

typedef struct {
    const MemorySpan *spans;    /* by buffer of the call graph; set for temporaries and outputs */
    const CallScratch *scratch; /* by moment; set for calls */
    int bytes;
    size_t usual_bytes, peak_live_bytes; /* numbers, as in PlannedModel */
} WorkingMemory;

/* Adds the blocks' needs to the draft. `kernels` is by task, and `teams` by call. The result lives in
 * `arena`. */
WorkingMemory working_memory_place(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                                   const Moment moments[], const TaskKernel kernels[],
                                   const tuned_team teams[]);
