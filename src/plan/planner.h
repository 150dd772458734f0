/* Turns a call graph into a plan: it decides where every argument of every call is, among the caller's
 * tensors, the weights and the working memory. apply-best and whole-model selection both use it, so a model
 * is timed with the memory layout that it ships with. */
#pragma once

#include "graph/call_graph.h"
#include "plan/draft.h"
#include "schedule/ir/kernel_info.h"

/* What a task's kernel needs. The planner never sees code. */
typedef struct {
    const KernelInfo *info;
    /* Of the direct part of a Winograd kernel, whose prepared memory is one more argument; or null. */
    const KernelInfo *direct;
} TaskKernel;

/* A stretch of the weights: a constant as it is, or the prepared memory of a call. */
typedef struct {
    int buffer; /* of the plan */
    size_t bytes;
    int call; /* the first that reads it */
    bool is_prepared;
    bool is_direct_part; /* if prepared: by the direct part of the call's kernel */
    int constant;        /* otherwise: its buffer in the call graph */
} WeightPiece;

typedef struct {
    /* In the order in which a run first reads them. Those of direct parts come last, since few runs read
     * them. */
    WeightPiece *pieces;
    int piece_count;
    /* With open sizes, these are at the usual values. */
    size_t working_bytes;
    size_t peak_live_bytes; /* the largest set of tensors alive at once, constants aside */
} PlannedModel;

/* The distinct routines that the graph calls, in the order in which they follow the tasks among a plan's
 * kernels. */
GPtrArray *planner_list_routines(const CallGraph *graph);

/* Adds a kernel for each task and routine to the draft, and then the graph's variants. Their weights start at
 * offset 0, and so does their working memory. If an input has an open size, or the graph has controls, the
 * plan is open and takes no other model, and the graph must have passed shape_checks_require_sources. `teams`
 * is from teams_choose, or null. The result lives in `arena`. */
PlannedModel planner_add_model(Arena *arena, PlanDraft *draft, const CallGraph *graph,
                               const TaskKernel kernels[], int task_count, const tuned_team teams[]);
