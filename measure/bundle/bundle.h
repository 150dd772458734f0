/* A bundle is the unit of measurement: all that a machine needs to check and time some candidates. Each
 * candidate is a list of calls that computes the same outputs from the same inputs; or the bundle is a whole
 * model, and its contest says how the candidates make it up. */
#pragma once

#include "measure/bundle/lineups.h"
#include "measure/bundle/values.h"
#include "schedule/ir/kernel_info.h"
#include "te/interval.h"

typedef enum { ROLE_INPUT, ROLE_CONSTANT, ROLE_OUTPUT, ROLE_TEMPORARY, ROLE_COUNT } BufferRole;

/* See measure/bundle/probes.h. */
typedef struct {
    int draw;
    int64_t place;
    Interval allowed;
} ElementProbe;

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

typedef struct {
    const char *kernel, *prepare; /* symbols of the library */
    KernelInfo info;
    const int *buffers; /* one for each argument */
    int buffer_count;
} BundleCall;

typedef struct {
    int64_t id; /* comes back with the result */
    const BundleCall *calls;
    int call_count;
    uint64_t code_digest; /* equal for equal machine code; the encoding leaves it out */
} BundleCandidate;

typedef struct {
    const void *library; /* a shared object */
    size_t library_bytes;
    int threads;
    double flops; /* of one run; it sets how long a run may take */
    /* Read by one run of the model. It decides whether weights stay in the cache; with 0, they do. */
    size_t model_weight_bytes;
    /* If this is not 0, candidate 0 is no trial but the best so far, and this is its comparable latency. */
    double incumbent_ms;
    int64_t rarity; /* of outliers and NaNs in hard data; see HardData */
    BundleBuffer *buffers;
    BundleCandidate *candidates;
    int buffer_count, candidate_count;
    Contest contest;
} Bundle;

size_t bundle_buffer_bytes(const BundleBuffer *buffer);
/* The elements from one gap to the next: all, if it is dense. */
int64_t bundle_buffer_run(const BundleBuffer *buffer);

/* The caller unrefs the result. */
GBytes *bundle_encode(const Bundle *bundle);

/* Checks every size and index. The bundle lives in `arena`. */
MUST_USE tn_status bundle_decode(Arena *arena, GBytes *bytes, Bundle *bundle, Error *err);
