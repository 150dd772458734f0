/* A plan is a model as the runtime executes it: buffers with their places, and kernel calls in order.
 *
 *     call graph + a kernel for each task --planner--> plan --session--> results
 *
 * A plan is one block of bytes with no pointers, so it is also its own serialised form: a library holds it as
 * data, and a bundle carries it to a runner. The block starts with a tuned_plan. Arrays follow, which the
 * functions at the end find. Every number is little-endian, and no struct has padding. src/plan writes plans.
 *
 * The plan of a model with open sizes is open: it has one variant, and steps that compute sizes from the
 * inputs' shapes. Checks say which shapes are allowed, and patches say which of the plan's numbers the steps
 * give. A session patches a copy, and runs that like any other plan.
 *
 * Controls stand between the calls of a model with branches, loops or dynamic sizes, which are known only
 * during a run. They set variables, and jump. Steps, checks and patches then come in levels: level 0 follows
 * from the inputs' shapes, and level N + 1 is made by control N, from the variables as they are then.
 *
 * A concurrent group is a run of calls whose branches share no data. Each branch has a team of threads, and
 * the teams work side by side. A session with another number of threads than the plan's makes the calls one
 * after another.
 *
 * A plan with states has one variant. Its last inputs and its last outputs belong to the states, in pairs,
 * and the session provides their memory. */
#pragma once

#include "steps.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    TUNED_NOWHERE,    /* an argument that the kernel does not use, and that it gets as null */
    TUNED_IN_CALLER,  /* an input or an output of the run */
    TUNED_IN_WEIGHTS, /* read only, and shared by all sessions */
    TUNED_IN_MEMORY,  /* the session's working memory */
    TUNED_IN_BLOCK,   /* memory whose size is known only during a run, and that grows by itself */
    TUNED_REGION_COUNT
} tuned_region;

typedef struct {
    uint32_t region; /* a tuned_region */
    uint32_t tensor; /* which block; or which of the caller's, counting the inputs and then the outputs */
    uint64_t offset; /* in bytes, within the weights, the working memory or the block */
    uint64_t bytes;
} tuned_buffer;

/* A call needs shared_bytes + threads * thread_bytes of scratch memory. */
typedef struct {
    uint64_t shared_bytes, thread_bytes;
} tuned_scratch_size;

/* The threads that make a call of a group. The teams of one group divide the plan's threads among them. */
typedef struct {
    int32_t first_thread, threads;
    int32_t calls_left; /* of the group, with this one; 0 outside groups */
} tuned_team;

/* A call's last argument is its scratch memory, with room for the plan's thread count. The earlier ones form
 * the array that the kernel gets as `args`. */
typedef struct {
    int32_t kernel;
    int32_t first_argument, argument_count;
    int32_t first_size, size_count; /* the values of its task's symbols */
    tuned_team team;
} tuned_call;

/* A sequence of calls that a session can select. A library has one for each set of shapes, and a bundle has
 * one for each alternative that it times. Variants take turns in one working memory. */
typedef struct {
    int32_t first_call, call_count;
    int32_t first_control, control_count;
    int32_t first_buffer; /* the buffers from here on are its inputs, and then its outputs */
} tuned_variant;

/* The 64-bit number that lies `place` bytes into the plan is the value of a step. */
typedef struct {
    uint32_t place;
    int32_t step;
} tuned_patch;

/* The values of two steps must have left <= right, or left == right. */
typedef struct {
    int32_t left, right;
    int32_t is_equality;
    int32_t text; /* where the message starts in the plan's text */
} tuned_check;

typedef enum {
    TUNED_CONTROL_SET,    /* variable `target` gets the value of `step` */
    TUNED_CONTROL_READ,   /* it gets the integer of `step` bytes in buffer `source` */
    TUNED_CONTROL_UPDATE, /* makes its level, so that the variables take effect */
    TUNED_CONTROL_JUMP,   /* goes on at control `target`, unless the value of `step` is above 0 */
    TUNED_CONTROL_COPY,   /* copies `step` bytes from buffer `source` to buffer `target` */
    TUNED_CONTROL_DRAW,   /* writes a new 64-bit key for random numbers into buffer `target` */
} tuned_control_op;

typedef struct {
    int32_t op;   /* a tuned_control_op */
    int32_t call; /* it comes before this one */
    int32_t target, source;
    int32_t step;
    int32_t target_offset, source_offset; /* steps, in bytes */
} tuned_control;

/* A block must hold bytes + threads * thread_bytes. Both are steps. */
typedef struct {
    int32_t block, bytes, thread_bytes;
} tuned_need;

/* Where a level's part of each array starts. It ends where the next level's starts. */
typedef struct {
    int32_t dynamic_step, check, patch, need;
} tuned_level;

/* An output that becomes an input of the next run. Either a run replaces all of it, or it is written in
 * place. Its memory then has the dimension `axis` outermost, and an element of that is a row. Calls read all
 * rows as the output. They write the new ones as the input, whose address is the end of the old rows. */
typedef struct {
    int32_t axis;     /* -1 if it is replaced */
    int32_t rows;     /* if not: the buffer of the new rows */
    uint32_t carried; /* a bit for each dimension that the last run decides, and that starts at 0 */
} tuned_state;

typedef enum {
    TUNED_PLACE_KEEPING,  /* the rows after the new ones stay */
    TUNED_PLACE_WRAPPING, /* so do they here, and the first row follows the last */
    TUNED_PLACE_CLEARING, /* they become zeros */
} tuned_placement_kind;

