#include "base/file.h"
#include "db/history.h"
#include "db/jobs.h"
#include "db/records.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"

#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define FILE_NAME "t.db"

static const Setting HERE = {"llvm-avx2", 2, "chip", "f32"};
static const StoredTask TASKS[] = {{"k1", "dense", "text 1", 3, 2e6, "", .calls = 3},
                                   {"k2", "pool", "text 2", 1, 1e3, "", .calls = 1, .number = 1}};
static Error err;

static Database *open_database(void) {
    Database *db = NULL;
    ASSERT_OK(db_open(FILE_NAME, &db, &err));
    return db;
}

static int64_t start(Database *db, const char *model, Setting setting, JobTotals *totals) {
    int64_t id = 0;
    ASSERT_OK(db_start_job(db, &(StoredJob){model, TASKS, 2, setting, 3}, &id, totals, &err));
    return id;
}

/* A negative incumbent makes it a trial that does not win. Returns the job's count. */
static int add(Database *db, int64_t job, const char *schedule, double ms, int64_t incumbent) {
    StoredTrial trial = {.sizes = "",
                         .task_key = "k1",
                         .schedule = schedule,
                         .origin = "sample",
                         .runner = "local",
                         .cache_mode = "warm",
                         .status = isnan(ms) ? "crash" : "ok",
                         .latency_ms = ms,
                         .comparable_ms = ms,
                         .wins = incumbent >= 0,
                         .incumbent = incumbent};
    int done = 0;
    ASSERT_OK(db_add_trial(db, job, 3, &trial, &done, &err));
    return done;
}

START_TEST(views_show_what_was_stored) {
    g_autoptr(Database) db = open_database();
    int64_t job = start(db, "it's'); DROP TABLE tasks; --", HERE, &(JobTotals){0});
    add(db, job, "a", 2, 0);
    add(db, job, "b", NAN, -1);
    ASSERT_OK(db_add_progress(db, job, 2, 1.5, NAN, NAN, &err));
    assert_query(
        FILE_NAME,
        "SELECT id, job, task_key, task_name, target, threads, device, schedule, status, latency_ms, gflops FROM trials ORDER BY id",
        "1|1|k1|dense|llvm-avx2|2|chip|a|ok|2.0|1.0;2|1|k1|dense|llvm-avx2|2|chip|b|crash||");
    assert_query(
        FILE_NAME,
        "SELECT created_at LIKE '2%Z', error, predicted_score, origin, round, runner, repeats, spread, cache_mode FROM trials WHERE id = 1",
        "1||0.0|sample|0|local|0|0.0|warm");
    assert_query(
        FILE_NAME,
        "SELECT task_key, task_name, target, threads, device, schedule, latency_ms, gflops FROM best",
        "k1|dense|llvm-avx2|2|chip|a|2.0|1.0");
    assert_query(FILE_NAME,
                 "SELECT id, model, target, threads, device, state, trials_done, trials_wanted FROM jobs",
                 "1|it's'); DROP TABLE tasks; --|llvm-avx2|2|chip|running|2|3");
    assert_query(FILE_NAME, "SELECT task_key, weight FROM model_tasks ORDER BY 1", "k1|3;k2|1");
    assert_query(FILE_NAME, "SELECT job, trials, seconds, estimated_ms FROM progress", "1|2|1.5|");
}
END_TEST

START_TEST(a_schedule_counts_once_and_the_limit_holds) {
    g_autoptr(Database) db = open_database();
    int64_t job = start(db, "m", HERE, &(JobTotals){0});
    ck_assert_int_eq(add(db, job, "a", 2, 0), 1);
    ck_assert_int_eq(add(db, job, "a", 1, 1), 1);
    ck_assert_int_eq(add(db, job, "b", 3, -1), 2);
    ck_assert_int_eq(add(db, job, "c", 3, -1), 3);
    ck_assert_int_eq(add(db, job, "d", 1, 1), 3);
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM best", "a|2.0");
}
END_TEST

