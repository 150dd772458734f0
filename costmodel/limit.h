/* What limits a schedule. One that was measured near the machine's peak is limited by arithmetic. For any
 * other it is the part of a core that the estimate keeps busy for longest. */
#pragma once

#include "costmodel/rates.h"
#include "schedule/target/target.h"

/* What a schedule asks of each part, in a typical core's cycles. */
typedef struct {
    bool is_known; /* the schedule is legal */
    double arithmetic;
    double near, far, least_near, crossing; /* as in a Demand */
    double weights;                         /* if they are read from memory */
    double outsized;                        /* other tensors, if they are too large for any cache */
    double peak_ms;                         /* what its FLOPs take at the roofline's peak */
} Load;

/* `task` has the sizes in question as its typical ones. */
Load limit_load(const TeProgram *task, const char *schedule, const Target *target, int threads);

/* How a schedule was measured, and what is known of that machine. */
typedef struct {
    double latency_ms;
    bool is_cold; /* it found its weights outside the core's own caches */
    Rates rates;
    double peak_gain; /* the largest peak_ms / latency_ms that any task has reached there; or 0 */
} LimitEvidence;

/* "arithmetic", "cache" or "memory"; null if the load is not known. */
const char *limit_name(const Load *load, const LimitEvidence *evidence);
