#include "scheduler/job/workload.h"

#include "te/canonical.h"

Workload workload_copy(Arena *arena, const Workload *workload) {
    Task *tasks = ARENA_NEW(arena, Task, workload->task_count);
    for (int t = 0; t < workload->task_count; t++) {
        const Task *task = &workload->tasks[t];
        tasks[t] = *task;
        tasks[t].key = arena_printf(arena, "%s", task->key);
        tasks[t].name = arena_printf(arena, "%s", task->name);
        tasks[t].program = te_canonical(arena, task->program, NULL);
        tasks[t].sibling = task->sibling ? &tasks[task->sibling - workload->tasks] : NULL;
    }
    return (Workload){arena_printf(arena, "%s", workload->name), tasks, workload->task_count,
                      workload->weight_bytes, stripped_graph_of(arena, &workload->graph)};
}

Workload workload_of(Arena *arena, const char *name, const Model *model) {
    Workload workload = {name, model->tasks, model->task_count, 0, model->graph};
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++)
        if (buffer->kind == BUFFER_CONSTANT)
            workload.weight_bytes += buffer_bytes(buffer);
    return workload_copy(arena, &workload);
}

bool workload_equal(const Workload *one, const Workload *other) {
    g_autoptr(GHashTable) tasks = g_hash_table_new(g_str_hash, g_str_equal);
    for (int t = 0; t < one->task_count; t++)
        g_hash_table_insert(tasks, (char *)one->tasks[t].key, (Task *)&one->tasks[t]);
    for (int t = 0; t < other->task_count; t++) {
        const Task *task = g_hash_table_lookup(tasks, other->tasks[t].key);
        if (!task || task->weight != other->tasks[t].weight)
            return false;
    }
    return one->task_count == other->task_count;
}
