/* What each sketch rule, rewrite and mutator can be seen to do. search_test.c checks the values that the
 * resulting schedules compute. */
#include "schedule/data/plain.h"
#include "schedule/data/text.h"
#include "tests/support/kernels.h"
#include "tests/support/suite.h"
#include "tuner/search/mutate.h"
#include "tuner/sketch/rules.h"

enum { DRAWS = 400 };

static const char CONVOLUTION[] =
    "input x: f32[28, 28, 64]\n const w: f32[3, 3, 64, 64]\n"
    "p[h:30, v:30, c:64] = select(h >= 1 && h < 29 && v >= 1 && v < 29, x[h - 1, v - 1, c], 0.0)\n"
    "s[h:28, v:28, k:64] = sum(r:3, q:3, c:64) p[h + r, v + q, c] * w[r, q, c, k]\n"
    "output y[h:28, v:28, k:64] = max(s[h, v, k], 0.0)";
static const char TWO_PRODUCTS[] = "input x: f32[64, 32]\n const u: f32[32, 48]\n const w: f32[48, 32]\n"
                                   "s[i:64, j:48] = sum(c:32) x[i, c] * u[c, j]\n"
                                   "output y[i:64, k:32] = sum(j:48) s[i, j] * w[j, k]";
static const char INT8_PRODUCT[] = "input x: u8[64, 128]\n const w: i8[128, 64]\n"
                                   "output y[i:64, k:64] = sum(c:128) i32(x[i, c]) * i32(w[c, k])";
static const char INT8_STEM[] =
    "input x: u8[34, 34, 3]\n const w: i8[3, 3, 3, 32]\n"
    "output y[h:32, v:32, k:32] = sum(r:3, q:3, c:3) i32(x[h + r, v + q, c]) * i32(w[r, q, c, k])";
static const char LONG_SUM[] = "input x: f32[65536]\noutput y[] = sum(k:65536) x[k]";

/* Some schedule that is drawn for the task, on two threads, matches the regular expression. */
static const struct {
    const char *rule, *task, *target, *pattern;
} EFFECTS[] = {
    {"fusion", CONVOLUTION, "llvm-avx2", "\"stage\":\"p\",\"place\":\"inline\""},
    {"fusion", CONVOLUTION, "llvm-avx2", "\"stage\":\"y\",\"place\":\"epilogue\",\"host\":\"s\""},
    {"location", CONVOLUTION, "llvm-avx2", "\"place\":\"inside\",\"host\":\"s\",\"level\":4"},
    {"dot", INT8_PRODUCT, "llvm-avx512+vnni", "\"dot\":\"c:4\""},
    {"dot", INT8_PRODUCT, "llvm-avx512+vnni+amx", "\"matrix\":\"i:16 c:16\""},
    {"tiling", CONVOLUTION, "llvm-avx2", "v:\\d+:unrolled k:2:unrolled k:8:vector"},

    {"parallel", CONVOLUTION, "llvm-avx2", "h:28:parallel"},
    {"packing", CONVOLUTION, "llvm-avx2", "\"tensor\":\"w\",\"prefetch\":"},
    {"packing", TWO_PRODUCTS, "llvm-avx2", "\"tensor\":\"x\",\"level\":"},
    {"join_window", INT8_STEM, "llvm-avx512+vnni+amx", "\"stage\":\"y_line\""},
    {"split_reduction", LONG_SUM, "llvm-avx2", "\"stage\":\"y_part\""},
    {"winograd", CONVOLUTION, "llvm-avx2", "\"stage\":\"s_product\""},
};

static const Space *space_of(Arena *arena, const char *task, const char *target_name, GRand *random) {
    Target target;
    Error err;
    ASSERT_OK(target_resolve(target_name, &target, &err));
    return space_new(arena, parse_program(arena, task), &target, 2, random);
}