START_TEST(best_changes_only_by_beating_the_present_best) {
    g_autoptr(Database) db = open_database();
    int64_t job = start(db, "m", HERE, &(JobTotals){0});
    add(db, job, "a", 3, 0);
    add(db, job, "b", 2, 1);
    add(db, job, "c", 1, 1);
    ASSERT_OK(db_retime_best(db, 1, 9, "cold", &err));
    assert_query(FILE_NAME, "SELECT schedule, latency_ms FROM best", "b|2.0");
    ASSERT_OK(db_retime_best(db, 2, 2.5, "cold", &err));
    assert_query(FILE_NAME, "SELECT schedule, latency_ms, cache_mode FROM best", "b|2.5|cold");
}
END_TEST

START_TEST(records_stay_in_their_setting) {
    const Setting others[] = {
        {"llvm-avx512", 2, "chip", "f32"}, {"llvm-avx2", 1, "chip", "f32"}, {"llvm-avx2", 2, "other", "f32"}};
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Database) db = open_database();
    for (int s = 0; s < 3; s++)
        ck_assert_int_eq(add(db, start(db, "m", others[s], &(JobTotals){0}), "a", 1, 0), 1);
    BestRecord best, *elsewhere = NULL;
    Record *records = NULL;
    Setting *settings = NULL;
    int count = 0;
    ASSERT_OK(db_best(db, arena, (TaskIn){"k1", &HERE, ""}, &best, &err));
    ck_assert_ptr_null(best.schedule);
    ASSERT_OK(db_records(db, arena, (TaskIn){"k1", &HERE, ""}, 0, &records, &count, &err));
    ck_assert_int_eq(count, 0);
    ASSERT_OK(db_best_elsewhere(db, arena, "k1", &HERE, &elsewhere, &count, &err));
    ck_assert_int_eq(count, 3);
    ck_assert_int_eq(elsewhere[0].setting.threads, 1);
    ck_assert_str_eq(elsewhere[1].setting.device, "other");
    ck_assert_str_eq(elsewhere[2].setting.target, "llvm-avx512");
    ASSERT_OK(
        db_settings(db, arena, (const char *[]){"k1"}, 1, &(Setting){.threads = 2}, &settings, &count, &err));
    ck_assert_int_eq(count, 2);
    ASSERT_OK(db_settings(db, arena, (const char *[]){"k2"}, 1, &(Setting){0}, &settings, &count, &err));
    ck_assert_int_eq(count, 0);
}
END_TEST

/* The schedules, each with a star if it is from another setting. */
static char *nearby(Database *db, const char *key, Setting setting) {
    g_autoptr(Arena) arena = arena_new();
    NearRecord *records = NULL;
    int count = 0;
    ASSERT_OK(db_best_nearby(db, arena, (TaskIn){key, &setting, ""}, &records, &count, &err));
    GString *text = g_string_new("");
    for (const NearRecord *record = records; record < records + count; record++)
        g_string_append_printf(text, "%s %s%s;", record->task_text, record->schedule,
                               record->is_of_other_setting ? "*" : "");
    return g_string_free(text, false);
}

START_TEST(nearby_records_are_other_tasks_and_other_settings) {
    g_autoptr(Database) db = open_database();
    Setting alone = {"llvm-avx2", 1, "chip", "f32"}, halved = {"llvm-avx2", 2, "chip", "bf16"};
    add(db, start(db, "m", alone, &(JobTotals){0}), "alone", 2, 0);
    add(db, start(db, "m", HERE, &(JobTotals){0}), "here", 1, 0);
    add(db, start(db, "m", halved, &(JobTotals){0}), "halved", 1, 0);
    g_autofree char *own = nearby(db, "k1", HERE), *other = nearby(db, "k2", HERE);
    ck_assert_str_eq(own, "text 1 alone*;");
    ck_assert_str_eq(other, "text 1 here;text 1 alone*;");
}
END_TEST

