/* The state machine, with the test playing both the search and the runner. */
#include "db/job_tasks.h"
#include "db/upkeep.h"
#include "scheduler/job/job.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"
#include "tests/graph/dense_model.h"
#include "tests/scheduler/tasks.h"

#define FILE_NAME "t.db"

static const Target TARGET = {.vector_bytes = 32};
static Error err;
static Arena *arena;
static Database *db;
static int schedules_made;

static void set_up(void) {
    folder_enter();
    arena = arena_new();
    schedules_made = 0;
    ASSERT_OK(db_open(FILE_NAME, &db, &err));
}

static void tear_down(void) {
    db_close(db);
    arena_free(arena);
    folder_leave();
}

static Job *open_job_for(Workload workload, int trials) {
    const Workload *kept = arena_copy(arena, &workload, sizeof workload);
    JobSpec spec = {kept, &TARGET, {"llvm-avx2", 1, "chip", "f32"}, trials,
                    16,   0,       sized_tasks_of(arena, kept)};
    Job *job = NULL;
    ASSERT_OK(job_open(db, arena_copy(arena, &spec, sizeof spec), &job, &err));
    return job;
}

/* Each task is larger than the one before. */
static Job *open_job(int task_count, int trials) {
    Task *tasks = ARENA_NEW(arena, Task, task_count);
    for (int t = 0; t < task_count; t++)
        tasks[t] = matmul_task(arena, arena_printf(arena, "task%d", t), 16 * (t + 1), 2);
    return open_job_for(workload_with(arena, "model", tasks, task_count, 0), trials);
}

/* One dense layer, for requests of 4 rows and of 256. */
static Job *open_job_of_two_sizes(double small_share, int trials) {
    g_autoptr(Model) model = dense_model(1, 2, (int64_t[]){4, 256}, (double[]){small_share, 1 - small_share});
    return open_job_for(workload_of(arena, "model", model), trials);
}

/* The schedules are "s1", "s2" and so on. */
static TrialBatch *propose(Job *job, TrialBatch *batch, int available) {
    ck_assert_ptr_nonnull(batch);
    for (; batch->proposals.count < MIN(batch->request.wanted, available); batch->proposals.count++) {
        schedules_made++;
        batch->proposals.items[batch->proposals.count] = (Proposal){
            arena_printf(arena, "s%d", schedules_made), schedules_made == 1 ? "default" : "sample", 1};
    }
    ASSERT_OK(job_issue_trials(job, batch, &err));
    return batch;
}

static TrialBatch *next_batch(Job *job) {
    return propose(job, job_reserve_batch(job), INT_MAX);
}

static void answer(Job *job, const TrialBatch *batch, int index, double ms, bool leads) {
    Measurement result = {.timing = {.latency_ms = ms,
                                     .ratio = batch->incumbent ? ms / batch->order.incumbent_ms : 0,
                                     .leads = leads},
                          .comparable_ms = ms};
    ASSERT_OK(job_accept(job, batch->order.candidates[index].id, "test", &result, &err));
}

static void finish(Job *job, TrialBatch *batch, double ms) {
    for (int c = 0; c < batch->order.count; c++)
        answer(job, batch, c, ms, !batch->incumbent && c == 0);
    ASSERT_OK(job_close_batch(job, batch, &err));
}

static void run_to_end(Job *job) {
    for (TrialBatch *batch; (batch = job_reserve_batch(job));)
        finish(job, propose(job, batch, INT_MAX),
               job_status(job)->tasks[batch->task].sized->task.flops / 4e7);
}