START_TEST(a_rule_shows_in_the_samples) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const Space *space = space_of(arena, EFFECTS[_i].task, EFFECTS[_i].target, random);

    bool is_seen = false;
    for (int draw = 0; draw < DRAWS * space->program_count && !is_seen; draw++) {
        const LoopTree *tree = space_sample(space, arena, draw % space->program_count);
        is_seen = tree && count_matches(EFFECTS[_i].pattern, schedule_print(arena, tree->schedule)) > 0;
    }
    ck_assert_msg(is_seen, "the rule %s never drew %s", EFFECTS[_i].rule, EFFECTS[_i].pattern);
}

/* rule_location can draw the same places, so the samples would not tell the two rules apart. */
START_TEST(blocking_moves_a_producer_into_new_outer_loops) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const Space *space = space_of(arena, TWO_PRODUCTS, "llvm-avx2", random);
    Draft draft = {.schedule = space_parse(space, arena, schedule_plain_text(arena, space->task))};
    const LoopTree *tree = space_complete(space, arena, &draft);
    ck_assert_ptr_null(tree->nests[0]->region.parent);

    ck_assert(draw_blocks(space, tree, tree->nests[1], &draft));
    ck_assert_int_gt(tree->nests[1]->stage->loop_count, 3);
    tree = space_complete(space, arena, &draft);
    ck_assert_ptr_eq(tree->nests[0]->region.parent, tree->nests[1]);
    ck_assert_int_lt(tree->nests[0]->region.extents[0], 64);
}

static const LoopTree *repair(const Space *space, Arena *arena, const LoopTree *tree) {
    Draft draft = {.schedule = schedule_copy(arena, tree->schedule)};
    return space_complete(space, arena, &draft);
}

/* This holds for every rule in the table, so it covers a new one with no row here. The first repair may
 * change a sample: it gives dot products to a stage that was drawn without them. */
START_TEST(a_second_repair_changes_nothing) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    const Space *space = space_of(arena, EFFECTS[_i].task, EFFECTS[_i].target, random);

    int legal = 0;
    for (int draw = 0; draw < DRAWS / 8; draw++) {
        const LoopTree *tree = space_sample(space, arena, draw % space->program_count);
        tree = tree ? repair(space, arena, tree) : NULL;
        if (!tree)
            continue;

        legal++;
        const LoopTree *again = repair(space, arena, tree);
        ck_assert_ptr_nonnull(again);
        ck_assert_str_eq(schedule_print(arena, again->schedule), schedule_print(arena, tree->schedule));
    }
    ck_assert_int_gt(legal, 0);
}

static bool mutator_changes_a_sample(const char *name, const char *task, const char *target) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const Space *space = space_of(arena, task, target, random);

    for (int draw = 0; draw < DRAWS; draw++) {
        const LoopTree *parent = space_sample(space, arena, 0), *mate = space_sample(space, arena, 0);
        const char *origin = NULL;
        const LoopTree *child = parent && mate ? mutate(space, arena, parent, mate->schedule, &origin) : NULL;
        if (child && g_str_equal(origin, name) &&
            !g_str_equal(schedule_print(arena, child->schedule), schedule_print(arena, parent->schedule)))
            return true;
    }
    return false;
}

/* A mutator that suits none of the tasks needs a row of its own in EFFECTS. */
START_TEST(each_mutator_makes_a_new_legal_schedule) {
    bool changes = false;
    for (size_t e = 0; e < G_N_ELEMENTS(EFFECTS) && !changes; e++)
        changes = mutator_changes_a_sample(mutator_name(_i), EFFECTS[e].task, EFFECTS[e].target);
    ck_assert_msg(changes, "the mutator %s changed no schedule", mutator_name(_i));
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_rule_shows_in_the_samples, 0, G_N_ELEMENTS(EFFECTS));
    tcase_add_test(tests, blocking_moves_a_producer_into_new_outer_loops);
    tcase_add_loop_test(tests, a_second_repair_changes_nothing, 0, G_N_ELEMENTS(EFFECTS));
    tcase_add_loop_test(tests, each_mutator_makes_a_new_legal_schedule, 0, mutator_count());
}
