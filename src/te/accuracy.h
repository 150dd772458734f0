/* The terms of the accuracy contract (docs/accuracy.md) that both the compiler and its checks go by. */
#pragma once

#include "te/program.h"

/* Winograd's method is used only where no window of a tile is over 2^N times as large as another. */
enum { WINOGRAD_SPREAD_BITS = 4 };

/* Whether the stage's own expression is a sum of products, perhaps under selects. Only those products may
 * fuse with their sum. */
bool te_sums_products(const TeTensor *stage);

/* Long float sums are computed in blocks. So under any schedule, a sum is as accurate as one of this many
 * terms added one by one. */
double te_longest_run(const TeTensor *stage);
