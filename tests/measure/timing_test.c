/* The timing policy on a simulated machine, so that no real clock is involved. */
#include "measure/harness/core_watch.h"
#include "measure/harness/timing.h"
#include "tests/support/suite.h"

#include <glib.h>

typedef struct {
    double ms[2];    /* the leader's and the candidate's true latencies */
    double slowdown; /* of the whole machine */
    double drift;    /* added to the slowdown with each sample */
    double noise;
    int lucky_samples;     /* the candidate's first ones are 10% too fast */
    int preempted_samples; /* the candidate's first ones are 10 times too slow, and known to be */
    bool holds_up_leader;  /* tenfold and unnoticed, once the candidate has run */
    bool shares_core;
    int calls[2];
    GRand *random;
} Machine;

static TimeSample sample(void *context, int candidate, int calls) {
    Machine *machine = context;
    machine->calls[candidate] += calls;
    machine->slowdown += machine->drift;
    double luck = candidate == 1 && machine->lucky_samples-- > 0 ? 0.9 : 1;
    double noise = machine->random ? 1 + machine->noise * g_rand_double(machine->random) : 1;
    bool is_preempted = candidate == 1 && machine->preempted_samples-- > 0;
    bool is_held_up = candidate == 0 && machine->holds_up_leader && machine->calls[1];
    double delay = is_preempted || is_held_up ? 10 : 1;
    return (TimeSample){machine->ms[candidate] * (1 + machine->slowdown) * luck * noise * delay,
                        .is_disturbed = is_preempted, .is_shared = machine->shares_core};
}

/* The machine changes its speed by `step` between the two candidates. */
static Timing challenge(Machine *machine, double step) {
    Race race = {.sample = sample, .context = machine, .leader = -1};
    ck_assert(race_enter(&race, 0, (TimeSample){.ms = machine->ms[0] + 0.05}).leads);
    machine->slowdown += step;
    machine->calls[0] = 0;
    TimeSample first = {.ms = machine->ms[1] * (1 + machine->slowdown) + 0.05};
    Timing timing =
        race_enter(&race, 1, machine->preempted_samples ? (TimeSample){50, .is_disturbed = true} : first);
    ck_assert_int_eq(race.leader, timing.leads);
    return timing;
}

START_TEST(far_behind_costs_little) {
    Machine hopeless = {.ms = {2, 50}}, behind = {.ms = {2, 4}};
    ck_assert_double_eq_tol(challenge(&hopeless, 0).ratio, 25, 0.1);
    ck_assert_int_eq(hopeless.calls[0] + hopeless.calls[1], 0);
    ck_assert_double_eq(challenge(&behind, 0).ratio, 2);
    ck_assert_int_eq(behind.calls[0] + behind.calls[1], 1);
}
END_TEST

START_TEST(drift_decides_nothing) {
    Timing slower = challenge(&(Machine){.ms = {2, 2.1}, .drift = -0.002}, -0.3);
    ck_assert(!slower.leads);
    ck_assert_double_eq_tol(slower.ratio, 1.05, 0.01);
    Timing faster = challenge(&(Machine){.ms = {2, 1.9}, .drift = 0.002}, 0.3);
    ck_assert(faster.leads);
    ck_assert_double_eq_tol(faster.ratio, 0.95, 0.01);
}
END_TEST

START_TEST(luck_is_not_confirmed) {
    Timing timing = challenge(&(Machine){.ms = {2, 2.04}, .lucky_samples = 2}, 0);
    ck_assert(!timing.leads);
    ck_assert_double_eq_tol(timing.ratio, 1.02, 1e-9);
}
END_TEST

START_TEST(a_lost_confirmation_ends_early) {
    Machine lucky = {.ms = {1, 1.02}, .lucky_samples = 2}, faster = {.ms = {1, 0.95}};
    ck_assert(!challenge(&lucky, 0).leads);
    ck_assert(challenge(&faster, 0).leads);
    /* Of 15 pairs, a winner may lose four. */
    ck_assert_int_eq(faster.calls[1] - lucky.calls[1], 15 - 5);
}
END_TEST

