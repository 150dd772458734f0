/* Random numbers are a function of a key and of an element's position, so they are the same on any number of
 * threads. Each time that a random operator runs, it draws a new key. */
#pragma once

#include <stdint.h>

/* The constants of SplitMix64 (Steele, Lea and Flood, 2014), in Stafford's variant 13. */
#define TUNED_RANDOM_STRIDE UINT64_C(0x9e3779b97f4a7c15)
#define TUNED_RANDOM_FIRST_FACTOR UINT64_C(0xbf58476d1ce4e5b9)
#define TUNED_RANDOM_SECOND_FACTOR UINT64_C(0x94d049bb133111eb)
enum { TUNED_RANDOM_FIRST_SHIFT = 30, TUNED_RANDOM_SECOND_SHIFT = 27, TUNED_RANDOM_LAST_SHIFT = 31 };

static inline uint64_t tuned_random_mix(uint64_t bits) {
    bits = (bits ^ bits >> TUNED_RANDOM_FIRST_SHIFT) * TUNED_RANDOM_FIRST_FACTOR;
    bits = (bits ^ bits >> TUNED_RANDOM_SECOND_SHIFT) * TUNED_RANDOM_SECOND_FACTOR;
    return bits ^ bits >> TUNED_RANDOM_LAST_SHIFT;
}

/* `draw` counts the keys since the seed was set. */
static inline uint64_t tuned_random_key(uint64_t seed, uint64_t draw) {
    return tuned_random_mix(tuned_random_mix(seed + TUNED_RANDOM_STRIDE) + draw * TUNED_RANDOM_STRIDE);
}
