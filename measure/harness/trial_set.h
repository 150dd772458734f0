/* A bundle of trials, ready to be checked (checking.h) and timed (sampling.h). */
#pragma once

#include "measure/harness/core_watch.h"
#include "measure/harness/harness.h"
#include "measure/harness/trial_memory.h"
#include "measure/harness/weight_ring.h"

typedef struct {
    int kernel;
    tuned_kernel *prepare;
    int slot;       /* of its prepared memory, since it was checked */
    double last_ms; /* of one call, in its last run */
} LoadedCandidate;

/* It starts as zeros. */
typedef struct {
    const Harness *harness;
    TrialMemory memory;
    WeightRing ring;
    CoreWatch cores;
    LoadedCandidate *candidates;
} TrialSet;

/* For the bundle that the harness has just loaded. Replaces the one before. */
MUST_USE tn_status trial_set_load(TrialSet *set, const Harness *harness, Error *err);
void trial_set_clear(TrialSet *set);

/* Whether samples read their weights from outside the core's cache. */
static inline bool trial_set_is_cold(const TrialSet *set) {
    return set->ring.bytes > 0;
}
