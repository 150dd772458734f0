#include "provider/parking.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    void (*work)(void *);
    void *argument;
    atomic_bool has_begun;
    GMutex lock;
    GCond changed;
    bool has_ended;
} Parking;

/* The first task to start does the work, so none waits for a task that has no thread. */
static void work_or_sleep(void *context, size_t task) {
    (void)task;
    Parking *parking = context;
    bool is_first = !atomic_exchange(&parking->has_begun, true);
    if (is_first)
        parking->work(parking->argument);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&parking->lock);
    if (is_first) {
        parking->has_ended = true;
        g_cond_broadcast(&parking->changed);
    }
    while (!parking->has_ended)
        g_cond_wait(&parking->changed, &parking->lock);
}

tn_status parking_run(const OrtKernelContext *context, int threads, void (*work)(void *), void *argument,
                      Error *err) {
    Parking parking = {.work = work, .argument = argument};
    g_mutex_init(&parking.lock);
    g_cond_init(&parking.changed);
    tn_status status =
        host_check(ort->KernelContext_ParallelFor(context, work_or_sleep, (size_t)threads, 0, &parking), err);
    g_mutex_clear(&parking.lock);
    g_cond_clear(&parking.changed);
    return status;
}
