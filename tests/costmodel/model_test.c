#include "costmodel/feature_vector.h"
#include "costmodel/model.h"
#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"

static Features features_of(const char *loops, int threads) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, "input a: f32[1008, 1024]\n const b: f32[1024, 1024]\n"
                                                 "output c[i:1008, j:1024] = sum(k:1024) a[i, k] * b[k, j]");
    const char *text = arena_printf(
        arena,
        "{\"version\":1,\"stages\":[{\"stage\":\"c\",\"place\":\"root\",\"loops\":\"%s\",\"packs\":[{\"tensor\":\"b\"}]}]}",
        loops);
    Target target = runnable_target("llvm-avx512");
    Schedule *schedule = NULL;
    LoopTree *tree = NULL;
    Error err;
    ASSERT_OK(schedule_parse(arena, task, text, &schedule, &err));
    ASSERT_OK(loop_tree_build(arena, schedule, &tree, &err));
    Features features;
    features_extract(tree, &target, threads, &features);
    return features;
}

static const char GOOD[] = "i:14:parallel j:16 i:12 k:1024 i:6:unrolled j:4:unrolled j:16:vector";

START_TEST(the_estimate_sees_the_usual_faults) {
    static const char *const WORSE[] = {
        "i:14:parallel j:16 i:72 k:1024 j:4:unrolled j:16:vector",              /* a load for each product */
        "i:14:parallel j:16 i:6 k:1024 i:12:unrolled j:4:unrolled j:16:vector", /* spills */
        "i:14:parallel j:32 i:12 k:1024 i:6:unrolled j:4:unrolled j:8:vector",  /* half vectors */
        "i:168:parallel j:16 k:1024 i:6:unrolled j:4:unrolled j:16:vector",     /* no cache tile */
        "i:14 j:16 i:12 k:1024 i:6:unrolled j:4:unrolled j:16:vector",          /* one thread */
        "i:3:parallel j:16 i:56 k:1024 i:6:unrolled j:4:unrolled j:16:vector",  /* uneven shares */
        "i:14:parallel j:16 k:1024 i:12 i:6:unrolled j:4:unrolled j:16:vector", /* sums kept in memory */
    };
    ck_assert_double_gt(features_of(WORSE[_i], 2).estimated_ms, 1.15 * features_of(GOOD, 2).estimated_ms);
}

START_TEST(a_split_by_columns_moves_data_between_cores) {
    static const char COLUMNS[] = "j:16:parallel i:168 k:1024 i:6:unrolled j:4:unrolled j:16:vector";
    ck_assert_float_eq(features_of(GOOD, 8).demands.nests[0].crossing, 0);
    ck_assert_float_eq(features_of(COLUMNS, 1).demands.nests[0].crossing, 0);
    ck_assert_float_gt(features_of(COLUMNS, 8).demands.nests[0].crossing, 0);
}

START_TEST(what_one_task_teaches_serves_another) {
    g_autoptr(CostModel) model = cost_model_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int group = cost_model_add_group(model);
    Features fast = features_of(GOOD, 1);
    for (int f = 0; f < FEATURE_COUNT; f++)
        fast.values[f] = 0.5F; /* amid the noise that the model learns from */
    Features slow = fast;
    fast.values[3] = 0.2F;
    slow.values[3] = 0.8F;
    const Features *unseen[] = {&fast, &slow};
    double predicted[2];
    Error err;
    ASSERT_OK(cost_model_predict(model, group, unseen, 2, predicted, &err));
    ck_assert_double_eq(predicted[1], slow.estimated_ms);

    /* The second time, the data comes only after more results than the model keeps. */
    int dull = _i ? 6000 : 0, telling = _i ? 6000 : 200;
    for (int i = 0; i < dull + telling; i++) {
        Features features = {.demands = {.nests = {{.busy = 30000}}, .count = 1}}; /* 0.01 ms */
        for (int f = 0; f < FEATURE_COUNT; f++)
            features.values[f] = (float)g_rand_double(random);
        features.values[3] *= i < dull ? 0.4F : 1;
        cost_model_add(model, group, &features, features.values[3] < 0.5 ? 0.01 : 0.02);
    }
    ASSERT_OK(cost_model_update(model, &err));
    ASSERT_OK(cost_model_predict(model, group, unseen, 2, predicted, &err));
    ck_assert_double_eq_tol(predicted[0] / fast.estimated_ms, 1, 0.15);
    ck_assert_double_eq_tol(predicted[1] / slow.estimated_ms, 2, 0.3);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_estimate_sees_the_usual_faults, 0, 7);
    tcase_add_test(tests, a_split_by_columns_moves_data_between_cores);
    tcase_add_loop_test(tests, what_one_task_teaches_serves_another, 0, 2);
}
