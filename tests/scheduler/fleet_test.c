/* The service with runners that the test plays, and time that it hands out. Batches are really built. */
#include "db/submissions.h"
#include "scheduler/service/state.h"
#include "tests/db/folder.h"
#include "tests/db/query.h"
#include "tests/scheduler/tasks.h"

#include <math.h>

#define FILE_NAME "t.db"

enum { TIMEOUT_MS = 600000 }; /* so long that only the test's own ticks reach it */

static Error err;
static Arena *arena;
static Database *db;
static uv_loop_t loop;
static ServiceOptions options;
static Service *service;
static Fleet *fleet;

typedef struct {
    char id[MEMBER_ID_DIGITS + 1];
    double calibration_ms;
    bool is_asking, is_calibration;
    int64_t lease, trials[64];
    int count;
} Player;

static void start(void) {
    ASSERT_OK(db_open_live(FILE_NAME, &db, &(bool){false}, &err));
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    ASSERT_OK(service_new(&loop, db, &options, &service, &err));
    ASSERT_OK(service_resume(service, &err));
    fleet = service_fleet(service);
}

static void stop(void) {
    service_stop(service);
    uv_run(&loop, UV_RUN_DEFAULT);
    service_free(service);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
    db_close(db);
}

static void set_up(void) {
    folder_enter();
    arena = arena_new();
    options = (ServiceOptions){FAULTY_WORKER, .has_fleet = true, .runner_timeout_ms = TIMEOUT_MS,
                               .defaults = {.target = "llvm-avx2",
                                            .precision = "f32",
                                            .trials = 9,
                                            .has_seed = true,
                                            .search = {4, 16, 1, 25, 0}}};
    start();
}

static void tear_down(void) {
    stop();
    arena_free(arena);
    folder_leave();
}

static int64_t submit(int size, const char *device, int threads, int trials) {
    Task task = matmul_task(arena, "matmul", size, 1);
    int64_t id = 0;
    Submission submission = {
        {"model", &task, 1, 0, {0}}, .device = device, .threads = threads, .trials = trials};
    ASSERT_OK(service_submit(service, &submission, true, &id, &err));
    return id;
}

static JobReport job_of(int64_t id) {
    JobReport job;
    ASSERT_OK(service_job(service, arena, id, &job, &err));
    return job;
}

static MachineInfo machine_of(const char *name, const char *device) {
    MachineInfo machine = {.architecture = "x86_64", .features = "avx2,fma,f16c"};
    g_strlcpy(machine.name, name, sizeof machine.name);
    g_strlcpy(machine.host, name, sizeof machine.host);
    g_strlcpy(machine.device, device, sizeof machine.device);
    CPU_SET(0, &machine.cpus);
    CPU_SET(1, &machine.cpus);
    return machine;
}

static Player *join_as(MachineInfo machine, double calibration_ms) {
    Member *member = NULL;
    Player *player = ARENA_NEW(arena, Player, 1);
    ASSERT_OK(fleet_join(fleet, &machine, &member, &err));
    g_strlcpy(player->id, member_id(member), sizeof player->id);
    player->calibration_ms = calibration_ms;
    return player;
}

static Player *join(const char *name, const char *device) {
    return join_as(machine_of(name, device), 1);
}

static void on_offer(void *context, const Offer *offer) {
    Player *player = context;
    player->is_asking = false;
    if (!offer)
        return;
    player->lease = offer->id;
    player->is_calibration = offer->is_calibration;
    player->count = offer->trial_count;
    memcpy(player->trials, offer->trials, (size_t)offer->trial_count * sizeof *offer->trials);
}

static Member *member_of(const Player *player) {
    return fleet_hear(fleet, player->id);
}

static ResultFate report(const Player *player, int t) {
    double ms = player->is_calibration ? player->calibration_ms : 1 / (double)player->trials[t];
    Measurement result = {.timing = {ms, .repeats = 1, .ratio = 0.9, .leads = true}, .comparable_ms = ms};
    return fleet_report(fleet, member_of(player), player->lease, player->trials[t], &result, &err);
}

