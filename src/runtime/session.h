/* Runs a model that apply-best has written down as a plan. A session serves one caller at a time; any number
 * of sessions may share a plan and run at once. */
#pragma once

#include "pool.h"
#include "tensor_info.h"

/* A masked vector access is very slow when its unused lanes touch an unmapped page, so this much follows each
 * block of memory that kernels use. */
enum { TUNED_PADDING_BYTES = 256 };

typedef enum {
    TUNED_OK = TUNED_KERNEL_OK,
    TUNED_INDEX_OUT_OF_RANGE = TUNED_KERNEL_INDEX_OUT_OF_RANGE,
    TUNED_NULL_ARGUMENT,
    TUNED_NO_SUCH_VARIANT,
    TUNED_FORKED,
} tuned_status;

typedef enum {
    TUNED_NOWHERE,
    TUNED_IN_INPUT,
    TUNED_IN_OUTPUT,
    TUNED_IN_WEIGHTS,
    TUNED_IN_MEMORY
} tuned_region;

/* Where a kernel's argument is. */
typedef struct {
    tuned_region region;
    size_t position; /* the number of an input or output; otherwise an offset in bytes */
} tuned_place;

typedef struct {
    tuned_kernel *kernel;
    size_t first_place;
    size_t scratch_offset; /* in working memory, with room for the plan's thread count */
    size_t shared_scratch_bytes, thread_scratch_bytes;
} tuned_call;

/* The model under one set of shapes. Variants take turns in one working memory. */
typedef struct {
    int first_call, call_count;
    const tuned_tensor_info *inputs, *outputs;
} tuned_variant;

typedef struct {
    int threads;
    int input_count, output_count, call_count, variant_count;
    const tuned_variant *variants;
    const tuned_call *calls;
    const tuned_place *places;
    size_t place_count;
    const unsigned char *weights;
    size_t memory_bytes;     /* a multiple of the alignment */
    size_t hot_weight_bytes; /* from the first on; ordinary data reads no others */
    const char *target;
} tuned_plan;

typedef struct tuned_session tuned_session;

/* 0 threads means those of the plan, as far as tuned_default_threads allows. Threads beyond the CPUs in
 * their affinity mask stay parked. The plan must outlive the session. Null on failure. */
TUNED_LINKAGE tuned_session *tuned_session_create(const tuned_plan *plan, int threads);
/* Accepts null. */
TUNED_LINKAGE void tuned_session_destroy(tuned_session *session);

/* Returns a tuned_status. Allocates nothing. */
TUNED_LINKAGE int tuned_session_run(tuned_session *session, const void *const inputs[],
                                    void *const outputs[]);

/* Hears of each call when it has ended, while all threads wait. It hears of call -1 before the first. */
typedef void tuned_observer(void *context, int call, void *const arguments[]);
TUNED_LINKAGE int tuned_session_observe(tuned_session *session, const void *const inputs[],
                                        void *const outputs[], tuned_observer *observer, void *context);

/* Returns a tuned_status. */
TUNED_LINKAGE int tuned_session_select(tuned_session *session, int variant);
/* The selected one; without a session, the first. */
TUNED_LINKAGE const tuned_variant *tuned_session_variant(const tuned_plan *plan,
                                                         const tuned_session *session);

TUNED_LINKAGE const char *tuned_status_text(int status);
