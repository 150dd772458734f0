/* Workers spin between runs that follow each other closely, and sleep when the pool has been idle.
 *
 * The barrier is a dissemination barrier: in round k a thread announces its progress, then waits for the
 * thread 2^k before it. Each cache line has one writer, and there is no atomic read-modify-write. */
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
    LINE_PAIR_BYTES = 128,     /* processors fetch cache lines in pairs */
    SPINS_BEFORE_YIELD = 1024, /* some tens of microseconds: by then the other thread may need our core */
    IDLE_BEFORE_SLEEP_NS = 1000000, /* far above the cost of a wake-up */
};

typedef struct {
    tuned_barrier barrier; /* first, so that a barrier is its member */
    tuned_pool *pool;
    int index;
    uint64_t rounds; /* a private copy of `progress` */
    pthread_t thread;
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t progress;
} Member;

struct tuned_pool {
    int threads, started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t runs;
    tuned_work *work; /* null tells the workers to end */
    void *context;
    _Atomic int sleepers, result;
    Member members[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void barrier_wait(tuned_barrier *barrier) {
    Member *self = (Member *)barrier;
    int threads = self->pool->threads;
    for (int distance = 1; distance < threads; distance *= 2) {
        int before = self->index - distance;
        Member *peer = &self->pool->members[before < 0 ? before + threads : before];
        atomic_store_explicit(&self->progress, ++self->rounds, memory_order_release);
        for (int spins = 0; atomic_load_explicit(&peer->progress, memory_order_acquire) < self->rounds;) {
            if (spins < SPINS_BEFORE_YIELD) {
                spins++;
                relax();
            } else {
                sched_yield();
            }
        }
    }
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool spin_for_work(tuned_pool *pool, uint64_t done) {
    int64_t deadline = now_ns() + IDLE_BEFORE_SLEEP_NS;
    do {
        for (int spins = 0; spins < SPINS_BEFORE_YIELD; spins++) {
            if (atomic_load_explicit(&pool->runs, memory_order_acquire) != done)
                return true;
            relax();
        }
        sched_yield();
    } while (now_ns() < deadline);
    return false;
}

/* `sleepers` and `runs` are sequentially consistent here and in announce: one side sees the other. */
static void sleep_for_work(tuned_pool *pool, uint64_t done) {
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->runs) == done)
        pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
}

static void announce(tuned_pool *pool, tuned_work *work, void *context) {
    pool->work = work;
    pool->context = context;
    atomic_store_explicit(&pool->result, 0, memory_order_relaxed);
    atomic_fetch_add(&pool->runs, 1);
    if (atomic_load(&pool->sleepers) > 0) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void take_part(Member *self) {
    tuned_pool *pool = self->pool;
    int result = pool->work(pool->context, self->index, pool->threads, &self->barrier);
    if (result != 0)
        atomic_store_explicit(&pool->result, result, memory_order_relaxed);
    barrier_wait(&self->barrier);
}

static void *worker_main(void *member) {
    Member *self = member;
    for (uint64_t done = 0;; done++) {
        if (!spin_for_work(self->pool, done))
            sleep_for_work(self->pool, done);
        if (!self->pool->work)
            return NULL;
        take_part(self);
    }
}

/* Workers start with signals blocked, which leaves those to the application's threads. Faults stay
 * deliverable. */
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
        pool->members[t] = (Member){.barrier = {barrier_wait}, .pool = pool, .index = t};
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
