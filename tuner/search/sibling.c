/* The default schedule of a task that differs from another only in its shapes, made to share its weights. */
#include "schedule/data/text.h"
#include "tuner/search/default.h"
#include "tuner/search/graft.h"
#include "tuner/search/mutate.h"
#include "tuner/search/survey.h"

enum { REFITTING_STEPS = 600 };
/* What one copy of the weights is worth, as a share of a task's time. Transformed weights are larger. */
#define PRICE_OF_A_COPY 0.5

/* Equal for loop trees whose constants are packed into the same bytes. */
static const char *packing_of(const LoopTree *tree) {
    g_autoptr(GString) text = g_string_new("");
    for (int n = 0; n < tree->nest_count; n++) {
        const Nest *nest = tree->nests[n];
        for (const PackLayout *pack = nest->packs; pack < nest->packs + nest->stage->pack_count; pack++) {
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

/* Loops that suit other extents improve by steps that leave the packed constants as they are. */
static const Candidate *refit(Pool *pool, const Candidate *start) {
    const Candidate *best = start;
    LoopTree *tree;
    Error err;
    if (!start || loop_tree_build(pool->arena, start->schedule, &tree, &err) != TN_OK)
        return start;
    const char *packing = packing_of(tree), *origin;
    for (int step = 0; step < REFITTING_STEPS; step++) {
        g_autoptr(Arena) arena = arena_new();
        LoopTree *child = mutate(pool->space, arena, tree, best->schedule, &origin);
        const Candidate *candidate =
            child && g_str_equal(packing_of(child), packing) ? pool_add(pool, child->schedule, origin) : NULL;
        if (candidate && candidate->predicted_ms < best->predicted_ms &&
            loop_tree_build(pool->arena, candidate->schedule, &tree, &err) == TN_OK)
            best = candidate;
    }
    return best;
}

/* How many times its constants a schedule prepares. */
static double growth_of_weights(Arena *arena, const Schedule *schedule) {
    double bytes = 0;
    for (const TeTensor *t = schedule->program->tensors;
         t < schedule->program->tensors + schedule->program->count; t++)
        bytes += t->kind == TE_CONST ? (double)shape_bytes(&t->shape, t->type) : 0;
    LoopTree *tree;
    Error err;
    if (bytes == 0 || loop_tree_build(arena, schedule, &tree, &err) != TN_OK)
        return 1;
    return MAX((double)tree->info.prepared_bytes / bytes, 1);
}

const char *sibling_schedule(Arena *arena, const TeProgram *task, const TeProgram *sibling,
                             const char *schedule, const Target *target, int threads, double *estimated_ms) {
    g_autoptr(GRand) random = g_rand_new_with_seed(SURVEY_SEED);
    g_autoptr(Arena) scratch = arena_new();
    Space *space = space_new(scratch, task, target, threads, random);
    const Space *theirs = space_new(scratch, sibling, target, threads, random);
    const Schedule *foreign = space_parse(theirs, scratch, schedule);
    g_autoptr(Pool) pool = pool_new(space);
    const Candidate *kin = NULL;
    if (foreign) {
        FastFilter filter = theirs->filters[space_program_number(theirs, foreign->program)];
        int program = space_offer_filter(space, scratch, filter);
        kin = program < 0 ? NULL : refit(pool, pool_add_graft(pool, foreign, program, "sibling"));
    }
    const Candidate *best = survey_space(pool);
    double price = PRICE_OF_A_COPY * growth_of_weights(scratch, best->schedule);
    if (kin && kin->predicted_ms <= (1 + price) * best->predicted_ms)
        best = kin;
    if (estimated_ms)
        *estimated_ms = best->predicted_ms;
    return schedule_print(arena, best->schedule);
}
