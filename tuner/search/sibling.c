/* The default schedule of a task whose sibling, the same layer under another shape, has a schedule already.
 * If both pack their weights alike, the library stores them once. */
#include "schedule/data/text.h"
#include "tuner/search/default.h"
#include "tuner/search/mutate.h"
#include "tuner/search/static_search.h"
#include "tuner/search/transfer.h"

enum { REFITTING_STEPS = 600 };
/* By how much a task may be slower, as a share of its time, to save one copy of its weights. The share grows
 * with the size of transformed weights. */
#define PRICE_OF_A_COPY 0.5

/* Equal for loop trees whose constants are packed into the same bytes. */
static const char *packing_of(const LoopTree *tree) {
    g_autoptr(GString) text = g_string_new("");
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (const PackLayout *pack = nest->buffers.packs;
             pack < nest->buffers.packs + nest->stage->pack_count; pack++) {
            for (int l = 0; pack->pack->level == PACK_IN_PREPARE && l < pack->loop_count; l++) {
                const struct PackLoop *loop = &pack->loops[l];
                if (l == 0 || loop->loop->axis != loop[-1].loop->axis)
                    g_string_append_printf(text, "%d:%d:%" G_GINT64_FORMAT " ", pack->pack->tensor,
                                           loop->loop->axis, loop->stride * loop->loop->extent);
            }
        }
    }
    return arena_printf(tree->arena, "%s%zu", text->str, tree->info.prepared_bytes);
}

/* Improves a transferred schedule for its new extents, by mutations that keep the layout of its packed
 * constants. */
static const SearchCandidate *refit(Pool *pool, const SearchCandidate *start) {
    const SearchCandidate *best = start;
    LoopTree *tree;
    Error err;
    if (!start || loop_tree_build(pool->arena, start->schedule, &tree, &err) != TN_OK)
        return start;
    const char *packing = packing_of(tree), *origin;
    for (int step = 0; step < REFITTING_STEPS; step++) {
        g_autoptr(Arena) arena = arena_new();
        LoopTree *child = mutate(pool->space, arena, tree, best->schedule, &origin);
        const SearchCandidate *candidate =
            child && g_str_equal(packing_of(child), packing) ? pool_add(pool, child->schedule, origin) : NULL;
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

const char *sibling_schedule(Arena *arena, const TeProgram *task, const TeProgram *sibling,
                             const char *schedule, const Target *target, int threads, double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(STATIC_SEARCH_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Space *space = space_new(scratch, task, target, threads, random);
    const Space *theirs = space_new(scratch, sibling, target, threads, random);
    const Schedule *foreign = space_parse(theirs, scratch, schedule);
    g_autoptr(Pool) pool = pool_new(space);
    const SearchCandidate *transferred = NULL;
    if (foreign) {
        WinogradVariant variant = theirs->variants[space_program_number(theirs, foreign->program)];
        int program = space_add_winograd(space, scratch, variant);
        transferred = program < 0 ? NULL : refit(pool, pool_add_transfer(pool, foreign, program, "sibling"));
    }
    const SearchCandidate *best = static_search(pool);
    double price = PRICE_OF_A_COPY * growth_of_weights(scratch, best->schedule);
    if (transferred && transferred->predicted_ms <= (1 + price) * best->predicted_ms)
        best = transferred;
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}
