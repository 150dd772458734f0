/* Workers spin between runs that follow each other closely, and sleep when the pool has been idle.
 *
 * The barrier is a dissemination barrier: in round k a thread announces its progress, then waits for the
 * thread 2^k before it. During a run each counter has one writer, and in each round one reader.
 *
 * A thread that waits for long, or for a thread on its own core, sleeps. To yield would hand a whole time
 * slice to any other process on that core, while a sleeper runs as soon as it is woken, and the system may
 * then move it to an idle core. It sleeps on a futex of its own, which names the event that it waits for. So
 * an announcement wakes its one reader at most, and only if that can then go on.
 *
 * Atomics here are only loaded and stored. On arm64, other operations would call into the compiler's runtime.
 */
#include "pool.h"

#include "float_state.h"
#include "pieces.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE_PAIR_BYTES = 128,          /* processors fetch cache lines in pairs */
    SPINS_PER_LOOK = 256,           /* some microseconds, between looks at the clock */
    WAIT_BEFORE_SLEEP_NS = 1000000, /* far above the cost of a wake-up */
};

/* As in <linux/futex.h>, which not every toolchain has. */
enum { PRIVATE_FUTEX_WAIT = 128, PRIVATE_FUTEX_WAKE = 129 };

/* What a thread sleeps until. The odd numbers are the barrier's rounds. */
enum { NO_EVENT = 0, ACTIVATION_EVENT = 2, RUN_EVENT = 4 };

typedef struct {
    tuned_barrier barrier; /* first, so that a pointer to it is one to the worker */
    tuned_pool *pool;
    int index;
    /* Its team: a part of the threads of its latest run, or all. It may leave that run's last barrier after
     * more were activated. */
    int first, threads;
    bool is_crowded;    /* it shared its core with another worker when it last looked */
    uint64_t rounds;    /* the last that it stored in `progress`, or a later one after join_team */
    uint64_t first_run; /* that it takes part in */
    uint64_t loops;     /* whose pieces it has taken to the end */
    bool is_in_loop;
    int helped_distance; /* to the worker whose pieces it is taking; 0 for its own */
    pthread_t thread;
    _Alignas(LINE_PAIR_BYTES) tuned_pieces_left share;
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t progress;
    /* These seldom change, so the other workers find them in their own caches. */
    _Alignas(LINE_PAIR_BYTES) _Atomic uint32_t awaited_event;
    _Atomic int cpu; /* where it last was seen */
} PoolWorker;

struct tuned_pool {
    int threads, started;
    pid_t process;
    _Atomic uint64_t active; /* the workers from this one on are parked */
    _Alignas(LINE_PAIR_BYTES) _Atomic uint64_t runs;
    tuned_work *work; /* null tells the workers to end */
    void *context;
    _Atomic int result;
    _Atomic uint64_t late_run; /* one that is not worth spinning for */
    PoolWorker workers[];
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

static int active_threads(const tuned_pool *pool) {
    return (int)atomic_load_explicit(&pool->active, memory_order_relaxed);
}

static int note_cpu(PoolWorker *self) {
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&self->cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&self->cpu, cpu, memory_order_relaxed);
    return cpu;
}

static bool shares_core(PoolWorker *self) {
    int cpu = note_cpu(self);
    const PoolWorker *end = self->pool->workers + active_threads(self->pool);
    for (PoolWorker *other = self->pool->workers; other < end; other++)
        if (other != self && cpu >= 0 && atomic_load_explicit(&other->cpu, memory_order_relaxed) == cpu)
            return true;
    return false;
}

/* The rounds of barriers wrap around. */
static bool has_reached(uint64_t counter, uint64_t value) {
    return (int64_t)(counter - value) >= 0;
}

