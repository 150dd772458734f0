#include "graph/traffic.h"
#include "tests/graph/dense_model.h"

static Traffic traffic_for(Arena *arena, int sets, const int64_t rows[], const double shares[]) {
    g_autoptr(Model) model = dense_model(2, sets, rows, shares);
    return traffic_of(arena, model);
}

START_TEST(small_requests_are_worth_more_than_their_calls) {
    g_autoptr(Arena) arena = arena_new();
    Traffic traffic = traffic_for(arena, 2, (int64_t[]){300, 2}, (double[]){0.75, 0.25});
    const TrafficPoint *small = &traffic.points[0], *large = &traffic.points[1];
    ck_assert(traffic.count == 2 && small->sizes.items[0] == 2 && large->sizes.items[0] == 300);
    ck_assert(small->calls == 0.5 && large->calls == 1.5);
    ck_assert(small->worth > 4 * small->calls && large->worth < large->calls);
}

START_TEST(the_more_common_of_close_sizes_stands_for_both) {
    g_autoptr(Arena) arena = arena_new();
    Traffic traffic = traffic_for(arena, 2, (int64_t[]){1000, 1100}, (double[]){0.75, 0.25});
    ck_assert(traffic.count == 1 && traffic.points->sizes.items[0] == 1000);
    ck_assert_double_eq_tol(traffic.points->calls, 1.5 + 0.5 * 1.1, 0.01);
}

START_TEST(a_task_has_few_points_and_none_at_zero) {
    g_autoptr(Arena) arena = arena_new();
    Traffic traffic =
        traffic_for(arena, 6, (int64_t[]){0, 8, 16, 64, 128, 1024}, (double[]){0.3, 0.1, 0.2, 0.1, 0.1, 0.2});
    ck_assert_int_eq(traffic.count, MAX_POINTS_OF_A_TASK);
    ck_assert(traffic.points[0].sizes.items[0] == 1 &&
              traffic.points[traffic.count - 1].sizes.items[0] == 1024);
    ck_assert_int_eq(traffic_of_task(traffic, 0).count, traffic.count);
    ck_assert_int_eq(traffic_of_task(traffic, 1).count, 0);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, small_requests_are_worth_more_than_their_calls);
    tcase_add_test(tests, the_more_common_of_close_sizes_stands_for_both);
    tcase_add_test(tests, a_task_has_few_points_and_none_at_zero);
}
