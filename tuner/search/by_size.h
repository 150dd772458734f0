/* The few schedules that a kernel of an open task holds, and the sizes at which it runs each. They share one
 * copy of the weights. The choice rests on records where there are any, and on the estimate elsewhere. It
 * depends on nothing but the arguments, and several threads may make one at once. */
#pragma once

#include "schedule/target/target.h"
#include "te/size_values.h"

enum {
    MAX_SCHEDULES_BY_SIZE = 3,
    MAX_WANTED_SIZES = 4,
    MAX_RECORDED_SIZES = 8, /* records at further sizes are ignored */
};

typedef struct {
    SizeValues sizes;
    double weight; /* of a relative loss at these sizes, in any unit */
} WantedSizes;

typedef struct {
    const char *schedule;
    SizeValues sizes;
    /* Comparable among the records at equal sizes. It is 0 for the best record of another setting. */
    double ms;
} RecordAtSizes;

typedef struct {
    const TeProgram *task;
    const Target *target;
    int threads;
    SizeValues least, most; /* that each symbol can be */
    const WantedSizes *wanted;
    const RecordAtSizes *records; /* those at equal sizes together, the fastest first */
    int wanted_count, record_count;
    /* Schedules that failed at some sizes, whose records at others do not count; null-terminated, or null. */
    const char *const *faulty;
    bool must_be_direct;
} BySizeRequest;

typedef struct {
    const char *schedule;
    Size slack; /* in the task's symbols; the schedule runs where this is at least 0 */
} ScheduleForSizes;

typedef struct {
    const char *schedule; /* for the sizes that no alternative takes */
    const char *direct;   /* if that one is guarded: for data that does not suit it; otherwise null */
    ScheduleForSizes alternatives[MAX_SCHEDULES_BY_SIZE - 1]; /* the first that applies is taken */
    int alternative_count;
    const char *for_any_size; /* the one of them that serves the largest sizes */
} BySizeChoice;

/* The texts live in `arena`, or are the records'. */
BySizeChoice choose_by_size(Arena *arena, const BySizeRequest *request);

/* The schedule that runs at these sizes. */
const char *by_size_schedule_at(const BySizeChoice *choice, const TeProgram *task, const SizeValues *sizes);
