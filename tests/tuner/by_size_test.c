/* The choice of a few schedules by size, from the estimate and from records. */
#include "schedule/data/plain.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/by_size.h"
#include "tuner/search/default.h"
#include "tuner/search/refit.h"
#include "tuner/search/search.h"

#include <math.h>

static const char DENSE[] = "input a: f32[m, 384]\n const w: f32[384, 384]\n"
                            "output y[i:m, j:384] = sum(k:384) a[i, k] * w[k, j]";
static const char CONVOLUTION[] =
    "input x: f32[h + 2, w + 2, 32]\n const f: f32[3, 3, 32, 32]\n"
    "output o[y:h, v:w, k:32] = sum(r:3, q:3, c:32) x[y + r, v + q, c] * f[r, q, c, k]";

static Target target;

static BySizeRequest request_of(Arena *arena, const char *text, const WantedSizes wanted[], int count) {
    Error err;
    ASSERT_OK(target_resolve("llvm-avx2", &target, &err));
    return (BySizeRequest){.task = parse_program(arena, text),
                           .target = &target,
                           .threads = 1,
                           .most = {.items = {SHAPE_MAX_ELEMENTS, SHAPE_MAX_ELEMENTS}},
                           .wanted = wanted,
                           .wanted_count = count};
}

/* The estimate of the chosen schedule at these sizes, over that of a default for them alone. */
static double loss_at(const BySizeRequest *request, const BySizeChoice *choice, SizeValues sizes) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = te_program_typically_at(arena, request->task, sizes.items);
    double own_ms = estimate_schedule_ms(task, default_schedule(arena, task, &target, 1, NULL), &target, 1);
    return estimate_schedule_ms(task, by_size_schedule_at(choice, request->task, &sizes), &target, 1) /
           own_ms;
}

static void assert_shares_weights(const BySizeRequest *request, const BySizeChoice *choice) {
    g_autoptr(Arena) arena = arena_new();
    WeightLayout main = weight_layout_of(arena, request->task, choice->schedule);
    ck_assert(main.is_guarded == (choice->direct != NULL));
    for (int a = 0; a < choice->alternative_count; a++) {
        WeightLayout own = weight_layout_of(arena, request->task, choice->alternatives[a].schedule);
        const char *owner = own.is_guarded == main.is_guarded ? choice->schedule : choice->direct;
        ck_assert_str_eq(own.packing, weight_layout_of(arena, request->task, owner).packing);
    }
}

START_TEST(no_size_is_slow_whatever_is_typical) {
    static const int64_t TYPICAL[] = {1, 700}, ROWS[] = {1, 48, 3000};
    g_autoptr(Arena) arena = arena_new();
    BySizeRequest request = request_of(arena, DENSE, &(WantedSizes){{1, {TYPICAL[_i]}}, 1}, 1);
    BySizeChoice choice = choose_by_size(arena, &request);

    assert_shares_weights(&request, &choice);
    for (size_t r = 0; r < G_N_ELEMENTS(ROWS); r++)
        ck_assert_double_lt(loss_at(&request, &choice, (SizeValues){1, {ROWS[r]}}), 1.3);
}

START_TEST(a_narrow_range_needs_one_schedule) {
    g_autoptr(Arena) arena = arena_new();
    BySizeRequest request = request_of(arena, DENSE, &(WantedSizes){{1, {240}}, 1}, 1);
    request.least.items[0] = 200;
    request.most.items[0] = 300;
    ck_assert_int_eq(choose_by_size(arena, &request).alternative_count, 0);
}

START_TEST(winograd_comes_with_a_direct_schedule_or_is_avoided) {
    g_autoptr(Arena) arena = arena_new();
    const WantedSizes wanted[] = {{{2, {2, 2}}, 1}, {{2, {56, 56}}, 1}};
    BySizeRequest request = request_of(arena, CONVOLUTION, wanted, 2);
    request.must_be_direct = _i;
    BySizeChoice choice = choose_by_size(arena, &request);

    assert_shares_weights(&request, &choice);
    ck_assert((choice.direct == NULL) == request.must_be_direct);
    ck_assert(
        !weight_layout_of(arena, request.task, choice.direct ? choice.direct : choice.schedule).is_guarded);
}

