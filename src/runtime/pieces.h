/* One thread's share of a parallel loop, in pieces. Its owner takes them from the front, and a thread that
 * has finished its own takes them from the back. Each takes half of what is left, so a share is taken in few
 * steps, and the last ones are short.
 *
 * A share orders no memory: the barrier after the loop does that. */
#pragma once

#include "kernel.h"

#include <stdbool.h>

/* The number of the loop, then the first piece that is left and the end of those, in a byte each. */
typedef uint64_t tuned_pieces_left;

static inline tuned_pieces_left tuned_pieces_left_of(uint64_t loop, uint32_t first, uint32_t end) {
    return loop << 16 | first << 8 | end;
}

/* On arm64, the compiler's own version would call into its runtime. */
static inline bool tuned_pieces_replace(tuned_pieces_left *share, tuned_pieces_left seen,
                                        tuned_pieces_left next) {
#if defined(__aarch64__)
    tuned_pieces_left found;
    uint32_t has_failed = 1;
    __asm__ volatile("ldxr %0, %2\n cmp %0, %3\n b.ne 1f\n stxr %w1, %4, %2\n 1:"
                     : "=&r"(found), "+&r"(has_failed), "+Q"(*share)
                     : "r"(seen), "r"(next)
                     : "cc");
    return !has_failed;
#else
    return __atomic_compare_exchange_n(share, &seen, next, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
}

/* By its owner, once the share of the last loop is empty. */
static inline void tuned_pieces_open(tuned_pieces_left *share, uint64_t loop) {
    __atomic_store_n(share, tuned_pieces_left_of(loop, 0, TUNED_PIECES_PER_THREAD), __ATOMIC_RELAXED);
}

/* Returns the pieces as tuned_barrier's `take` does; 0 if none is left, or the owner is in another loop. */
static inline int64_t tuned_pieces_take(tuned_pieces_left *share, int owner, uint64_t loop, bool is_owner) {
    for (;;) {
        tuned_pieces_left seen = __atomic_load_n(share, __ATOMIC_RELAXED);
        uint32_t first = seen >> 8 & UINT8_MAX, end = seen & UINT8_MAX;
        if (seen != tuned_pieces_left_of(loop, first, end) || first == end)
            return 0;

        uint32_t count = (end - first + 1) / 2, start = is_owner ? first : end - count;
        if (tuned_pieces_replace(share, seen,
                                 is_owner ? tuned_pieces_left_of(loop, first + count, end)
                                          : tuned_pieces_left_of(loop, first, start)))
            return tuned_pieces((int64_t)owner * TUNED_PIECES_PER_THREAD + start, count);
    }
}
