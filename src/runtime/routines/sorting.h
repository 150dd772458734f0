/* Stable selection and sorting by unsigned keys. Both go by digits, so they take linear time on any data. */
#pragma once

#include "common.h"

typedef struct {
    uint64_t key;
    int64_t index;
} tuned_entry;

_Static_assert(2 * sizeof(tuned_entry) == TUNED_SORT_BYTES, "an entry and its spare");

enum { TUNED_DIGIT_BITS = 8, TUNED_DIGITS = 1 << TUNED_DIGIT_BITS, TUNED_MAX_INSERTION_SORT = 40 };

/* Of an array of u32 or u64. */
static inline uint64_t tuned_key_at(const void *keys, int64_t key_bytes, int64_t index) {
    return key_bytes == sizeof(uint32_t) ? ((const tuned_u32 *)keys)[index]
                                         : ((const tuned_u64 *)keys)[index];
}

/* The bits in which any two keys differ. */
static inline uint64_t tuned_varying_bits(const tuned_entry entries[], int64_t count) {
    uint64_t bits = 0;
    for (int64_t i = 1; i < count; i++)
        bits |= entries[i].key ^ entries[0].key;
    return bits;
}

static inline void tuned_count_digits(const tuned_entry entries[], int64_t count, int shift,
                                      int64_t counts[]) {
    memset(counts, 0, TUNED_DIGITS * sizeof *counts);
    for (int64_t i = 0; i < count; i++)
        counts[(entries[i].key >> shift) % TUNED_DIGITS]++;
}

static inline void tuned_insertion_sort(tuned_entry entries[], int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        tuned_entry entry = entries[i];
        int64_t place = i;
        for (; place > 0 && entries[place - 1].key > entry.key; place--)
            entries[place] = entries[place - 1];
        entries[place] = entry;
    }
}

/* Sorts by rising key. Here and below, `spare` has room for `count` entries. */
static inline void tuned_sort(tuned_entry entries[], int64_t count, tuned_entry spare[]) {
    if (count <= TUNED_MAX_INSERTION_SORT) {
        tuned_insertion_sort(entries, count);
        return;
    }

    tuned_entry *from = entries, *to = spare;
    for (uint64_t bits = tuned_varying_bits(entries, count); bits;) {
        int shift = __builtin_ctzll(bits);
        int64_t places[TUNED_DIGITS];
        tuned_count_digits(from, count, shift, places);
        for (int64_t digit = 0, total = 0; digit < TUNED_DIGITS; digit++) {
            total += places[digit];
            places[digit] = total - places[digit];
        }
        for (int64_t i = 0; i < count; i++)
            to[places[(from[i].key >> shift) % TUNED_DIGITS]++] = from[i];

        tuned_entry *sorted = to;
        to = from;
        from = sorted;
        bits &= ~((uint64_t)(TUNED_DIGITS - 1) << shift);
    }
    if (from != entries)
        memcpy(entries, from, (size_t)count * sizeof *entries);
}

/* Moves the `wanted` entries that a sort would put first to the front, in their present order, and returns
 * their greatest key. `wanted` is from 1 to `count`. */
static inline uint64_t tuned_select(tuned_entry entries[], int64_t count, int64_t wanted,
                                    tuned_entry spare[]) {
    const tuned_entry *undecided =
        entries; /* those that share their leading digits with the last one wanted */
    int64_t left = count;
    for (uint64_t bits; (bits = tuned_varying_bits(undecided, left)); undecided = spare) {
        int shift = bits < TUNED_DIGITS ? 0 : 64 - TUNED_DIGIT_BITS - __builtin_clzll(bits);
        int64_t counts[TUNED_DIGITS], kept = 0;
        uint64_t digit = 0;
        tuned_count_digits(undecided, left, shift, counts);
        while (counts[digit] < wanted)
            wanted -= counts[digit++];
        for (int64_t i = 0; i < left; i++) {
            tuned_entry entry = spare[kept] = undecided[i];
            kept += (entry.key >> shift) % TUNED_DIGITS == digit;
        }
        left = kept;
    }

    uint64_t last = undecided[0].key;
    for (int64_t i = 0, kept = 0; i < count; i++) {
        tuned_entry entry = entries[kept] = entries[i];
        kept += entry.key == last ? wanted-- > 0 : entry.key < last;
    }
    return last;
}
