/* The terms of the accuracy contract (docs/accuracy.md) that both the compiler and its checks go by. */
#pragma once

#include "te/program.h"

/* Winograd's method is used only where no window of a tile is over 2^N times as large as another. */
enum { WINOGRAD_SPREAD_BITS = 4 };

/* A guarded method takes data whose largest magnitudes are 0, or between these powers of two. With the
 * weights' own limits, nothing that it computes then overflows, or loses bits by underflow. */
enum { LEAST_DATA_EXPONENT = -80, GREATEST_DATA_EXPONENT = 60 };
/* A product may be balanced, and then computed by a fast method, if it has this many terms and columns. */
enum { MIN_BALANCED_SIDE = 64 };
/* Balancing scales a term by this power of two at least. */
enum { LEAST_TERM_EXPONENT = -40 };

/* The bits of an f32 power of two. */
static inline int32_t te_bits_of_power(int exponent) {
    enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
    return (EXPONENT_BIAS + exponent) << MANTISSA_BITS;
}

/* Whether the stage's own expression is a sum of products, perhaps under selects. Only those products may
 * fuse with their sum. */
bool te_sums_products(const TeTensor *stage);

/* Long float sums are computed in blocks. So under any schedule, a sum is as accurate as one of this many
 * terms added one by one. */
double te_longest_run(const TeTensor *stage);
