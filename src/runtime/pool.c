/* Workers spin between runs that follow each other closely, and sleep when the pool has been idle.
 *
 * The barrier is a dissemination barrier: in round k a thread announces its progress, then waits for the
 * thread 2^k before it. Each cache line has one writer.
 *
 * A thread that waits for long, or for a thread on its own core, sleeps. To yield would hand a whole time
 * slice to any other process on that core, while a sleeper runs as soon as it is woken, and the system may
 * then move it to an idle core. */
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LINE_PAIR_BYTES = 128,          /* processors fetch cache lines in pairs */
    SPINS_PER_LOOK = 256,           /* some microseconds, between looks at the clock */
    WAIT_BEFORE_SLEEP_NS = 1000000, /* far above the cost of a wake-up */
};

typedef struct {
    tuned_barrier barrier; /* first, so that a barrier is its member */
    tuned_pool *pool;
    int index;
    uint64_t rounds; /* a private copy of `progress` */
    pthread_t thread;
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t progress;
    _Atomic int cpu; /* where it last was seen */
} Member;

struct tuned_pool {
    int threads, started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t runs;
    tuned_work *work; /* null tells the workers to end */
    void *context;
    _Atomic int result;
    _Alignas(LINE_PAIR_BYTES) _Atomic int sleepers;
    Member members[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int note_cpu(Member *self) {
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&self->cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&self->cpu, cpu, memory_order_relaxed);
    return cpu;
}

static bool shares_core(Member *self) {
    int cpu = note_cpu(self);
    for (Member *other = self->pool->members; other < self->pool->members + self->pool->threads; other++)
        if (other != self && cpu >= 0 && atomic_load_explicit(&other->cpu, memory_order_relaxed) == cpu)
            return true;
    return false;
}

static bool spin_until(Member *self, _Atomic uint64_t *counter, uint64_t value) {
    for (int64_t deadline = 0;;) {
        for (int spins = 0; spins < SPINS_PER_LOOK; spins++) {
            if (atomic_load_explicit(counter, memory_order_acquire) >= value)
                return true;
            relax();
        }
        int64_t now = now_ns();
        deadline = deadline ? deadline : now + WAIT_BEFORE_SLEEP_NS;
        if (now >= deadline || shares_core(self))
            return false;
    }
}

/* `sleepers` and the counters are sequentially consistent here and in advance: one side sees the other. */
static void wait_until(Member *self, _Atomic uint64_t *counter, uint64_t value) {
    tuned_pool *pool = self->pool;
    if (spin_until(self, counter, value))
        return;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(counter) < value)
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
    note_cpu(self);
}

static void advance(tuned_pool *pool, _Atomic uint64_t *counter) {
    atomic_fetch_add(counter, 1);
    if (atomic_load(&pool->sleepers) == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
}

static void barrier_wait(tuned_barrier *barrier) {
    Member *self = (Member *)barrier;
    int threads = self->pool->threads;
    for (int distance = 1; distance < threads; distance *= 2) {
        int before = self->index - distance;
        advance(self->pool, &self->progress);
        wait_until(self, &self->pool->members[before < 0 ? before + threads : before].progress,
                   ++self->rounds);
    }
}

static void announce(tuned_pool *pool, tuned_work *work, void *context) {
    pool->work = work;
    pool->context = context;
    atomic_store_explicit(&pool->result, 0, memory_order_relaxed);
    advance(pool, &pool->runs);
}

static void take_part(Member *self) {
    tuned_pool *pool = self->pool;
    note_cpu(self);
    int result = pool->work(pool->context, self->index, pool->threads, &self->barrier);
    if (result != 0)
        atomic_store_explicit(&pool->result, result, memory_order_relaxed);
    barrier_wait(&self->barrier);
}

static void *worker_main(void *member) {
    Member *self = member;
    for (uint64_t run = 1;; run++) {
        wait_until(self, &self->pool->runs, run);
        if (!self->pool->work)
            return NULL;
        take_part(self);
    }
}

/* Workers start with all signals but faults blocked, which leaves those to the application's threads. */
static bool start_workers(tuned_pool *pool) {
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    for (; pool->started < pool->threads; pool->started++) {
        Member *member = &pool->members[pool->started];
        if (pthread_create(&member->thread, NULL, worker_main, member) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return pool->started == pool->threads;
}

TUNED_LINKAGE tuned_pool *tuned_pool_create(int threads) {
    if (threads < 1)
        return NULL;
    size_t bytes = sizeof(tuned_pool) + (size_t)threads * sizeof(Member);
    tuned_pool *pool = aligned_alloc(LINE_PAIR_BYTES, bytes);
    if (!pool)
        return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->started = 1;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (int t = 0; t < threads; t++)
        pool->members[t] = (Member){.barrier = {barrier_wait}, .pool = pool, .index = t, .cpu = -1};
    if (threads == 1 || start_workers(pool))
        return pool;
    tuned_pool_destroy(pool);
    return NULL;
}

TUNED_LINKAGE void tuned_pool_destroy(tuned_pool *pool) {
    if (!pool)
        return;
    announce(pool, NULL, NULL);
    for (int t = 1; t < pool->started; t++)
        pthread_join(pool->members[t].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

TUNED_LINKAGE int tuned_pool_run(tuned_pool *pool, tuned_work *work, void *context) {
    if (pool->threads == 1)
        return work(context, 0, 1, &pool->members[0].barrier);
    announce(pool, work, context);
    take_part(&pool->members[0]);
    return atomic_load_explicit(&pool->result, memory_order_relaxed);
}
