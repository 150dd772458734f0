/* A plan (runtime/plan.h) while it is being written. */
#pragma once

#include "base/arena.h"
#include "runtime/plan.h"

typedef struct PlanDraft PlanDraft;

/* Every variant will have so many inputs and outputs. */
PlanDraft *plan_draft_new(int threads, int input_count, int output_count);
void plan_draft_free(PlanDraft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PlanDraft, plan_draft_free)

int plan_draft_threads(const PlanDraft *draft);

/* Both return the index of what they add. */
int plan_draft_add_kernel(PlanDraft *draft, tuned_scratch_size scratch);
int plan_draft_add_buffer(PlanDraft *draft, tuned_buffer buffer);

/* Valid until another is added. */
tuned_buffer *plan_draft_buffer(PlanDraft *draft, int index);

/* Starts a variant, and adds a buffer of the caller's for each input and output, with these sizes. Returns
 * the index of the first. */
int plan_draft_add_variant(PlanDraft *draft, const size_t tensor_bytes[]);

/* Adds a call to the last variant. `arguments` and `scratch` are indices of buffers. */
void plan_draft_add_call(PlanDraft *draft, int kernel, const int arguments[], int count, int scratch);

/* Gives the last call the values of its task's symbols. */
void plan_draft_set_call_sizes(PlanDraft *draft, const int64_t values[], int count);

/* Makes the working memory at least so large. */
void plan_draft_reserve_memory(PlanDraft *draft, size_t bytes);

/* The plan lives in `arena`. Its weights end with the last buffer in them. */
const tuned_plan *plan_draft_finish(Arena *arena, const PlanDraft *draft);
