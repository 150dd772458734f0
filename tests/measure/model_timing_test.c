#include "measure/harness/model_timing.h"
#include "plan/draft.h"
#include "tests/support/suite.h"

enum { ROUNDS = 11, TASKS = 2, CONFIGURATIONS = 2, CANDIDATES = TASKS * CONFIGURATIONS };

/* Task 0 is called twice, and task 1 once. */
static Bundle model_bundle(Arena *arena) {
    Bundle bundle = {.library = "code",
                     .library_bytes = 4,
                     .candidates = ARENA_NEW(arena, BundleCandidate, CANDIDATES),
                     .candidate_count = CANDIDATES,
                     .model = {ROUNDS, 5, 64}};
    BundleKernel *kernels = ARENA_NEW(arena, BundleKernel, CANDIDATES);
    g_autoptr(PlanDraft) draft = plan_draft_new(1, 0, 0);
    for (int k = 0; k < CANDIDATES; k++) {
        kernels[k] = (BundleKernel){"kernel", "prepare", 0};
        bundle.candidates[k] =
            (BundleCandidate){.id = k + 1, .kernel = plan_draft_add_kernel(draft, (tuned_scratch_size){0})};
    }

    int weights = plan_draft_add_buffer(draft, (tuned_buffer){TUNED_IN_WEIGHTS, .bytes = 128});
    int scratch = plan_draft_add_buffer(draft, (tuned_buffer){.region = TUNED_NOWHERE});
    for (int configuration = 0; configuration < CONFIGURATIONS; configuration++) {
        plan_draft_add_variant(draft, NULL);
        for (int c = 0; c < 3; c++)
            plan_draft_add_call(draft, configuration * TASKS + c % TASKS, &weights, 1, scratch);
    }
    bundle.kernels = kernels;
    bundle.plan = plan_draft_finish(arena, draft);
    return bundle;
}

static void judge(const double ms[], Measurement results[]) {
    g_autoptr(Arena) arena = arena_new();
    model_timing_judge(model_bundle(arena).plan, ms, ROUNDS, results);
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

static bool survives(Arena *arena, const Bundle *sent) {
    g_autoptr(GBytes) encoded = bundle_encode(sent);
    Bundle got;
    if (bundle_decode(arena, encoded, &got, &(Error){0}) != TN_OK)
        return false;
    g_autoptr(GBytes) again = bundle_encode(&got);
    ck_assert(g_bytes_equal(encoded, again));
    return true;
}

START_TEST(only_a_sound_model_is_read) {
    g_autoptr(Arena) arena = arena_new();
    Bundle sound = model_bundle(arena), partial = sound, endless = sound, overfull = sound;
    partial.candidate_count -= CONFIGURATIONS;
    endless.model.rounds = MAX_MODEL_ROUNDS + 1;
    overfull.model.zero_weight_bytes = 129;
    ck_assert(survives(arena, &sound));
    ck_assert(!survives(arena, &partial) && !survives(arena, &endless) && !survives(arena, &overfull));

    ((tuned_call *)tuned_plan_calls(sound.plan))->kernel = TASKS; /* of the other configuration */
    ck_assert(!survives(arena, &sound));
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_steady_gain_wins_under_drift_and_a_lucky_one_does_not);
    tcase_add_test(tests, the_calls_add_up_to_the_median_run);
    tcase_add_test(tests, only_a_sound_model_is_read);
}
