#include "tests/measure/bundles.h"

#include <math.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const struct {
    const char *kernel;
    Outcome outcome;
    const char *message;
} FAULTS[] = {
    {"idle", OUTCOME_WRONG_RESULT, "element 0 of argument 2"},
    {"slightly_off", OUTCOME_WRONG_RESULT, "element 99 "},
    {"not_a_number", OUTCOME_WRONG_RESULT, "element 7 "},
    {"reads_scratch", OUTCOME_WRONG_RESULT, "nan"},
    {"reads_past_input", OUTCOME_WRONG_RESULT, "nan"},
    {"writes_past_output", OUTCOME_WRONG_RESULT, "outside argument 2"},
    {"writes_past_scratch", OUTCOME_WRONG_RESULT, "outside its scratch"},
    {"writes_past_prepared", OUTCOME_WRONG_RESULT, "outside its prepared"},
    {"writes_prepared", OUTCOME_WRONG_RESULT, "changed its prepared"},
    {"writes_input", OUTCOME_WRONG_RESULT, "changed an input"},
    {"out_of_range", OUTCOME_WRONG_RESULT, "index out of range"},
    {"crashes", OUTCOME_CRASH, "Illegal instruction"},
    {"crashes_later", OUTCOME_CRASH, "Illegal instruction"},
    {"aborts", OUTCOME_CRASH, "last words"},
    {"hangs", OUTCOME_TIMEOUT, "no answer"},
};

START_TEST(a_fault_is_recorded_and_spares_its_neighbours) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, arena_printf(arena, "slow %s right", FAULTS[_i].kernel), 1 + _i % 2);
    const Measurement *results = measure(arena, &bundle);
    ck_assert_str_eq(outcome_name(results[1].outcome), outcome_name(FAULTS[_i].outcome));
    ck_assert_msg(strstr(results[1].error, FAULTS[_i].message), "%s", results[1].error);
    ck_assert(!results[1].timing.leads);
    for (int c = 0; c <= 2; c += 2) {
        ck_assert_msg(results[c].outcome == OUTCOME_OK, "%s", results[c].error);
        ck_assert_double_gt(results[c].timing.latency_ms, 0);
    }
    ck_assert_msg(results[2].timing.ratio > 0, "the leader was lost with the worker");
}
END_TEST

/* Its mild data has no NaN, so only the probes can tell. */
START_TEST(a_fault_on_hard_data_is_recorded) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "right loses_nans", 1);
    bundle.rarity = 1;
    ElementProbe probe = {.draw = 1, .place = 3, .allowed = interval_of(DTYPE_F32, (Scalar){.real = NAN})};
    bundle.buffers[2].probes = &probe;
    bundle.buffers[2].probe_count = 1;
    const Measurement *results = measure(arena, &bundle);
    ck_assert_msg(results[0].outcome == OUTCOME_OK, "%s", results[0].error);
    ck_assert_int_eq(results[1].outcome, OUTCOME_WRONG_RESULT);
    ck_assert_str_eq(results[1].error,
                     "on a NaN or an infinity, element 3 of argument 2 is 0, and should be NaN");
}
END_TEST

START_TEST(latencies_are_on_the_scale_of_the_incumbent) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "right slow", 1);
    bundle.incumbent_ms = 7;
    bundle.model_weight_bytes = _i ? 64 << 20 : BYTES;
    const Measurement *results = measure(arena, &bundle);
    ck_assert_int_eq(results[0].timing.repeats, 0);
    ck_assert_int_eq(results[1].outcome, OUTCOME_OK);
    ck_assert_int_eq(results[1].is_cold, _i);
    ck_assert_double_gt(results[1].timing.ratio, 0);
    ck_assert_double_eq(results[1].comparable_ms, 7 * results[1].timing.ratio);
}
END_TEST

START_TEST(only_neighbours_with_one_prepare_function_share_its_work) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "right right right", 1);
    bundle.model_weight_bytes = 64 << 20;
    for (int c = 0; c < 3; c++)
        ((BundleKernel *)bundle.kernels)[c].prepare_symbol = c < 2 ? "prepare_once" : "idle";
    const Measurement *results = measure(arena, &bundle);
    ck_assert_int_eq(results[0].outcome, OUTCOME_OK);
    ck_assert_int_eq(results[1].outcome, OUTCOME_OK);
    ck_assert_int_eq(results[2].outcome, OUTCOME_WRONG_RESULT);
}
END_TEST

START_TEST(a_broken_incumbent_gives_way) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "crashes right", 3);
    bundle.incumbent_ms = 7;
    const Measurement *results = measure(arena, &bundle);
    ck_assert(results[1].timing.leads);
    ck_assert_double_eq(results[1].timing.ratio, 0);
}
END_TEST

