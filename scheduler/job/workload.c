#include "scheduler/job/workload.h"

#include "graph/task_nodes.h"
#include "te/canonical.h"

/* The tasks of a huge model share a total for their nodes' names, so that it still fits into a submission. */
enum { ALL_NODES_BYTES = 1 << 20, MIN_NODES_BYTES = 48 };

Workload workload_copy(Arena *arena, const Workload *workload) {
    Task *tasks = ARENA_NEW(arena, Task, workload->task_count);
    const char **nodes = ARENA_NEW(arena, const char *, workload->task_count);
    for (int t = 0; t < workload->task_count; t++) {
        const Task *task = &workload->tasks[t];
        tasks[t] = *task;
        tasks[t].key = arena_printf(arena, "%s", task->key);
        tasks[t].name = arena_printf(arena, "%s", task->name);
        tasks[t].program = te_canonical(arena, task->program, NULL);
        tasks[t].sibling = task->sibling ? &tasks[task->sibling - workload->tasks] : NULL;
        nodes[t] = arena_printf(arena, "%s", workload->nodes ? workload->nodes[t] : "");
    }
    Traffic traffic = workload->traffic;
    if (traffic.count > 0)
        traffic.points = arena_copy(arena, traffic.points, (size_t)traffic.count * sizeof *traffic.points);
    return (Workload){arena_printf(arena, "%s", workload->name),
                      tasks,
                      workload->task_count,
                      workload->weight_bytes,
                      stripped_graph_of(arena, &workload->graph),
                      traffic,
                      nodes};
}

/* Whole-model selection needs a record of every task, and sizes at which each call can run. */
static bool can_time_whole(const Model *model, Traffic traffic) {
    const CallGraph *graph = &model->graph;
    for (int t = 0; graph->open.typical_count > 0 && t < model->task_count; t++)
        if (traffic_of_task(traffic, t).count == 0)
            return false;
    for (int c = 0; graph->open.typical_count > 0 && c < MIN(graph->call_count, MAX_TIMED_CALLS); c++) {
        SizeValues sizes = call_sizes_at(graph, &graph->calls[c], stripped_graph_values(graph));
        if (size_values_check(model->tasks[graph->calls[c].task].program, &sizes, &(Error){0}) != TN_OK)
            return false;
    }
    return true;
}

Workload workload_of(Arena *arena, const char *name, const Model *model) {
    g_autoptr(Arena) scratch = arena_new();
    Traffic traffic = traffic_of(scratch, model);
    size_t nodes_bytes = CLAMP(ALL_NODES_BYTES / MAX(model->task_count, 1), MIN_NODES_BYTES, MAX_NODES_BYTES);
    Workload workload = {name,
                         model->tasks,
                         model->task_count,
                         0,
                         can_time_whole(model, traffic) ? model->graph : (CallGraph){0},
                         traffic,
                         task_nodes_of(scratch, model, nodes_bytes)};
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++)
        if (buffer->kind == BUFFER_CONSTANT)
            workload.weight_bytes += buffer_bytes(buffer);
    return workload_copy(arena, &workload);
}

/* It rounds `calls` as a job's identity in the database does. */
static const char *describe_point(Arena *arena, const Workload *workload, const TrafficPoint *point) {
    const Task *task = &workload->tasks[point->task];
    return arena_printf(arena, "%s %d %s %.3g", task->key, task->weight,
                        size_values_text(arena, task->program, &point->sizes), point->calls);
}

bool workload_equal(const Workload *one, const Workload *other) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GHashTable) points = g_hash_table_new(g_str_hash, g_str_equal);
    for (int p = 0; p < one->traffic.count; p++)
        g_hash_table_add(points, (char *)describe_point(arena, one, &one->traffic.points[p]));
    for (int p = 0; p < other->traffic.count; p++)
        if (!g_hash_table_contains(points, describe_point(arena, other, &other->traffic.points[p])))
            return false;
    return one->traffic.count == other->traffic.count;
}
