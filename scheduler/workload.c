#include "scheduler/workload.h"

#include "te/canonical.h"

Workload workload_of(Arena *arena, const char *name, const Model *model) {
    Task *tasks = ARENA_NEW(arena, Task, model->task_count);
    for (int t = 0; t < model->task_count; t++) {
        const Task *task = &model->tasks[t];
        tasks[t] = *task;
        tasks[t].key = arena_printf(arena, "%s", task->key);
        tasks[t].name = arena_printf(arena, "%s", task->name);
        tasks[t].program = te_canonical(arena, task->program, NULL);
    }
    Workload workload = {arena_printf(arena, "%s", name), tasks, model->task_count, 0};
    for (const Buffer *buffer = model->buffers; buffer < model->buffers + model->buffer_count; buffer++)
        if (buffer->kind == BUFFER_CONSTANT)
            workload.weight_bytes += shape_bytes(&buffer->shape, buffer->type);
    return workload;
}
