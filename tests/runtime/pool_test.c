#include "runtime/pool.h"
#include "tests/support/suite.h"

#include <glib.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum { MAX_THREADS = 5, STEPS = 50 };

typedef struct {
    int values[MAX_THREADS];
    int failing_thread;
    pthread_t first;
} Shared;

/* Each thread takes its neighbour's value plus one, which goes wrong if any thread is a step ahead. */
static int pass_around(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    Shared *shared = context;
    if (thread == 0)
        shared->first = pthread_self();
    for (int step = 0; step < STEPS; step++) {
        int next = shared->values[(thread + 1) % nthreads] + 1;
        barrier->wait(barrier);
        shared->values[thread] = next;
        if (step + 1 < STEPS)
            barrier->wait(barrier);
    }
    return thread == shared->failing_thread ? 7 : 0;
}

START_TEST(threads_keep_in_step) {
    int threads = _i;
    tuned_pool *pool = tuned_pool_create(threads);
    ck_assert_ptr_nonnull(pool);
    for (int run = 0; run < 12; run++) {
        Shared shared = {.values = {0, 1000, 2000, 3000, 4000}, .failing_thread = run % (threads + 1)};
        ck_assert_int_eq(tuned_pool_run(pool, pass_around, &shared), shared.failing_thread < threads ? 7 : 0);
        ck_assert(pthread_equal(shared.first, pthread_self()));
        if (run % 3 == 0)
            tuned_pool_idle(pool);
        for (int t = 0; t < threads; t++)
            ck_assert_int_eq(shared.values[t], (t + STEPS) % threads * 1000 + STEPS);
        if (run % 4 == 3)
            g_usleep(20000); /* the workers fall asleep, before a run and before the end */
    }
    tuned_pool_destroy(pool);
}
END_TEST

static int count_threads(void) {
    g_autoptr(GDir) tasks = g_dir_open("/proc/self/task", 0, NULL);
    int count = 0;
    while (g_dir_read_name(tasks))
        count++;
    return count;
}

START_TEST(the_caller_is_one_of_the_threads) {
    ck_assert_ptr_null(tuned_pool_create(0));
    int before = count_threads();
    tuned_pool *pool = tuned_pool_create(_i);
    ck_assert_int_eq(count_threads(), before + _i - 1);
    tuned_pool_destroy(pool);
}
END_TEST

START_TEST(parked_threads_join_between_runs) {
    tuned_pool *pool = tuned_pool_create_parked(MAX_THREADS);
    for (int run = 0, threads = 1; run < 6; run++, threads += _i) {
        tuned_pool_activate(pool, threads);
        tuned_pool_activate(pool, 1);
        ck_assert((tuned_pool_next_parked(pool) != NULL) == (threads < MAX_THREADS));
        Shared shared = {.failing_thread = -1};
        ck_assert_int_eq(tuned_pool_run(pool, pass_around, &shared), 0);
        for (int t = 0; t < MAX_THREADS; t++)
            ck_assert_int_eq(shared.values[t], t < threads ? STEPS : 0);
    }
    tuned_pool_destroy(pool);
}
END_TEST

typedef struct {
    atomic_int takings[MAX_THREADS * TUNED_PIECES_PER_THREAD];
    atomic_int taken;
} Pieces;

static void count_pieces(Pieces *pieces, int64_t run) {
    for (int64_t piece = run >> TUNED_PIECE_BITS; piece < (uint32_t)run; piece++) {
        pieces->takings[piece]++;
        pieces->taken++;
    }
}

/* With no barrier between the loops, so that threads are in different ones. */
static int take_many_loops(void *pieces, int thread, int nthreads, tuned_barrier *barrier) {
    (void)thread;
    (void)nthreads;
    for (int step = 0; step < STEPS; step++)
        for (int64_t run; (run = barrier->take(barrier));)
            count_pieces(pieces, run);
    return 0;
}

START_TEST(each_piece_is_taken_once) {
    tuned_pool *pool = tuned_pool_create_parked(MAX_THREADS);
    for (int run = 0; run < 200; run++) {
        int threads = MIN(2 + run / 20, MAX_THREADS);
        Pieces pieces = {0};
        tuned_pool_activate(pool, threads);
        tuned_pool_run(pool, take_many_loops, &pieces);
        for (int piece = 0; piece < MAX_THREADS * TUNED_PIECES_PER_THREAD; piece++)
            ck_assert_int_eq(pieces.takings[piece], piece < threads * TUNED_PIECES_PER_THREAD ? STEPS : 0);
    }
    tuned_pool_destroy(pool);
}
END_TEST

/* Thread 0 does not finish its first run before the others have finished the loop. */
static int take_beside_slow_thread(void *context, int thread, int nthreads, tuned_barrier *barrier) {
    (void)nthreads;
    Pieces *pieces = context;
    if (thread == 0)
        barrier->take(barrier);
    barrier->wait(barrier);
    for (int64_t run; thread > 0 && (run = barrier->take(barrier));)
        count_pieces(pieces, run);
    barrier->wait(barrier);
    return thread == 0 && barrier->take(barrier) != 0;
}

START_TEST(a_slow_thread_is_helped) {
    tuned_pool *pool = tuned_pool_create(MAX_THREADS);
    tuned_pool_run(pool, take_many_loops, &(Pieces){0});
    Pieces pieces = {0};
    ck_assert_int_eq(tuned_pool_run(pool, take_beside_slow_thread, &pieces), 0);
    ck_assert_int_eq(pieces.taken, MAX_THREADS * TUNED_PIECES_PER_THREAD - TUNED_PIECES_PER_THREAD / 2);
    tuned_pool_destroy(pool);
}
END_TEST

enum { CROWD = 32, CROWD_ROUNDS = 5 /* of its barrier */ };

static int count_sleeps(void *sleeps, int thread, int nthreads, tuned_barrier *barrier) {
    (void)nthreads;
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    for (int step = 0; step < STEPS; step++)
        barrier->wait(barrier);
    getrusage(RUSAGE_THREAD, &after);
    ((long *)sleeps)[thread] = after.ru_nvcsw - before.ru_nvcsw;
    return 0;
}

/* On one core every wait is a sleep, and a thread that is woken in vain has to sleep again. */
START_TEST(a_thread_sleeps_at_most_once_in_a_round) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    tuned_pool *pool = tuned_pool_create(CROWD);
    long sleeps[CROWD], total = 0;
    tuned_pool_run(pool, count_sleeps, sleeps);
    tuned_pool_destroy(pool);

    for (int t = 0; t < CROWD; t++)
        total += sleeps[t];
    ck_assert_int_le(total, CROWD * STEPS * CROWD_ROUNDS);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, parked_threads_join_between_runs, 0, 4);
    tcase_add_test(tests, each_piece_is_taken_once);
    tcase_add_test(tests, a_slow_thread_is_helped);
    tcase_add_test(tests, a_thread_sleeps_at_most_once_in_a_round);
    tcase_add_loop_test(tests, threads_keep_in_step, 1, MAX_THREADS + 1);
    tcase_add_loop_test(tests, the_caller_is_one_of_the_threads, 1, 4);
}
