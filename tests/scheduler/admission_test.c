/* Which job a submission is, which device and threads it gets, and when it starts. */
#include "tests/scheduler/fake_fleet.h"

START_TEST(a_job_says_what_it_waits_for) {
    int64_t id = submit(16, "board", 2, 5);
    MachineInfo old = machine_of("old", "board"), small = machine_of("small", "board"),
                arm = machine_of("arm", "board");
    g_strlcpy(old.features, "avx", sizeof old.features);
    CPU_CLR(1, &small.cpus);
    g_strlcpy(arm.architecture, "aarch64", sizeof arm.architecture);
    FakeRunner *unfit[] = {join_as(old, 1), join_as(small, 1), join_as(arm, 1), join("other", "server"),
                           NULL};
    for (int r = 0; r < 4; r++)
        while (!g_str_equal(state_of(r), "idle"))
            play(unfit);
    ck_assert_str_eq(job_of(id).state, "waiting");
    ck_assert_str_eq(
        job_of(id).message,
        "waiting for a runner of device board that runs llvm-avx2 (x86_64 with avx2,fma,f16c) on 2 cores");
    FakeRunner *fit = join("fit", "board");
    PLAY_UNTIL(job_of(id).has_ended, unfit[0], unfit[1], unfit[2], unfit[3], fit);
    assert_query(FILE_NAME, "SELECT runner, count(*) FROM trials GROUP BY 1", "fit|5");
}
END_TEST

START_TEST(the_first_runner_decides_what_was_left_open) {
    int64_t id = submit(16, NULL, 0, 2);
    ck_assert_int_eq(submit(16, NULL, 0, 3), id);
    stop();
    start();
    FakeRunner *fake = join("a", "board");
    PLAY_UNTIL(job_of(id).has_ended, fake);
    fall_silent();
    ck_assert_int_eq(submit(16, NULL, 0, 4), id);
    assert_query(FILE_NAME, "SELECT device, threads, state, trials_done, trials_wanted FROM jobs",
                 "board|2|waiting|3|4");
}
END_TEST

/* In either order, and whether the other job is open or has ended. */
START_TEST(a_job_that_turns_out_to_be_another_joins_it) {
    int64_t open = _i == 0 ? submit(16, NULL, 0, 6) : 0, named = submit(16, "board", 2, 3);
    open = open ? open : submit(16, NULL, 0, 6);
    ck_assert_int_ne(open, named);
    if (_i == 2)
        ASSERT_OK(service_cancel(service, named, &err));
    FakeRunner *fake = join("a", "board");
    PLAY_UNTIL(job_of(open).has_ended, fake);
    ck_assert_int_eq(job_of(open).id, named);
    assert_query(FILE_NAME, "SELECT state, trials_done FROM jobs ORDER BY 1", "done|6;joined|0");
}
END_TEST

START_TEST(an_open_job_takes_the_latest_name) {
    int64_t id = submit(16, "board", 1, 5), again = 0;
    Task task = matmul_task(arena, "matmul", 16, 1);
    Submission submission = {workload_with(arena, "retrained", &task, 1, 0), .device = "board", .threads = 1,
                             .trials = 5};
    ASSERT_OK(service_submit(service, &submission, true, &again, &err));
    ck_assert_int_eq(again, id);
    stop();
    start();
    FakeRunner *fake = join("a", "board");
    PLAY_UNTIL(job_of(id).has_ended, fake);
    assert_query(FILE_NAME, "SELECT model FROM jobs", "retrained");
}
END_TEST

/* Fewer cores than before, in a fleet and alone; then more, alone. */
START_TEST(threads_come_from_a_runner_that_is_here) {
    int64_t id = submit(16, NULL, 0, 1);
    MachineInfo large = machine_of("large", "board"), small = machine_of("small", "board");
    CPU_CLR(1, &small.cpus);
    FakeRunner *fake = join_as(_i == 2 ? small : large, 1);
    PLAY_UNTIL(job_of(id).has_ended, fake);
    stop();
    options.has_fleet = _i == 0;
    start();
    join_as(_i == 2 ? large : small, 1);
    ck_assert_int_eq(job_of(submit(16, NULL, 0, 2)).setting.threads, _i == 2 ? 2 : 1);
}
END_TEST

START_TEST(a_job_gets_a_thread_for_each_usable_core_of_its_runner) {
    MachineInfo machine = machine_of("one core", "board");
    machine.default_threads = 1;
    int64_t early = submit(16, NULL, 0, 1);
    FakeRunner *fake = join_as(machine, 1);
    PLAY_UNTIL(job_of(early).has_ended, fake);
    ck_assert_int_eq(job_of(early).setting.threads, 1);
    ck_assert_int_eq(job_of(submit(24, NULL, 0, 1)).setting.threads, 1);
}
END_TEST

START_TEST(a_long_queue_leaves_no_other_runner_idle) {
    join("a", "server");
    FakeRunner *fake = join("b", "board");
    int64_t last = 0;
    for (int size = 8; size < 8 + 17; size++)
        last = submit(size, NULL, 1, 9);
    ck_assert_str_eq(job_of(last).message, "waiting for its turn");
    int64_t first = submit(16, "board", 1, 1), second = submit(24, "board", 1, 1);
    ck_assert_str_eq(job_of(first).state, "running");
    ck_assert_str_eq(job_of(second).message, "waiting for its turn");
    PLAY_UNTIL(job_of(second).has_ended, fake);
}
END_TEST

START_TEST(a_smaller_run_elsewhere_does_not_lower_the_budget) {
    int64_t id = submit(16, "board", 1, 5), same = 0;
    FakeRunner *fake = join("a", "board");
    take_lease(fake);
    StoredJob job = job_describe(arena, &service_find_job(service, id)->spec);
    job.trials_wanted = 2;
    ASSERT_OK(db_start_job(db, &job, &same, &(JobTotals){0}, &err));
    PLAY_UNTIL(job_of(id).has_ended, fake);
    assert_query(FILE_NAME, "SELECT trials_done, trials_wanted FROM jobs", "5|5");
}
END_TEST

/* Its trials are stored under the device that its row has. */
START_TEST(a_job_keeps_the_device_that_another_process_gave_it) {
    int64_t id = submit(16, NULL, 0, 2);
    ASSERT_OK(db_bind_job(db, id, &(Setting){"llvm-avx2", 2, "server", "f32"}, &(bool){0}, &err));
    FakeRunner *fake = join("a", "board");
    PLAY_UNTIL(!service->active_jobs->len, fake);
    assert_query(FILE_NAME, "SELECT device, state = 'joined', trials_done FROM jobs ORDER BY id",
                 "server|0|0;board|0|2");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_job_says_what_it_waits_for);
    tcase_add_test(tests, the_first_runner_decides_what_was_left_open);
    tcase_add_loop_test(tests, a_job_that_turns_out_to_be_another_joins_it, 0, 3);
    tcase_add_test(tests, an_open_job_takes_the_latest_name);
    tcase_add_loop_test(tests, threads_come_from_a_runner_that_is_here, 0, 3);
    tcase_add_test(tests, a_job_gets_a_thread_for_each_usable_core_of_its_runner);
    tcase_add_test(tests, a_long_queue_leaves_no_other_runner_idle);
    tcase_add_test(tests, a_smaller_run_elsewhere_does_not_lower_the_budget);
    tcase_add_test(tests, a_job_keeps_the_device_that_another_process_gave_it);
}
