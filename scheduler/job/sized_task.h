/* What a job gives trials to: a task at one set of its sizes. A task with fixed sizes is one of these. */
#pragma once

#include "scheduler/job/workload.h"

typedef struct {
    Task task;  /* its program is typically at these sizes, and its FLOPs are counted there */
    int number; /* of the task, in the workload */
    SizeValues sizes;
    const char *sizes_text; /* as records have it */
    double calls, worth;    /* see TrafficPoint */
    int leader;             /* the sized task of the same task that finds the packing of its weights */
    bool awaits_packing;    /* its trials may be in vain until that packing is settled */
} SizedTask;

/* How whole-model selection sees a task. */
typedef struct {
    int sized;    /* the sized task that is nearest to its calls there; -1 if it has none */
    double scale; /* what one of those calls costs, over a call of that */
} TaskInModel;

typedef struct {
    const SizedTask *items; /* those of one task are together */
    int count;
    const TaskInModel *in_model; /* by task of the workload */
} SizedTasks;

/* The result lives in `arena`, and points into the workload. */
SizedTasks sized_tasks_of(Arena *arena, const Workload *workload);

bool sized_tasks_are_open(SizedTasks tasks);

/* Its program with the sizes filled in. The result lives in `arena`. */
const TeProgram *sized_task_program(Arena *arena, const SizedTask *sized);

/* What a relative gain in its time is worth. */
double sized_task_stake(const SizedTask *sized);
