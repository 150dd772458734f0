/* The thread pool that kernels run on, both when they are measured and in a finished library. It needs only
 * libc and pthreads. A pool serves one caller at a time. */
#pragma once

#include "kernel.h"

#include <pthread.h>
#include <stdbool.h>

typedef struct tuned_pool tuned_pool;

/* Entered by every active thread of the pool, in the default floating-point state. All must wait at the
 * barrier equally often, even after a failure. */
typedef int tuned_work(void *context, int thread, int nthreads, tuned_barrier *barrier);

/* The caller of tuned_pool_run counts as a thread, so 1 starts none. Null on failure, or if threads < 1. */
tuned_pool *tuned_pool_create(int threads);
/* The same, but only the caller is active. The other threads sleep until tuned_pool_activate. */
tuned_pool *tuned_pool_create_parked(int threads);
/* Accepts null, and a pool that was inherited through fork. */
void tuned_pool_destroy(tuned_pool *pool);

/* Raises the number of active threads to `threads`, or to all if the pool has fewer. It never falls. */
void tuned_pool_activate(tuned_pool *pool, int threads);
/* The parked thread that would be activated first, or null if none is parked. */
const pthread_t *tuned_pool_next_parked(const tuned_pool *pool);

/* True in a process that inherited the pool through fork, and so lacks its threads. It must not run then. */
bool tuned_pool_lost_threads(const tuned_pool *pool);

/* Runs `work` on the active threads, the caller being thread 0, and waits for them. Returns 0, or the
 * non-zero result of one of them. Allocates nothing, and restores the caller's floating-point state. */
int tuned_pool_run(tuned_pool *pool, tuned_work *work, void *context);

/* Makes the workers sleep until the next run, without spinning first. */
void tuned_pool_idle(tuned_pool *pool);