START_TEST(results_may_come_twice_late_and_out_of_order) {
    g_autoptr(Job) job = open_job(1, 9);
    finish(job, next_batch(job), 10);
    TrialBatch *first = next_batch(job), *second = next_batch(job);
    ck_assert_ptr_null(job_reserve_batch(job));
    ck_assert_str_eq(second->order.incumbent, "s1");
    answer(job, first, 2, 5, true);
    answer(job, second, 0, 6, true);
    answer(job, first, 0, 8, true);
    answer(job, first, 0, 1, true);
    answer(job, first, 1, 4, false);
    int64_t unanswered = first->order.candidates[3].id;
    ASSERT_OK(job_close_batch(job, first, &err));
    ASSERT_OK(job_accept(job, unanswered, "test", &(Measurement){.outcome = OUTCOME_CRASH}, &err));
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM trials ORDER BY id",
                 "s1|10.0;s4|5.0;s6|6.0;s2|8.0;s3|4.0");
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM best", "s4|5.0");
    ck_assert_double_eq(job_status(job)->estimated_ms, 10);
    ck_assert_double_eq(job_status(job)->tasks[0].default_ms, 10);
    ck_assert_int_eq(next_batch(job)->order.count, 1);
}
END_TEST

START_TEST(the_budget_is_a_total_over_runs) {
    Job *job = open_job(3, 30);
    finish(job, next_batch(job), 1);
    TrialBatch *cut_short = next_batch(job);
    ASSERT_OK(job_accept(job, cut_short->order.candidates[0].id, "test",
                         &(Measurement){.outcome = OUTCOME_TIMEOUT, .error = "slow \xff"}, &err));
    next_batch(job);
    job_free(job);
    static const int BUDGETS[] = {30, 30, 10, 41}, TOTALS[] = {30, 30, 30, 41};
    for (int run = 0; run < 4; run++) {
        job = open_job(3, BUDGETS[run]);
        run_to_end(job);
        ck_assert_int_eq(job_status(job)->trials_done, TOTALS[run]);
        ck_assert_int_eq(job_status(job)->failures[OUTCOME_TIMEOUT].count, 1);
        job_free(job);
    }
    assert_query(FILE_NAME, "SELECT trials_done, trials_wanted, (SELECT count(*) FROM trials) FROM jobs",
                 "41|41|41");
    assert_query(FILE_NAME, "SELECT max(trials), count(estimated_ms) > 0 FROM progress", "41|1");
}
END_TEST

START_TEST(a_small_budget_goes_to_the_largest_tasks) {
    g_autoptr(Job) job = open_job(5, 2);
    run_to_end(job);
    assert_query(FILE_NAME, "SELECT task_name FROM trials ORDER BY id", "task4;task3");
}
END_TEST

START_TEST(warming_up_many_tasks_is_cheap) {
    g_autoptr(Job) job = open_job(60, 2000);
    run_to_end(job);
    assert_query(FILE_NAME, "SELECT count(DISTINCT task_key) FROM trials WHERE id <= 60", "60");
    const TaskStatus *tasks = job_status(job)->tasks;
    int smaller_half = 0;
    for (int t = 0; t < 30; t++)
        smaller_half += tasks[t].trials;
    ck_assert_int_lt(smaller_half, 150); /* they take 6% of the time */
}
END_TEST

START_TEST(exhausted_and_abandoned_tasks_leave_the_budget_to_others) {
    g_autoptr(Job) job = open_job(3, 20);
    finish(job, propose(job, job_reserve_batch(job), 0), 1);
    TrialBatch *doomed = next_batch(job);
    job_abandon_task(job, doomed->task, "no memory");
    ASSERT_OK(job_close_batch(job, doomed, &err));
    run_to_end(job);
    assert_query(FILE_NAME, "SELECT task_name, count(*) FROM trials GROUP BY 1", "task0|20");
}
END_TEST

