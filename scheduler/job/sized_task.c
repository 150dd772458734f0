#include "scheduler/job/sized_task.h"

/* The leader gets trials before the others do, so it must matter at least this much, beside the one that
 * matters most. */
static const double MIN_LEADING_STAKE = 0.25;

double sized_task_stake(const SizedTask *sized) {
    return sized->worth * te_rough_cost(sized->task.program);
}

const TeProgram *sized_task_program(Arena *arena, const SizedTask *sized) {
    return sized->sizes.count ? te_program_at(arena, sized->task.program, sized->sizes.items)
                              : sized->task.program;
}

bool sized_tasks_are_open(SizedTasks tasks) {
    for (int t = 0; t < tasks.count; t++)
        if (tasks.items[t].sizes.count > 0)
            return true;
    return false;
}

static SizedTask sized_task_new(Arena *arena, const Workload *workload, const TrafficPoint *point) {
    SizedTask sized = {.task = workload->tasks[point->task],
                       .number = point->task,
                       .sizes = point->sizes,
                       .calls = point->calls,
                       .worth = point->worth};
    sized.sizes_text = size_values_text(arena, sized.task.program, &point->sizes);
    if (point->sizes.count > 0) {
        sized.task.program = te_program_typically_at(arena, sized.task.program, point->sizes.items);
        sized.task.flops = te_flops(sized.task.program);
    }
    return sized;
}

/* The one that matters most among those that are not tiny, or else among all. */
static int find_leader(const SizedTask items[], int first, int end) {
    int weightiest = first, large = -1;
    for (int t = first; t < end && end - first > 1; t++) {
        if (sized_task_stake(&items[t]) > sized_task_stake(&items[weightiest]))
            weightiest = t;
        if (!te_is_typically_tiny(items[t].task.program) &&
            (large < 0 || sized_task_stake(&items[t]) > sized_task_stake(&items[large])))
            large = t;
    }
    return large >= 0 &&
                   sized_task_stake(&items[large]) >= MIN_LEADING_STAKE * sized_task_stake(&items[weightiest])
               ? large
               : weightiest;
}

static TaskInModel find_in_model(const CallGraph *graph, const SizedTask items[], int first, int end) {
    TaskInModel found = {first, 1};
    g_autoptr(Arena) arena = arena_new();
    double cost = 0;
    int calls = 0;
    for (int c = 0; items[first].sizes.count > 0 && c < graph->call_count; c++) {
        if (graph->calls[c].task != items[first].number)
            continue;
        SizeValues sizes = call_sizes_at(graph, &graph->calls[c], NULL);
        for (int t = first; calls == 0 && t < end; t++)
            if (size_values_distance(&items[t].sizes, &sizes) <
                size_values_distance(&items[found.sized].sizes, &sizes))
                found.sized = t;
        cost += te_rough_cost(te_program_typically_at(arena, items[first].task.program, sizes.items));
        calls++;
    }

    if (calls > 0)
        found.scale = cost / calls / te_rough_cost(items[found.sized].task.program);
    return found;
}

SizedTasks sized_tasks_of(Arena *arena, const Workload *workload) {
    int count = workload->traffic.count;
    SizedTask *items = ARENA_NEW(arena, SizedTask, count);
    TaskInModel *in_model = ARENA_NEW(arena, TaskInModel, workload->task_count);
    for (int t = 0; t < count; t++)
        items[t] = sized_task_new(arena, workload, &workload->traffic.points[t]);
    for (int t = 0; t < workload->task_count; t++)
        in_model[t].sized = -1;

    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].number == items[first].number)
            end++;
        int leader = find_leader(items, first, end);
        const TeProgram *leading = items[leader].task.program;
        for (int t = first; t < end; t++) {
            items[t].leader = leader;
            items[t].awaits_packing =
                t != leader && te_has_weights(leading) && !te_is_typically_tiny(leading);
        }
        in_model[items[first].number] = find_in_model(&workload->graph, items, first, end);
    }
    return (SizedTasks){items, count, in_model};
}
