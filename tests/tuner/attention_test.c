/* Causal attention over a cache: horizons, folded sums, and the schedules for steps and for prompts. */
#include "runtime/kernel.h"
#include "schedule/data/text.h"
#include "te/symbols.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/by_size.h"
#include "tuner/search/mutate.h"
#include "tuner/search/refit.h"

static const char ATTENTION[] =
    "size n, past\n input q: f32[2, 2, n, 16]\n input keys: f16[n + past, 2, 16] cold\n"
    "input values: f16[n + past, 2, 16] cold\n"
    "s[h:2, g:2, i:n, j:n + past] = sum(d:16) q[h, g, i, d] * f32(keys[j, h, d])\n"
    "u[h:2, g:2, i:n, j:n + past] = select(j <= i + past, s[h, g, i, j], -inf)\n"
    "m[h:2, g:2, i:n] = max(j:n + past) select(j <= i + past, u[h, g, i, j], -inf)\n"
    "e[h:2, g:2, i:n, j:n + past] = exp(u[h, g, i, j] - m[h, g, i])\n"
    "z[h:2, g:2, i:n] = sum(j:n + past) select(j <= i + past, e[h, g, i, j], 0.0)\n"
    "p[h:2, g:2, i:n, j:n + past] = e[h, g, i, j] / z[h, g, i]\n"
    "output y[i:n, h:2, g:2, d:16] =\n"
    "    sum(j:n + past) select(j <= i + past, p[h, g, i, j] * f32(values[j, h, d]), 0.0)\n";

static const TeProgram *attention_at(Arena *arena, int64_t queries, int64_t past) {
    return te_program_typically_at(arena, parse_program(arena, ATTENTION), (int64_t[]){queries, past});
}

static const LoopTree *draw(const Space *space, Arena *arena, int program) {
    const LoopTree *tree = NULL;
    while (!tree) {
        tree = space_sample(space, arena, program);
        tree = tree ? mutate(space, arena, tree, tree->schedule, &(const char *){NULL}) : NULL;
    }
    return tree;
}

START_TEST(drawn_schedules_give_the_definition) {
    enum { DRAWS = 4 };
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(2 * property_seed() + (unsigned)_i);
    Target target = runnable_target("llvm-avx2");
    const TeProgram *task = _i ? attention_at(arena, 1, 70) : attention_at(arena, 29, 5);
    Space *space = space_new(arena, task, &target, 2, random);
    space->serves_own_sizes = true;

    KernelCase cases[DRAWS];
    for (int n = 0; n < DRAWS; n++)
        cases[n] =
            (KernelCase){task, schedule_print(arena, draw(space, arena, n % space->program_count)->schedule),
                         arena_printf(arena, "draw %d", n), .tolerance = 1e-5, .status = TUNED_KERNEL_OK};
    check_kernels(&target, cases, DRAWS);
}

static const struct {
    const char *reader;
    bool is_limited;
} READERS[] = {
    {"", true},
    {"output all[h:2, g:2, i:n] = sum(j:n + past) s[h, g, i, j]", false},
    {"output more[h:2, g:2, i:n] = sum(j:n + past) select(j <= i + past + 1, s[h, g, i, j], 0.0)", false},
};

START_TEST(scores_end_at_the_horizon_only_if_all_their_readers_do) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Target target = runnable_target("llvm-avx2");
    const TeProgram *task = parse_program(arena, arena_printf(arena, "%s%s", ATTENTION, READERS[_i].reader));
    const LoopTree *tree = draw(space_new(arena, task, &target, 1, random), arena, 0);
    const Nest *scores = tree->tensors[te_program_find(tree->program, "s")].nest;
    ck_assert((nest_horizon(tree, scores) != NULL) == READERS[_i].is_limited);
}

/* Seven sums along the last dimension are folded in groups of 4, 2 and 1. */
START_TEST(neighbouring_sums_are_folded_together) {
    static const char *const LOOPS[] = {"i:* j:2 k:5 i:2:unrolled j:7:unrolled k:8:vector",
                                        "i:* k:3 j:13:unrolled k:16:vector"};
    g_autoptr(Arena) arena = arena_new();
    const TeProgram *task = parse_program(
        arena, arena_printf(
                   arena,
                   "input a: i32[n, 37]\n input b: i32[13, 37]\n s[i:n, j:13] = %s(k:37) a[i, k] * b[j, k]\n"
                   "output y[i:n, j:13] = select(j %% 3 == 0, b[j, 1], s[i, j] + i32(j))",
                   _i ? "max" : "sum"));
    const char *schedule =
        arena_printf(arena,
                     "{\"version\":1,\"stages\":[{\"stage\":\"s\",\"place\":\"root\",\"loops\":\"%s\"},"
                     "{\"stage\":\"y\",\"place\":\"epilogue\",\"host\":\"s\"}]}",
                     LOOPS[_i]);
    KernelCase one = {task, schedule, LOOPS[_i], .status = TUNED_KERNEL_OK};
    Target target = runnable_target("llvm-avx2");
    g_autofree char *code = kernel_text(&target, &one, COMPILE_LOOP_IR, &(KernelInfo){0});
    ck_assert_int_gt(count_matches("interleave", code), 0);
    check_kernels(&target, &one, 1);
}

/* Whatever suits a step, a long prompt must not hold all its scores. */
START_TEST(a_step_and_a_prompt_get_their_own_schedules_at_any_length) {
    g_autoptr(Arena) arena = arena_new();
    Target target = runnable_target("llvm-avx2");
    const TeProgram *task = attention_at(arena, 1, 1000);
    const WantedSizes wanted[] = {{{2, {1, 1000}}, 1}, {{2, {256, 0}}, 1}};
    BySizeRequest request = {.task = task,
                             .target = &target,
                             .threads = 8,
                             .wanted = wanted,
                             .wanted_count = 2,
                             .least = {2, {0, 0}},
                             .most = {2, {1 << 20, 1 << 20}}};
    BySizeChoice choice = choose_by_size(arena, &request);

    const char *step = by_size_schedule_at(&choice, task, &wanted[0].sizes);
    ck_assert_str_eq(by_size_schedule_at(&choice, task, &(SizeValues){2, {1, 100000}}), step);
    ck_assert(schedule_needs_few_rows(task, step));
    for (int64_t queries = 64; queries <= 1 << 18; queries *= 64)
        ck_assert(!schedule_needs_few_rows(
            task, by_size_schedule_at(&choice, task, &(SizeValues){2, {queries, 7}})));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, drawn_schedules_give_the_definition, 0, 2);
    tcase_add_loop_test(tests, scores_end_at_the_horizon_only_if_all_their_readers_do, 0,
                        G_N_ELEMENTS(READERS));
    tcase_add_loop_test(tests, neighbouring_sums_are_folded_together, 0, 2);
    tcase_add_test(tests, a_step_and_a_prompt_get_their_own_schedules_at_any_length);
}
