/* Computes a nest and the chain of its producers one block at a time, so that a block stays in the cache from
 * the first producer to the last. Placing one nest after another seldom finds this, because the loop over the
 * blocks is of no use until all the producers are inside it. */
#include "base/integer.h"
#include "tuner/sketch/rules.h"

/* Marks the nests that feed `nest`, directly or not, and that nothing else reads. */
static int find_producers(const LoopTree *tree, const Nest *nest, bool is_producer[]) {
    int count = 0, own = tree->nest_count - 1;
    while (tree->nests[own] != nest)
        own--;
    for (int n = own - 1; n >= 0; n--) {
        bool is_read = false, is_private = !nest_must_be_at_root(tree, tree->nests[n]);
        for (int reader = n + 1; reader < tree->nest_count && is_private; reader++) {
            if (!nest_reads(tree, tree->nests[reader], tree->nests[n]))
                continue;
            is_read = true;
            is_private = reader == own || is_producer[reader];
        }
        is_producer[n] = is_read && is_private;
        count += is_producer[n];
    }
    return count;
}

/* Makes the axis's loops cover one block, under a new loop at `position`. */
static bool add_block_loop(const Space *space, Schedule *schedule, const Nest *nest, int axis, int position) {
    StageSchedule *stage = schedule->stages[nest->host];
    int64_t unit = stage_step(stage, axis), extent = nest->region.extents[axis];
    for (int p = stage_first_loop(stage, LOOP_UNROLLED); p < stage->loop_count; p++)
        unit *= stage->loops[p].axis == axis ? stage->loops[p].extent : 1;
    if (nest->indexing.periods[axis] < extent)
        unit *= nest->indexing.periods[axis] / common_divisor(unit, nest->indexing.periods[axis]);
    int64_t units = ceil_div(extent, unit), size = unit * space_pick_size(space, units, ceil_div(units, 2));
    if (units < 2)
        return false;
    int64_t covered = stage_step(stage, axis);
    Loop *outermost = NULL;
    for (int p = stage->loop_count - 1; p >= position; p--) {
        Loop *loop = &stage->loops[p];
        if (loop->axis != axis)
            continue;
        loop->extent = MIN(loop->extent, ceil_div(size, covered));
        covered *= loop->extent;
        outermost = loop;
    }
    if (outermost && outermost->kind <= LOOP_SERIAL && covered < size) {
        covered /= outermost->extent;
        outermost->extent = ceil_div(size, covered);
        covered *= outermost->extent;
    }
    return schedule_insert_loop(
        schedule, nest->host, position,
        (Loop){axis, stage->loops[position].kind == LOOP_PARALLEL ? LOOP_PARALLEL : LOOP_SERIAL,
               ceil_div(extent, covered), false});
}

/* Whether a stage is within the block already: in the nest's inner loops, or in another producer's. */
static bool is_deeper(const LoopTree *tree, const bool is_producer[], const StageSchedule *stage,
                      const Nest *nest, int level) {
    for (int n = 0; stage->place == PLACE_INSIDE && n < tree->nest_count; n++)
        if (tree->nests[n]->host == stage->host)
            return is_producer[n] || (tree->nests[n] == nest && stage->level > level);
    return false;
}

bool draw_blocks(const Space *space, const LoopTree *tree, const Nest *nest, Draft *draft) {
    bool is_producer[TE_MAX_TENSORS] = {false};
    int rank = nest->tensor->shape.rank, level = 0;
    if (rank == 0 || draft->schedule->stages[nest->host]->loop_count == 0 ||
        find_producers(tree, nest, is_producer) == 0)
        return false;
    double weights[SHAPE_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        weights[axis] = nest->region.extents[axis] == 1 ? 1e-9 : axis == 0 ? 3 : axis == rank - 1 ? 1.5 : 1;
    do {
        int axis = space_pick_weighted(space, weights, rank);
        if (weights[axis] > 0)
            level += add_block_loop(space, draft->schedule, nest, axis, level);
        weights[axis] = 0;
    } while (space_chance(space, 0.35));
    if (level == 0)
        return false;
    /* The further back in the chain, the fewer of those loops may surround a producer. */
    for (int n = tree->nest_count - 1; n >= 0; n--) {
        if (!is_producer[n])
            continue;
        StageSchedule *stage = draft->schedule->stages[tree->nests[n]->host];
        draft->needs_place[tree->nests[n]->host] = false;
        if (level > 0 && is_deeper(tree, is_producer, stage, nest, level) && space_chance(space, 0.7))
            continue;
        stage->place = level > 0 || nest->region.parent ? PLACE_INSIDE : PLACE_ROOT;
        stage->host = level > 0 ? nest->host : nest->region.parent ? nest->region.parent->host : 0;
        stage->level = level > 0 ? level : nest->region.parent ? nest->stage->level : 0;
        level -= level > 0 && space_chance(space, 0.2);
    }
    return true;
}

bool rule_blocking(const RuleContext *context) {
    const Nest *nest = context->nest;
    if (context->redraw && context->draft->is_fresh && !nest->region.in_prepare &&
        space_chance(context->space, nest->region.parent ? 0.3 : 0.6))
        draw_blocks(context->space, context->tree, nest, context->draft);
    return true;
}