static void end_lease(Player *player, const char *failure) {
    fleet_end_lease(fleet, member_of(player), player->lease, failure);
    player->lease = 0;
}

static void finish_lease(Player *player) {
    for (int t = 0; t < player->count; t++)
        ck_assert_int_eq(report(player, t), RESULT_STORED);
    end_lease(player, NULL);
}

/* Keeps asking, and gets calibrations out of the way. */
static void poll_once(Player *player) {
    if (player->lease && player->is_calibration)
        finish_lease(player);
    if (player->lease || player->is_asking)
        return;
    player->is_asking = true;
    fleet_ask(fleet, member_of(player), on_offer, player);
}

static void take_lease(Player *player) {
    while (!player->lease || player->is_calibration) {
        poll_once(player);
        uv_run(&loop, UV_RUN_ONCE);
    }
    g_bytes_unref(member_bundle(member_of(player), player->lease));
}

static void play(Player *const players[]) {
    for (Player *const *player = players; *player; player++) {
        if ((*player)->lease)
            finish_lease(*player);
        poll_once(*player);
    }
    uv_run(&loop, UV_RUN_ONCE);
}

#define PLAY_UNTIL(condition, ...)                                                                           \
    while (!(condition))                                                                                     \
    play((Player *[]){__VA_ARGS__, NULL})

static const char *state_of(int runner) {
    return fleet_runners(fleet, arena, &(int){0})[runner].state;
}

static void fall_silent(void) {
    fleet_tick(fleet, TIMEOUT_MS + 1);
}

START_TEST(a_job_says_what_it_waits_for) {
    int64_t id = submit(16, "board", 2, 5);
    MachineInfo old = machine_of("old", "board"), small = machine_of("small", "board"),
                arm = machine_of("arm", "board");
    g_strlcpy(old.features, "avx", sizeof old.features);
    CPU_CLR(1, &small.cpus);
    g_strlcpy(arm.architecture, "aarch64", sizeof arm.architecture);
    Player *unfit[] = {join_as(old, 1), join_as(small, 1), join_as(arm, 1), join("other", "server"), NULL};
    for (int r = 0; r < 4; r++)
        while (!g_str_equal(state_of(r), "idle"))
            play(unfit);
    ck_assert_str_eq(job_of(id).state, "waiting");
    ck_assert_str_eq(
        job_of(id).message,
        "waiting for a runner of device board that runs llvm-avx2 (x86_64 with avx2,fma,f16c) on 2 cores");
    Player *fit = join("fit", "board");
    PLAY_UNTIL(job_of(id).has_ended, unfit[0], unfit[1], unfit[2], unfit[3], fit);
    assert_query(FILE_NAME, "SELECT runner, count(*) FROM trials GROUP BY 1", "fit|5");
}
END_TEST

START_TEST(the_first_runner_decides_what_was_left_open) {
    int64_t id = submit(16, NULL, 0, 2);
    ck_assert_int_eq(submit(16, NULL, 0, 3), id);
    stop();
    start();
    Player *player = join("a", "board");
    PLAY_UNTIL(job_of(id).has_ended, player);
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
    Player *player = join("a", "board");
    PLAY_UNTIL(job_of(open).has_ended, player);
    ck_assert_int_eq(job_of(open).id, named);
    assert_query(FILE_NAME, "SELECT state, trials_done FROM jobs ORDER BY 1", "done|6;joined|0");
}
END_TEST

START_TEST(a_result_counts_once) {
    int64_t id = submit(16, "board", 1, 9);
    Player *lost = join("lost", "board");
    take_lease(lost);
    finish_lease(lost);
    take_lease(lost);
    ck_assert_int_gt(lost->count, 1);
    ck_assert_int_eq(report(lost, 0), RESULT_STORED);
    ck_assert_int_eq(report(lost, 0), RESULT_STORED);
    ck_assert_int_eq(job_of(id).trials_done, 2);
    fall_silent();
    ck_assert_ptr_null(member_of(lost));

    Player *heir = join("heir", "board");
    PLAY_UNTIL(heir->lease && heir->trials[0] == lost->trials[1] && !heir->is_calibration, heir);
    ck_assert_int_eq(heir->count, lost->count - 1);
    Player late = *heir;
    finish_lease(heir);
    ck_assert_int_eq(report(&late, 0), RESULT_UNWANTED);
    PLAY_UNTIL(job_of(id).has_ended, heir);
    assert_query(FILE_NAME, "SELECT runner, count(DISTINCT schedule) FROM trials GROUP BY 1",
                 "heir|7;lost|2");
}
END_TEST

