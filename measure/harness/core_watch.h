/* Tells when a thread shares its core with a busy hyperthread, such as another virtual machine's. The system
 * reports no lost time then, but schedules slow down by different amounts, and their order changes.
 *
 * A probe times a run of empty instructions, which needs the core's whole width, against a chain of dependent
 * ones, which does not. Their ratio is the same at any clock rate, and rises when the core is shared. */
#pragma once

#include <stdbool.h>

/* It starts as zeros, and lasts as long as the process. */
typedef struct {
    double quiet_ratio; /* a low quantile of the probes so far, so a core that is always shared counts as
                           quiet */
    double quiet_share; /* of the recent samples: those that started on a quiet core */
    double credit_ms;   /* that may still be spent on waiting for a quiet core, and on samples taken again */
    double credited_at_ms;
} CoreWatch;

/* Takes a few microseconds. Any thread may call it. */
double core_probe(void);

bool core_watch_is_shared(const CoreWatch *watch, double ratio);

/* Spins until the calling thread's core is quiet, or the clock reaches the deadline. Returns the last probe.
 */
double core_watch_wait(const CoreWatch *watch, double deadline_ms);

/* Learns from a probe, takes `wasted_ms` off the credit, and adds to it for the time that has passed. */
void core_watch_update(CoreWatch *watch, double ratio, double wasted_ms, double now_ms);
