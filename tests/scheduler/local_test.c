/* Whole jobs, with the real search, compiler and workers. */
#include "scheduler/service/service.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"
#include "tests/scheduler/tasks.h"

#define FILE_NAME "t.db"
#define MATMUL                                                                                               \
    "input a: f32[24, 40]\nconst b: f32[40, 48]\noutput c[i:24, j:48] = sum(k:40) a[i, k] * b[k, j]"

static Error err;

typedef struct {
    int trials;
    int interrupt_at; /* this many trials; 0 for never */
    bool has_no_time;
    bool is_over;
    JobEnd end;
} TuningScenario;

static void on_progress(void *context, const JobStatus *status, const Durations *spent,
                        const JobActivity *activity) {
    (void)spent;
    (void)activity;
    TuningScenario *scenario = context;
    scenario->is_over |= scenario->interrupt_at && status->trials_done == scenario->interrupt_at;
}

static void on_end(void *context, const JobStatus *status, const Durations *spent, JobEnd end,
                   const Error *cause) {
    (void)status;
    (void)spent;
    TuningScenario *scenario = context;
    scenario->is_over = true;
    scenario->end = end;
    if (cause)
        err = *cause;
}

static tn_status tune(const char *text, TuningScenario *scenario) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Database) db = NULL;
    Task task = task_of(arena, "task", text, 1);
    MachineInfo machine = machine_describe();
    ServiceOptions options = {FAULTY_WORKER, .local = &machine,
                              .watcher = {scenario, .progress = on_progress, .ended = on_end}};
    Submission submission = {workload_with(arena, "model", &task, 1, 32 << 20),
                             .precision = "f32",
                             .threads = 2,
                             .trials = scenario->trials,
                             .time_limit_seconds = scenario->has_no_time ? 1e-9 : 0,
                             .has_seed = true,
                             .seed = 1};
    ASSERT_OK(target_describe(arena, "native", &submission.target, &err));
    ASSERT_OK(search_options_resolve("default", &submission.search, &err));
    submission.search.batch = 4;
    ASSERT_OK(db_open(FILE_NAME, &db, &err));
    uv_loop_t loop;
    Service *service = NULL;
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    ASSERT_OK(service_new(&loop, db, &options, &service, &err));
    ASSERT_OK(service_submit(service, &submission, false, &(int64_t){0}, &err));
    while (!scenario->is_over)
        uv_run(&loop, UV_RUN_ONCE);
    service_stop(service);
    uv_run(&loop, UV_RUN_DEFAULT);
    service_free(service);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
    return scenario->end == JOB_FAILED ? TN_FAILED : TN_OK;
}

START_TEST(an_interrupted_job_goes_on) {
    TuningScenario timed_out = {12, .has_no_time = true}, interrupted = {12, .interrupt_at = 3},
                   resumed = {.trials = 12};
    ASSERT_OK(tune(MATMUL, &timed_out));
    ck_assert_int_eq(timed_out.end, JOB_OUT_OF_TIME);
    ASSERT_OK(tune(MATMUL, &interrupted));
    ck_assert_int_eq(interrupted.end, JOB_INTERRUPTED);
    assert_query(FILE_NAME, "SELECT state, trials_done BETWEEN 3 AND 11 FROM jobs", "interrupted|1");
    ASSERT_OK(tune(MATMUL, &resumed));
    ck_assert_int_eq(resumed.end, JOB_DONE);
    assert_query(
        FILE_NAME,
        "SELECT status, cache_mode, count(DISTINCT schedule), sum(origin = 'default') FROM trials GROUP BY 1, 2",
        "ok|cold|12|1");
}
END_TEST

START_TEST(failures_do_not_end_the_job) {
    g_setenv("FAULT", "some", TRUE);
    ASSERT_OK(tune(MATMUL, &(TuningScenario){.trials = 13}));
    assert_query(FILE_NAME, "SELECT status, count(*) FROM trials GROUP BY 1",
                 "compile_error|3;ok|7;wrong_result|3");
    assert_query(FILE_NAME, "SELECT status FROM best JOIN trials ON id = trial", "ok");
    assert_query(FILE_NAME, "SELECT count(*) FROM trials WHERE error LIKE 'the compiler crashed%'", "3");
}
END_TEST

START_TEST(a_job_without_one_success_fails) {
    g_setenv("FAULT", "all", TRUE);
    ASSERT_FAILS(tune(MATMUL, &(TuningScenario){.trials = 3}), "every trial failed");
    assert_query(FILE_NAME, "SELECT state, trials_done, (SELECT count(*) FROM best) FROM jobs", "failed|3|0");
}
END_TEST

START_TEST(schedules_that_all_compile_alike_are_one_trial) {
    g_setenv("FAULT", "duplicates", TRUE);
    ASSERT_FAILS(tune(MATMUL, &(TuningScenario){.trials = 3}), "every trial failed");
    assert_query(FILE_NAME, "SELECT trials_done FROM jobs", "1");
}
END_TEST

START_TEST(a_wrong_reference_judges_nothing) {
    g_setenv("FAULT", "reference", TRUE);
    ASSERT_FAILS(tune(MATMUL, &(TuningScenario){.trials = 9}), "by the evaluator");
    assert_query(FILE_NAME, "SELECT state, trials_done FROM jobs", "failed|0");
}
END_TEST

START_TEST(a_small_space_is_exhausted) {
    TuningScenario scenario = {.trials = 1000};
    ASSERT_OK(tune("input a: f32[2]\noutput b[i:2] = a[i] + 1.0", &scenario));
    ck_assert_int_eq(scenario.end, JOB_EXHAUSTED);
    assert_query(FILE_NAME, "SELECT DISTINCT status FROM trials", "ok");
}
END_TEST

/* The first recipe of inputs gives each of these NaN, or an index out of range. */
static const char *const AWKWARD[] = {
    "input a: f32[50]\noutput b[i:50] = log(a[i] - 1.5)",
    "input a: f32[50]\noutput b[i:50] = sqrt(0.5 - a[i])",
    "input a: f32[50]\noutput b[i:50] = sqrt(a[i] * a[i] * a[i] - 20.0)",
    "input n: i64[50]\ninput a: f32[64]\noutput b[i:50] = a[2 * n[i] + 3]",
};

START_TEST(awkward_domains_can_be_tuned) {
    ASSERT_OK(tune(AWKWARD[_i], &(TuningScenario){.trials = 2}));
    assert_query(FILE_NAME, "SELECT DISTINCT status FROM trials", "ok");
}
END_TEST

static void forget_fault(void) {
    g_unsetenv("FAULT");
}

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_checked_fixture(tests, forget_fault, NULL);
    tcase_add_test(tests, an_interrupted_job_goes_on);
    tcase_add_test(tests, failures_do_not_end_the_job);
    tcase_add_test(tests, a_job_without_one_success_fails);
    tcase_add_test(tests, schedules_that_all_compile_alike_are_one_trial);
    tcase_add_test(tests, a_wrong_reference_judges_nothing);
    tcase_add_test(tests, a_small_space_is_exhausted);
    tcase_add_loop_test(tests, awkward_domains_can_be_tuned, 0, G_N_ELEMENTS(AWKWARD));
}
