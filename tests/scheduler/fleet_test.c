/* Leases and calibration: runners that are lost, refuse work, disagree with their kind or share cores. */
#include "tests/scheduler/fake_fleet.h"

START_TEST(a_result_counts_once) {
    int64_t id = submit(16, "board", 1, 9);
    FakeRunner *lost = join("lost", "board");
    take_lease(lost);
    finish_lease(lost);
    take_lease(lost);
    ck_assert_int_gt(lost->count, 1);
    ck_assert_int_eq(report(lost, 0), RESULT_STORED);
    ck_assert_int_eq(report(lost, 0), RESULT_STORED);
    ck_assert_int_eq(job_of(id).trials_done, 2);
    fall_silent();
    ck_assert_ptr_null(fleet_runner_of(lost));

    FakeRunner *successor = join("successor", "board");
    PLAY_UNTIL(successor->lease && successor->trials[0] == lost->trials[1] && !successor->is_calibration,
               successor);
    ck_assert_int_eq(successor->count, lost->count - 1);
    FakeRunner late = *successor;
    finish_lease(successor);
    ck_assert_int_eq(report(&late, 0), RESULT_UNWANTED);
    PLAY_UNTIL(job_of(id).has_ended, successor);
    assert_query(FILE_NAME, "SELECT runner, count(DISTINCT schedule) FROM trials GROUP BY 1",
                 "lost|2;successor|7");
}
END_TEST

START_TEST(a_candidate_takes_three_runners_with_it) {
    int64_t id = submit(16, "board", 1, 1);
    for (int victim = 0; victim < 3; victim++) {
        ck_assert_int_eq(job_of(id).trials_done, 0);
        FakeRunner *polite = join("polite", "board");
        take_lease(polite);
        fleet_leave(fleet, fleet_runner_of(polite));
        take_lease(join("victim", "board"));
        fall_silent();
    }
    assert_query(FILE_NAME, "SELECT status, error FROM trials",
                 "crash|given up: 3 runners were lost while they measured it");
}
END_TEST

START_TEST(a_task_on_which_every_runner_dies_is_given_up) {
    int64_t id = submit(16, "board", 1, 500);
    while (!job_of(id).has_ended) {
        FakeRunner *victim = join("victim", "board");
        while (!job_of(id).has_ended && (!victim->lease || victim->is_calibration)) {
            poll_once(victim);
            uv_run(&loop, UV_RUN_ONCE);
        }
        g_bytes_unref(fleet_runner_bundle(fleet_runner_of(victim), victim->lease));
        fall_silent();
    }
    ck_assert_str_eq(job_of(id).state, "failed");
    ck_assert_int_eq(job_of(id).trials_done, 3);
}
END_TEST

START_TEST(a_batch_that_one_runner_cannot_run_goes_to_another) {
    int64_t id = submit(16, "board", 1, 1);
    FakeRunner *cramped = join("cramped", "board");
    take_lease(cramped);
    end_lease(cramped, "no memory");
    FakeRunner *roomy = join("roomy", "board");
    PLAY_UNTIL(job_of(id).has_ended, cramped, roomy);
    assert_query(FILE_NAME, "SELECT runner, status FROM trials", "roomy|ok");
}
END_TEST

START_TEST(a_batch_that_no_runner_can_run_ends_the_wait) {
    int64_t id = submit(16, "board", 1, 1);
    FakeRunner *cramped = join("cramped", "board");
    take_lease(cramped);
    end_lease(cramped, "no memory");
    dispatch_tick(service, 2.0 * TIMEOUT_MS + 1);
    PLAY_UNTIL(job_of(id).has_ended, cramped);
    ck_assert_str_eq(job_of(id).message, "model: nothing could be measured: no memory");
}
END_TEST