START_TEST(a_candidate_takes_three_runners_with_it) {
    int64_t id = submit(16, "board", 1, 1);
    for (int victim = 0; victim < 3; victim++) {
        ck_assert_int_eq(job_of(id).trials_done, 0);
        Player *polite = join("polite", "board");
        take_lease(polite);
        fleet_leave(fleet, member_of(polite));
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
        Player *victim = join("victim", "board");
        while (!job_of(id).has_ended && (!victim->lease || victim->is_calibration)) {
            poll_once(victim);
            uv_run(&loop, UV_RUN_ONCE);
        }
        g_bytes_unref(member_bundle(member_of(victim), victim->lease));
        fall_silent();
    }
    ck_assert_str_eq(job_of(id).state, "failed");
    ck_assert_int_eq(job_of(id).trials_done, 3);
}
END_TEST

START_TEST(a_batch_that_one_runner_cannot_run_goes_to_another) {
    int64_t id = submit(16, "board", 1, 1);
    Player *cramped = join("cramped", "board");
    take_lease(cramped);
    end_lease(cramped, "no memory");
    Player *roomy = join("roomy", "board");
    PLAY_UNTIL(job_of(id).has_ended, cramped, roomy);
    assert_query(FILE_NAME, "SELECT runner, status FROM trials", "roomy|ok");
}
END_TEST

START_TEST(a_batch_that_no_runner_can_run_ends_the_wait) {
    int64_t id = submit(16, "board", 1, 1);
    Player *cramped = join("cramped", "board");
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
    Player *odd = join_as(machine_of("odd", "board"), odd_ms);
    PLAY_UNTIL(g_str_equal(state_of(0), "idle"), odd);
    Player *one = join_as(machine_of("one", "board"), 1), *two = join_as(machine_of("two", "board"), 1.3);
    PLAY_UNTIL(g_str_equal(state_of(0), "outlier") && g_str_equal(state_of(1), "idle"), odd, one, two);
    int64_t id = submit(16, "board", 1, 9);
    PLAY_UNTIL(job_of(id).has_ended, odd, one, two);
    assert_query(FILE_NAME, "SELECT count(*), sum(runner = 'odd') FROM trials", "9|0");

    /* The kind's figure has records behind it now, and outlasts its runners and the daemon. */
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
    Player *first = join("first", "board");
    PLAY_UNTIL(job_of(id).has_ended, first);
    Player *second = join_as(machine_of("second", "board"), 3);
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
    Player *one = join_as(here, 1), *two = join_as(here, 1);
    int64_t id = submit(16, "board", 1, 20);
    while (!job_of(id).has_ended) {
        play((Player *[]){one, two, NULL});
        ck_assert(!(one->lease && two->lease));
        const Run *run = service_find_run(service, id);
        if (run && (one->lease || two->lease))
            ck_assert_int_eq(
                run_count_parcels(run, PARCEL_SEARCHING) + run_count_parcels(run, PARCEL_BUILDING), 0);
    }
    assert_query(FILE_NAME, "SELECT DISTINCT runner FROM trials ORDER BY 1", "here;here #2");
}
END_TEST

START_TEST(a_cancelled_job_takes_its_leases_back) {
    int64_t id = submit(16, "board", 1, 50);
    Player *player = join("a", "board");
    take_lease(player);
    ASSERT_OK(service_cancel(service, id, &err));
    ck_assert_int_eq(report(player, 0), RESULT_UNWANTED);
    stop();
    start();
    ck_assert_str_eq(job_of(id).state, "cancelled");
    ck_assert_int_eq(service_cancel(service, id + 1, &err), TN_USAGE);
}
END_TEST

