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
 * give. A session patches a copy, and runs that like any other plan. */
#pragma once

#include "steps.h"

#include <stddef.h>
#include <stdint.h>

typedef enum {
    TUNED_NOWHERE,    /* an argument that the kernel does not use, and that it gets as null */
    TUNED_IN_CALLER,  /* an input or an output of the run */
    TUNED_IN_WEIGHTS, /* read only, and shared by all sessions */
    TUNED_IN_MEMORY,  /* the session's working memory */
    TUNED_REGION_COUNT
} tuned_region;

typedef struct {
    uint32_t region; /* a tuned_region */
    uint32_t tensor; /* TUNED_IN_CALLER: which one, counting the inputs and then the outputs */
    uint64_t offset; /* in bytes, within the weights or the working memory */
    uint64_t bytes;
} tuned_buffer;

/* A call needs shared_bytes + threads * thread_bytes of scratch memory. */
typedef struct {
    uint64_t shared_bytes, thread_bytes;
} tuned_scratch_size;

/* A call's last argument is its scratch memory, with room for the plan's thread count. The earlier ones form
 * the array that the kernel gets as `args`. */
typedef struct {
    int32_t kernel;
    int32_t first_argument, argument_count;
    int32_t first_size, size_count; /* the values of its task's symbols */
} tuned_call;

/* A sequence of calls that a session can select. A library has one for each set of shapes, and a bundle has
 * one for each alternative that it times. Variants take turns in one working memory. */
typedef struct {
    int32_t first_call, call_count;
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

/* In a message, the number of a step between two of these stands for its value. */
enum { TUNED_VALUE_MARK = 1 };

typedef struct {
    uint64_t memory_bytes; /* a multiple of TUNED_ALIGNMENT_BYTES */
    uint64_t weight_bytes;
    int32_t threads;
    int32_t input_count, output_count; /* of every variant */
    int32_t buffer_count, kernel_count, call_count, variant_count, argument_count, size_count;
    int32_t step_count, patch_count, check_count, dimension_count, text_bytes; /* 0 unless it is open */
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

/* The step for each dimension of each input, and then of each output. */
static inline const int32_t *tuned_plan_dimensions(const tuned_plan *plan) {
    return (const int32_t *)(tuned_plan_checks(plan) + plan->check_count);
}

static inline const char *tuned_plan_text(const tuned_plan *plan) {
    return (const char *)(tuned_plan_dimensions(plan) + plan->dimension_count);
}

/* Of the whole block. It reads only the counts. */
static inline size_t tuned_plan_bytes(const tuned_plan *plan) {
    return sizeof *plan + (size_t)plan->buffer_count * sizeof(tuned_buffer) +
           (size_t)plan->call_count * sizeof(tuned_scratch_size) +
           (size_t)plan->size_count * sizeof(int64_t) + (size_t)plan->call_count * sizeof(tuned_call) +
           (size_t)plan->variant_count * sizeof(tuned_variant) +
           (size_t)plan->argument_count * sizeof(int32_t) + (size_t)plan->step_count * sizeof(tuned_step) +
           (size_t)plan->patch_count * sizeof(tuned_patch) + (size_t)plan->check_count * sizeof(tuned_check) +
           (size_t)plan->dimension_count * sizeof(int32_t) + (size_t)plan->text_bytes;
}