/* The plain schedule is far behind by the estimate, so only its record can make it win. */
START_TEST(a_record_outweighs_the_estimate_unless_it_failed_at_other_sizes) {
    g_autoptr(Arena) arena = arena_new();
    SizeValues sizes = {1, {100}};
    BySizeRequest request = request_of(arena, DENSE, &(WantedSizes){sizes, 1}, 1);
    const char *plain = schedule_plain_text(arena, request.task);
    request.records = (RecordAtSizes[]){{"no schedule", sizes, 0.9}, {plain, sizes, 1}};
    request.record_count = 2;
    BySizeChoice choice = choose_by_size(arena, &request);

    assert_shares_weights(&request, &choice);
    ck_assert_str_eq(by_size_schedule_at(&choice, request.task, &sizes), plain);

    request.faulty = (const char *[]){plain, NULL};
    choice = choose_by_size(arena, &request);
    ck_assert_str_ne(by_size_schedule_at(&choice, request.task, &sizes), plain);
}

START_TEST(a_record_at_tiny_sizes_never_serves_large_ones) {
    g_autoptr(Arena) arena = arena_new();
    SizeValues sizes = {1, {1}};
    BySizeRequest request = request_of(arena, DENSE, &(WantedSizes){sizes, 1}, 1);
    const char *narrow =
        default_schedule(arena, te_program_typically_at(arena, request.task, sizes.items), &target, 1, NULL);
    request.records = &(RecordAtSizes){narrow, sizes, 1e-3};
    request.record_count = 1;
    BySizeChoice choice = choose_by_size(arena, &request);

    assert_shares_weights(&request, &choice);
    ck_assert_str_ne(by_size_schedule_at(&choice, request.task, &(SizeValues){1, {5000}}), narrow);
    ck_assert_double_lt(loss_at(&request, &choice, (SizeValues){1, {5000}}), 2);
}

/* Has the search propose a batch, and reports ever better times for it. Returns how many have `packing`. */
static int run_batch(Arena *arena, Search *search, const TeProgram *task, const char *packing,
                     Proposal proposals[], int count) {
    static double latency_ms = 1;
    int proposed = 0, matching = 0;
    Error err;
    ASSERT_OK(search_propose(search, arena, count, proposals, &proposed, &err));
    ck_assert_int_eq(proposed, count);
    for (int p = 0; p < count; p++) {
        search_observe(search, proposals[p].schedule, latency_ms *= 0.99);
        matching += g_strcmp0(weight_layout_of(arena, task, proposals[p].schedule).packing, packing) == 0;
    }
    return matching;
}

START_TEST(the_searches_of_a_task_keep_to_the_packing_of_the_leader) {
    enum { BATCH = 8 };
    g_autoptr(Arena) arena = arena_new();
    const WantedSizes wanted[] = {{{1, {5}}, 1}, {{1, {200}}, 1}};
    /* Too short a sum for fast products, which would have a packing of their own. */
    static const char TEXT[] = "input a: f32[m, 48]\n const w: f32[48, 384]\n"
                               "output y[i:m, j:384] = sum(k:48) a[i, k] * w[k, j]";
    const TeProgram *task = request_of(arena, TEXT, wanted, 2).task;
    SearchOptions options = {.batch = BATCH, .population = 64, .generations = 2, .explore_percent = 25};
    g_autoptr(CostModel) model = cost_model_new();
    g_autoptr(SizeGroup) group = size_group_new(task, wanted, 2, 1, &target, 1);
    g_autoptr(Search) follower = search_new_in_group(group, 0, model, &options, 1),
                      leader = search_new_in_group(group, 1, model, &options, 2);

    Proposal proposals[BATCH];
    run_batch(arena, follower, task, NULL, proposals, 1);
    run_batch(arena, leader, task, NULL, proposals, BATCH);
    const char *packing = weight_layout_of(arena, task, proposals[BATCH - 1].schedule).packing;
    size_group_settle(group);
    ck_assert_int_eq(run_batch(arena, follower, task, packing, proposals, BATCH), BATCH);
    ck_assert_int_eq(run_batch(arena, leader, task, packing, proposals, BATCH), BATCH);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_searches_of_a_task_keep_to_the_packing_of_the_leader);
    tcase_add_loop_test(tests, no_size_is_slow_whatever_is_typical, 0, 2);
    tcase_add_test(tests, a_narrow_range_needs_one_schedule);
    tcase_add_loop_test(tests, winograd_comes_with_a_direct_schedule_or_is_avoided, 0, 2);
    tcase_add_test(tests, a_record_outweighs_the_estimate_unless_it_failed_at_other_sizes);
    tcase_add_test(tests, a_record_at_tiny_sizes_never_serves_large_ones);
}
