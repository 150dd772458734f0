/* One copy of the weights for all variants. Siblings have their own records, which may pack the same weights
 * in different ways. The one that does the most work then keeps its schedule, and the others adopt its
 * layout. */
#pragma once

#include "apply/apply.h"
#include "db/history.h"

/* The task whose layout this one adopts; -1 if it keeps its own. */
int siblings_leader(const Model *model, int task);

typedef struct {
    int task;
    const char *schedule;
} ScheduledTask;

/* What replaces `own`'s schedule: a record among `fastest` that has the leader's layout and is nearly as fast
 * as the best, or else a new schedule, whose latency is 0. The schedule is null if `own` has that layout
 * already, or cannot have it at a bearable cost. */
Record siblings_follow(Arena *arena, const ApplyRequest *request, ScheduledTask own, ScheduledTask leader,
                       const Record fastest[], int fastest_count);
