/* Drives a job on this machine's cores. */
#pragma once

#include "scheduler/job.h"

/* Wall-clock time of one run. Searching overlaps building; timing overlaps nothing. */
typedef struct {
    double total_ms, search_ms, build_ms, timing_ms;
} Durations;

/* Called on the loop when something has changed, and never while a candidate is being timed. */
typedef void JobWatcher(void *context, const JobStatus *status, const Durations *spent);

typedef struct {
    const char *worker_program; /* see WorkerOptions */
    SearchOptions search;
    uint64_t seed;
    double time_limit_ms; /* INFINITY for none */
    JobWatcher *watch;    /* may be null */
    void *context;
} LocalOptions;

/* Returns when the job has no trial left to make, when time is up, or on SIGINT or SIGTERM, and says which in
 * `*end`. Fails if the database or the search does, or if nothing could be measured. */
MUST_USE tn_status local_tune(Job *job, const LocalOptions *options, JobEnd *end, Durations *spent,
                              Error *err);