START_TEST(an_open_job_takes_the_latest_name) {
    int64_t id = submit(16, "board", 1, 5), again = 0;
    Task task = matmul_task(arena, "matmul", 16, 1);
    Submission submission = {{"retrained", &task, 1, 0, {0}}, .device = "board", .threads = 1, .trials = 5};
    ASSERT_OK(service_submit(service, &submission, true, &again, &err));
    ck_assert_int_eq(again, id);
    stop();
    start();
    Player *player = join("a", "board");
    PLAY_UNTIL(job_of(id).has_ended, player);
    assert_query(FILE_NAME, "SELECT model FROM jobs", "retrained");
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
    for (int64_t last = service->ticks + TICKS_PER_CHORE; service->ticks <= last && service->runs->len;)
        uv_run(&loop, UV_RUN_ONCE);
    ck_assert_int_eq(service->runs->len, 0);
    assert_query(FILE_NAME, "SELECT state FROM jobs", "cancelled");
}
END_TEST

/* Fewer cores than before, in a fleet and alone; then more, alone. */
START_TEST(threads_come_from_a_runner_that_is_here) {
    int64_t id = submit(16, NULL, 0, 1);
    MachineInfo large = machine_of("large", "board"), small = machine_of("small", "board");
    CPU_CLR(1, &small.cpus);
    Player *player = join_as(_i == 2 ? small : large, 1);
    PLAY_UNTIL(job_of(id).has_ended, player);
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
    Player *player = join_as(machine, 1);
    PLAY_UNTIL(job_of(early).has_ended, player);
    ck_assert_int_eq(job_of(early).setting.threads, 1);
    ck_assert_int_eq(job_of(submit(24, NULL, 0, 1)).setting.threads, 1);
}
END_TEST

START_TEST(runners_on_smt_siblings_take_turns) {
    MachineInfo first = machine_of("host", "board"), second = first;
    CPU_CLR(1, &first.cpus);
    CPU_CLR(0, &second.cpus);
    first.siblings = second.cpus;
    second.siblings = first.cpus;
    Player *one = join_as(first, 1), *two = join_as(second, 1);
    for (int64_t id = submit(16, "board", 1, 20); !job_of(id).has_ended;) {
        play((Player *[]){one, two, NULL});
        ck_assert(!(one->lease && two->lease));
    }
}
END_TEST

START_TEST(a_long_queue_leaves_no_other_runner_idle) {
    join("a", "server");
    Player *player = join("b", "board");
    int64_t last = 0;
    for (int size = 8; size < 8 + 17; size++)
        last = submit(size, NULL, 1, 9);
    ck_assert_str_eq(job_of(last).message, "waiting for its turn");
    int64_t first = submit(16, "board", 1, 1), second = submit(24, "board", 1, 1);
    ck_assert_str_eq(job_of(first).state, "running");
    ck_assert_str_eq(job_of(second).message, "waiting for its turn");
    PLAY_UNTIL(job_of(second).has_ended, player);
}
END_TEST

START_TEST(a_smaller_run_elsewhere_does_not_lower_the_budget) {
    int64_t id = submit(16, "board", 1, 5), same = 0;
    Player *player = join("a", "board");
    take_lease(player);
    StoredJob job = job_describe(arena, &service_find_run(service, id)->spec);
    job.trials_wanted = 2;
    ASSERT_OK(db_start_job(db, &job, &same, &(JobTotals){0}, &err));
    PLAY_UNTIL(job_of(id).has_ended, player);
    assert_query(FILE_NAME, "SELECT trials_done, trials_wanted FROM jobs", "5|5");
}
END_TEST

