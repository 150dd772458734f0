#include "scheduler/job/allocation.h"
#include "tests/scheduler/tasks.h"

static const Target TARGET = {.vector_bytes = 32};

/* A task that has had 20 trials, all at this multiple of its floor. */
static TaskProgress settled(Arena *arena, const char *name, int size, int weight, double over_floor) {
    Task task = matmul_task(arena, name, size, weight);
    TaskProgress progress = task_progress_new(arena_copy(arena, &task, sizeof task), &TARGET, 1);
    progress.latency_ms = over_floor * progress.compute_ms;
    for (int trial = 0; trial < 20; trial++)
        task_progress_add_trial(&progress, progress.latency_ms);
    return progress;
}

static void assert_prefers(TaskProgress winner, TaskProgress loser, TaskProgress closed) {
    closed.is_closed = true;
    ck_assert_int_eq(allocation_choose((TaskProgress[]){winner, loser, closed}, 3), 0);
    ck_assert_int_eq(allocation_choose((TaskProgress[]){closed, loser, winner}, 3), 2);
}

START_TEST(each_signal_draws_trials) {
    g_autoptr(Arena) arena = arena_new();
    TaskProgress plain = settled(arena, "a", 256, 2, 2), large = settled(arena, "c", 1024, 9, 9);
    assert_prefers(settled(arena, "b", 256, 3, 2), plain, large);
    assert_prefers(plain, settled(arena, "b", 256, 4, 1.1), large); /* more time, but near its floor */

    TaskProgress gaining = settled(arena, "b", 256, 2, 2);
    gaining.least_ms *= 1.2;
    task_progress_add_trial(&gaining, gaining.latency_ms);
    assert_prefers(gaining, plain, large);

    assert_prefers(settled(arena, "b", 256, 2, 2), plain, settled(arena, "b", 300, 1, 1.1));

    /* Once another task shows what the machine can do, a task at the typical peak has room again. */
    TaskProgress at_peak = settled(arena, "b", 256, 6, 1.1);
    assert_prefers(plain, at_peak, large);
    assert_prefers(at_peak, plain, settled(arena, "c", 1024, 1, 0.6));

    TaskProgress served = plain;
    served.pending = 8;
    assert_prefers(plain, served, large);
}
END_TEST

START_TEST(late_gains_promise_more_than_early_ones) {
    g_autoptr(Arena) arena = arena_new();
    TaskProgress early = settled(arena, "a", 256, 1, 2), late = early;
    for (int trial = 21; trial <= 400; trial++) {
        task_progress_add_trial(&early, 0.9 * early.latency_ms);
        task_progress_add_trial(&late, (trial < 400 ? 1 : 0.9) * late.latency_ms);
    }
    ck_assert_double_lt(allocation_gain_of_doubling(&early, 1), 0.005);
    ck_assert_double_eq_tol(allocation_gain_of_doubling(&late, 1), 0.069, 0.001);

    early.worth = 9;
    ck_assert_double_lt(allocation_gain_of_doubling((TaskProgress[]){early, late}, 2), 0.015);
    late.is_closed = true;
    ck_assert_double_eq(allocation_gain_of_doubling(&late, 1), 0);
}
END_TEST

START_TEST(untried_tasks_come_first_and_closed_ones_never) {
    g_autoptr(Arena) arena = arena_new();
    Task small = matmul_task(arena, "a", 8, 1), medium = matmul_task(arena, "a", 64, 1);
    TaskProgress tasks[] = {settled(arena, "a", 1024, 9, 9), task_progress_new(&small, &TARGET, 1),
                            task_progress_new(&medium, &TARGET, 1)};
    for (int expected = 2; expected >= 0; expected--) {
        ck_assert_int_eq(allocation_choose(tasks, 3), expected);
        tasks[expected].is_closed = true;
    }
    ck_assert_int_eq(allocation_choose(tasks, 3), -1);
}
END_TEST

START_TEST(a_task_stops_at_its_roofline_until_the_others_are_closed) {
    g_autoptr(Arena) arena = arena_new();
    TaskProgress tasks[] = {settled(arena, "a", 1024, 1, 1.05), settled(arena, "b", 256, 1, 4)};
    ck_assert_int_eq(allocation_choose(tasks, 2), 0);
    for (int trial = 0; trial < 20; trial++)
        task_progress_add_trial(&tasks[0], tasks[0].latency_ms);
    ck_assert_int_eq(allocation_choose(tasks, 2), 1);
    ck_assert_int_eq(allocation_take_turns(tasks, 2), 1);
    tasks[1].is_closed = true;
    ck_assert_int_eq(allocation_choose(tasks, 2), 0);

    /* Another task shows that the roofline is higher. */
    tasks[1] = settled(arena, "b", 64, 1, 0.7);
    ck_assert_int_eq(allocation_choose(tasks, 2), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_task_stops_at_its_roofline_until_the_others_are_closed);
    tcase_add_test(tests, each_signal_draws_trials);
    tcase_add_test(tests, late_gains_promise_more_than_early_ones);
    tcase_add_test(tests, untried_tasks_come_first_and_closed_ones_never);
}
