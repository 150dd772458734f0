/* Random programs under random legal schedules equal the evaluator. The schedules here ignore the search's
 * taste: any tile size, any order, any place. */
#include "schedule/data/text.h"
#include "schedule/loops/loop_tree.h"
#include "te/symbols.h"
#include "tests/support/kernels.h"
#include "tests/support/random_program.h"
#include "tests/support/suite.h"

enum { CASES_PER_ROUND = 25, ROUNDS = 9, OPEN_ROUNDS = 6, MAX_WORK = 3000000 };

typedef struct {
    LoopChooser chooser; /* first */
    GRand *random;
    Schedule *schedule;
} Dice;

static int roll(const Dice *dice, int count) {
    return g_rand_int_range(dice->random, 0, count);
}

static void random_place(LoopChooser *chooser, LoopTree *tree, const Nest *nest) {
    const Dice *dice = (Dice *)chooser;
    int later = 0;
    while (tree->nests[tree->nest_count - 1 - later] != nest)
        later++;
    if (later == 0 || nest->tensor->is_output || roll(dice, 4) == 0)
        return;
    const Nest *host = tree->nests[tree->nest_count - later + (roll(dice, 3) ? 0 : roll(dice, later))];
    StageSchedule *stage = dice->schedule->stages[nest->host];
    stage->place = PLACE_INSIDE;
    stage->host = host->host;
    stage->level = roll(dice, host->tile.first_unrolled + 1);
}

static void random_packs(const Dice *dice, const LoopTree *tree, const Nest *nest, StageSchedule *stage) {
    for (int a = 0; a < nest->body.access_count && stage->pack_count < SCHEDULE_MAX_PACKS; a++) {
        int t = nest->body.accesses[a].load->index;
        if (!nest_can_pack(nest, &nest->body.accesses[a]) || roll(dice, 2))
            continue;
        int level = roll(dice, stage_tile_entry(stage, nest->tensor->shape.rank) + 1);
        bool is_early = tree->tensors[t].is_constant && !nest->region.in_prepare && roll(dice, 4);
        stage->packs[stage->pack_count++] =
            (Pack){t, is_early ? PACK_IN_PREPARE : level, roll(dice, 2) * 512, roll(dice, 2) * 4096};
    }
}

static bool random_loops(LoopChooser *chooser, LoopTree *tree, const Nest *nest) {
    static const int LANES[] = {2, 3, 4, 8, 8, 12, 16, 16, 16, 32};
    const Dice *dice = (Dice *)chooser;
    StageSchedule *stage = dice->schedule->stages[nest->host];
    int axes = te_axis_count(nest->tensor), rank = nest->tensor->shape.rank;
    for (int kind = nest->region.parent ? LOOP_SERIAL : LOOP_PARALLEL; kind < LOOP_VECTOR; kind++)
        for (int count = roll(dice, kind == LOOP_SERIAL ? 6 : 4);
             count > 0 && (kind == LOOP_PARALLEL ? rank : axes) > 0; count--)
            stage->loops[stage->loop_count++] = (Loop){roll(dice, kind == LOOP_PARALLEL ? rank : axes),
                                                       (LoopKind)kind, 2 + roll(dice, 3), false};
    if (axes > 0 && roll(dice, 5))
        stage->loops[stage->loop_count++] =
            (Loop){roll(dice, axes), LOOP_VECTOR, LANES[roll(dice, G_N_ELEMENTS(LANES))], false};
    if (!schedule_fit_loops(dice->schedule, nest->host, nest->region.extents, nest->region.open_axes))
        return false;
    /* A record may also have loops that run past the end, or only once. */
    if (stage->loop_count > 0 && roll(dice, 6) == 0)
        stage->loops[roll(dice, stage->loop_count)].extent++;
    if (axes > 0 && roll(dice, 6) == 0)
        schedule_insert_loop(dice->schedule, nest->host, stage_first_loop(stage, LOOP_UNROLLED),
                             (Loop){roll(dice, axes), LOOP_SERIAL + roll(dice, 2), 1, false});
    random_packs(dice, tree, nest, stage);
    return true;
}

/* Counts what nests inside others compute again and again. */
static double work(const LoopTree *tree) {
    double total = 0;
    for (int n = 0; n < tree->nest_count; n++) {
        double points = 1;
        int end = tree->nests[n]->stage->loop_count;
        for (const Nest *nest = tree->nests[n]; nest; end = nest->stage->level, nest = nest->region.parent)
            for (int position = 0; position < end; position++)
                points *= (double)nest->stage->loops[position].extent;
        total += points;
    }
    return total;
}

static const char *random_schedule(Arena *arena, GRand *random, const TeProgram *program) {
    for (;;) {
        g_autoptr(Arena) scratch = arena_new();
        Dice dice = {{random_place, random_loops, NULL}, random, schedule_new(scratch, program, false)};
        for (int t = 0, host = -1; t < program->count; t++) {
            StageSchedule *stage = dice.schedule->stages[t];
            if (stage && program->tensors[t].reduce_count == 0 && roll(&dice, 4))
                *stage = (StageSchedule){.place = host >= 0 && roll(&dice, 2) ? PLACE_EPILOGUE : PLACE_INLINE,
                                         .host = host};
            host = stage_has_loops(stage) ? t : host;
        }
        LoopTree *tree;
        Error err;
        if (loop_tree_choose(scratch, dice.schedule, &dice.chooser, &tree, &err) == TN_OK &&
            work(tree) < MAX_WORK)
            return schedule_print(arena, dice.schedule);
    }
}

/* PROPERTY_SEED moves the whole run to other seeds. */
static void check_round(int round, bool is_open) {
    g_autoptr(Arena) arena = arena_new();
    const char *offset = g_getenv("PROPERTY_SEED");
    KernelCase cases[CASES_PER_ROUND];
    for (int i = 0; i < CASES_PER_ROUND; i++) {
        guint32 seed =
            (offset ? (guint32)g_ascii_strtoull(offset, NULL, 10) : 0) + round * CASES_PER_ROUND + i;
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        const TeProgram *program = parse_program(arena, random_program_text(arena, random, is_open));
        int64_t typical[] = {1 + seed % 23, 1 + seed % 19};
        program = te_program_typically_at(arena, program, typical);
        cases[i] = (KernelCase){.program = program,
                                .schedule = random_schedule(arena, random, program),
                                .label = arena_printf(arena, "seed %u", seed),
                                .tolerance = 1e-4};
    }
    Target target =
        round % 3 == 2 ? baseline_target() : runnable_target(round % 3 ? "llvm-avx2" : "llvm-avx512");
    check_kernels(&target, cases, CASES_PER_ROUND);
}

START_TEST(random_schedules_equal_the_evaluator) {
    check_round(_i, false);
}

START_TEST(and_so_they_do_at_any_size) {
    check_round(_i, true);
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, random_schedules_equal_the_evaluator, 0, ROUNDS);
    tcase_add_loop_test(tests, and_so_they_do_at_any_size, 0, OPEN_ROUNDS);
}