START_TEST(records_of_other_jobs_are_reused) {
    g_autoptr(Job) early = open_job(1, 5), other = open_job(2, 5);
    TrialBatch *overtaken = job_reserve_batch(early);
    run_to_end(other);
    schedules_made = 1; /* "s2" is what the other job tried on the shared task */
    ck_assert_int_eq(propose(early, overtaken, 1)->order.count, 0);

    g_autoptr(Job) late = open_job(3, 5);
    ck_assert_int_eq(job_status(late)->timed_tasks, 2);
    ck_assert_int_eq(job_status(late)->trials_done, 0);
    const TrialBatch *batch = job_reserve_batch(late);
    ck_assert_int_eq(batch->task, 2);
    ck_assert_int_eq(batch->request.observations->len, 5);
}
END_TEST

START_TEST(a_broken_best_is_replaced_by_a_slower_one) {
    g_autoptr(Job) job = open_job(1, 9);
    finish(job, next_batch(job), 1);
    Measurement unopposed = {.timing = {.latency_ms = 3, .leads = true}, .comparable_ms = 3};
    ASSERT_OK(job_accept(job, next_batch(job)->order.candidates[0].id, "test", &unopposed, &err));
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM best", "s2|3.0");
}
END_TEST

START_TEST(a_disturbed_timing_hardly_moves_the_estimate) {
    g_autoptr(Job) job = open_job(1, 9);
    finish(job, next_batch(job), 1);
    Measurement disturbed = {.timing = {.latency_ms = 200, .ratio = 2}, .comparable_ms = 2};
    ASSERT_OK(job_accept(job, next_batch(job)->order.candidates[0].id, "test", &disturbed, &err));
    assert_query(FILE_NAME, "SELECT round(latency_ms, 6) FROM best", "1.02");
    Measurement flattered = {.timing = {.latency_ms = 0.9, .ratio = 0.1, .leads = true},
                             .comparable_ms = 0.1};
    ASSERT_OK(job_accept(job, next_batch(job)->order.candidates[0].id, "test", &flattered, &err));
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM best", "s6|0.9");
    ck_assert_double_eq(job_status(job)->tasks[0].default_ms, 1);
}
END_TEST

static bool is_duplicate(Job *job, const TrialBatch *batch, int index, uint64_t digest) {
    bool result = false;
    ASSERT_OK(job_note_code(job, batch->order.candidates[index].id, digest, &result, &err));
    return result;
}

START_TEST(machine_code_is_measured_once) {
    Job *job = open_job(1, 9);
    TrialBatch *batch = next_batch(job);
    ck_assert(!is_duplicate(job, batch, 0, UINT64_MAX));
    finish(job, batch, 1);
    job_free(job);

    job = open_job(1, 9);
    batch = next_batch(job);
    ck_assert(is_duplicate(job, batch, 0, UINT64_MAX));
    ck_assert(!is_duplicate(job, batch, 1, 7) && is_duplicate(job, batch, 2, 7) &&
              !is_duplicate(job, batch, 3, 8));
    finish(job, batch, 1);
    assert_query(FILE_NAME, "SELECT schedule FROM trials ORDER BY id", "s1;s3;s5");
    run_to_end(job);
    ck_assert_int_eq(job_status(job)->trials_done, 9);
    job_free(job);
}
END_TEST

START_TEST(a_long_history_is_sampled_and_all_of_it_avoided) {
    Job *job = open_job(1, 1);
    run_to_end(job);
    job_free(job);
    assert_query(
        FILE_NAME,
        "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n LIMIT 19999)"
        " INSERT INTO records(job, task_key, target, threads, device, precision, schedule, schedule_hash,"
        " status, error, comparable_ms, repeats, cache_mode, origin, round, runner)"
        " SELECT 1, task_key, target, threads, device, precision, 'old' || i, printf('%016x', i),"
        " iif(i % 100, 'ok', 'crash'), 'at ' || i, iif(i % 100, iif(i = 9001, 0.5, 2), NULL), 1, 'warm',"
        " 'sample', 1, 'test' FROM n, best",
        "");
    job = open_job(1, 9);
    const JobStatus *status = job_status(job);
    ck_assert_int_eq(status->tasks[0].trials, 20000);
    ck_assert_int_eq(status->failures[OUTCOME_CRASH].count, 200);
    ck_assert_str_eq(status->failures[OUTCOME_CRASH].example, "at 100");
    ck_assert_double_gt(status->tasks[0].default_ms, 0);
    TrialBatch *batch = job_reserve_batch(job);
    ASSERT_OK(job_load_hints(job, batch, &err));
    ck_assert_int_eq(batch->hints.tried_count, 20000);
    ck_assert_int_lt(batch->request.observations->len, 7000);
    bool has_fast_one = false;
    for (guint i = 0; i < batch->request.observations->len; i++)
        has_fast_one |=
            g_str_equal(((const Observation *)batch->request.observations->pdata[i])->schedule, "old9001");
    ck_assert(has_fast_one);
    job_free(job);
}
END_TEST