START_TEST(one_worker_loads_bundle_after_bundle) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Runner) runner = runner_new(&OPTIONS);
    for (int threads = 1; threads <= 3; threads++) {
        Bundle bundle = bundle_of(arena, "right", threads);
        const void *expected = g_steal_pointer(&bundle.buffers[2].expected);
        ASSERT_OK(runner_compute(runner, arena, &bundle, &err));
        ck_assert_mem_eq(bundle.buffers[2].expected, expected, BYTES);
        bundle.library_bytes = 10;
        ASSERT_FAILS(runner_measure(runner, &bundle, keep, NULL, &err), "cannot load");
    }
}
END_TEST

START_TEST(what_is_no_fault_of_a_candidate_is_not_reported_as_one) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "hangs", 1);
    g_autoptr(Runner) missing = runner_new(&(WorkerOptions){"./missing", -1, 1000});
    ASSERT_FAILS(runner_measure(missing, &bundle, keep, NULL, &err), "cannot start a worker");
    g_autoptr(Runner) cancelled = runner_new(&(WorkerOptions){RUN_WORKER, eventfd(1, EFD_CLOEXEC), INFINITY});
    ck_assert_int_eq(runner_measure(cancelled, &bundle, keep, NULL, &err), TN_INTERRUPTED);
}
END_TEST

/* The only child of `parent` if it has that name, or else 0. */
static pid_t child_named(pid_t parent, const char *name) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = NULL;
    ASSERT_OK(
        file_read_text(arena, arena_printf(arena, "/proc/%d/task/%d/children", parent, parent), &text, &err));
    pid_t child = (pid_t)g_ascii_strtoll(text, NULL, 10);
    bool is_listed = file_read_text(arena, arena_printf(arena, "/proc/%d/comm", child), &text, &err) == TN_OK;
    return is_listed && g_str_equal(text, name) ? child : 0;
}

START_TEST(a_hung_worker_dies_with_its_parent) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t parent = fork();
    if (parent == 0) {
        Bundle bundle = bundle_of(arena_new(), "announces_and_hangs", 1);
        _exit((int)runner_measure(runner_new(&(WorkerOptions){RUN_WORKER, -1, INFINITY}), &bundle, keep, NULL,
                                  &err));
    }
    pid_t worker = 0;
    while (!(worker = child_named(parent, "hanging\n")))
        g_usleep(1000);
    kill(parent, SIGKILL);
    ck_assert_int_eq(waitpid(parent, NULL, 0), parent);
    ck_assert_int_eq(waitpid(worker, NULL, 0), worker);
}
END_TEST

START_TEST(bundles_survive_encoding_and_damage_is_refused) {
    g_autoptr(Arena) arena = arena_new();
    Bundle bundle = bundle_of(arena, "right slow", 2), copy;
    g_autoptr(GBytes) bytes = bundle_encode(&bundle);
    ASSERT_OK(bundle_decode(arena, bytes, &copy, &err));
    g_autoptr(GBytes) again = bundle_encode(&copy);
    ck_assert(g_bytes_equal(bytes, again));
    ck_assert_str_eq(copy.kernels[copy.candidates[1].kernel].symbol, "slow");
    for (size_t size = 0; size < g_bytes_get_size(bytes); size += 97) {
        g_autoptr(GBytes) cut = g_bytes_new_from_bytes(bytes, 0, size);
        ASSERT_FAILS(bundle_decode(arena, cut, &copy, &err), "damaged");
    }
    bundle.buffer_count = 2;
    g_autoptr(GBytes) dangling = bundle_encode(&bundle);
    ASSERT_FAILS(bundle_decode(arena, dangling, &copy, &err), "damaged");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_loop_test(tests, a_fault_is_recorded_and_spares_its_neighbours, 0, G_N_ELEMENTS(FAULTS));
    tcase_add_test(tests, a_fault_on_hard_data_is_recorded);
    tcase_add_loop_test(tests, latencies_are_on_the_scale_of_the_incumbent, 0, 2);
    tcase_add_test(tests, only_neighbours_with_one_prepare_function_share_its_work);
    tcase_add_test(tests, a_broken_incumbent_gives_way);
    tcase_add_test(tests, one_worker_loads_bundle_after_bundle);
    tcase_add_test(tests, what_is_no_fault_of_a_candidate_is_not_reported_as_one);
    tcase_add_test(tests, a_hung_worker_dies_with_its_parent);
    tcase_add_test(tests, bundles_survive_encoding_and_damage_is_refused);
}
