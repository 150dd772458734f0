/* A bundle is the unit of measurement: compiled kernels, a plan that runs them, and all else that a machine
 * needs to time them. There are two kinds.
 *
 * - A bundle of trials has candidates for one task. Variant k of its plan calls kernel k once (trial_plan.h),
 * and its buffers say what to feed the task and what to expect of it.
 * - A bundle of a whole model has a variant for each configuration, which is the model with one schedule for
 * each task. It has a kernel and a candidate for each configuration and task, configuration after
 * configuration. The first configuration is the baseline. */
#pragma once

#include "base/arena.h"
#include "measure/bundle/values.h"
#include "runtime/plan.h"
#include "te/interval.h"

typedef enum { ROLE_INPUT, ROLE_CONSTANT, ROLE_OUTPUT, ROLE_COUNT } BufferRole;

/* See measure/bundle/probes.h. */
typedef struct {
    int draw;
    int64_t place;
    Interval allowed;
} ElementProbe;

/* An argument of the task. */
typedef struct {
    BufferRole role;
    DType type;
    int64_t elements;     /* from the first to the last, gaps included */
    Fill fill;            /* of an input or a constant */
    const void *expected; /* of an output; null in a bundle that is run to make the reference */
    Tolerance tolerance;
    /* After each `row_length` elements come `gap` that belong to others. Both are 0 in a dense buffer. */
    int64_t row_length, gap;
    const ElementProbe *probes; /* of an output */
    int probe_count;
} BundleBuffer;

/* Where the library has one of the plan's kernels, and the function that packs its constants. */
typedef struct {
    const char *symbol, *prepare_symbol;
    size_t prepare_scratch_bytes;
} BundleKernel;

/* A kernel for which a result is wanted. Taking a candidate out of a bundle of trials leaves its kernel
 * there. */
typedef struct {
    int64_t id; /* comes back with the result */
    int kernel;
    uint64_t code_digest; /* equal for equal machine code; the encoding leaves it out */
} BundleCandidate;

enum { MIN_MODEL_ROUNDS = 7, MAX_MODEL_ROUNDS = 41, MAX_CONFIGURATIONS = 5 };

/* How a whole model is timed. */
typedef struct {
    int rounds;         /* in each of which every configuration has a turn; 0 in a bundle of trials */
    double expected_ms; /* of one run */
    /* The plan's weights start with so many zeros, for constants that hold indices. The rest is a filler. */
    size_t zero_weight_bytes;
} ModelTiming;

typedef struct {
    const void *library; /* a shared object */
    size_t library_bytes;
    const tuned_plan *plan;
    const BundleKernel *kernels; /* one for each of the plan's */
    BundleCandidate *candidates;
    int candidate_count;
    double flops; /* of one run; it sets how long a run may take */
    ModelTiming model;

    /* The rest is for trials only. */
    BundleBuffer *buffers;
    int buffer_count;
    /* Read by one run of the model. It decides whether weights stay in the cache; with 0, they do. */
    size_t model_weight_bytes;
    /* If this is not 0, candidate 0 is no trial but the best so far, and this is its comparable latency. */
    double incumbent_ms;
    int64_t rarity; /* of outliers and NaNs in hard data; see HardData */
} Bundle;

static inline bool bundle_is_whole_model(const Bundle *bundle) {
    return bundle->model.rounds > 0;
}

size_t bundle_buffer_bytes(const BundleBuffer *buffer);
/* The elements from one gap to the next: all, if it is dense. */
int64_t bundle_buffer_run(const BundleBuffer *buffer);

/* The caller unrefs the result. */
GBytes *bundle_encode(const Bundle *bundle);

/* Checks every size and index. The bundle lives in `arena`. */
MUST_USE tn_status bundle_decode(Arena *arena, GBytes *bytes, Bundle *bundle, Error *err);
