/* Schedules for a task whose sibling, the same layer under another shape, has a schedule already.
 * If both pack their weights alike, the library stores them once. */
#include "schedule/data/text.h"
#include "tuner/search/default.h"
#include "tuner/search/mutate.h"
#include "tuner/search/sibling_layout.h"
#include "tuner/search/static_search.h"
#include "tuner/search/transfer.h"

enum { REFITTING_STEPS = 600 };
/* By how much a task may be slower, as a share of its time, to save one copy of its weights. The share grows
 * with the size of transformed weights. */
#define PRICE_OF_A_COPY 0.5

/* Once schedules are chosen, only a layout that makes a task this many times slower is worth a copy. */
#define MAX_SLOWDOWN 3

/* Null for a schedule that is missing or illegal. */
static LoopTree *tree_of(Arena *arena, const Schedule *schedule) {
    LoopTree *tree;
    return schedule && loop_tree_build(arena, schedule, &tree, &(Error){0}) == TN_OK ? tree : NULL;
}

/* Improves a transferred schedule for its new extents, by mutations that keep the layout of its packed
 * constants. */
static const SearchCandidate *refit(Pool *pool, const SearchCandidate *start, const LoopTree *foreign) {
    const SearchCandidate *best = start;
    LoopTree *tree;
    Error err;
    if (!start || loop_tree_build(pool->arena, start->schedule, &tree, &err) != TN_OK)
        return start;
    const char *packing = sibling_layout_text(tree), *origin;
    for (int step = 0; step < REFITTING_STEPS; step++) {
        g_autoptr(Arena) arena = arena_new();
        LoopTree *child = mutate(pool->space, arena, tree, best->schedule, &origin);
        child = child ? sibling_layout_pad(arena, child, foreign) : NULL;
        const SearchCandidate *candidate = child && g_str_equal(sibling_layout_text(child), packing)
                                               ? pool_add(pool, child->schedule, origin)
                                               : NULL;
        if (candidate && candidate->predicted_ms < best->predicted_ms &&
            loop_tree_build(pool->arena, candidate->schedule, &tree, &err) == TN_OK)
            best = candidate;
    }
    return best;
}

/* The bytes that a schedule prepares, over the bytes of its constants; at least 1. */
static double growth_of_weights(Arena *arena, const Schedule *schedule) {
    double bytes = 0;
    for (const TeTensor *t = schedule->program->tensors;
         t < schedule->program->tensors + schedule->program->count; t++)
        bytes += t->kind == TE_CONST ? (double)te_fixed_bytes(t) : 0;
    LoopTree *tree;
    Error err;
    if (bytes == 0 || loop_tree_build(arena, schedule, &tree, &err) != TN_OK)
        return 1;
    return MAX((double)tree->info.prepared_bytes / bytes, 1);
}

static const SearchCandidate *if_packed_like(const Pool *pool, const SearchCandidate *candidate,
                                             const LoopTree *foreign) {
    const LoopTree *tree = candidate ? tree_of(pool->arena, candidate->schedule) : NULL;
    return tree && g_str_equal(sibling_layout_text(tree), sibling_layout_text(foreign)) ? candidate : NULL;
}

/* The sibling's whole schedule, if the programs correspond stage by stage. */
static const SearchCandidate *transfer_whole(Space *space, Pool *pool, const TeProgram *sibling,
                                             const char *schedule, const LoopTree **foreign) {
    const Space *theirs = space_new(pool->arena, sibling, &space->target, space->threads, space->random);
    *foreign = tree_of(pool->arena, space_parse(theirs, pool->arena, schedule));
    if (!*foreign)
        return NULL;

    WinogradVariant variant = theirs->variants[space_program_number(theirs, (*foreign)->program)];
    int program = space_add_winograd(space, pool->arena, variant);
    const SearchCandidate *start =
        program < 0 ? NULL : pool_add_transfer(pool, (*foreign)->schedule, program, "sibling");
    return refit(pool, if_packed_like(pool, start, *foreign), *foreign);
}

/* The task's own schedule, with only the loops over its weights from the sibling. */
static const SearchCandidate *transfer_layout(Pool *pool, const SearchCandidate *own,
                                              const LoopTree *foreign) {
    if (!foreign || if_packed_like(pool, own, foreign))
        return own;
    LoopTree *tree =
        sibling_layout_adopt(pool->space, pool->arena, tree_of(pool->arena, own->schedule), foreign);
    return refit(pool, if_packed_like(pool, tree ? pool_add_tree(pool, tree, "sibling") : NULL, foreign),
                 foreign);
}

const char *sibling_schedule(Arena *arena, const TeProgram *task, const TeProgram *sibling,
                             const char *schedule, const Target *target, int threads, double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Space *space = space_new(scratch, task, target, threads, random);
    g_autoptr(Pool) pool = pool_new(space);
    const LoopTree *foreign;
    const SearchCandidate *transferred = transfer_whole(space, pool, sibling, schedule, &foreign);
    const SearchCandidate *best = static_search(pool);
    g_autoptr(Pool) fresh = pool_new(space); /* a pool refuses a schedule that its search has met */
    transferred = transferred ? transferred : transfer_layout(fresh, best, foreign);

    double price = PRICE_OF_A_COPY * growth_of_weights(scratch, best->schedule);
    if (transferred && transferred->predicted_ms <= (1 + price) * best->predicted_ms)
        best = transferred;
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}

static const char *layout_of_text(Arena *arena, const TeProgram *task, const char *text) {
    Schedule *schedule;
    const LoopTree *tree =
        schedule_parse(arena, task, text, &schedule, &(Error){0}) == TN_OK ? tree_of(arena, schedule) : NULL;
    return tree ? sibling_layout_text(tree) : NULL;
}

bool sibling_shares_weights(const TeProgram *task, const char *own, const TeProgram *sibling,
                            const char *schedule) {
    g_autoptr(Arena) arena = arena_new();
    const char *layout = layout_of_text(arena, task, own);
    return layout && g_strcmp0(layout, layout_of_text(arena, sibling, schedule)) == 0;
}

const char *sibling_adapted_schedule(Arena *arena, const TeProgram *task, const char *own,
                                     const TeProgram *sibling, const char *schedule, const Target *target,
                                     int threads) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Space *space = space_new(scratch, task, target, threads, random);
    g_autoptr(Pool) pool = pool_new(space);
    const Schedule *parsed = space_parse(space, scratch, own);
    const SearchCandidate *before = parsed ? pool_add(pool, parsed, "record") : NULL;
    if (!before)
        return NULL;

    const LoopTree *foreign;
    const SearchCandidate *after = transfer_whole(space, pool, sibling, schedule, &foreign);
    after = after ? after : transfer_layout(pool, before, foreign);
    bool is_bearable = after && after != before && after->predicted_ms <= MAX_SLOWDOWN * before->predicted_ms;
    return is_bearable ? schedule_print(arena, after->schedule) : NULL;
}
