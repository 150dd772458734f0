#include "tuner/search/refit.h"

#include "costmodel/pretrained.h"
#include "schedule/data/text.h"
#include "schedule/loops/packing.h"
#include "schedule/lower/method.h"
#include "te/size_values.h"
#include "tuner/search/static_search.h"

#include <math.h>

/* A sixth of a static search of one program. */
enum { POPULATION = 60, GENERATIONS = 5 };

static LoopTree *tree_of(Arena *arena, const TeProgram *task, const char *text) {
    Schedule *schedule;
    LoopTree *tree;
    Error err;
    bool is_legal = schedule_parse(arena, task, text, &schedule, &err) == TN_OK &&
                    loop_tree_build(arena, schedule, &tree, &err) == TN_OK;
    return is_legal ? tree : NULL;
}

WeightLayout weight_layout_of(Arena *arena, const TeProgram *task, const char *schedule) {
    g_autoptr(Arena) scratch = arena_new();
    const LoopTree *tree = tree_of(scratch, task, schedule);
    if (!tree)
        return (WeightLayout){0};
    return (WeightLayout){arena_printf(arena, "%s", loop_tree_packing(tree)),
                          method_is_guarded(task, tree->program), tree->info.prepared_bytes};
}

bool schedule_needs_few_rows(const TeProgram *task, const char *schedule) {
    g_autoptr(Arena) arena = arena_new();
    const LoopTree *tree = tree_of(arena, task, schedule);
    return tree && loop_tree_needs_few_rows(task, tree);
}

double estimate_schedule_ms(const TeProgram *task, const char *schedule, const Target *target, int threads) {
    g_autoptr(Arena) arena = arena_new();
    LoopTree *tree = tree_of(arena, task, schedule);
    if (!tree)
        return INFINITY;

    Features features;
    features_extract(tree, target, threads, &features);
    pretrained_correct(&features);
    return features.estimated_ms * exp(features.correction);
}

static void add_fitted(Pool *pool, Schedule *schedule, const char *origin) {
    g_autoptr(Arena) arena = arena_new();
    pool_add(pool, schedule, origin);
    pool_add_tree(pool, space_complete(pool->space, arena, &(Draft){.schedule = schedule}), origin);
}

void pool_add_fitted(Pool *pool, const char *schedule, const char *origin) {
    Schedule *parsed = space_parse(pool->space, pool->arena, schedule);
    if (parsed)
        add_fitted(pool, parsed, origin);
}

/* A space with just that program, which is far quicker to make than the task's whole space. */
static Space space_of(const TeProgram *task, const TeProgram *program, const Target *target, int threads,
                      GRand *random) {
    Space space = {.target = *target,
                   .threads = threads,
                   .random = random,
                   .task = task,
                   .symbols = te_symbols(task),
                   .programs = {program},
                   .program_count = 1};
    space_limit_memory(&space);
    return space;
}

const char *refit_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                           int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    const LoopTree *start = tree_of(scratch, task, schedule);
    if (!start)
        return schedule;

    Space space = space_of(task, start->program, target, threads, random);
    g_autoptr(Pool) pool = pool_new(&space);
    pool->packing = loop_tree_packing(start);
    add_fitted(pool, schedule_copy(scratch, start->schedule), "refit");
    /* A fresh sample is unlikely to pack weights as it must. */
    Evolution evolution = {.samples = te_has_weights(task) ? 0 : POPULATION,
                           .population = POPULATION,
                           .generations =
                               (int)lround(GENERATIONS * sqrt(static_search_effort(start->program)))};
    if (pool_evolve(pool, &evolution, &(Error){0}) != TN_OK || !pool_best(pool, 0))
        return schedule;
    return schedule_print(arena, pool_best(pool, 0)->schedule);
}

const char *repair_schedule(Arena *arena, const TeProgram *task, const char *schedule, const Target *target,
                            int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Draft draft = {0};
    if (schedule_parse(scratch, task, schedule, &draft.schedule, &(Error){0}) != TN_OK)
        return NULL;

    Space space = space_of(task, draft.schedule->program, target, threads, random);
    return space_complete(&space, scratch, &draft) ? schedule_print(arena, draft.schedule) : NULL;
}