START_TEST(preemption_does_not_sink_a_winner) {
    Timing timing = challenge(&(Machine){.ms = {0.5, 0.4}, .preempted_samples = 3}, 0);
    ck_assert(timing.leads);
    ck_assert_double_eq_tol(timing.ratio, 0.8, 1e-9);
}
END_TEST

START_TEST(a_leader_that_is_held_up_flatters_little) {
    ck_assert_double_gt(challenge(&(Machine){.ms = {1, 1}, .holds_up_leader = true}, 0).ratio, 0.6);
}
END_TEST

START_TEST(a_win_on_a_shared_core_counts_for_less) {
    Timing narrow = challenge(&(Machine){.ms = {1, 0.85}, .shares_core = true}, 0);
    ck_assert(narrow.leads);
    ck_assert_double_gt(narrow.ratio, 0.98);
    ck_assert_double_eq_tol(challenge(&(Machine){.ms = {1, 0.4}, .shares_core = true}, 0).ratio, 0.5, 1e-9);
}
END_TEST

START_TEST(a_core_is_shared_only_beside_its_usual_probes) {
    CoreWatch watch = {0};
    ck_assert(!core_watch_is_shared(&watch, 9));
    for (int probe = 0; probe < 100; probe++)
        core_watch_update(&watch, probe % 2 ? 1 : 2, 0, probe);
    ck_assert(core_watch_is_shared(&watch, 2) && !core_watch_is_shared(&watch, 1.1));

    for (int probe = 0; probe < 10000; probe++)
        core_watch_update(&watch, 2, 0, 100 + probe);
    ck_assert(!core_watch_is_shared(&watch, 2));
}
END_TEST

START_TEST(waiting_for_a_core_takes_a_limited_share_of_the_time) {
    CoreWatch watch = {0};
    static const struct {
        int quiet_of_ten;
        double share;
    } CASES[] = {{10, 0.3}, {8, 0.3}, {1, 0.04}};
    double now_ms = 0, waited_ms = 0;
    for (int sample = 0; sample < 100000; sample++) {
        double wait_ms = MAX(watch.credit_ms, 0);
        waited_ms += wait_ms;
        now_ms += 1 + wait_ms;
        core_watch_update(&watch, sample % 10 < CASES[_i].quiet_of_ten ? 1 : 2, wait_ms, now_ms);
    }
    ck_assert_double_eq_tol(waited_ms / now_ms, CASES[_i].share, 0.01);
}
END_TEST

START_TEST(noise_seldom_misleads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int wrong_wins = 0, right_wins = 0;
    for (int i = 0; i < 1000; i++) {
        wrong_wins += challenge(&(Machine){.ms = {1, 1.02}, .noise = 0.1, .random = random}, 0).leads;
        right_wins += challenge(&(Machine){.ms = {1, 0.93}, .noise = 0.1, .random = random}, 0).leads;
    }
    ck_assert_int_lt(wrong_wins, 5);
    ck_assert_int_gt(right_wins, 900);
}
END_TEST

START_TEST(tiny_kernels_are_repeated) {
    Timing timing = challenge(&(Machine){.ms = {2e-4, 1e-4}}, 0);
    ck_assert(timing.leads);
    ck_assert_double_eq(timing.latency_ms, 1e-4);
    ck_assert_int_gt(timing.repeats, 10000);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, far_behind_costs_little);
    tcase_add_test(tests, drift_decides_nothing);
    tcase_add_test(tests, luck_is_not_confirmed);
    tcase_add_test(tests, a_lost_confirmation_ends_early);
    tcase_add_test(tests, preemption_does_not_sink_a_winner);
    tcase_add_test(tests, a_leader_that_is_held_up_flatters_little);
    tcase_add_test(tests, a_win_on_a_shared_core_counts_for_less);
    tcase_add_test(tests, a_core_is_shared_only_beside_its_usual_probes);
    tcase_add_loop_test(tests, waiting_for_a_core_takes_a_limited_share_of_the_time, 0, 3);
    tcase_add_test(tests, noise_seldom_misleads);
    tcase_add_test(tests, tiny_kernels_are_repeated);
}
