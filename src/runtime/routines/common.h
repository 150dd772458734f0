/* What several routines share: elements, loops that vectorise, and the division of work. */
#pragma once

#include "routine.h"

#include <string.h>

typedef double __attribute__((aligned(1), may_alias)) tuned_f64;
typedef uint32_t __attribute__((aligned(1), may_alias)) tuned_u32;
typedef uint64_t __attribute__((aligned(1), may_alias)) tuned_u64;

/* Runs a statement for each `i` below `count`. At -O2, GCC vectorises only loops of a fixed length, and only
 * through pointers that are `restrict`. */
#define TUNED_VECTOR_LOOP(count, statement)                                                                  \
    do {                                                                                                     \
        int64_t done = 0;                                                                                    \
        for (; done + 4 <= (count); done += 4)                                                               \
            for (int lane = 0; lane < 4; lane++) {                                                           \
                int64_t i = done + lane;                                                                     \
                statement;                                                                                   \
            }                                                                                                \
        for (int64_t i = done; i < (count); i++) {                                                           \
            statement;                                                                                       \
        }                                                                                                    \
    } while (0)

/* As in the tensor language, these give NaN if either operand is NaN. */
#define TUNED_GREATER_OF(a, b) ((((b) > (a)) | ((b) != (b))) ? (b) : (a))
#define TUNED_LESSER_OF(a, b) ((((b) < (a)) | ((b) != (b))) ? (b) : (a))

static inline int64_t tuned_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* How many threads should share a job that touches so many elements. */
static inline int tuned_workers(double elements, int nthreads) {
    enum { MIN_SHARED_ELEMENTS = 1 << 13 }; /* fewer take about as long as moving them to another core */
    return elements < MIN_SHARED_ELEMENTS ? 1 : nthreads;
}

typedef struct {
    int64_t begin, end;
} tuned_share;

/* A thread's part of `count` items. It is empty for a thread that is not among the workers. */
static inline tuned_share tuned_share_of(int64_t count, int thread, int workers) {
    if (thread >= workers)
        return (tuned_share){0, 0};
    return (tuned_share){count * thread / workers, count * (thread + 1) / workers};
}