/* A crowded thread looks before it spins, since spinning would keep the others from its core. */
static bool spin_until(PoolWorker *self, _Atomic uint64_t *counter, uint64_t value) {
    for (int64_t deadline = 0;;) {
        for (int spins = self->is_crowded ? 1 : SPINS_PER_LOOK; spins > 0; spins--) {
            if (has_reached(atomic_load_explicit(counter, memory_order_acquire), value))
                return true;
            relax();
        }
        int64_t now = now_ns();
        deadline = deadline ? deadline : now + WAIT_BEFORE_SLEEP_NS;
        self->is_crowded = shares_core(self);
        bool is_late = counter == &self->pool->runs &&
                       atomic_load_explicit(&self->pool->late_run, memory_order_relaxed) == value;
        if (now >= deadline || self->is_crowded || is_late)
            return false;
    }
}

/* A sleeper stores its event and then loads the counter; a waker stores the counter and then loads the event.
 * All four are sequentially consistent, so one side sees the other. A late waker may erase a newer event, but
 * it then wakes the sleeper, which stores it again. */
static void sleep_until(PoolWorker *self, _Atomic uint64_t *counter, uint64_t value, uint32_t event) {
    for (;;) {
        atomic_store(&self->awaited_event, event);
        if (has_reached(atomic_load(counter), value))
            break;
        syscall(SYS_futex, &self->awaited_event, PRIVATE_FUTEX_WAIT, event, NULL);
    }
    atomic_store_explicit(&self->awaited_event, NO_EVENT, memory_order_relaxed);
    note_cpu(self);
}

static void wake_for(PoolWorker *sleeper, uint32_t event) {
    if (atomic_load(&sleeper->awaited_event) != event)
        return;
    atomic_store(&sleeper->awaited_event, NO_EVENT);
    syscall(SYS_futex, &sleeper->awaited_event, PRIVATE_FUTEX_WAKE, 1);
}

static void wait_until(PoolWorker *self, _Atomic uint64_t *counter, uint64_t value, uint32_t event) {
    if (!spin_until(self, counter, value))
        sleep_until(self, counter, value, event);
}

static void barrier_wait(tuned_barrier *barrier) {
    PoolWorker *self = (PoolWorker *)barrier, *workers = self->pool->workers + self->first;
    int threads = self->threads, rank = self->index - self->first;
    for (int distance = 1; distance < threads; distance *= 2) {
        int before = rank - distance, after = rank + distance;
        uint64_t round = ++self->rounds;
        uint32_t event = (uint32_t)round * 2 + 1;
        atomic_store(&self->progress, round);
        wake_for(&workers[after < threads ? after : after - threads], event);
        wait_until(self, &workers[before < 0 ? before + threads : before].progress, round, event);
    }
}

/* It helps the workers at the barrier's distances, since looking at all would cost more than it could save.
 */
static int64_t take_pieces(tuned_barrier *barrier) {
    PoolWorker *self = (PoolWorker *)barrier, *workers = self->pool->workers + self->first;
    if (!self->is_in_loop)
        tuned_pieces_open(&self->share, self->loops);
    self->is_in_loop = true;

    for (int *distance = &self->helped_distance; *distance < self->threads;
         *distance += *distance ? *distance : 1) {
        int owner = (self->index - self->first + *distance) % self->threads;
        int64_t pieces = tuned_pieces_take(&workers[owner].share, owner, self->loops, *distance == 0);
        if (pieces)
            return pieces;
    }
    self->loops++;
    self->is_in_loop = false;
    self->helped_distance = 0;
    return 0;
}

/* Teams pass different numbers of barriers and loops, so all threads go on from a common count. */
static void join_team(tuned_barrier *barrier, int first, int count) {
    PoolWorker *self = (PoolWorker *)barrier;
    self->first = first;
    self->threads = count;
    self->rounds = (self->rounds | UINT32_MAX) + 1;
    self->loops = 0;
}

static void announce(tuned_pool *pool, tuned_work *work, void *context) {
    pool->work = work;
    pool->context = context;
    atomic_store_explicit(&pool->result, 0, memory_order_relaxed);
    atomic_store(&pool->runs, atomic_load_explicit(&pool->runs, memory_order_relaxed) + 1);
    for (int t = 1, threads = active_threads(pool); t < threads; t++)
        wake_for(&pool->workers[t], RUN_EVENT);
}

