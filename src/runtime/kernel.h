/* The calling convention of generated code. */
#pragma once

#include <stdint.h>

/* What a thread shares with the others. A kernel uses it only when nthreads > 1. */
typedef struct tuned_barrier tuned_barrier;
struct tuned_barrier {
    void (*wait)(tuned_barrier *barrier);
    /* Hands out a parallel loop's pieces, as tuned_pieces: first the thread's own, and then any that others
     * have not begun. Every thread must call it until it returns 0, which ends the loop. */
    int64_t (*take)(tuned_barrier *barrier);
    /* For the session alone: from now on the two above concern only these threads, of which the caller is
     * one. All threads call it equally often. They form teams just after a barrier of all, and come back to
     * one. */
    void (*join_team)(tuned_barrier *barrier, int first, int count);
};

/* For predictions. A barrier has a round for each doubling of the threads, in which a cache line moves. */
static inline double tuned_barrier_ms(int threads) {
    return threads > 1 ? 0.25e-3 * (32 - __builtin_clz((unsigned)threads - 1)) : 0;
}

/* Thread T owns the pieces from T times that number on. */
enum { TUNED_PIECES_PER_THREAD = 16, TUNED_PIECE_BITS = 32 };

/* A run of pieces: its start in the upper half, and its end in the lower. */
static inline int64_t tuned_pieces(int64_t first, int64_t count) {
    return first << TUNED_PIECE_BITS | (first + count);
}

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
