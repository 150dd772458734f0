/* The distinct rows of a matrix of keys.
 *
 *     args     keys: u32 or u64 [length, width]  ->  firsts, inverse, counts: i64[length];  count: i64
 *     sizes    length, width, the bytes of a key, is_sorted
 *     scratch  shared, length * TUNED_SORT_BYTES
 *
 * Distinct rows are numbered in rising order if `is_sorted`, and otherwise as they first appear. `inverse`
 * has each row's number. For each of the `count` numbers, `firsts` has its first row, and `counts` how many
 * rows have it. */
#include "sorting.h"

int tuned_routine_unique(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
                         const int64_t sizes[]) {
    (void)nthreads, (void)barrier;
    if (thread > 0)
        return TUNED_KERNEL_OK;

    int64_t length = sizes[0], width = sizes[1], key_bytes = sizes[2], is_sorted = sizes[3];
    const char *keys = args[0];
    tuned_entry *order = scratch;
    for (int64_t i = 0; i < length; i++)
        order[i] = (tuned_entry){0, i};
    for (int64_t column = width - 1; length > 0 && column >= 0; column--) {
        for (int64_t i = 0; i < length; i++)
            order[i].key = tuned_key_at(keys, key_bytes, order[i].index * width + column);
        tuned_sort(order, length, order + length);
    }

    /* Until a row has its number, `inverse` has the first row that equals it. */
    tuned_i64 *firsts = args[1], *inverse = args[2], *counts = args[3];
    int64_t row_bytes = width * key_bytes, count = 0;
    for (int64_t i = 0, first = 0; i < length; i++) {
        int64_t row = order[i].index;
        if (i == 0 || order[i].key != order[i - 1].key ||
            (width > 1 && memcmp(keys + row * row_bytes, keys + first * row_bytes, (size_t)row_bytes) != 0))
            first = row;
        inverse[row] = first;
    }

    for (int64_t i = 0; i < length; i++) {
        int64_t row = is_sorted ? order[i].index : i, first = inverse[row];
        if (first == row) {
            firsts[count] = row;
            counts[count] = 0;
        }
        inverse[row] = first == row ? count++ : inverse[first];
        counts[inverse[row]]++;
    }
    *(tuned_i64 *)args[4] = count;
    return TUNED_KERNEL_OK;
}
