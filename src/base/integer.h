/* Integer division that rounds the way index arithmetic needs. */
#pragma once

#include <stdint.h>

static inline int64_t floor_div(int64_t a, int64_t b) {
    if (b == 1) /* the usual case, and some processors take 90 cycles to divide */
        return a;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t floor_mod(int64_t a, int64_t b) {
    return a - floor_div(a, b) * b;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return -floor_div(-a, b);
}

/* The greatest one; never negative. */
static inline int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? (a < 0 ? -a : a) : common_divisor(b, a % b);
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

static inline int64_t round_up_to_power_of_two(int64_t a) {
    int64_t power = 1;
    while (power < a)
        power *= 2;
    return power;
}