START_TEST(a_descent_comes_after_a_stall_and_at_the_end) {
    g_autoptr(Job) job = open_job(1, 200);
    g_autoptr(GString) descents = g_string_new("");
    for (TrialBatch *batch; (batch = job_reserve_batch(job));) {
        g_string_append_c(descents, batch->request.descends ? 'D' : '.');
        finish(job, propose(job, batch, INT_MAX), 1);
    }
    ck_assert_str_eq(descents->str, "...D..D..D..DD");
}
END_TEST

START_TEST(a_job_that_is_short_of_time_sizes_batches_as_for_a_small_budget) {
    g_autoptr(Job) job = open_job(1, 1000000);
    g_autoptr(GString) batches = g_string_new("");
    for (int done = 0; done < 30; done = job_status(job)->trials_done) {
        job_forecast(job, 24 - MIN(done, 24));
        TrialBatch *batch = next_batch(job);
        g_string_append_printf(batches, "%d%s ", batch->request.wanted, batch->request.descends ? "D" : "");
        finish(job, batch, 100.0 / (done + 1));
    }
    ck_assert_str_eq(batches->str, "1 8 8 8 8D ");
    job_forecast(job, INFINITY);
    const TrialBatch *unhurried = next_batch(job);
    ck_assert(unhurried->request.wanted == 16 && !unhurried->request.descends);
}
END_TEST

static int trials_at_small_size(double share) {
    g_autoptr(Job) job = open_job_of_two_sizes(share, 300);
    for (TrialBatch *batch; (batch = job_reserve_batch(job));)
        finish(job, propose(job, batch, INT_MAX),
               te_rough_cost(job_status(job)->tasks[batch->task].sized->task.program) / 1e6);
    return job_status(job)->tasks[0].trials;
}

START_TEST(trials_follow_the_shares_of_sizes_and_starve_none) {
    static const double SHARES[] = {0.1, 0.5, 0.98};
    static const int BOUNDS[] = {1, 30, 150, 290};
    int trials = trials_at_small_size(SHARES[_i]);
    ck_assert_int_gt(trials, BOUNDS[_i]);
    ck_assert_int_lt(trials, BOUNDS[_i + 1]);
}
END_TEST

START_TEST(each_size_has_its_own_best_and_waits_for_the_packing) {
    g_autoptr(Job) job = open_job_of_two_sizes(0.5, 60);
    for (TrialBatch *batch; (batch = job_reserve_batch(job));) {
        const TaskStatus *task = &job_status(job)->tasks[batch->task];
        ck_assert(batch->request.settles_packing || task->trials == 0 || task->sized->sizes.items[0] == 256);
        propose(job, batch, INT_MAX);
        ck_assert_int_eq(batch->order.sizes.items[0], task->sized->sizes.items[0]);
        finish(job, batch, task->sized->task.flops / 4e7);
    }

    assert_query(
        FILE_NAME,
        "SELECT sizes, round(gflops), weight, calls FROM best JOIN model_tasks USING (task_key, sizes) ORDER BY 1",
        "n0=256|40.0|1|0.5;n0=4|40.0|1|0.5");
    const JobStatus *status = job_status(job);
    ck_assert(status->timed_tasks == 1 && status->has_all_times);
    ck_assert_double_eq_tol(status->estimated_ms,
                            (status->tasks[0].latency_ms + status->tasks[1].latency_ms) / 2, 1e-9);
}
END_TEST

