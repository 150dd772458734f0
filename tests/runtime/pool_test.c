#include "runtime/pool.h"
#include "tests/support/suite.h"

#include <glib.h>
#include <pthread.h>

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

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, threads_keep_in_step, 1, MAX_THREADS + 1);
    tcase_add_loop_test(tests, the_caller_is_one_of_the_threads, 1, 4);
}
