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
    Schedule *copy = arena_copy(arena, schedule, sizeof *schedule);
    copy->stages = ARENA_NEW(arena, StageSchedule *, schedule->program->count);
    for (int t = 0; t < schedule->program->count; t++)
        if (schedule->stages[t])
            copy->stages[t] = arena_copy(arena, schedule->stages[t], sizeof(StageSchedule));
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

/* The number of loops, if the axis has none. */
static int outermost_loop(const StageSchedule *stage, int axis) {
    int position = 0;
    while (position < stage->loop_count && stage->loops[position].axis != axis)
        position++;
    return position;
}

/* Where an axis of typical extent needs no loop, one goes outside all others. The sizes that need it then
 * repeat what the loops were chosen for. */
static bool open_outermost_loop(Schedule *schedule, int tensor, int axis) {
    StageSchedule *stage = schedule->stages[tensor];
    int position = outermost_loop(stage, axis), rank = schedule->program->tensors[tensor].shape.rank;
    if (position < stage_first_loop(stage, LOOP_UNROLLED)) {
        stage->loops[position].is_open = true;
        return true;
    }

    bool is_parallel = axis < rank && stage_first_loop(stage, LOOP_SERIAL) > 0;
    return schedule_insert_loop(schedule, tensor, axis < rank ? 0 : stage_tile_entry(stage, rank),
                                (Loop){axis, is_parallel ? LOOP_PARALLEL : LOOP_SERIAL, 1, true});
}

/* Cuts down each loop that runs further than its axis needs, and finds what each axis's loops then cover. */
static void trim_loops(StageSchedule *stage, int axes, const int64_t extents[], int64_t covered[]) {
    for (int axis = 0; axis < axes; axis++)
        covered[axis] = stage_step(stage, axis);
    for (int position = stage->loop_count - 1; position >= 0; position--) {
        Loop *loop = &stage->loops[position];
        int64_t before_last;
        if (__builtin_mul_overflow(loop->extent - 1, covered[loop->axis], &before_last) ||
            before_last >= extents[loop->axis])
            loop->extent = ceil_div(extents[loop->axis], covered[loop->axis]);
        loop->is_open = false;
        covered[loop->axis] *= loop->extent;
    }
}

static bool extend_axis(Schedule *schedule, int tensor, int axis, int64_t covered, int64_t extent) {
    StageSchedule *stage = schedule->stages[tensor];
    int outermost = outermost_loop(stage, axis);
    if (outermost < stage->loop_count && stage->loops[outermost].kind <= LOOP_SERIAL) {
        stage->loops[outermost].extent = ceil_div(extent, covered / stage->loops[outermost].extent);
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
    int axes = te_axis_count(&schedule->program->tensors[tensor]);
    do {
        int64_t covered[TE_MAX_AXES];
        trim_loops(schedule->stages[tensor], axes, extents, covered);
        for (int axis = 0; axis < axes; axis++)
            if ((covered[axis] < extents[axis] &&
                 !extend_axis(schedule, tensor, axis, covered[axis], extents[axis])) ||
                ((open_axes >> axis & 1) && !open_outermost_loop(schedule, tensor, axis)))
                return false;
    } while (drop_needless_loops(schedule, tensor));
    return true;
}
