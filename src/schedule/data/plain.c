#include "schedule/data/plain.h"

#include "schedule/data/text.h"

const char *schedule_plain_text(Arena *arena, const TeProgram *task) {
    Schedule *schedule = schedule_new(arena, task, false);
    for (int t = 0; t < task->count; t++) {
        StageSchedule *stage = schedule->stages[t];
        for (int axis = 0; stage && axis < te_axis_count(&task->tensors[t]); axis++)
            stage->loops[stage->loop_count++] =
                (Loop){axis, LOOP_SERIAL, te_typical_extent(&task->tensors[t], axis),
                       te_open_axes(&task->tensors[t]) >> axis & 1};
    }
    return schedule_print(arena, schedule);
}
