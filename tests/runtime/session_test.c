#include "plan/draft.h"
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
                           tuned_barrier *barrier, const int64_t sizes[]) {
    (void)sizes;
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
static Arena *arena;
static tuned_program program;

/* Variant 0 adds both weights, through the temporary. Variant 1 adds only the first. */
static void make_program(void) {
    static tuned_kernel *const KERNELS[] = {reverse_and_add};
    g_autoptr(PlanDraft) draft = plan_draft_new(PLANNED_THREADS, 1, 1);
    int kernel = plan_draft_add_kernel(draft, (tuned_scratch_size){.thread_bytes = BYTES});
    int unused = plan_draft_add_buffer(draft, (tuned_buffer){.region = TUNED_NOWHERE});
    int scratch = plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_MEMORY, .bytes = TEMPORARY});
    int temporary = plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_MEMORY, 0, TEMPORARY, BYTES});
    int first = plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_WEIGHTS, 0, 0, sizeof(int)});
    int second = plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_WEIGHTS, 0, sizeof(int), sizeof(int)});
    plan_draft_reserve_memory(draft, TEMPORARY + BYTES);

    int in = plan_draft_add_variant(draft, (size_t[]){BYTES, BYTES});
    plan_draft_add_call(draft, kernel, (int[]){in, first, temporary, unused}, 4, scratch);
    plan_draft_add_call(draft, kernel, (int[]){temporary, second, in + 1, unused}, 4, scratch);
    in = plan_draft_add_variant(draft, (size_t[]){BYTES, BYTES});
    plan_draft_add_call(draft, kernel, (int[]){in, first, in + 1, unused}, 4, scratch);

    arena = arena_new();
    program = (tuned_program){plan_draft_finish(arena, draft), KERNELS, (const unsigned char *)WEIGHTS, NULL};
}

static void free_program(void) {
    arena_free(arena);
}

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
    tuned_session *first = tuned_session_create(&program, _i), *second = tuned_session_create(&program, 1);
    GThread *other = g_thread_new("other", run_many, second);
    ck_assert_ptr_nonnull(run_many(first));
    ck_assert_ptr_nonnull(g_thread_join(other));
    tuned_session_destroy(first);
    tuned_session_destroy(second);
}
END_TEST

START_TEST(a_failure_ends_only_its_run) {
    tuned_session *session = tuned_session_create(&program, 3);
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
    ck_assert_ptr_null(tuned_session_create(&program, -1));
    tuned_session *session = tuned_session_create(&program, 1);
    int in[LENGTH] = {0}, out[LENGTH];
    ck_assert_int_eq(tuned_session_run(NULL, (const void *[]){in}, (void *[]){out}), TUNED_NULL_ARGUMENT);
    ck_assert_int_eq(tuned_session_run(session, NULL, (void *[]){out}), TUNED_NULL_ARGUMENT);
    ck_assert_int_eq(tuned_session_run(session, (const void *[]){in}, (void *[]){NULL}), TUNED_NULL_ARGUMENT);
    ck_assert_str_eq(tuned_status_text(-5), "unknown error code");
    tuned_session_destroy(session);
}
END_TEST

START_TEST(a_variant_runs_only_its_own_calls) {
    tuned_session *session = tuned_session_create(&program, 2);
    int in[LENGTH] = {7}, out[LENGTH];
    ck_assert_int_eq(tuned_session_select(session, 1), TUNED_OK);
    ck_assert_int_eq(tuned_session_select(session, 2), TUNED_NO_SUCH_VARIANT);
    ck_assert_int_eq(tuned_session_variant(session), 1);
    ck_assert_int_eq(tuned_session_run(session, (const void *[]){in}, (void *[]){out}), TUNED_OK);
    ck_assert(out[0] == 100 && out[LENGTH - 1] == 107);

    ck_assert_int_eq(tuned_session_select(session, 0), TUNED_OK);
    ck_assert_ptr_nonnull(run_many(session));
    tuned_session_destroy(session);
}
END_TEST

static void note_last_result(void *notes, int call, void *const arguments[]) {
    g_string_append_printf(notes, "%d:%d ", call, call < 0 ? 0 : ((const int *)arguments[2])[LENGTH - 1]);
}

START_TEST(an_observer_sees_each_call_finished) {
    tuned_session *session = tuned_session_create(&program, _i);
    g_autoptr(GString) notes = g_string_new(NULL);
    int in[LENGTH] = {7}, out[LENGTH];
    tuned_session_observe(session, &(tuned_observer){note_last_result, notes, .pauses_threads = true});
    ck_assert_int_eq(tuned_session_run(session, (const void *[]){in}, (void *[]){out}), TUNED_OK);
    tuned_session_observe(session, NULL);
    ck_assert_ptr_nonnull(run_many(session));
    ck_assert_str_eq(notes->str, "-1:0 0:107 1:2100 ");
    tuned_session_destroy(session);
}
END_TEST

START_TEST(a_run_has_one_thread_for_each_cpu_at_most) {
    posed_affinity = 0x1;
    tuned_session *by_default = tuned_session_create(&program, 0),
                  *crowded = tuned_session_create(&program, 8);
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
    tuned_session *own = tuned_session_create(&program, 2);
    bool runs = run_many(own) != NULL;
    tuned_session_destroy(own);
    return runs && status == (threads > 1 ? TUNED_FORKED : TUNED_OK);
}

START_TEST(a_forked_child_gets_an_error_and_can_destroy_the_session) {
    tuned_session *session = tuned_session_create(&program, _i);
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
    tcase_add_checked_fixture(tests, make_program, free_program);
    tcase_add_test(tests, a_variant_runs_only_its_own_calls);
    tcase_add_loop_test(tests, an_observer_sees_each_call_finished, 1, 4);
    tcase_add_test(tests, a_run_has_one_thread_for_each_cpu_at_most);
    tcase_add_loop_test(tests, a_forked_child_gets_an_error_and_can_destroy_the_session, 1, 4);
    tcase_add_loop_test(tests, sessions_run_at_once_on_any_thread_count, 0, 6);
    tcase_add_test(tests, a_failure_ends_only_its_run);
    tcase_add_test(tests, bad_arguments_are_refused);
}
