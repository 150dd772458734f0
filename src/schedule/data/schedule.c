#include "schedule/data/schedule.h"

#include "base/integer.h"

#include <string.h>

Schedule *schedule_new(Arena *arena, const TeProgram *program, bool is_rewritten) {
    Schedule *schedule = ARENA_NEW(arena, Schedule, 1);
    *schedule = (Schedule){program, is_rewritten, ARENA_NEW(arena, StageSchedule *, program->count)};
    for (int t = 0; t < program->count; t++)
        if (program->tensors[t].kind == TE_STAGE)
            schedule->stages[t] = ARENA_NEW(arena, StageSchedule, 1);
    return schedule;
}

Schedule *schedule_copy(Arena *arena, const Schedule *schedule) {
    Schedule *copy = schedule_new(arena, schedule->program, schedule->is_rewritten);
    for (int t = 0; t < schedule->program->count; t++)
        if (copy->stages[t])
            *copy->stages[t] = *schedule->stages[t];
    return copy;
}

int stage_first_loop(const StageSchedule *stage, LoopKind kind) {
    int position = 0;
    while (position < stage->loop_count && stage->loops[position].kind < kind)
        position++;
    return position;
}

int stage_tile_entry(const StageSchedule *stage, int rank) {
    int position = stage_first_loop(stage, LOOP_UNROLLED);
    while (position > 0 && stage->loops[position - 1].axis >= rank)
        position--;
    return position;
}

static void shift_levels(Schedule *schedule, int tensor, int position, int change) {
    StageSchedule *stage = schedule->stages[tensor];
    for (int p = 0; p < stage->pack_count; p++)
        if (stage->packs[p].level > position)
            stage->packs[p].level += change;
    for (int t = 0; t < schedule->program->count; t++) {
        StageSchedule *producer = schedule->stages[t];
        if (producer && producer->place == PLACE_INSIDE && producer->host == tensor &&
            producer->level > position)
            producer->level += change;
    }
}

bool schedule_insert_loop(Schedule *schedule, int tensor, int position, Loop loop) {
    StageSchedule *stage = schedule->stages[tensor];
    if (stage->loop_count == SCHEDULE_MAX_LOOPS)
        return false;
    Loop *at = &stage->loops[position];
    memmove(at + 1, at, (size_t)(stage->loop_count++ - position) * sizeof(Loop));
    *at = loop;
    shift_levels(schedule, tensor, position, 1);
    return true;
}

void schedule_remove_loop(Schedule *schedule, int tensor, int position) {
    StageSchedule *stage = schedule->stages[tensor];
    Loop *at = &stage->loops[position];
    memmove(at, at + 1, (size_t)(--stage->loop_count - position) * sizeof(Loop));
    shift_levels(schedule, tensor, position, -1);
}

/* Where an axis of typical extent needs no loop, one goes outside all others. The sizes that need it then
 * repeat what the loops were chosen for. */
static bool open_outermost_loop(Schedule *schedule, int tensor, int axis) {
    StageSchedule *stage = schedule->stages[tensor];
    int position = 0, rank = schedule->program->tensors[tensor].shape.rank;
    while (position < stage->loop_count && stage->loops[position].axis != axis)
        position++;
    if (position < stage_first_loop(stage, LOOP_UNROLLED)) {
        stage->loops[position].is_open = true;
        return true;
    }

    bool is_parallel = axis < rank && stage_first_loop(stage, LOOP_SERIAL) > 0;
    return schedule_insert_loop(schedule, tensor, axis < rank ? 0 : stage_tile_entry(stage, rank),
                                (Loop){axis, is_parallel ? LOOP_PARALLEL : LOOP_SERIAL, 1, true});
}

static bool fit_axis(Schedule *schedule, int tensor, int axis, int64_t extent) {
    StageSchedule *stage = schedule->stages[tensor];
    Loop *outermost = NULL;
    int64_t covered = stage_step(stage, axis);
    for (int position = stage->loop_count - 1; position >= 0; position--) {
        Loop *loop = &stage->loops[position];
        if (loop->axis != axis)
            continue;
        loop->extent = MIN(loop->extent, ceil_div(extent, covered));
        loop->is_open = false;
        covered *= loop->extent;
        outermost = loop;
    }
    if (covered >= extent)
        return true;
    if (outermost && outermost->kind <= LOOP_SERIAL) {
        outermost->extent = ceil_div(extent, covered / outermost->extent);
        return true;
    }
    int rank = schedule->program->tensors[tensor].shape.rank;
    int position = axis < rank ? stage_tile_entry(stage, rank) : stage_first_loop(stage, LOOP_UNROLLED);
    return schedule_insert_loop(schedule, tensor, position,
                                (Loop){axis, LOOP_SERIAL, ceil_div(extent, covered), false});
}

static bool level_is_occupied(const Schedule *schedule, int tensor, int level) {
    const StageSchedule *stage = schedule->stages[tensor];
    for (int p = 0; p < stage->pack_count; p++)
        if (stage->packs[p].level == level)
            return true;
    for (int t = 0; t < schedule->program->count; t++) {
        const StageSchedule *producer = schedule->stages[t];
        if (producer && producer->place == PLACE_INSIDE && producer->host == tensor &&
            producer->level == level)
            return true;
    }
    return false;
}

/* Drops loops that run once, and joins neighbours that are one loop in effect. Returns whether any went. */
static bool drop_needless_loops(Schedule *schedule, int tensor) {
    StageSchedule *stage = schedule->stages[tensor];
    int count = stage->loop_count;
    for (int position = count - 1; position >= 0; position--)
        if (stage->loops[position].extent == 1 && !stage->loops[position].is_open)
            schedule_remove_loop(schedule, tensor, position);
    for (int position = stage->loop_count - 1; position > 0; position--) {
        Loop *outer = &stage->loops[position - 1], *inner = &stage->loops[position];
        if (outer->axis == inner->axis && outer->kind == inner->kind &&
            !level_is_occupied(schedule, tensor, position)) {
            outer->extent *= inner->extent;
            schedule_remove_loop(schedule, tensor, position);
        }
    }
    return stage->loop_count < count;
}

bool schedule_fit_loops(Schedule *schedule, int tensor, const int64_t extents[], uint32_t open_axes) {
    do {
        for (int axis = 0; axis < te_axis_count(&schedule->program->tensors[tensor]); axis++)
            if (!fit_axis(schedule, tensor, axis, extents[axis]) ||
                ((open_axes >> axis & 1) && !open_outermost_loop(schedule, tensor, axis)))
                return false;
    } while (drop_needless_loops(schedule, tensor));
    return true;
}
