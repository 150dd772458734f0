/* The test sets two threads' clocks itself. The linker sends the watch's calls here. */
#include "measure/harness/stalls.h"
#include "measure/process/machine.h"
#include "tests/support/suite.h"

static double now_ms, cpu_ms[2];
static int current;

/* NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker chooses these names. */
__typeof__(machine_now_ms) __wrap_machine_now_ms, __wrap_machine_thread_ms;

double __wrap_machine_now_ms(void) {
    return now_ms;
}

double __wrap_machine_thread_ms(void) {
    return cpu_ms[current];
}
/* NOLINTEND(clang-diagnostic-reserved-identifier) */

/* Thread 0 computes for 1 ms, and sleeps at a barrier until thread 1 has come. */
typedef struct {
    double second_cpu_ms, second_arrival_ms, wake_up_ms, lost_ms;
} Scene;

static const Scene SCENES[] = {
    {10, 10, 0, 0}, /* thread 1 has more to compute */
    {1, 10, 0, 9},  /* it has not, but another process has its core */
    {10, 10, 4, 4}, /* thread 0 has to wait for its core when it is woken */
};

static StallWatch *watch;
static const Scene *scene;

static void pass(tuned_barrier *barrier) {
    (void)barrier;
}

static void wait_for_second_thread(tuned_barrier *barrier) {
    (void)barrier;
    current = 1;
    now_ms = scene->second_arrival_ms;
    cpu_ms[1] = scene->second_cpu_ms;
    tuned_barrier open = {.wait = pass}, *own = stall_watch_barrier(watch, 1, &open);
    own->wait(own);
    stall_watch_stop(watch, 1);

    current = 0;
    now_ms += scene->wake_up_ms;
}

START_TEST(only_time_without_a_core_is_lost) {
    g_autoptr(Arena) arena = arena_new();
    watch = stall_watch_new(arena, 2);
    scene = &SCENES[_i];
    now_ms = cpu_ms[0] = cpu_ms[1] = 0;
    stall_watch_start(watch, 0, 0);
    stall_watch_start(watch, 1, 0);

    now_ms = cpu_ms[0] = 1;
    tuned_barrier slow = {.wait = wait_for_second_thread}, *own = stall_watch_barrier(watch, 0, &slow);
    own->wait(own);
    stall_watch_stop(watch, 0);

    ck_assert_double_eq_tol(stall_watch_lost_ms(watch), scene->lost_ms, 1e-9);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_time_without_a_core_is_lost, 0, G_N_ELEMENTS(SCENES));
}
