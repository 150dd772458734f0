#include "measure/harness/core_watch.h"

#include "measure/process/machine.h"

#include <math.h>
#include <stdint.h>

enum { PROBE_STEPS = 200, QUIET_PROBES = 4 /* in a row, to end a wait */ };
static const double SHARED_RATIO = 1.2;
/* The quiet ratio moves by these factors toward each probe. It takes some thousands to rise to a shared
 * core's. */
static const double FALL = 0.98, RISE = 1.0001;
/* So a job takes at most this share longer. Most bursts of a neighbour's work end within the most credit. */
static const double CREDIT_SHARE = 0.3, MAX_CREDIT_MS = 500;
/* If fewer samples than this start on a quiet core, waiting is mostly in vain, and the credit grows that much
 * more slowly. Each sample has this weight in the running mean. */
static const double ENOUGH_QUIET_SHARE = 0.75, SAMPLE_WEIGHT = 0.005;

static double time_chain(void) {
    double start_ms = machine_now_ms();
    uint64_t value = 1;
    for (int step = 0; step < PROBE_STEPS; step++) {
#if defined(__x86_64__)
        __asm__ volatile(".rept 8\n imul %0, %0\n .endr" : "+r"(value));
#else
        __asm__ volatile(".rept 8\n mul %0, %0, %0\n .endr" : "+r"(value));
#endif
    }
    return machine_now_ms() - start_ms;
}

static double time_empty_instructions(void) {
    double start_ms = machine_now_ms();
    for (int step = 0; step < PROBE_STEPS; step++)
        __asm__ volatile(".rept 96\n nop\n .endr");
    return machine_now_ms() - start_ms;
}

/* Each is timed twice, since the first run may be cold and either may be interrupted. */
double core_probe(void) {
    double chain_ms = time_chain(), empty_ms = time_empty_instructions();
    chain_ms = fmin(chain_ms, time_chain());
    empty_ms = fmin(empty_ms, time_empty_instructions());
    return chain_ms > 0 && empty_ms > 0 ? empty_ms / chain_ms : 1;
}

bool core_watch_is_shared(const CoreWatch *watch, double ratio) {
    return watch->quiet_ratio > 0 && ratio > SHARED_RATIO * watch->quiet_ratio;
}

double core_watch_wait(const CoreWatch *watch, double deadline_ms) {
    double ratio = core_probe();
    for (int quiet = core_watch_is_shared(watch, ratio) ? 0 : QUIET_PROBES;
         quiet < QUIET_PROBES && machine_now_ms() < deadline_ms;) {
        ratio = core_probe();
        quiet = core_watch_is_shared(watch, ratio) ? 0 : quiet + 1;
    }
    return ratio;
}

void core_watch_update(CoreWatch *watch, double ratio, double wasted_ms, double now_ms) {
    if (watch->quiet_ratio == 0)
        *watch = (CoreWatch){ratio, 1, MAX_CREDIT_MS, now_ms};
    watch->quiet_ratio =
        ratio < watch->quiet_ratio ? fmax(ratio, FALL * watch->quiet_ratio) : RISE * watch->quiet_ratio;
    watch->quiet_share += SAMPLE_WEIGHT * (!core_watch_is_shared(watch, ratio) - watch->quiet_share);

    double share = CREDIT_SHARE * fmin(watch->quiet_share / ENOUGH_QUIET_SHARE, 1);
    watch->credit_ms =
        fmin(watch->credit_ms + share * (now_ms - watch->credited_at_ms), MAX_CREDIT_MS) - wasted_ms;
    watch->credited_at_ms = now_ms;
}
