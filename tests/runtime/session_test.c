#include "runtime/session.h"
#include "tests/runtime/affinity.h"
#include "tests/support/suite.h"

#include <glib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 16, BYTES = LENGTH * sizeof(int), PLANNED_THREADS = 2 };

static _Atomic int threads_of_last_call;

/* args: in, addend, out. Reverses through the thread's scratch, and fails on a negative value. */
static int reverse_and_add(void *const args[], void *scratch, int thread, int nthreads,
                           tuned_barrier *barrier) {
    const int *in = args[0], *addend = args[1];
    int *out = args[2], *own = (int *)scratch + thread * LENGTH, status = TUNED_KERNEL_OK;
    threads_of_last_call = nthreads;
    for (int i = thread; i < LENGTH; i += nthreads) {
        own[i] = in[LENGTH - 1 - i];
        status = own[i] < 0 ? TUNED_KERNEL_INDEX_OUT_OF_RANGE : status;
    }
    if (nthreads > 1)
        barrier->wait(barrier);
    for (int i = thread; i < LENGTH; i += nthreads)
        out[i] = own[i] + *addend;
    return (uintptr_t)scratch % TUNED_ALIGNMENT_BYTES || args[3] ? -1 : status;
}

/* The temporary lies right after the scratch, where more threads than planned would overwrite it. */
enum { TEMPORARY = PLANNED_THREADS * BYTES };
static const int WEIGHTS[] = {100, 2000};
static const tuned_tensor_info TENSOR = {"x", 6, 1, (const int64_t[]){LENGTH}, BYTES};
static const tuned_plan PLAN = {
    .threads = PLANNED_THREADS,
    .input_count = 1,
    .output_count = 1,
    .call_count = 2,
    .variant_count = 1,
    .variants = &(const tuned_variant){0, 2, &TENSOR, &TENSOR},
    .calls = (const tuned_call[]){{reverse_and_add, 0, 0, 0, BYTES}, {reverse_and_add, 4, 0, 0, BYTES}},
    .places = (const tuned_place[]){{TUNED_IN_INPUT, 0},
                                    {TUNED_IN_WEIGHTS, 0},
                                    {TUNED_IN_MEMORY, TEMPORARY},
                                    {TUNED_NOWHERE, 0},
                                    {TUNED_IN_MEMORY, TEMPORARY},
                                    {TUNED_IN_WEIGHTS, sizeof(int)},
                                    {TUNED_IN_OUTPUT, 0},
                                    {TUNED_NOWHERE, 0}},
    .place_count = 8,
    .weights = (const unsigned char *)WEIGHTS,
    .memory_bytes = TEMPORARY + BYTES,
};

/* Returns the session if all runs were right. */
static void *run_many(void *session) {
    for (int run = 0; run < 50; run++) {
        int in[2][LENGTH], out[2][LENGTH], side = run % 2;
        for (int i = 0; i < LENGTH; i++)
            in[side][i] = i * run;
        if (tuned_session_run(session, (const void *[]){in[side]}, (void *[]){out[side]}) != TUNED_OK)
            return NULL;
        for (int i = 0; i < LENGTH; i++)
            if (out[side][i] != i * run + 2100)
                return NULL;
    }
    return session;
}

START_TEST(sessions_run_at_once_on_any_thread_count) {
    tuned_session *first = tuned_session_create(&PLAN, _i), *second = tuned_session_create(&PLAN, 1);
    GThread *other = g_thread_new("other", run_many, second);
    ck_assert_ptr_nonnull(run_many(first));
    ck_assert_ptr_nonnull(g_thread_join(other));
    tuned_session_destroy(first);
    tuned_session_destroy(second);
}
END_TEST

START_TEST(a_failure_ends_only_its_run) {
    tuned_session *session = tuned_session_create(&PLAN, 3);
    for (int bad = 0; bad < 3; bad++) {
        int in[LENGTH] = {0}, out[LENGTH];
        in[bad] = -1;
        int status = tuned_session_run(session, (const void *[]){in}, (void *[]){out});
        ck_assert_ptr_nonnull(strstr(tuned_status_text(status), "out of range"));
    }
    ck_assert_ptr_nonnull(run_many(session));
    tuned_session_destroy(session);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    ck_assert_ptr_null(tuned_session_create(&PLAN, -1));
    tuned_session *session = tuned_session_create(&PLAN, 1);
    int in[LENGTH] = {0}, out[LENGTH];
    ck_assert_int_eq(tuned_session_run(NULL, (const void *[]){in}, (void *[]){out}), TUNED_NULL_ARGUMENT);
    ck_assert_int_eq(tuned_session_run(session, NULL, (void *[]){out}), TUNED_NULL_ARGUMENT);
    ck_assert_int_eq(tuned_session_run(session, (const void *[]){in}, (void *[]){NULL}), TUNED_NULL_ARGUMENT);
    ck_assert_str_eq(tuned_status_text(-5), "unknown error code");
    tuned_session_destroy(session);
}
END_TEST

START_TEST(a_run_has_one_thread_for_each_cpu_at_most) {
    posed_affinity = 0x1;
    tuned_session *by_default = tuned_session_create(&PLAN, 0), *crowded = tuned_session_create(&PLAN, 8);
    static const struct {
        uint64_t affinity, callers_extra;
        int threads;
    } STAGES[] = {{0x1, 0, 1}, {0x1, 0xfe, 1}, {0x7, 0, 3}, {0xffff, 0, 8}};
    for (size_t s = 0; s < G_N_ELEMENTS(STAGES); s++) {
        posed_affinity = STAGES[s].affinity;
        callers_extra_cpus = STAGES[s].callers_extra;
        ck_assert_ptr_nonnull(run_many(crowded));
        ck_assert_int_eq(threads_of_last_call, STAGES[s].threads);
        ck_assert_ptr_nonnull(run_many(by_default));
        ck_assert_int_eq(threads_of_last_call, 1);
    }
    tuned_session_destroy(by_default);
    tuned_session_destroy(crowded);
}
END_TEST

/* In the child. A session with no threads goes on working, and so does a new one. */
static bool behaves_after_fork(tuned_session *inherited, int threads) {
    int in[LENGTH] = {0}, out[LENGTH];
    int status = tuned_session_run(inherited, (const void *[]){in}, (void *[]){out});
    tuned_session_destroy(inherited);
    tuned_session *own = tuned_session_create(&PLAN, 2);
    bool runs = run_many(own) != NULL;
    tuned_session_destroy(own);
    return runs && status == (threads > 1 ? TUNED_FORKED : TUNED_OK);
}

START_TEST(a_forked_child_gets_an_error_and_can_destroy_the_session) {
    tuned_session *session = tuned_session_create(&PLAN, _i);
    ck_assert_ptr_nonnull(run_many(session));
    pid_t child = fork();
    if (child == 0)
        _exit(!behaves_after_fork(session, _i));

    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert_ptr_nonnull(strstr(tuned_status_text(TUNED_FORKED), "fork"));
    ck_assert_ptr_nonnull(run_many(session));
    tuned_session_destroy(session);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_run_has_one_thread_for_each_cpu_at_most);
    tcase_add_loop_test(tests, a_forked_child_gets_an_error_and_can_destroy_the_session, 1, 4);
    tcase_add_loop_test(tests, sessions_run_at_once_on_any_thread_count, 0, 6);
    tcase_add_test(tests, a_failure_ends_only_its_run);
    tcase_add_test(tests, bad_arguments_are_refused);
}
