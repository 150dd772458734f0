/* The thread pool that kernels run on, both when they are measured and in a finished library. It needs only
 * libc and pthreads. A pool serves one caller at a time. */
#pragma once

#include "kernel.h"

/* A generated library defines this as `static`, so that several can be linked into one program. */
#ifndef TUNED_LINKAGE
#define TUNED_LINKAGE
#endif

typedef struct tuned_pool tuned_pool;

/* Entered by every thread of the pool. All must wait at the barrier equally often, even after a failure. */
typedef int tuned_work(void *context, int thread, int nthreads, tuned_barrier *barrier);

/* The caller of tuned_pool_run counts as a thread, so 1 starts none. Null on failure, or if threads < 1. */
TUNED_LINKAGE tuned_pool *tuned_pool_create(int threads);
/* Accepts null. */
TUNED_LINKAGE void tuned_pool_destroy(tuned_pool *pool);

/* Runs `work` on all threads, the caller being thread 0, and waits for them. Returns 0, or the non-zero
 * result of one of them. Allocates nothing. */
TUNED_LINKAGE int tuned_pool_run(tuned_pool *pool, tuned_work *work, void *context);