/* Its trials are stored under the device that its row has. */
START_TEST(a_job_keeps_the_device_that_another_process_gave_it) {
    int64_t id = submit(16, NULL, 0, 2);
    ASSERT_OK(db_bind_job(db, id, &(Setting){"llvm-avx2", 2, "server", "f32"}, &(bool){0}, &err));
    Player *player = join("a", "board");
    PLAY_UNTIL(!service->runs->len, player);
    assert_query(FILE_NAME, "SELECT device, state = 'joined', trials_done FROM jobs ORDER BY id",
                 "server|0|0;board|0|2");
}
END_TEST

static sqlite3 *lock_database(void) {
    sqlite3 *other = NULL;
    ck_assert_int_eq(sqlite3_open(FILE_NAME, &other), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    return other;
}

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
    Player *player = join("a", "board");
    take_lease(player);
    ck_assert_int_eq(report(player, 0), RESULT_STORED);

    sqlite3 *other = lock_database();
    end_lease(player, NULL);
    Task task = matmul_task(arena, "matmul", 16, 1);
    Submission larger = {{"renamed", &task, 1, 0, {0}}, .device = "board", .threads = 1, .trials = 50};
    ASSERT_FAILS(service_submit(service, &larger, true, &(int64_t){0}, &err), "locked");
    ck_assert(service_is_locked_out(service));
    assert_query(FILE_NAME, "SELECT count(*) FROM progress", "0");

    sqlite3_close(other);
    PLAY_UNTIL(job_of(id).has_ended, player);
    assert_query(FILE_NAME, "SELECT trials FROM progress ORDER BY 1", "1;2");
    assert_query(FILE_NAME, "SELECT model, state, trials_done FROM jobs", "model|done|2");
}
END_TEST

START_TEST(a_job_says_what_it_is_busy_with) {
    int64_t id = submit(16, "board", 1, 1);
    Player *player = join("a", "board");
    const Run *run = service_find_run(service, id);
    PLAY_UNTIL(run_count_parcels(run, PARCEL_BUILDING), player);
    ck_assert_str_eq(job_of(id).activity.text, "computing the reference output of task 0 (matmul)");

    take_lease(player);
    ck_assert_str_eq(job_of(id).activity.text, "measuring task 0 (matmul)");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_job_says_what_it_waits_for);
    tcase_add_test(tests, the_first_runner_decides_what_was_left_open);
    tcase_add_loop_test(tests, a_job_that_turns_out_to_be_another_joins_it, 0, 3);
    tcase_add_test(tests, a_result_counts_once);
    tcase_add_test(tests, a_candidate_takes_three_runners_with_it);
    tcase_add_test(tests, a_task_on_which_every_runner_dies_is_given_up);
    tcase_add_test(tests, a_batch_that_one_runner_cannot_run_goes_to_another);
    tcase_add_test(tests, a_batch_that_no_runner_can_run_ends_the_wait);
    tcase_add_loop_test(tests, an_outlier_gets_no_trials, 0, 2);
    tcase_add_test(tests, one_slow_reading_is_forgiven);
    tcase_add_test(tests, runners_on_the_same_cores_take_turns);
    tcase_add_test(tests, a_cancelled_job_takes_its_leases_back);
    tcase_add_test(tests, an_open_job_takes_the_latest_name);
    tcase_add_test(tests, a_job_whose_process_was_killed_can_be_cancelled);
    tcase_add_loop_test(tests, a_job_that_another_process_cancels_ends, 0, 2);
    tcase_add_loop_test(tests, threads_come_from_a_runner_that_is_here, 0, 3);
    tcase_add_test(tests, a_job_gets_a_thread_for_each_usable_core_of_its_runner);
    tcase_add_test(tests, runners_on_smt_siblings_take_turns);
    tcase_add_test(tests, a_long_queue_leaves_no_other_runner_idle);
    tcase_add_test(tests, a_smaller_run_elsewhere_does_not_lower_the_budget);
    tcase_add_test(tests, a_job_keeps_the_device_that_another_process_gave_it);
    tcase_add_test(tests, a_failure_that_no_runner_reports_outlasts_a_lock);
    tcase_add_test(tests, progress_is_stored_after_a_lock_and_a_refused_submission_is_not);
    tcase_add_test(tests, a_job_says_what_it_is_busy_with);
}
