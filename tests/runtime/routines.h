/* Calling a routine directly, for the seeded tests that compare it with a simple method. */
#pragma once

#include "base/arena.h"
#include "runtime/routine.h"
#include "tests/support/suite.h"

#include <math.h>

typedef struct {
    tuned_kernel *routine;
    void *const *args;
    const int64_t *sizes;
    int64_t shared_bytes, thread_bytes;
} DirectCall;

typedef struct {
    DirectCall call;
    void *scratch;
} DirectRun;

static inline int enter_routine(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    const DirectRun *run = context;
    return run->call.routine(run->call.args, run->scratch, thread, nthreads, barrier, run->call.sizes);
}

/* On 1 thread for an even seed, and on 3 for an odd one. Scratch memory starts as rubbish. */
static inline int call_routine(int seed, DirectCall call) {
    int threads = seed % 2 ? 3 : 1;
    size_t bytes = (size_t)(call.shared_bytes + threads * call.thread_bytes);
    g_autofree void *scratch = g_malloc(MAX(bytes, 1));
    memset(scratch, 0x7f, bytes);
    tuned_pool *pool = tuned_pool_create(threads);
    int status = tuned_pool_run(pool, enter_routine, &(DirectRun){call, scratch});
    tuned_pool_destroy(pool);
    return status;
}

/* Whole numbers of at most `reach`, so that ties are common and sums exact. If they are `hard`, a few are NaN
 * or infinite. */
static inline float *whole_floats(Arena *arena, GRand *random, int64_t count, int reach, bool hard) {
    static const float SPECIALS[] = {NAN, INFINITY, -INFINITY, -0.0F};
    float *values = ARENA_NEW(arena, float, count + 1);
    for (int64_t i = 0; i < count; i++) {
        guint special = (guint)g_rand_int_range(random, 0, 200);
        values[i] = hard && special < G_N_ELEMENTS(SPECIALS)
                        ? SPECIALS[special]
                        : (float)g_rand_int_range(random, -reach, reach + 1);
    }
    return values;
}

/* Check's own assertions write to a pipe even when they hold, which is slow in a long loop. */
static inline void expect_near(double actual, double expected, double tolerance, int64_t index) {
    if (actual != expected && !(isnan(actual) && isnan(expected)) && !(fabs(actual - expected) <= tolerance))
        ck_abort_msg("element %" G_GINT64_FORMAT " is %.17g, not %.17g", index, actual, expected);
}
