#include "tests/measure/bundles.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

static volatile sig_atomic_t was_signalled;

static void note_signal(int number) {
    was_signalled = number;
}

/* Every element of x is `number`. */
static Bundle bundle_given(Arena *arena, const char *kernels, int threads, long number) {
    return bundle_with(arena, kernels, threads, (Fill){(double)number, 0, 1, 1});
}

static int listen_on_loopback(int *port) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(listener, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    ck_assert_int_eq(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    *port = ntohs(address.sin_port);
    return listener;
}

static const struct {
    const char *kernel, *call; /* the pool's threads block the signal that would name the call */
} ATTEMPTS[] = {
    {"opens", ": openat"},
    {"creates", ": openat"},
    {"removes", ": unlinkat"},
    {"examines", ": newfstatat"},
    {"loads", ": openat"},
    {"dials", ": socket"},
    {"forks", ": clone"},
    {"executes", ": execve"},
    {"signals", ": kill"},
    {"signals_a_thread", ": tgkill"},
    {"peeks", ": process_vm_readv"},
    {"lifts_a_limit", ": prlimit64"},
    {"shares_memory", ": mmap"},
    {"creates_on_another_thread", ""},
};

START_TEST(a_forbidden_call_is_a_crash_and_has_no_effect) {
    g_autoptr(Arena) arena = arena_new();
    const char *kernel = ATTEMPTS[_i].kernel;
    int port = 0, listener = listen_on_loopback(&port);
    ASSERT_OK(file_write("secret", "x", 1, &err));
    (void)signal(SIGUSR1, note_signal);
    Bundle bundle = bundle_given(arena, arena_printf(arena, "%s right", kernel), *ATTEMPTS[_i].call ? 1 : 2,
                                 g_str_equal(kernel, "dials") ? port : getpid());
    const Measurement *results = measure(arena, &bundle);
    ck_assert_str_eq(outcome_name(results[0].outcome), "crash");
    ck_assert_str_eq(results[0].error,
                     arena_printf(arena, "it made a forbidden system call%s", ATTEMPTS[_i].call));
    ck_assert_msg(results[1].timing.leads, "%s", results[1].error);
    ck_assert(g_file_test("secret", G_FILE_TEST_EXISTS) && !g_file_test("made", G_FILE_TEST_EXISTS));
    ck_assert_int_eq(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
    ck_assert(!was_signalled);
}
END_TEST

/* With a worker that is started, and with one that is forked. */
START_TEST(a_candidate_inherits_no_secret) {
    g_autoptr(Arena) arena = arena_new();
    g_setenv("TUNED_TOKEN", "hush-hush", TRUE);
    ASSERT_OK(file_write("secret", "x", 1, &err));
    Bundle bundle = bundle_given(arena, "seeks_token seeks_descriptor opens", 1,
                                 fcntl(open("secret", O_RDONLY), F_DUPFD, 9));
    g_autoptr(Forker) forker = NULL;
    if (_i)
        ASSERT_OK(forker_new(runner_serve, &forker, &err));
    g_autoptr(Runner) runner = runner_new(&OPTIONS);
    runner_use_forker(runner, forker);
    Measurement results[3];
    ASSERT_OK(runner_measure(runner, &bundle, keep, results, &err));
    for (int c = 0; c < 2; c++)
        ck_assert_msg(results[c].outcome == OUTCOME_OK, "%d: %s", c, results[c].error);
    ck_assert_str_eq(results[2].error, "it made a forbidden system call: openat");
}
END_TEST

START_TEST(a_worker_gets_half_of_the_memory) {
    g_autoptr(Arena) arena = arena_new();
    long megabytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20;
    Bundle less = bundle_given(arena, "seeks_all_memory", 1, megabytes / 4);
    ck_assert_str_eq(measure(arena, &less)->error, "Aborted");
    Bundle more = bundle_given(arena, "seeks_all_memory", 1, megabytes * 3 / 4);
    ck_assert_int_eq(measure(arena, &more)->outcome, OUTCOME_OK);
}
END_TEST

START_TEST(constructors_are_confined_too) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Runner) runner = runner_new(&OPTIONS);
    Bundle sound = bundle_of(arena, "right", 1), constructing = sound;
    use_library(arena, &constructing, CONSTRUCTING_KERNELS);
    for (int round = 0; round < 2; round++) {
        Measurement result = {0};
        ASSERT_FAILS(runner_measure(runner, &constructing, keep, NULL, &err),
                     "cannot load the candidates' code: it made a forbidden system call: openat");
        ck_assert(!g_file_test("made", G_FILE_TEST_EXISTS));
        ASSERT_OK(runner_measure(runner, &sound, keep, &result, &err));
        ck_assert(result.timing.leads);
    }
}
END_TEST

START_TEST(a_library_that_stays_is_not_taken_for_the_next) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Runner) runner = runner_new(&OPTIONS);
    Bundle next = bundle_of(arena, "right", 1), resident = next;
    use_library(arena, &resident, RESIDENT_KERNELS);
    Measurement result;
    ASSERT_OK(runner_measure(runner, &resident, keep, &result, &err));
    ASSERT_FAILS(runner_measure(runner, &next, keep, &result, &err), "cannot be unloaded");
    for (int round = 0; round < 20; round++) /* more than it may have descriptors */
        ASSERT_OK(runner_measure(runner, &next, keep, &result, &err));
}
END_TEST

START_TEST(nothing_runs_where_seccomp_is_missing) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(Runner) runner = runner_new(&OPTIONS), later = runner_new(&OPTIONS);
    bool is_confined = false;
    ASSERT_OK(runner_start(runner, &is_confined, &err));
    ck_assert(is_confined);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(seccomp), 0);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(prctl), 1,
                     SCMP_A0(SCMP_CMP_EQ, PR_SET_SECCOMP, 0));
    ck_assert_int_eq(seccomp_load(filter), 0);
    seccomp_release(filter);
    ASSERT_FAILS(runner_start(later, &is_confined, &err), "cannot confine");
    Bundle bundle = bundle_of(arena, "creates", 1);
    ASSERT_FAILS(runner_measure(later, &bundle, keep, NULL, &err), "cannot confine");
    ck_assert(!g_file_test("made", G_FILE_TEST_EXISTS));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, folder_enter, folder_leave);
    tcase_add_loop_test(tests, a_forbidden_call_is_a_crash_and_has_no_effect, 0, G_N_ELEMENTS(ATTEMPTS));
    tcase_add_loop_test(tests, a_candidate_inherits_no_secret, 0, 2);
    tcase_add_test(tests, a_worker_gets_half_of_the_memory);
    tcase_add_test(tests, constructors_are_confined_too);
    tcase_add_test(tests, a_library_that_stays_is_not_taken_for_the_next);
    tcase_add_test(tests, nothing_runs_where_seccomp_is_missing);
}
