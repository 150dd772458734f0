/* Reading a thread's CPU time is a system call, and shared writes would slow the barrier. So both are kept to
 * long stretches of work and long waits. A thread spins through a short wait, which then counts as CPU time.
 */
#include "measure/harness/stalls.h"

#include "measure/process/machine.h"

#include <math.h>
#include <stdatomic.h>

enum { LINE_PAIR_BYTES = 128 };    /* processors fetch cache lines in pairs */
static const double LONG_MS = 0.5; /* below the time for which the pool's threads spin */

typedef struct {
    tuned_barrier barrier; /* first, so that a barrier is its thread */
    tuned_barrier *inner;
    StallWatch *watch;
    int parity;     /* of its next barrier */
    double left_ms; /* its last barrier */
    double lost_ms;
    double counted_ms, counted_cpu_ms; /* the clocks when `lost_ms` was brought up to date */
    char padding[LINE_PAIR_BYTES];
} Thread;

struct StallWatch {
    Thread *threads;
    int count;
    /* The latest arrival after a long stretch of work, for even and odd barriers. No thread is two ahead. */
    _Atomic double arrivals_ms[2];
};

StallWatch *stall_watch_new(Arena *arena, int threads) {
    StallWatch *watch = ARENA_NEW(arena, StallWatch, 1);
    watch->threads = ARENA_NEW(arena, Thread, threads);
    watch->count = threads;
    return watch;
}

static void count_loss(Thread *self, double now_ms, double idle_ms) {
    double cpu_ms = machine_thread_ms();
    self->lost_ms += fmax(0, now_ms - self->counted_ms - idle_ms - (cpu_ms - self->counted_cpu_ms));
    self->counted_ms = now_ms;
    self->counted_cpu_ms = cpu_ms;
}

static void raise_to(_Atomic double *latest_ms, double ms) {
    double seen_ms = *latest_ms;
    while (seen_ms < ms && !atomic_compare_exchange_weak(latest_ms, &seen_ms, ms)) {
    }
}

/* A thread may be idle until the last one arrives. What it takes to wake up after that is lost. */
static void wait_watched(tuned_barrier *barrier) {
    Thread *self = (Thread *)barrier;
    _Atomic double *last_arrival_ms = &self->watch->arrivals_ms[self->parity];
    self->parity = !self->parity;

    double arrived_ms = machine_now_ms();
    if (arrived_ms - self->left_ms > LONG_MS)
        raise_to(last_arrival_ms, arrived_ms);
    self->inner->wait(self->inner);

    self->left_ms = machine_now_ms();
    if (self->left_ms - arrived_ms > LONG_MS)
        count_loss(self, self->left_ms, fmax(0, *last_arrival_ms - arrived_ms));
}

static int64_t take_unwatched(tuned_barrier *barrier) {
    tuned_barrier *inner = ((Thread *)barrier)->inner;
    return inner->take(inner);
}

void stall_watch_start(StallWatch *watch, int thread, double started_ms) {
    watch->threads[thread] = (Thread){.barrier = {.wait = wait_watched, .take = take_unwatched},
                                      .watch = watch,
                                      .left_ms = started_ms,
                                      .counted_ms = started_ms,
                                      .counted_cpu_ms = machine_thread_ms()};
}

tuned_barrier *stall_watch_barrier(StallWatch *watch, int thread, tuned_barrier *barrier) {
    watch->threads[thread].inner = barrier;
    return &watch->threads[thread].barrier;
}

void stall_watch_stop(StallWatch *watch, int thread) {
    count_loss(&watch->threads[thread], machine_now_ms(), 0);
}

double stall_watch_lost_ms(const StallWatch *watch) {
    double lost_ms = 0;
    for (int t = 0; t < watch->count; t++)
        lost_ms = fmax(lost_ms, watch->threads[t].lost_ms);
    return lost_ms;
}
