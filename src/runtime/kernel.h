/* The calling convention of generated code. */
#pragma once

#include <stdint.h>

/* The first member of the thread pool's barrier. A kernel calls `wait` only when nthreads > 1. */
typedef struct tuned_barrier tuned_barrier;
struct tuned_barrier {
    void (*wait)(tuned_barrier *barrier);
};

enum { TUNED_KERNEL_OK = 0, TUNED_KERNEL_INDEX_OUT_OF_RANGE = 1 };

/* Of scratch and prepared memory. Other arguments may have any alignment, and are fastest with this one. */
enum { TUNED_ALIGNMENT_BYTES = 64 };

/* Entered by every thread, and right for any thread count. `args` holds the task's arguments in its program's
 * order, then the prepared memory. An output shares no element with another argument, except that it may have
 * the address of an input for which the kernel's KernelInfo allows that. A kernel waits at the barrier
 * between its own stages, but neither on entry nor before it returns. The call fails if any thread returns
 * non-zero.
 *
 * `sizes` has the value of each symbol of the task, in the order of te_symbols; it may be null for a task
 * without any. No value is negative, and no argument has over 2^34 elements, counting an empty dimension
 * as 1. An empty argument is never touched. With sizes that break one of the task's conditions, every thread
 * returns TUNED_KERNEL_INDEX_OUT_OF_RANGE at once. */
typedef int tuned_kernel(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
                         const int64_t sizes[]);
