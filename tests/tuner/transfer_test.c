#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/default.h"
#include "tuner/search/prior_records.h"
#include "tuner/search/transfer.h"

#include <math.h>

static const char *convolution(Arena *arena, int side, int channels, const char *ending) {
    return arena_printf(
        arena,
        "input x: f32[%1$d, %1$d, %3$d]\n const w: f32[3, 3, %3$d, %3$d]\n"
        "p[h:%2$d, v:%2$d, c:%3$d] ="
        " select(h >= 1 && h <= %1$d && v >= 1 && v <= %1$d, x[h - 1, v - 1, c], 0.0)\n"
        "s[h:%1$d, v:%1$d, k:%3$d] = sum(r:3, q:3, c:%3$d) p[h + r, v + q, c] * w[r, q, c, k]\n"
        "t[h:%1$d, v:%1$d, k:%3$d] = %4$s\n"
        "output y[h:%1$d, v:%1$d, k:%3$d] = max(t[h, v, k], 0.0)",
        side, side + 2, channels, ending);
}

static const char *product(Arena *arena, int rows) {
    return arena_printf(arena,
                        "input a: f32[%1$d, 64]\n const b: f32[64, 96]\n"
                        "output c[i:%1$d, j:96] = sum(k:64) a[i, k] * b[k, j]",
                        rows);
}

static const char *product_schedule(Arena *arena, const char *loops) {
    return arena_printf(arena,
                        "{\"version\":1,\"stages\":[{\"stage\":\"c\",\"place\":\"root\",\"loops\":\"%s\","
                        "\"packs\":[{\"tensor\":\"b\"}]}]}",
                        loops);
}

static Space *space_of(Arena *arena, const char *text, GRand *random) {
    Target target = runnable_target("llvm-avx512");
    return space_new(arena, parse_program(arena, text), &target, 1, random);
}

START_TEST(distance_counts_shapes_and_not_names_or_epilogues) {
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(arena, product(arena, 24));
    const TeProgram *duplicate = parse_program(
        arena, "const w: f32[64, 96]\n input x: f32[24, 64]\n"
               "s[m:24, n:96] = sum(r:64) x[m, r] * w[r, n]\noutput y[m:24, n:96] = tanh(s[m, n])");
    ck_assert_double_eq(program_distance(task, duplicate), 0);
    ck_assert_double_eq_tol(program_distance(task, parse_program(arena, product(arena, 48))), log(2), 1e-9);
    ck_assert(isinf(program_distance(task, parse_program(arena, convolution(arena, 8, 16, "s[h, v, k]")))));
    ck_assert(isinf(
        program_distance(task, parse_program(arena, "input x: f32[2, 2]\noutput y[i:2, j:2] = x[j, i]"))));
}

START_TEST(the_nearest_comes_first_with_its_tile_and_its_packs) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const Space *space = space_of(arena,
                                  "input x: f32[30, 64]\n const bias: f32[96]\n const w: f32[64, 96]\n"
                                  "s[i:30, j:96] = sum(k:64) x[i, k] * w[k, j]\n"
                                  "output y[i:30, j:96] = s[i, j] + bias[j]",
                                  random);
    const PriorRecord prior_records[] = {
        {"no task", "{}", false, ""},
        {product(arena, 240), product_schedule(arena, "j:3 i:60 k:64 i:4:unrolled j:2:unrolled j:16:vector"),
         false, ""},
        {convolution(arena, 8, 16, "s[h, v, k]"), "{}", false, ""},
        {product(arena, 30), "no schedule", false, ""},
        {product(arena, 20), product_schedule(arena, "j:2 i:4 k:64 i:5:unrolled j:3:unrolled j:16:vector"),
         false, ""}};
    g_autoptr(Pool) pool = pool_new(space);
    const SearchCandidate *transfers[MAX_TRANSFERS];
    ck_assert_int_eq(transfer_prior_records(pool, prior_records, G_N_ELEMENTS(prior_records), transfers), 2);
    const char *text = schedule_print(arena, transfers[0]->schedule);
    static const char *const PARTS[] = {"k:64 i:5:unrolled j:3:unrolled j:16:vector", "\"tensor\":\"w\"",
                                        "\"place\":\"epilogue\""};
    for (size_t i = 0; i < G_N_ELEMENTS(PARTS); i++)
        ck_assert_msg(strstr(text, PARTS[i]), "no %s in %s", PARTS[i], text);
}

START_TEST(a_winograd_schedule_carries_over_and_computes_the_task) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const char *foreign = convolution(arena, 16, 48, "s[h, v, k]");
    const Space *space =
        space_of(arena, convolution(arena, 16, 48 + 16 * _i, "s[h, v, k] + x[h, v, k]"), random);
    PriorRecord prior_record = {
        foreign, default_schedule(arena, parse_program(arena, foreign), &space->target, 1, NULL), false, ""};
    g_autoptr(Pool) pool = pool_new(space);
    const SearchCandidate *transfers[MAX_TRANSFERS];
    ck_assert_int_eq(transfer_prior_records(pool, &prior_record, 1, transfers), 1);
    const char *text = schedule_print(arena, transfers[0]->schedule);
    ck_assert_ptr_nonnull(strstr(text, "s_product"));
    check_kernels(
        &space->target,
        &(KernelCase){.program = space->task, .schedule = text, .label = "transfer", .tolerance = 1e-4}, 1);
}

START_TEST(a_search_tries_a_prior_record_once) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx512");
    g_autoptr(CostModel) model = cost_model_new();
    g_autoptr(Search) search = search_new(parse_program(arena, product(arena, 30)), &target, 1, model,
                                          &(SearchOptions){4, 32, 2, 25, 0}, 1);
    const PriorRecord prior_records[] = {
        {product(arena, 30), product_schedule(arena, "i:30 j:96 k:64"), true, ""}, /* hopeless */
        {product(arena, 20), product_schedule(arena, "j:2 i:4 k:64 i:5:unrolled j:3:unrolled j:16:vector"),
         false, ""}};
    int transfers = 0;
    for (int round = 0; round < 2; round++) {
        Proposal proposals[4];
        Error err;
        int count = 0;
        search_set_prior_records(search, prior_records, G_N_ELEMENTS(prior_records));
        ASSERT_OK(search_propose(search, arena, 4, proposals, &count, &err));
        for (int i = 0; i < count; i++)
            transfers += g_str_equal(proposals[i].origin, "transfer");
    }
    ck_assert_int_eq(transfers, 1);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, distance_counts_shapes_and_not_names_or_epilogues);
    tcase_add_test(tests, the_nearest_comes_first_with_its_tile_and_its_packs);
    tcase_add_loop_test(tests, a_winograd_schedule_carries_over_and_computes_the_task, 0, 2);
    tcase_add_test(tests, a_search_tries_a_prior_record_once);
}
