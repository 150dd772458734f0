#include "apply/siblings.h"

#include "apply/cached.h"
#include "tuner/search/default.h"

/* For less than this, over all of a task's calls, a schedule is not given up. */
enum { MIN_SAVED_BYTES = 64 << 10 };

/* A slower record is likely to lose to a schedule that is fitted to the layout. */
static const double MAX_RECORD_SLOWDOWN = 1.25;

static const Task *first_sibling(const Task *task) {
    return task->sibling ? task->sibling : task;
}

static double constant_bytes(const Task *task) {
    double bytes = 0;
    for (const TeTensor *t = task->program->tensors; t < task->program->tensors + task->program->count; t++)
        bytes += t->kind == TE_CONST ? (double)te_fixed_bytes(t) : 0;
    return bytes * task->weight;
}

/* A product of one row waits for memory in any layout, and one of many rows needs the layout of its tiles. */
int siblings_leader(const Model *model, int task) {
    const Task *own = &model->tasks[task], *leader = first_sibling(own);
    for (const Task *other = leader; other < model->tasks + model->task_count; other++)
        if (first_sibling(other) == first_sibling(own) && other->flops > leader->flops)
            leader = other;
    return leader == own || constant_bytes(own) < MIN_SAVED_BYTES ? -1 : (int)(leader - model->tasks);
}

Record siblings_follow(Arena *arena, const ApplyRequest *request, ScheduledTask own, ScheduledTask leader,
                       const Record fastest[], int fastest_count) {
    const TeProgram *task = request->model->tasks[own.task].program,
                    *sibling = request->model->tasks[leader.task].program;
    if (sibling_shares_weights(task, own.schedule, sibling, leader.schedule))
        return (Record){0};

    for (int r = 0;
         r < fastest_count && fastest[r].comparable_ms <= MAX_RECORD_SLOWDOWN * fastest->comparable_ms; r++)
        if (sibling_shares_weights(task, fastest[r].schedule, sibling, leader.schedule))
            return fastest[r];
    return (Record){.schedule = cached_sibling_adapted_schedule(arena, request, task, own.schedule, sibling,
                                                                leader.schedule)};
}
