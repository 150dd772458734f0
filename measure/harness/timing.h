/* How often a candidate is timed, and when it has beaten the leader. */
#pragma once

#include "measure/measurement.h"

#define CLOCK_TICK_MS 1e-6 /* no time counts as shorter */

typedef struct {
    double ms;         /* per call */
    bool is_disturbed; /* some thread lost its core on the way, or shared it and is worth another try */
    bool is_shared;    /* some thread shared its core, as core_watch.h describes */
} TimeSample;

/* Runs a candidate `calls` times. */
typedef TimeSample TimeSampler(void *context, int candidate, int calls);

/* The timing of one bundle: each candidate in turn is raced against the leader, the fastest so far. */
typedef struct {
    TimeSampler *sample;
    void *context;
    int leader;       /* -1 at first */
    double leader_ms; /* its latest time */
    int dropped;      /* candidates since that time was taken */
    double leader_least_ms;
    int shared_samples; /* so far, of those that count */
} Race;

/* Times a candidate that has passed its check, in the run `first`. */
Timing race_enter(Race *race, int candidate, TimeSample first);

/* Orders doubles for qsort, the shorter time first. */
int timing_compare(const void *a, const void *b);

/* Both sort their values. A quantile rounds down, since noise only ever adds time. */
double timing_quantile(double values[], int count, double fraction);
Timing timing_summarise(double ms[], int count);
