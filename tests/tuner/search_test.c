#include "schedule/data/plain.h"
#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/random_program.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"
#include "tuner/search/search.h"
#include "tuner/sketch/space.h"

enum { BATCH = 8 };
static const SearchOptions OPTIONS = {
    .batch = BATCH, .population = 64, .generations = 3, .explore_percent = 25};

/* Dilated, so that the space has one program besides the fast products. */
static const char CONVOLUTION[] =
    "input x: f32[14, 14, 32]\n const w: f32[3, 3, 32, 64]\n const b: f32[64]\n"
    "p[h:18, v:18, c:32] = select(h >= 2 && h < 16 && v >= 2 && v < 16, x[h - 2, v - 2, c], 0.0)\n"
    "s[h:14, v:14, k:64] = sum(r:3, q:3, c:32) p[h + 2 * r, v + 2 * q, c] * w[r, q, c, k]\n"
    "output y[h:14, v:14, k:64] = max(s[h, v, k] + b[k], 0.0)";

static int propose(Search *search, Arena *arena, CostModel *model, Proposal proposals[BATCH]) {
    Error err;
    int count = 0;
    ASSERT_OK(cost_model_update(model, &err));
    ASSERT_OK(search_propose(search, arena, BATCH, proposals, &count, &err));
    return count;
}

START_TEST(proposals_for_random_programs_are_legal_and_right) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    const TeProgram *task = parse_program(arena, random_program_text(arena, random, false));
    Target target = runnable_target(_i % 2 ? "llvm-avx2" : "llvm-avx512");
    g_autoptr(CostModel) model = cost_model_new();
    g_autoptr(Search) search = search_new(task, &target, 1 + _i % 3, model, &OPTIONS, _i);
    Proposal proposals[BATCH];
    KernelCase cases[BATCH];
    int count = propose(search, arena, model, proposals);
    ck_assert_int_gt(count, 0);
    for (int i = 0; i < count; i++)
        cases[i] = (KernelCase){.program = task,
                                .schedule = proposals[i].schedule,
                                .label = arena_printf(arena, "seed %d", _i),
                                .tolerance = 1e-4};
    check_kernels(&target, cases, count);
}

/* A made-up machine that disagrees with the estimate: it is quick only with a copy of the padded input. */
static double made_up_latency(const Proposal *proposal) {
    return strstr(proposal->schedule, "\"stage\":\"p\",\"place\":\"root\"") ? 1 : 3;
}

START_TEST(the_search_follows_measurements_and_never_repeats) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx512");
    g_autoptr(CostModel) model = cost_model_new();
    SearchOptions direct = OPTIONS;
    direct.without = PART_FAST_PRODUCTS;
    g_autoptr(Search) search = search_new(parse_program(arena, CONVOLUTION), &target, 2, model, &direct, 1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    int quick_early = 0, quick_late = 0;
    for (int round = 0; round < 14; round++) {
        Proposal proposals[BATCH];
        int exploring = 0;
        ck_assert_int_eq(propose(search, arena, model, proposals), BATCH);
        for (int i = 0; i < BATCH; i++) {
            ck_assert(g_hash_table_add(seen, (char *)proposals[i].schedule));
            search_observe(search, proposals[i].schedule, made_up_latency(&proposals[i]));
            exploring += strcmp(proposals[i].origin, "explore") == 0;
            quick_early += round < 2 && made_up_latency(&proposals[i]) == 1;
            quick_late += round >= 12 && made_up_latency(&proposals[i]) == 1;
        }
        ck_assert_int_gt(exploring, 0);
    }
    ck_assert_int_lt(quick_early, BATCH);
    ck_assert_int_ge(quick_late, BATCH * 3 / 2);
}

/* The machine is quick with a rewritten program, or with _i only without one. */
START_TEST(each_program_is_tried_and_the_quickest_gets_the_trials) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx512");
    g_autoptr(CostModel) model = cost_model_new();
    const TeProgram *task =
        parse_program(arena, "input x: f32[258, 64]\n const w: f32[3, 64, 64]\n"
                             "output y[t:256, k:64] = sum(r:3, c:64) x[t + r, c] * w[r, c, k]");
    g_autoptr(Search) search = search_new(task, &target, 1, model, &OPTIONS, 1);
    int early[2] = {0}, late[2] = {0};
    for (int round = 0; round < 4; round++) {
        Proposal proposals[BATCH];
        ck_assert_int_eq(propose(search, arena, model, proposals), BATCH);
        for (int i = 0; i < BATCH; i++) {
            bool is_quick = (strstr(proposals[i].schedule, "\"program\"") == NULL) == _i;
            search_observe(search, proposals[i].schedule, is_quick ? 1 : 2);
            (round < 2 ? early : late)[is_quick]++;
        }
    }
    ck_assert(early[false] >= 2 && early[true] >= 2);
    ck_assert_int_eq(late[false], 0);
}

START_TEST(a_descent_offers_new_neighbours) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx512");
    g_autoptr(CostModel) model = cost_model_new();
    g_autoptr(Search) search = search_new(parse_program(arena, CONVOLUTION), &target, 2, model, &OPTIONS, 1);
    Proposal proposals[BATCH];
    ck_assert_int_eq(propose(search, arena, model, proposals), BATCH);
    for (int i = 0; i < BATCH; i++)
        search_observe(search, proposals[i].schedule, 1 + i);
    search_begin_descent(search);
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(propose(search, arena, model, proposals), BATCH);
        ck_assert_int_eq(g_str_equal(proposals[0].origin, "descent"), round == 0);
    }
}

