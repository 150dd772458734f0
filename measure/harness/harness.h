/* A bundle loaded into this process: its code, and a session of the runtime that executes its plan. It runs
 * code that may crash, so it belongs in a worker.
 *
 *     harness --+-- trial_set (trial_memory, weight_ring) -- checking, sampling -- timing
 *               +-- model_timing
 */
#pragma once

#include "measure/bundle/bundle.h"
#include "measure/harness/region.h"
#include "runtime/session.h"

typedef struct {
    int library_fd;
    size_t cache_bytes; /* of one core */

    /* These are null while no bundle is loaded. */
    const Bundle *bundle;
    void *library;
    tuned_kernel **kernels;
    Region weights; /* of a whole model */
    tuned_session *session;
} Harness;

/* Takes from the system what a confined process could not get later. It lasts as long as the process. */
MUST_USE tn_status harness_open(Harness *harness, Error *err);

/* Replaces the bundle before. Borrows `bundle`. After a failure, only another load may follow. */
MUST_USE tn_status harness_load(Harness *harness, const Bundle *bundle, Error *err);
void harness_unload(Harness *harness);

/* A function of the bundle's library. */
MUST_USE tn_status harness_find(const Harness *harness, const char *symbol, tuned_kernel **function,
                                Error *err);

/* A new or woken thread often lands on its waker's core, and Linux can take a second to part them. */
void harness_spread_threads(const Harness *harness);
