/* How often a candidate is timed, and when it has beaten the leader. */
#pragma once

#include "measure/measurement.h"

/* Runs a candidate `calls` times, and returns the milliseconds per call. */
typedef double Sampler(void *context, int candidate, int calls);

/* The timing of one bundle. */
typedef struct {
    Sampler *sample;
    void *context;
    int leader;       /* -1 at first */
    double leader_ms; /* its latest time */
    int dropped;      /* candidates since that time was taken */
} Race;

/* Times a candidate that has passed its check, in a run that took `first_ms`. */
Timing race_enter(Race *race, int candidate, double first_ms);