START_TEST(other_traffic_is_another_job_on_the_same_records) {
    trials_at_small_size(0.5);
    g_autoptr(Job) same = open_job_of_two_sizes(0.5, 300), other = open_job_of_two_sizes(0.9, 300);
    ck_assert_int_eq(job_status(same)->trials_done, 300);
    ck_assert_int_eq(job_status(other)->trials_done, 0);
    ck_assert(job_status(other)->has_all_times);
}
END_TEST

static JobRow stored_job(int64_t id) {
    JobRow *job = NULL;
    ASSERT_OK(db_jobs(db, arena, id, &job, &(int){0}, &err));
    return *job;
}

static TaskRow stored_task(int64_t id) {
    JobRow job = stored_job(id);
    TaskRow *tasks = NULL;
    ASSERT_OK(db_job_tasks(db, arena, &job, &tasks, &(int){0}, &err));
    return tasks[0];
}

/* Job 1 has a task whose default s1 takes 10 ms, and s2 to s5 take 2, 6, 7 and 8. The code of s3 is 33. */
static void tune_first_model(void) {
    g_autoptr(Job) job = open_job(1, 5);
    finish(job, next_batch(job), 10);
    TrialBatch *batch = next_batch(job);
    ck_assert_int_eq(batch->request.question_count, 0);
    ck_assert(!is_duplicate(job, batch, 1, 33));
    for (int c = 0; c < 4; c++)
        answer(job, batch, c, c ? 5 + c : 2, c == 0);
    ASSERT_OK(job_close_batch(job, batch, &err));
}

/* Job 2 calls that task three times, and has a new one. Its first batch learns of the shared task's default.
 */
static Job *open_second_model(const char *default_schedule) {
    Task tasks[] = {matmul_task(arena, "shared", 16, 3), matmul_task(arena, "own", 32, 1)};
    Job *job = open_job_for(workload_with(arena, "second", arena_copy(arena, tasks, sizeof tasks), 2, 0), 9);
    ck_assert_double_eq(job_status(job)->untuned_ms, 0);

    TrialBatch *batch = job_reserve_batch(job);
    ck_assert(batch->task == 1 && batch->request.question_count == 1 && batch->request.questions->task == 0);
    batch->request.questions->schedule = default_schedule;
    batch->proposals.items[batch->proposals.count++] = (Proposal){"its own", "default", 1};
    finish(job, propose(job, batch, 1), 1);
    return job;
}

static void assert_untuned(Job *job, int64_t id, double task_ms, double job_ms) {
    ck_assert_double_eq(job_status(job)->tasks[0].default_ms, task_ms);
    ck_assert_double_eq(stored_task(id).untuned_ms, task_ms);
    ck_assert_double_eq(job_status(job)->untuned_ms, job_ms);
    ck_assert_double_eq(stored_job(id).untuned_ms, job_ms);
}

START_TEST(each_model_is_compared_with_its_own_default) {
    tune_first_model();
    g_autoptr(Job) second = open_second_model("s4");
    ASSERT_OK(db_prune(db, 1, &(int64_t){0}, &err));
    assert_untuned(second, 2, 7, 3 * 7 + 1);
    ck_assert_str_eq(stored_task(2).task.name, "shared");
    ck_assert_str_eq(stored_task(2).task.shapes, "16x16, 16x16 -> 16x16");

    g_autoptr(Job) resumed = open_job(1, 9);
    assert_untuned(resumed, 1, 10, 2 * 10);
    ck_assert_int_eq(job_reserve_batch(resumed)->request.question_count, 0);
}
END_TEST

