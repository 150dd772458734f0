/* Tasks for the scheduler's tests. */
#pragma once

#include "scheduler/job/workload.h"
#include "te/canonical.h"
#include "te/text.h"
#include "tests/support/suite.h"

static inline Task task_of(Arena *arena, const char *name, const char *text, int weight) {
    TeProgram *program = NULL;
    Error err;
    ASSERT_OK(te_parse(arena, text, name, &program, &err));
    return (Task){te_key(arena, program), name, te_canonical(arena, program, NULL), weight,
                  te_flops(program),      NULL};
}

/* Of tasks with fixed sizes, and without a call graph. */
static inline Workload workload_with(Arena *arena, const char *name, const Task tasks[], int count,
                                     size_t weight_bytes) {
    TrafficPoint *points = ARENA_NEW(arena, TrafficPoint, count);
    for (int t = 0; t < count; t++)
        points[t] = (TrafficPoint){.task = t, .calls = tasks[t].weight, .worth = tasks[t].weight};
    return (Workload){name, tasks, count, weight_bytes, .traffic = {points, count}};
}

static inline Task matmul_task(Arena *arena, const char *name, int size, int weight) {
    g_autofree char *text = g_strdup_printf("input a: f32[%1$d, %1$d]\nconst b: f32[%1$d, %1$d]\n"
                                            "output c[i:%1$d, j:%1$d] = sum(k:%1$d) a[i, k] * b[k, j]",
                                            size);
    return task_of(arena, name, text, weight);
}
