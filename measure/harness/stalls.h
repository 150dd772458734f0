/* Tells for how long a pool's threads were kept from their cores while a model was timed.
 *
 * A thread's CPU time alone does not tell, since a thread also sleeps at a barrier while another has more to
 * compute. So each thread gets a barrier that notes such waits, and they do not count. */
#pragma once

#include "base/arena.h"
#include "runtime/kernel.h"

typedef struct StallWatch StallWatch;

StallWatch *stall_watch_new(Arena *arena, int threads);

/* Each thread calls this at the start of a timing. `started_ms` is when the pool was asked to begin. */
void stall_watch_start(StallWatch *watch, int thread, double started_ms);

/* The barrier that the thread uses in place of the pool's. It forms no teams, as no bundle's plan has any. */
tuned_barrier *stall_watch_barrier(StallWatch *watch, int thread, tuned_barrier *barrier);

/* Each thread calls this at the end. */
void stall_watch_stop(StallWatch *watch, int thread);

/* Afterwards: the most time that any one thread has lost. */
double stall_watch_lost_ms(const StallWatch *watch);
