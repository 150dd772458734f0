#include "measure/harness/contest.h"
#include "tests/support/suite.h"

enum { ROUNDS = 11, TASKS = 2, LINEUPS = 2, CANDIDATES = TASKS * LINEUPS };

/* Task 0 is called twice, and task 1 once. */
static const Place PLACES[] = {{AREA_MEMORY, 64}, {AREA_FILLER, 128}, {AREA_NONE, 0}};
static const Stop STOPS[] = {{0, 0, PLACES, 3}, {1, 64, PLACES, 2}, {0, 0, PLACES, 3},
                             {2, 0, PLACES, 3}, {3, 64, PLACES, 2}, {2, 0, PLACES, 3}};
static const Contest CONTEST = {LINEUPS, 3, ROUNDS, 5, {0, 256, 512, 0}, STOPS};

static void judge(const double ms[], Measurement results[]) {
    contest_judge(&(Bundle){.candidate_count = CANDIDATES, .contest = CONTEST}, ms, results);
}

START_TEST(a_steady_gain_wins_under_drift_and_a_lucky_one_does_not) {
    double ms[ROUNDS * CANDIDATES];
    for (int round = 0; round < ROUNDS; round++) {
        double drift = 1 + 0.1 * round, own[] = {1, 3, 0.97, round % 2 ? 3.1 : 2};
        for (int c = 0; c < CANDIDATES; c++)
            ms[round * CANDIDATES + c] = own[c] * drift;
    }
    Measurement results[CANDIDATES];
    judge(ms, results);
    ck_assert(results[2].timing.leads);
    ck_assert_double_eq_tol(results[2].timing.ratio, 0.97, 1e-9);
    ck_assert_double_lt(results[3].timing.ratio, 0.7);
    ck_assert(!results[3].timing.leads && !results[0].timing.leads);
}

START_TEST(the_calls_add_up_to_the_median_run) {
    double ms[ROUNDS * CANDIDATES];
    for (int i = 0; i < ROUNDS * CANDIDATES; i++)
        ms[i] = 1;
    for (int round = 0; round < ROUNDS - 1; round++) /* a disturbance of 3 ms, here or there */
        ms[round * CANDIDATES + round % 2] += round % 2 ? 3 : 1.5;
    Measurement results[CANDIDATES];
    judge(ms, results);
    ck_assert_double_eq(results[0].timing.latency_ms, 1);
    ck_assert_double_eq_tol(2 * results[0].comparable_ms + results[1].comparable_ms, 6, 1e-9);
    ck_assert_double_eq_tol(2 * results[2].comparable_ms + results[3].comparable_ms, 3, 1e-9);
}

static bool survives(Contest sent, int candidates) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GVariant) encoded = g_variant_ref_sink(contest_encode(&sent));
    Contest got;
    if (!contest_decode(arena, encoded, candidates, &got))
        return false;
    g_autoptr(GVariant) again = g_variant_ref_sink(contest_encode(&got));
    ck_assert(g_variant_equal(encoded, again));
    return true;
}

START_TEST(only_a_sound_contest_is_read) {
    Contest small = CONTEST, endless = CONTEST;
    small.area_bytes[AREA_FILLER] = 64;
    endless.rounds = CONTEST_MAX_ROUNDS + 1;
    ck_assert(survives(CONTEST, CANDIDATES));
    ck_assert(!survives(CONTEST, CANDIDATES - LINEUPS) && !survives(CONTEST, CANDIDATES + 1));
    ck_assert(!survives(small, CANDIDATES) && !survives(endless, CANDIDATES));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_steady_gain_wins_under_drift_and_a_lucky_one_does_not);
    tcase_add_test(tests, the_calls_add_up_to_the_median_run);
    tcase_add_test(tests, only_a_sound_contest_is_read);
}