START_TEST(a_killed_writer_loses_nothing) {
    pid_t writer = fork();
    if (writer == 0) {
        Database *db = open_database();
        add(db, start(db, "m", HERE, &(JobTotals){0}), "a", 2, 0);
        (void)raise(SIGKILL);
    }
    int status = 0;
    waitpid(writer, &status, 0);
    ck_assert(WIFSIGNALED(status));
    Database *db = NULL;
    ASSERT_OK(db_open_read_only(FILE_NAME, &db, &err));
    g_autoptr(Arena) arena = arena_new();
    BestRecord best;
    ASSERT_OK(db_best(db, arena, (TaskIn){"k1", &HERE, ""}, &best, &err));
    ck_assert_str_eq(best.schedule, "a");
    db_close(db);
    db = open_database();
    JobTotals totals;
    ck_assert_int_eq(start(db, "renamed", HERE, &totals), 1);
    ck_assert_int_eq(totals.trials_done, 1);
    db_close(db);
    ck_assert(!g_file_test(FILE_NAME "-wal", G_FILE_TEST_EXISTS));
    assert_query(FILE_NAME, "PRAGMA integrity_check", "ok");
}
END_TEST

static void assert_refused_untouched(const char *message) {
    g_autoptr(GBytes) before = NULL, after = NULL;
    Database *db = NULL;
    ASSERT_OK(file_read(FILE_NAME, &before, &err));
    ASSERT_FAILS(db_open(FILE_NAME, &db, &err), message);
    ck_assert_str_ne(err.hint, "");
    ASSERT_FAILS(db_open_read_only(FILE_NAME, &db, &err), message);
    ASSERT_OK(file_read(FILE_NAME, &after, &err));
    ck_assert(g_bytes_equal(before, after));
    ck_assert(!g_file_test(FILE_NAME "-wal", G_FILE_TEST_EXISTS));
}

START_TEST(other_files_are_refused_untouched) {
    g_autofree char *long_text = g_strnfill(5000, 'x');
    ASSERT_OK(file_write(FILE_NAME, "x", 1, &err));
    assert_refused_untouched("not a tuned database");
    ASSERT_OK(file_write(FILE_NAME, long_text, 5000, &err));
    assert_refused_untouched("not a tuned database");
    g_remove(FILE_NAME);
    assert_query(FILE_NAME, "PRAGMA journal_mode = WAL; CREATE TABLE notes(text)", "wal");
    assert_refused_untouched("another program");
    g_remove(FILE_NAME);
    db_close(open_database());
    assert_query(FILE_NAME, "PRAGMA user_version = 99", "");
    assert_refused_untouched("format version 99");
}
END_TEST

START_TEST(paths_mean_files) {
    Database *db = NULL;
    ASSERT_FAILS(db_open("missing/t.db", &db, &err), "missing/t.db");
    ASSERT_FAILS(db_open(".", &db, &err), "not a tuned database");
    ASSERT_FAILS(db_open_read_only(FILE_NAME, &db, &err), "No such file");
    ck_assert(!g_file_test(FILE_NAME, G_FILE_TEST_EXISTS));
    const char *names[] = {":memory:", "a?mode=ro#%41 b"};
    for (int n = 0; n < 2; n++) {
        ASSERT_OK(db_open(names[n], &db, &err));
        db_close(db);
        ck_assert(g_file_test(names[n], G_FILE_TEST_IS_REGULAR));
    }
}
END_TEST

START_TEST(side_files_are_found_through_a_link) {
    g_autoptr(Database) db = open_database();
    int64_t job = 0;
    ASSERT_OK(db_start_job(db, &(StoredJob){"m", TASKS, 2, HERE, 1}, &job, &(JobTotals){0}, &err));
    ck_assert_int_eq(symlink(FILE_NAME, "link.db"), 0);
    g_autofree char *log = db_side_file("link.db", "-wal");
    ck_assert(file_is_same(log, FILE_NAME "-wal"));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_test(tests, views_show_what_was_stored);
    tcase_add_test(tests, a_schedule_counts_once_and_the_limit_holds);
    tcase_add_test(tests, best_changes_only_by_beating_the_present_best);
    tcase_add_test(tests, records_stay_in_their_setting);
    tcase_add_test(tests, nearby_records_are_other_tasks_and_other_settings);
    tcase_add_test(tests, a_killed_writer_loses_nothing);
    tcase_add_test(tests, other_files_are_refused_untouched);
    tcase_add_test(tests, paths_mean_files);
    tcase_add_test(tests, side_files_are_found_through_a_link);
}
