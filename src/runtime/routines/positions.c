/* The positions at which a mask is true, in rising order.
 *
 *     args   mask: bool[n]  ->  positions: i64[n], of which the first `count` are written;  count: i64
 *     sizes  n */
#include "routine.h"

#include <string.h>

int tuned_routine_positions(void *const args[], void *scratch, int thread, int nthreads,
                            tuned_barrier *barrier, const int64_t sizes[]) {
    (void)scratch, (void)nthreads, (void)barrier;
    if (thread > 0)
        return TUNED_KERNEL_OK;

    enum { GROUP = sizeof(uint64_t) };
    const unsigned char *mask = args[0];
    tuned_i64 *positions = args[1];
    int64_t count = 0, length = sizes[0];
    for (int64_t start = 0; start < length; start += GROUP) {
        int64_t end = start + GROUP < length ? start + GROUP : length;
        uint64_t any = 1;
        if (end - start == GROUP)
            memcpy(&any, mask + start, GROUP);
        for (int64_t i = start; any && i < end; i++) {
            positions[count] = i; /* without a branch, which a random mask would mispredict */
            count += mask[i] != 0;
        }
    }
    *(tuned_i64 *)args[2] = count;
    return TUNED_KERNEL_OK;
}