/* It then takes 9 ms, has the code of s3, fails, or is timed with other caches than the best. */
START_TEST(a_default_without_a_record_gets_the_next_trial) {
    static const double EXPECTED_MS[] = {9, 6, 0, 0};
    tune_first_model();
    g_autoptr(Job) job = open_second_model("new");
    assert_untuned(job, 2, 0, 0);

    TrialBatch *batch = job_reserve_batch(job);
    ck_assert(batch->task == 0 && batch->request.wanted == 1);
    batch->proposals.items[batch->proposals.count++] = (Proposal){"new", "default", 1};
    propose(job, batch, 1);
    ck_assert(is_duplicate(job, batch, 0, _i == 1 ? 33 : 44) == (_i == 1));
    Measurement result = {.outcome = _i == 2 ? OUTCOME_CRASH : OUTCOME_OK,
                          .error = "",
                          .timing = {.latency_ms = 9, .ratio = 4.5},
                          .comparable_ms = 9};
    ASSERT_OK(job_accept(job, batch->order.candidates[0].id, "test", &result, &err));
    ASSERT_OK(job_close_batch(job, batch, &err));

    batch = next_batch(job);
    ck_assert_int_gt(batch->request.wanted, 1);
    Measurement slow = {.timing = {.latency_ms = 20, .ratio = 10}, .comparable_ms = 20, .is_cold = _i == 3};
    ck_assert_int_eq(batch->task, 0);
    ASSERT_OK(job_accept(job, batch->order.candidates[0].id, "test", &slow, &err));
    ASSERT_OK(job_close_batch(job, batch, &err));
    assert_untuned(job, 2, EXPECTED_MS[_i], EXPECTED_MS[_i] ? 3 * EXPECTED_MS[_i] + 1 : 0);
}
END_TEST

START_TEST(a_selection_s_untuned_time_outlasts_the_run) {
    tune_first_model();
    Job *job = open_job(1, 5);
    ASSERT_OK(job_store_picks(job, &(Pick){.schedule = "s3", .latency_ms = 3, .untuned_ms = 4},
                              (int64_t[]){2}, &err));
    job_free(job);

    g_autoptr(Job) resumed = open_job(1, 5);
    assert_untuned(resumed, 1, 4, 2 * 4);
    ck_assert_double_eq(stored_task(1).latency_ms, 3);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, results_may_come_twice_late_and_out_of_order);
    tcase_add_test(tests, the_budget_is_a_total_over_runs);
    tcase_add_loop_test(tests, trials_follow_the_shares_of_sizes_and_starve_none, 0, 3);
    tcase_add_test(tests, each_size_has_its_own_best_and_waits_for_the_packing);
    tcase_add_test(tests, other_traffic_is_another_job_on_the_same_records);
    tcase_add_test(tests, each_model_is_compared_with_its_own_default);
    tcase_add_loop_test(tests, a_default_without_a_record_gets_the_next_trial, 0, 4);
    tcase_add_test(tests, a_selection_s_untuned_time_outlasts_the_run);
    tcase_add_test(tests, machine_code_is_measured_once);
    tcase_add_test(tests, a_long_history_is_sampled_and_all_of_it_avoided);
    tcase_add_test(tests, a_descent_comes_after_a_stall_and_at_the_end);
    tcase_add_test(tests, a_job_that_is_short_of_time_sizes_batches_as_for_a_small_budget);
    tcase_add_test(tests, a_small_budget_goes_to_the_largest_tasks);
    tcase_add_test(tests, warming_up_many_tasks_is_cheap);
    tcase_add_test(tests, exhausted_and_abandoned_tasks_leave_the_budget_to_others);
    tcase_add_test(tests, records_of_other_jobs_are_reused);
    tcase_add_test(tests, a_disturbed_timing_hardly_moves_the_estimate);
    tcase_add_test(tests, a_broken_best_is_replaced_by_a_slower_one);
}
