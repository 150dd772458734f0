/* Private to scheduler/service: the threads that search and build. There are two of each, so that one job's
 * slow batch does not hold up the others. A job uses at most one of each at a time. */
#pragma once

#include "scheduler/service/state.h"

WorkerThreads *worker_threads_new(Service *service);

/* Interrupts the builds, and lets the loop end once the threads have. */
void worker_threads_close(WorkerThreads *threads);
void worker_threads_free(WorkerThreads *threads);

/* Gives the idle threads what the fleet needs next: calibration kernels, then the least served jobs' work. */
void worker_threads_fill(WorkerThreads *threads);
bool worker_threads_are_busy(const WorkerThreads *threads);

/* Interrupts the build of a job that has ended. Returns whether a thread still uses the job. */
bool worker_threads_cancel(WorkerThreads *threads, const ActiveJob *active);

/* Stops the compiler processes of idle threads, to give back their memory. */
void worker_threads_trim(WorkerThreads *threads);