/* Moves each sequence's part of a state's new rows to a position of its own. Sequences are dimension 0. */
typedef struct {
    int32_t call; /* it comes after this one */
    int32_t state;
    int32_t starts; /* a buffer with an i64 for each sequence */
    int32_t kind;   /* a tuned_placement_kind */
} tuned_placement;

/* In a message, the number of a step between two of these stands for its value. */
enum { TUNED_VALUE_MARK = 1 };

typedef struct {
    uint64_t memory_bytes; /* a multiple of TUNED_ALIGNMENT_BYTES */
    uint64_t weight_bytes;
    uint64_t uses_teams; /* 0 at open sizes for which the teams are not balanced */
    int32_t threads;
    int32_t input_count, output_count; /* of every variant */
    int32_t buffer_count, kernel_count, call_count, variant_count, argument_count, size_count;
    int32_t step_count, patch_count, check_count, dimension_count, text_bytes; /* 0 unless it is open */
    int32_t control_count, variable_count, dynamic_step_count, need_count, block_count;
    int32_t level_count; /* with one that only ends the last; 0 unless it is open */
    int32_t state_count, placement_count;
} tuned_plan;

static inline const tuned_buffer *tuned_plan_buffers(const tuned_plan *plan) {
    return (const tuned_buffer *)(plan + 1);
}

/* By call. */
static inline const tuned_scratch_size *tuned_plan_scratch_sizes(const tuned_plan *plan) {
    return (const tuned_scratch_size *)(tuned_plan_buffers(plan) + plan->buffer_count);
}

/* What the kernels get as `sizes`, call after call. */
static inline const int64_t *tuned_plan_sizes(const tuned_plan *plan) {
    return (const int64_t *)(tuned_plan_scratch_sizes(plan) + plan->call_count);
}

static inline const tuned_step *tuned_plan_steps(const tuned_plan *plan) {
    return (const tuned_step *)(tuned_plan_sizes(plan) + plan->size_count);
}

static inline const tuned_call *tuned_plan_calls(const tuned_plan *plan) {
    return (const tuned_call *)(tuned_plan_steps(plan) + plan->step_count);
}

static inline const tuned_variant *tuned_plan_variants(const tuned_plan *plan) {
    return (const tuned_variant *)(tuned_plan_calls(plan) + plan->call_count);
}

/* The index of a buffer for each argument, call after call. */
static inline const int32_t *tuned_plan_arguments(const tuned_plan *plan) {
    return (const int32_t *)(tuned_plan_variants(plan) + plan->variant_count);
}

static inline const tuned_patch *tuned_plan_patches(const tuned_plan *plan) {
    return (const tuned_patch *)(tuned_plan_arguments(plan) + plan->argument_count);
}

/* The first that fails gives the message. */
static inline const tuned_check *tuned_plan_checks(const tuned_plan *plan) {
    return (const tuned_check *)(tuned_plan_patches(plan) + plan->patch_count);
}

/* For each variant, the step for each dimension of each input, and then of each output. A dynamic dimension
 * has -1 - step. */
static inline const int32_t *tuned_plan_dimensions(const tuned_plan *plan) {
    return (const int32_t *)(tuned_plan_checks(plan) + plan->check_count);
}

static inline const tuned_control *tuned_plan_controls(const tuned_plan *plan) {
    return (const tuned_control *)(tuned_plan_dimensions(plan) + plan->dimension_count);
}

static inline const tuned_level *tuned_plan_levels(const tuned_plan *plan) {
    return (const tuned_level *)(tuned_plan_controls(plan) + plan->control_count);
}

/* The steps that depend on variables, level after level. */
static inline const int32_t *tuned_plan_dynamic_steps(const tuned_plan *plan) {
    return (const int32_t *)(tuned_plan_levels(plan) + plan->level_count);
}

static inline const tuned_need *tuned_plan_needs(const tuned_plan *plan) {
    return (const tuned_need *)(tuned_plan_dynamic_steps(plan) + plan->dynamic_step_count);
}

static inline const tuned_state *tuned_plan_states(const tuned_plan *plan) {
    return (const tuned_state *)(tuned_plan_needs(plan) + plan->need_count);
}

/* In the order of their calls. */
static inline const tuned_placement *tuned_plan_placements(const tuned_plan *plan) {
    return (const tuned_placement *)(tuned_plan_states(plan) + plan->state_count);
}

static inline const char *tuned_plan_text(const tuned_plan *plan) {
    return (const char *)(tuned_plan_placements(plan) + plan->placement_count);
}

/* Of the whole block. It reads only the counts. */
static inline size_t tuned_plan_bytes(const tuned_plan *plan) {
    return sizeof *plan + (size_t)plan->buffer_count * sizeof(tuned_buffer) +
           (size_t)plan->call_count * sizeof(tuned_scratch_size) +
           (size_t)plan->size_count * sizeof(int64_t) + (size_t)plan->call_count * sizeof(tuned_call) +
           (size_t)plan->variant_count * sizeof(tuned_variant) +
           (size_t)plan->argument_count * sizeof(int32_t) + (size_t)plan->step_count * sizeof(tuned_step) +
           (size_t)plan->patch_count * sizeof(tuned_patch) + (size_t)plan->check_count * sizeof(tuned_check) +
           (size_t)plan->dimension_count * sizeof(int32_t) +
           (size_t)plan->control_count * sizeof(tuned_control) +
           (size_t)plan->level_count * sizeof(tuned_level) +
           (size_t)plan->dynamic_step_count * sizeof(int32_t) +
           (size_t)plan->need_count * sizeof(tuned_need) + (size_t)plan->state_count * sizeof(tuned_state) +
           (size_t)plan->placement_count * sizeof(tuned_placement) + (size_t)plan->text_bytes;
}
