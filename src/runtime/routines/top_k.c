/* The positions of the k least keys in each row, by rising key and then position.
 *
 *     args     keys: u32 or u64 [rows, length]  ->  positions: i64[rows, k]
 *     sizes    rows, length, k, the bytes of a key, room
 *     scratch  for each thread, room * TUNED_SORT_BYTES
 *
 * Candidates gather until there are `room`, which is above k, and are then cut down to the best k. After
 * that, most keys cost one comparison. */
#include "sorting.h"

/* Leaves the best k at the front of `entries`, unsorted. */
static inline __attribute__((always_inline)) void top_k_gather(const void *keys, int64_t key_bytes,
                                                               int64_t length, int64_t k,
                                                               tuned_entry entries[], int64_t room) {
    int64_t count = tuned_least(length, room);
    for (int64_t i = 0; i < count; i++)
        entries[i] = (tuned_entry){tuned_key_at(keys, key_bytes, i), i};

    for (int64_t i = count; count > k;) {
        uint64_t worst = tuned_select(entries, count, k, entries + room);
        for (count = k; i < length && count < room; i++)
            if (tuned_key_at(keys, key_bytes, i) < worst)
                entries[count++] = (tuned_entry){tuned_key_at(keys, key_bytes, i), i};
    }
}

int tuned_routine_top_k(void *const args[], void *scratch, int thread, int nthreads, tuned_barrier *barrier,
                        const int64_t sizes[]) {
    (void)barrier;
    int64_t rows = sizes[0], length = sizes[1], k = sizes[2], key_bytes = sizes[3], room = sizes[4];
    if (k > length)
        return TUNED_KERNEL_INDEX_OUT_OF_RANGE;

    tuned_share share = tuned_share_of(rows, thread, tuned_workers((double)(rows * length), nthreads));
    for (int64_t row = share.begin; k > 0 && row < share.end; row++) {
        tuned_entry *entries = (tuned_entry *)scratch + 2 * room * thread;
        const char *keys = (const char *)args[0] + row * length * key_bytes;
        if (key_bytes == sizeof(uint32_t))
            top_k_gather(keys, sizeof(uint32_t), length, k, entries, room);
        else
            top_k_gather(keys, sizeof(uint64_t), length, k, entries, room);

        tuned_sort(entries, k, entries + room);
        for (int64_t i = 0; i < k; i++)
            ((tuned_i64 *)args[1])[row * k + i] = entries[i].index;
    }
    return TUNED_KERNEL_OK;
}
