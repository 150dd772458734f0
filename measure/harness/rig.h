/* A bundle loaded into this process: its code, its buffers and a thread pool. It runs code that may crash, so
 * it belongs in a worker. */
#pragma once

#include "measure/bundle/bundle.h"
#include "measure/harness/timing.h"
#include "runtime/pool.h"

typedef struct Rig Rig;

/* Takes from the system what a confined process could not get later. */
MUST_USE tn_status rig_new(Rig **rig, Error *err);
void rig_free(Rig *rig);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

/* Replaces the bundle before. Borrows `bundle`. After a failure, only another load may follow. */
MUST_USE tn_status rig_load(Rig *rig, const Bundle *bundle, Error *err);

bool rig_is_cold(const Rig *rig);

/* Runs a candidate once on poisoned memory, and fails if it did anything but compute the expected outputs.
 * Candidate `kept` (or -1) stays ready to be sampled. */
MUST_USE tn_status rig_check(Rig *rig, int candidate, int kept, Sample *first, Error *err);

/* After that, runs it on each draw of hard data, and fails unless it passes the probes. */
MUST_USE tn_status rig_check_hard(Rig *rig, int candidate, Error *err);

/* For the last candidate that was checked, and the one kept. The context is a Rig. */
Sampler rig_sample;

/* A buffer's contents. */
const void *rig_buffer(const Rig *rig, int buffer);

/* All that may be used of a rig whose bundle is a contest. */
MUST_USE tn_status rig_find_kernel(const Rig *rig, const char *symbol, tuned_kernel **kernel, Error *err);
void rig_run(Rig *rig, tuned_work *work, void *context);
/* A new or woken thread often lands on its waker's core, and Linux can take a second to part them. */
void rig_spread_threads(const Rig *rig);
