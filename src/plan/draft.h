/* A plan (runtime/plan.h) while it is being written. */
#pragma once

#include "plan/size_program.h"
#include "runtime/plan.h"

/* The limit for the weights and for the working memory. Sums of many such sizes still fit in 64 bits. */
#define PLAN_MAX_REGION_BYTES (INT64_C(1) << 40)

typedef struct PlanDraft PlanDraft;

/* Every variant will have so many inputs and outputs. */
PlanDraft *plan_draft_new(int threads, int input_count, int output_count);
void plan_draft_free(PlanDraft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PlanDraft, plan_draft_free)

int plan_draft_threads(const PlanDraft *draft);

/* Both return the index of what they add. A kernel's calls start with its scratch size. */
int plan_draft_add_kernel(PlanDraft *draft, tuned_scratch_size scratch);
int plan_draft_add_buffer(PlanDraft *draft, tuned_buffer buffer);

/* Valid until another is added. */
tuned_buffer *plan_draft_buffer(PlanDraft *draft, int index);

/* Starts a variant, and adds a buffer of the caller's for each input and output, with these sizes. Returns
 * the index of the first. */
int plan_draft_add_variant(PlanDraft *draft, const size_t tensor_bytes[]);

/* Adds a call to the last variant. `arguments` and `scratch` are indices of buffers. */
void plan_draft_add_call(PlanDraft *draft, int kernel, const int arguments[], int count, int scratch);

/* Puts the last call into a group. */
void plan_draft_set_call_team(PlanDraft *draft, tuned_team team);

/* Gives the last call the values of its task's symbols. */
void plan_draft_set_call_sizes(PlanDraft *draft, const int64_t values[], int count);

/* Adds a control before the last variant's next call, and returns its index. */
int plan_draft_add_control(PlanDraft *draft, tuned_control control);
/* Valid until another is added. */
tuned_control *plan_draft_control(PlanDraft *draft, int index);

/* Both return the index of the first that they add. */
int plan_draft_add_variables(PlanDraft *draft, int count);
int plan_draft_add_blocks(PlanDraft *draft, int count);

/* It is met at the level of its steps, or at `level` if that is later. */
void plan_draft_add_need(PlanDraft *draft, tuned_need need, int level);

/* In their order. A placement comes after the call that was added last. */
void plan_draft_add_state(PlanDraft *draft, tuned_state state);
void plan_draft_add_placement(PlanDraft *draft, tuned_placement placement);

/* Makes the working memory at least so large. */
void plan_draft_reserve_memory(PlanDraft *draft, size_t bytes);

/* The steps that the functions below name. The plan holds them only if it has checks or controls, which make
 * it open. */
SizeProgram *plan_draft_steps(PlanDraft *draft);

/* A number in a plan, and what its index counts. */
typedef enum {
    PLAN_BUFFER_OFFSET, /* buffers */
    PLAN_BUFFER_BYTES,
    PLAN_SHARED_SCRATCH, /* nothing: it is the last call's */
    PLAN_THREAD_SCRATCH,
    PLAN_CALL_SIZE,    /* the last call's sizes */
    PLAN_MEMORY_BYTES, /* nothing; a fixed number is reserved, as above */
    PLAN_USES_TEAMS,   /* nothing */
} PlanNumber;

/* Gives the number the value of a step: now if that is fixed, and otherwise by a patch. */
void plan_draft_set(PlanDraft *draft, PlanNumber number, int index, int step);

/* As in a tuned_check. One that repeats an earlier check, or that cannot fail, is left out. Its level is as a
 * need's. */
void plan_draft_add_check(PlanDraft *draft, int level, int left, int right, bool is_equality,
                          const char *text);
void plan_draft_add_dimension(PlanDraft *draft, int step);

/* The plan lives in `arena`. Its weights end with the last buffer in them. */
const tuned_plan *plan_draft_finish(Arena *arena, const PlanDraft *draft);
