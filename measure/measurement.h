/* What a trial found. Plain data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    OUTCOME_OK,
    OUTCOME_COMPILE_ERROR,
    OUTCOME_WRONG_RESULT,
    OUTCOME_CRASH,
    OUTCOME_TIMEOUT,
    OUTCOME_COUNT
} Outcome;

/* The word in the database's `status` column. */
static inline const char *outcome_name(Outcome outcome) {
    static const char *const NAMES[OUTCOME_COUNT] = {"ok", "compile_error", "wrong_result", "crash",
                                                     "timeout"};
    return NAMES[outcome];
}

/* The leader is the incumbent, or the last candidate of the bundle that was confirmed to beat it. */
typedef struct {
    double latency_ms; /* the median of the samples */
    double spread;     /* the samples' interquartile range over their median */
    int repeats;       /* timed calls */
    double ratio;      /* to the leader's latency at that moment; 0 if there was no leader */
    bool leads;        /* it is the leader now */
} Timing;

typedef struct {
    Outcome outcome;
    char error[512];
    bool is_cold; /* whether weights came from outside the core's cache */
    Timing timing;
    double comparable_ms; /* the latency on the scale of the bundle's incumbent_ms */
} Measurement;

typedef void MeasurementSink(void *context, int64_t id, const Measurement *measurement);