START_TEST(a_small_space_runs_out) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx2");
    g_autoptr(CostModel) model = cost_model_new();
    const TeProgram *task = parse_program(arena, "input x: f32[2]\noutput y[i:2] = x[i] + 1.0");
    g_autoptr(Search) search = search_new(task, &target, 1, model, &OPTIONS, 1);
    Proposal proposals[BATCH];
    ck_assert_int_lt(propose(search, arena, model, proposals), BATCH);
    ck_assert_int_eq(propose(search, arena, model, proposals), 0);
}

START_TEST(the_default_is_a_fused_packed_vector_tile) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, CONVOLUTION);
    Target wide = runnable_target("llvm-avx512"), narrow = runnable_target("llvm-avx2");
    const char *schedule = default_schedule(arena, task, &wide, 2, NULL);
    ck_assert_str_eq(schedule, default_schedule(arena, task, &wide, 2, NULL));
    static const char *const PARTS[] = {"k:16:vector", ":parallel", "\"tensor\":\"w\"",
                                        "\"place\":\"epilogue\""};
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        ck_assert_msg(strstr(schedule, PARTS[i]), "no %s in %s", PARTS[i], schedule);

    /* A good record survives a change of threads, and a poor or foreign one is replaced. */
    const char *other = default_schedule(arena, task, &wide, 1, NULL);
    ck_assert_ptr_nonnull(strstr(adapted_schedule(arena, task, other, &wide, 2), ":parallel"));
    ck_assert_ptr_nonnull(
        strstr(adapted_schedule(arena, task, schedule_plain_text(arena, task), &wide, 2), ":vector"));
    ck_assert_ptr_nonnull(strstr(adapted_schedule(arena, task, schedule, &narrow, 2), "k:8:vector"));
    ck_assert_ptr_null(adapted_schedule(arena, task, "{}", &wide, 2));
}

static Space *space_of(Arena *arena, const char *text, GRand *random) {
    Target target = runnable_target("llvm-avx2");
    return space_new(arena, parse_program(arena, text), &target, 2, random);
}

START_TEST(a_rewrite_that_cannot_be_read_back_is_not_offered) {
    enum { TERMS = 900000 }; /* printed, the table is longer than a program may be */
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "const t: f32[%d] = [1", TERMS);
    for (int i = 1; i < TERMS; i++)
        g_string_append(text, ",1");
    g_string_append_printf(text, "]\noutput y[] = sum(k:%d) t[k]", TERMS);
    ck_assert_int_eq(space_of(arena, text->str, NULL)->program_count, 1);
}

START_TEST(a_body_with_no_room_for_inlining_gets_samples) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new("input x: f32[4]\np[i:4] = x[i]");
    for (int i = 0; i < 50; i++)
        g_string_append(text, " + x[i]");
    g_string_append(text, "\noutput y[i:1] = p[0]");
    for (int i = 0; i < 50; i++)
        g_string_append(text, " + p[1]");
    const Space *space = space_of(arena, text->str, random);
    for (int i = 0; i < 20; i++)
        ck_assert_ptr_nonnull(space_sample(space, arena, 0));
}

START_TEST(a_long_chain_is_also_sampled_without_nesting) {
    enum { STAGES = 60, SIDE = 200 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "input s0: f32[%d]\n", SIDE);
    for (int n = 1; n <= STAGES; n++)
        g_string_append_printf(text, "%ss%d[i:%d] = sum(r:2) s%d[i + r]\n", n == STAGES ? "output " : "", n,
                               SIDE - n, n - 1);
    const Space *space = space_of(arena, text->str, random);
    int flat = 0;
    for (int i = 0; i < 40; i++) {
        const LoopTree *tree = space_sample(space, arena, 0);
        flat += tree && !strstr(schedule_print(arena, tree->schedule), "inside");
    }
    ck_assert_int_gt(flat, 0);
}

START_TEST(presets_resolve) {
    SearchOptions quick, thorough;
    Error err;
    ASSERT_OK(search_options_resolve("quick", &quick, &err));
    ASSERT_OK(search_options_resolve(SOURCE_ROOT "/configs/search/thorough.json", &thorough, &err));
    ck_assert_int_lt(quick.population, thorough.population);
    ASSERT_FAILS(search_options_resolve("hasty", &quick, &err), "neither a search preset nor a file");
    ASSERT_FAILS(search_options_resolve(SOURCE_ROOT "/configs/targets/llvm-avx2.json", &quick, &err),
                 "unknown key");
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, proposals_for_random_programs_are_legal_and_right, 0, 16);
    tcase_add_test(tests, the_search_follows_measurements_and_never_repeats);
    tcase_add_loop_test(tests, each_program_is_tried_and_the_quickest_gets_the_trials, 0, 2);
    tcase_add_test(tests, a_descent_offers_new_neighbours);
    tcase_add_test(tests, a_small_space_runs_out);
    tcase_add_test(tests, the_default_is_a_fused_packed_vector_tile);
    tcase_add_test(tests, a_rewrite_that_cannot_be_read_back_is_not_offered);
    tcase_add_test(tests, a_body_with_no_room_for_inlining_gets_samples);
    tcase_add_test(tests, a_long_chain_is_also_sampled_without_nesting);
    tcase_add_test(tests, presets_resolve);
}
