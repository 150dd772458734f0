/* A job's status, its cancellation, and a database that another program locks. */
#include "tests/scheduler/fake_fleet.h"

static sqlite3 *lock_database(void) {
    sqlite3 *other = NULL;
    ck_assert_int_eq(sqlite3_open(FILE_NAME, &other), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    return other;
}

START_TEST(a_cancelled_job_takes_its_leases_back) {
    int64_t id = submit(16, "board", 1, 50);
    FakeRunner *fake = join("a", "board");
    take_lease(fake);
    ASSERT_OK(service_cancel(service, id, &err));
    ck_assert_int_eq(report(fake, 0), RESULT_UNWANTED);
    stop();
    start();
    ck_assert_str_eq(job_of(id).state, "cancelled");
    ck_assert_int_eq(service_cancel(service, id + 1, &err), TN_USAGE);
}
END_TEST

START_TEST(a_job_whose_process_was_killed_can_be_cancelled) {
    int64_t id = 0;
    StoredJob job = {"model", &(StoredTask){0}, .setting = {"llvm-avx2", 1, "board", "f32"},
                     .trials_wanted = 5};
    ASSERT_OK(db_start_job(db, &job, &id, &(JobTotals){0}, &err));
    ck_assert(!job_of(id).has_ended);
    ASSERT_OK(service_cancel(service, id, &err));
    assert_query(FILE_NAME, "SELECT state FROM jobs", "cancelled");
}
END_TEST

/* Also if a runner comes for it first. */
START_TEST(a_job_that_another_process_cancels_ends) {
    int64_t id = submit(16, "board", 1, 5);
    ASSERT_OK(db_end_job(db, id, "cancelled", "", true, &err));
    if (_i)
        join("a", "board");
    for (int64_t last = service->ticks + TICKS_PER_CHORE;
         service->ticks <= last && service->active_jobs->len;)
        uv_run(&loop, UV_RUN_ONCE);
    ck_assert_int_eq(service->active_jobs->len, 0);
    assert_query(FILE_NAME, "SELECT state FROM jobs", "cancelled");
}
END_TEST

START_TEST(a_failure_that_no_runner_reports_outlasts_a_lock) {
    int64_t id = submit(16, "board", 1, 1);
    sqlite3 *other = NULL;
    for (int victim = 0; victim < 3; victim++) {
        take_lease(join("victim", "board"));
        other = victim == 2 ? lock_database() : NULL;
        fall_silent();
    }
    for (int64_t last = service->ticks + 1; service->ticks <= last;)
        uv_run(&loop, UV_RUN_ONCE);
    ck_assert(!job_of(id).has_ended);

    sqlite3_close(other);
    while (!job_of(id).has_ended)
        uv_run(&loop, UV_RUN_ONCE);
    assert_query(FILE_NAME, "SELECT status, runner FROM trials", "crash|victim");
}
END_TEST

START_TEST(progress_is_stored_after_a_lock_and_a_refused_submission_is_not) {
    int64_t id = submit(16, "board", 1, 2);
    FakeRunner *fake = join("a", "board");
    take_lease(fake);
    ck_assert_int_eq(report(fake, 0), RESULT_STORED);

    sqlite3 *other = lock_database();
    end_lease(fake, NULL);
    Task task = matmul_task(arena, "matmul", 16, 1);
    Submission larger = {workload_with(arena, "renamed", &task, 1, 0), .device = "board", .threads = 1,
                         .trials = 50};
    ASSERT_FAILS(service_submit(service, &larger, true, &(int64_t){0}, &err), "locked");
    ck_assert(service_is_locked_out(service));
    assert_query(FILE_NAME, "SELECT count(*) FROM progress", "0");

    sqlite3_close(other);
    PLAY_UNTIL(job_of(id).has_ended, fake);
    assert_query(FILE_NAME, "SELECT trials FROM progress ORDER BY 1", "1;2");
    assert_query(FILE_NAME, "SELECT model, state, trials_done FROM jobs", "model|done|2");
}
END_TEST

START_TEST(a_job_says_what_it_is_busy_with) {
    int64_t id = submit(16, "board", 1, 1);
    FakeRunner *fake = join("a", "board");
    const ActiveJob *active = service_find_job(service, id);
    PLAY_UNTIL(work_item_count(active, WORK_BUILDING), fake);
    ck_assert_str_eq(job_of(id).activity.text, "computing the reference output of task 0 (matmul)");

    take_lease(fake);
    ck_assert_str_eq(job_of(id).activity.text, "measuring task 0 (matmul)");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_cancelled_job_takes_its_leases_back);
    tcase_add_test(tests, a_job_whose_process_was_killed_can_be_cancelled);
    tcase_add_loop_test(tests, a_job_that_another_process_cancels_ends, 0, 2);
    tcase_add_test(tests, a_failure_that_no_runner_reports_outlasts_a_lock);
    tcase_add_test(tests, progress_is_stored_after_a_lock_and_a_refused_submission_is_not);
    tcase_add_test(tests, a_job_says_what_it_is_busy_with);
}