static void take_part(PoolWorker *self) {
    tuned_pool *pool = self->pool;
    note_cpu(self);
    self->threads = active_threads(pool);
    int result = pool->work(pool->context, self->index, self->threads, &self->barrier);
    if (result != 0)
        atomic_store_explicit(&pool->result, result, memory_order_relaxed);
    barrier_wait(&self->barrier);
}

static void *worker_main(void *worker) {
    PoolWorker *self = worker;
    tuned_float_state inherited;
    tuned_float_state_reset(&inherited);
    sleep_until(self, &self->pool->active, (uint64_t)self->index + 1, ACTIVATION_EVENT);

    for (uint64_t run = self->first_run;; run++) {
        wait_until(self, &self->pool->runs, run, RUN_EVENT);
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
        PoolWorker *worker = &pool->workers[pool->started];
        if (pthread_create(&worker->thread, NULL, worker_main, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return pool->started == pool->threads;
}

tuned_pool *tuned_pool_create_parked(int threads) {
    if (threads < 1)
        return NULL;
    size_t bytes = sizeof(tuned_pool) + (size_t)threads * sizeof(PoolWorker);
    tuned_pool *pool = aligned_alloc(LINE_PAIR_BYTES, bytes);
    if (!pool)
        return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->started = 1;
    pool->process = getpid();
    atomic_init(&pool->active, 1);
    for (int t = 0; t < threads; t++)
        pool->workers[t] = (PoolWorker){
            .barrier = {barrier_wait, take_pieces, join_team}, .pool = pool, .index = t, .cpu = -1};

    if (threads == 1 || start_workers(pool))
        return pool;
    tuned_pool_destroy(pool);
    return NULL;
}

tuned_pool *tuned_pool_create(int threads) {
    tuned_pool *pool = tuned_pool_create_parked(threads);
    if (pool)
        tuned_pool_activate(pool, threads);
    return pool;
}

void tuned_pool_destroy(tuned_pool *pool) {
    if (pool && !tuned_pool_lost_threads(pool)) {
        tuned_pool_activate(pool, pool->started);
        announce(pool, NULL, NULL);
        for (int t = 1; t < pool->started; t++)
            pthread_join(pool->workers[t].thread, NULL);
    }
    free(pool);
}

void tuned_pool_activate(tuned_pool *pool, int threads) {
    int first = active_threads(pool), end = threads < pool->started ? threads : pool->started;
    if (end <= first)
        return;
    for (int t = first; t < end; t++) {
        pool->workers[t].rounds = pool->workers[0].rounds;
        atomic_store_explicit(&pool->workers[t].progress, pool->workers[0].rounds, memory_order_relaxed);
        pool->workers[t].loops = pool->workers[0].loops;
        pool->workers[t].first_run = atomic_load_explicit(&pool->runs, memory_order_relaxed) + 1;
    }

    atomic_store(&pool->active, (uint64_t)end);
    for (int t = first; t < end; t++)
        wake_for(&pool->workers[t], ACTIVATION_EVENT);
}

const pthread_t *tuned_pool_next_parked(const tuned_pool *pool) {
    int next = active_threads(pool);
    return next < pool->threads ? &pool->workers[next].thread : NULL;
}

void tuned_pool_idle(tuned_pool *pool) {
    uint64_t next = atomic_load_explicit(&pool->runs, memory_order_relaxed) + 1;
    atomic_store_explicit(&pool->late_run, next, memory_order_relaxed);
}

bool tuned_pool_lost_threads(const tuned_pool *pool) {
    return pool->threads > 1 && pool->process != getpid();
}

int tuned_pool_run(tuned_pool *pool, tuned_work *work, void *context) {
    tuned_float_state callers;
    tuned_float_state_reset(&callers);

    int result;
    if (active_threads(pool) == 1) {
        result = work(context, 0, 1, &pool->workers[0].barrier);
    } else {
        announce(pool, work, context);
        take_part(&pool->workers[0]);
        result = atomic_load_explicit(&pool->result, memory_order_relaxed);
    }

    tuned_float_state_restore(&callers);
    return result;
}
