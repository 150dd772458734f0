/* Gives attention over many keys a running softmax. A schedule that computes the scores for a block of
 * queries at a time gets a loop over chunks of the keys, and inside it one over several such blocks. Those
 * then share a chunk's keys and values while they are in the cache. */
#include "base/integer.h"
#include "tuner/sketch/rules.h"

enum {
    MIN_TERMS = 2048, /* with fewer, a block's scores and the keys stay in the cache anyway */
    MIN_CHUNK_TERMS = 128,
    MAX_BLOCKS = 12,
};

/* Leaves no serial loop over the reduction. */
static void remove_reduction_loops(Schedule *schedule, const Nest *nest) {
    for (int position = nest->tile.first_unrolled - 1; position >= 0; position--)
        if (nest->stage->loops[position].axis == nest->tensor->shape.rank)
            schedule_remove_loop(schedule, nest->host, position);
}

/* Adds a loop at `position` that takes over some steps of an outer loop over the softmax's rows. */
static void add_loop_over_blocks(const Space *space, Schedule *schedule, const Nest *nest, uint32_t rows,
                                 int position) {
    const Loop *loops = schedule->stages[nest->host]->loops, *longest = NULL;
    for (const Loop *loop = loops; loop < loops + position; loop++)
        if ((rows >> loop->axis & 1) && (!longest || loop->extent > longest->extent))
            longest = loop;
    if (longest)
        schedule_insert_loop(
            schedule, nest->host, position,
            (Loop){longest->axis, LOOP_SERIAL, space_pick_size(space, longest->extent, MAX_BLOCKS), false});
}

bool draw_running_softmax(const Space *space, const LoopTree *tree, const Nest *nest, Draft *draft) {
    Schedule *schedule = draft->schedule;
    StageSchedule *stage = schedule->stages[nest->host];
    int axis = nest->tensor->shape.rank;
    SoftmaxSum softmax;
    if (nest->tensor->reduce_count != 1 || nest->region.typical[axis] < MIN_TERMS ||
        nest->tile.vector_axis == axis ||
        !te_find_softmax_sum(tree->arena, tree->program, nest->host, &softmax) ||
        tree->tensors[softmax.maximum->index].nest->region.parent != nest || !space_chance(space, 0.7))
        return false;

    remove_reduction_loops(schedule, nest);
    int level = schedule->stages[softmax.maximum->index]->level;
    for (int position = level; position < stage_first_loop(stage, LOOP_UNROLLED); position++)
        stage->loops[position].kind = LOOP_SERIAL;
    int64_t steps = MAX((MIN_CHUNK_TERMS << space_pick(space, 3)) / nest->tile.sizes[axis], 1);
    schedule_insert_loop(schedule, nest->host, stage_first_loop(stage, LOOP_UNROLLED),
                         (Loop){axis, LOOP_SERIAL, steps, false});
    int count = stage->loop_count;
    add_loop_over_blocks(space, schedule, nest, softmax.total->axes, level);
    schedule_insert_loop(schedule, nest->host, level, (Loop){axis, LOOP_SERIAL, 2, false});

    for (int t = 0; t < nest->host; t++) {
        StageSchedule *producer = schedule->stages[t];
        if (producer && producer->place == PLACE_INSIDE && producer->host == nest->host)
            producer->level += producer->level == level ? stage->loop_count - count : 0;
    }
    stage->has_running_softmax = true;
    return true;
}
