#include "costmodel/rates.h"
#include "tests/support/suite.h"

#include <glib.h>
#include <math.h>

enum { TIMINGS = 120 };

/* With _i, each tenth timing was held up. */
START_TEST(a_fit_finds_the_rates_of_a_made_up_machine) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Rates machine = {.logs = {[RATE_COMPUTE] = log(0.6), [RATE_MEMORY] = log(2.5)}}, fitted = {0};
    Demands demands[TIMINGS];
    Timed timings[TIMINGS];
    for (int i = 0; i < TIMINGS; i++) {
        demands[i] = (Demands){.count = 1};
        demands[i].nests[0].busy = (float)exp(g_rand_double_range(random, 9, 13));
        demands[i].nests[0].streamed = (float)exp(g_rand_double_range(random, 8, 12));
        timings[i] = (Timed){&demands[i], demands_ms(&demands[i], &machine) * (_i && i % 10 == 0 ? 5 : 1), 1};
    }
    rates_fit(&fitted, timings, TIMINGS);
    ck_assert_double_eq_tol(fitted.logs[RATE_COMPUTE], machine.logs[RATE_COMPUTE], 0.06);
    ck_assert_double_eq_tol(fitted.logs[RATE_MEMORY], machine.logs[RATE_MEMORY], 0.06);
}

START_TEST(a_rate_that_no_timing_shows_follows_the_others) {
    Demands demands = {.nests = {{.busy = 1e5F}}, .count = 1};
    Rates fitted = {0};
    Timed timings[] = {{&demands, 20 * demands_ms(&demands, &fitted), 1}};
    rates_fit(&fitted, timings, 1);
    ck_assert_double_eq_tol(fitted.logs[RATE_COMPUTE], log(20), 0.05);
    ck_assert_double_eq_tol(fitted.logs[RATE_FAR], log(20), 0.05);
}

START_TEST(nests_beyond_the_room_still_count) {
    Demand demand = {.busy = 3000, .far = 1000};
    Demands one = {0}, many = {0};
    demands_add(&one, &demand);
    for (int n = 0; n < 3 * MAX_DEMANDS; n++)
        demands_add(&many, &demand);
    ck_assert_double_eq_tol(demands_ms(&many, &(Rates){0}) / demands_ms(&one, &(Rates){0}), 3 * MAX_DEMANDS,
                            0.01);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_fit_finds_the_rates_of_a_made_up_machine, 0, 2);
    tcase_add_test(tests, a_rate_that_no_timing_shows_follows_the_others);
    tcase_add_test(tests, nests_beyond_the_room_still_count);
}