/* The odd one comes first, and is too slow, or too fast. */
START_TEST(an_outlier_gets_no_trials) {
    double odd_ms = _i ? 0.5 : 2;
    FakeRunner *odd = join_as(machine_of("odd", "board"), odd_ms);
    PLAY_UNTIL(g_str_equal(state_of(0), "idle"), odd);
    FakeRunner *one = join_as(machine_of("one", "board"), 1), *two = join_as(machine_of("two", "board"), 1.3);
    PLAY_UNTIL(g_str_equal(state_of(0), "outlier") && g_str_equal(state_of(1), "idle"), odd, one, two);
    int64_t id = submit(16, "board", 1, 9);
    PLAY_UNTIL(job_of(id).has_ended, odd, one, two);
    assert_query(FILE_NAME, "SELECT count(*), sum(runner = 'odd') FROM trials", "9|0");

    /* The kind's reference time has records behind it now, and outlasts its runners and the daemon. */
    stop();
    start();
    id = submit(24, "board", 1, 9);
    odd = join_as(machine_of("odd", "board"), odd_ms);
    PLAY_UNTIL(g_str_equal(state_of(0), "outlier"), odd);
    ck_assert_ptr_nonnull(strstr(job_of(id).message, "runner odd gets no trials: an outlier"));
    ck_assert_int_eq(job_of(id).trials_done, 0);
}
END_TEST

START_TEST(one_slow_reading_is_forgiven) {
    int64_t id = submit(16, "board", 1, 1);
    FakeRunner *first = join("first", "board");
    PLAY_UNTIL(job_of(id).has_ended, first);
    FakeRunner *second = join_as(machine_of("second", "board"), 3);
    PLAY_UNTIL(fleet_runners(fleet, arena, &(int){0})[1].calibration_ms > 0, second);
    ck_assert_str_eq(state_of(1), "calibrating");
    second->calibration_ms = 1.1;
    PLAY_UNTIL(!g_str_equal(state_of(1), "calibrating"), second);
    ck_assert_str_eq(state_of(1), "idle");
}
END_TEST

START_TEST(runners_on_the_same_cores_take_turns) {
    MachineInfo here = machine_of("here", "board");
    g_strlcpy(here.host, service->machine.host, sizeof here.host);
    here.cpus = service->machine.cpus;
    FakeRunner *one = join_as(here, 1), *two = join_as(here, 1);
    int64_t id = submit(16, "board", 1, 20);
    while (!job_of(id).has_ended) {
        play((FakeRunner *[]){one, two, NULL});
        ck_assert(!(one->lease && two->lease));
        const ActiveJob *active = service_find_job(service, id);
        if (active && (one->lease || two->lease))
            ck_assert_int_eq(work_item_count(active, WORK_SEARCHING) + work_item_count(active, WORK_BUILDING),
                             0);
    }
    assert_query(FILE_NAME, "SELECT DISTINCT runner FROM trials ORDER BY 1", "here;here #2");
}
END_TEST

START_TEST(runners_on_smt_siblings_take_turns) {
    MachineInfo first = machine_of("host", "board"), second = first;
    CPU_CLR(1, &first.cpus);
    CPU_CLR(0, &second.cpus);
    first.siblings = second.cpus;
    second.siblings = first.cpus;
    FakeRunner *one = join_as(first, 1), *two = join_as(second, 1);
    for (int64_t id = submit(16, "board", 1, 20); !job_of(id).has_ended;) {
        play((FakeRunner *[]){one, two, NULL});
        ck_assert(!(one->lease && two->lease));
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_result_counts_once);
    tcase_add_test(tests, a_candidate_takes_three_runners_with_it);
    tcase_add_test(tests, a_task_on_which_every_runner_dies_is_given_up);
    tcase_add_test(tests, a_batch_that_one_runner_cannot_run_goes_to_another);
    tcase_add_test(tests, a_batch_that_no_runner_can_run_ends_the_wait);
    tcase_add_loop_test(tests, an_outlier_gets_no_trials, 0, 2);
    tcase_add_test(tests, one_slow_reading_is_forgiven);
    tcase_add_test(tests, runners_on_the_same_cores_take_turns);
    tcase_add_test(tests, runners_on_smt_siblings_take_turns);
}
