/* A forward FFT of any length, in f64.
 *
 * Stockham's method takes out one factor of the length in each pass, and needs no reordering. A length with
 * a large prime factor becomes a convolution, which FFTs of a power of two compute (Bluestein's method). */
#pragma once

#include "common.h"

#include <math.h>

/* The real and the imaginary part. */
typedef double FftNumber __attribute__((vector_size(16)));

/* A pass costs half its factor for each number, so beyond this the convolution is cheaper. */
enum { FFT_MAX_FACTOR = 61 };

typedef struct {
    int64_t length, padded;    /* `padded` is what the passes run on: the length, or under 4 times that */
    FftNumber *roots;          /* `padded` of them */
    FftNumber *chirp, *filter; /* for a convolution: `length` and `padded` of them */
} FftPlan;

static inline FftNumber fft_conjugate(FftNumber a) {
    return a * (FftNumber){1, -1};
}

static inline FftNumber fft_times_i(FftNumber a) {
    return (FftNumber){a[1], a[0]} * (FftNumber){-1, 1};
}

static inline FftNumber fft_multiply(FftNumber a, FftNumber b) {
    return a * b[0] + (FftNumber){a[1], a[0]} * (FftNumber){-b[1], b[1]};
}

/* exp(-2 pi i index / order), which is exact on the axes. */
static inline FftNumber fft_root(int64_t index, int64_t order) {
    const double turn = 6.283185307179586476925;
    double angle = -turn * (double)index / (double)order;
    FftNumber root = {cos(angle), sin(angle)};
    return 4 * index % order == 0 ? (FftNumber){round(root[0]), round(root[1])} : root;
}

/* The first `count` roots of an order. Most are the product of two others, which is cheaper than a sine. */
static inline void fft_fill_roots(FftNumber roots[], int64_t count, int64_t order) {
    enum { RUN = 32 };
    for (int64_t i = 0; i < count; i++)
        roots[i] =
            i < RUN || i % RUN == 0 ? fft_root(i, order) : fft_multiply(roots[i - i % RUN], roots[i % RUN]);
}

/* The factor that the next pass takes out, or 0 if all are too large. */
static inline int64_t fft_next_factor(int64_t length) {
    if (length % 4 == 0)
        return 4;
    for (int64_t factor = 2; factor <= FFT_MAX_FACTOR; factor++)
        if (length % factor == 0)
            return factor;
    return 0;
}

/* A butterfly reads every `gap`th number of `in`, and writes every `stride`th of `out`. Output k is turned by
 * roots[k * turn]. Each function does `stride` neighbouring ones. */
typedef struct {
    const FftNumber *in, *roots;
    FftNumber *out;
    int64_t gap, stride, turn;
} FftButterflies;

static inline void fft_butterflies_of_2(FftButterflies b) {
    FftNumber root = b.roots[b.turn];
    for (int64_t q = 0; q < b.stride; q++) {
        FftNumber x0 = b.in[q], x1 = b.in[q + b.gap];
        b.out[q] = x0 + x1;
        b.out[q + b.stride] = fft_multiply(x0 - x1, root);
    }
}

static inline void fft_butterflies_of_4(FftButterflies b) {
    FftNumber root1 = b.roots[b.turn], root2 = b.roots[2 * b.turn], root3 = b.roots[3 * b.turn];
    for (int64_t q = 0; q < b.stride; q++) {
        FftNumber x0 = b.in[q], x1 = b.in[q + b.gap], x2 = b.in[q + 2 * b.gap], x3 = b.in[q + 3 * b.gap];
        FftNumber even_sum = x0 + x2, even_gap = x0 - x2, odd_sum = x1 + x3, odd_gap = fft_times_i(x1 - x3);
        b.out[q] = even_sum + odd_sum;
        b.out[q + b.stride] = fft_multiply(even_gap - odd_gap, root1);
        b.out[q + 2 * b.stride] = fft_multiply(even_sum - odd_sum, root2);
        b.out[q + 3 * b.stride] = fft_multiply(even_gap + odd_gap, root3);
    }
}

/* Inputs r and factor - r meet conjugate roots, so their sum and difference need only real multiplications.
 */
static inline void fft_odd_butterflies(FftButterflies b, int64_t factor) {
    for (int64_t q = 0; q < b.stride; q++) {
        FftNumber sums[FFT_MAX_FACTOR / 2 + 1], gaps[FFT_MAX_FACTOR / 2 + 1], first = b.in[q], total = first;
        for (int64_t r = 1; 2 * r < factor; r++) {
            FftNumber low = b.in[q + r * b.gap], high = b.in[q + (factor - r) * b.gap];
            total += sums[r] = low + high;
            gaps[r] = fft_times_i(low - high);
        }
        b.out[q] = total;

        for (int64_t k = 1; 2 * k < factor; k++) {
            FftNumber even = first, odd = {0, 0};
            for (int64_t r = 1, power = k; 2 * r < factor;
                 r++, power += power + k < factor ? k : k - factor) {
                even += sums[r] * b.roots[power * b.gap][0];
                odd += gaps[r] * b.roots[power * b.gap][1];
            }
            b.out[q + k * b.stride] = fft_multiply(even + odd, b.roots[k * b.turn]);
            b.out[q + (factor - k) * b.stride] = fft_multiply(even - odd, b.roots[(factor - k) * b.turn]);
        }
    }
}

/* Transforms `padded` numbers, and returns whichever of the two arrays then holds them. */
static inline FftNumber *fft_passes(const FftPlan *plan, FftNumber *data, FftNumber *spare) {
    for (int64_t stride = 1; stride < plan->padded;) {
        int64_t factor = fft_next_factor(plan->padded / stride), gap = plan->padded / factor;
        for (int64_t start = 0; start < gap; start += stride) {
            FftButterflies butterflies = {data + start, plan->roots, spare + start * factor,
                                          gap,          stride,      start};
            if (factor == 4)
                fft_butterflies_of_4(butterflies);
            else if (factor == 2)
                fft_butterflies_of_2(butterflies);
            else
                fft_odd_butterflies(butterflies, factor);
        }

        FftNumber *done = spare;
        spare = data;
        data = done;
        stride *= factor;
    }
    return data;
}

/* Places the tables in `memory`, which has room for 9 * length numbers. The length is positive. */
static inline FftPlan fft_plan(int64_t length, FftNumber memory[]) {
    int64_t rest = length, padded = length;
    for (int64_t factor; (factor = fft_next_factor(rest));)
        rest /= factor;
    if (rest > 1)
        padded = (int64_t)1 << (64 - __builtin_clzll((uint64_t)(2 * length - 2)));
    return (FftPlan){length, padded, memory, memory + padded, memory + padded + length};
}

/* Here and below, `work` has room for twice `padded` numbers. */
static inline void fft_fill_tables(const FftPlan *plan, FftNumber work[]) {
    int64_t length = plan->length, padded = plan->padded;
    fft_fill_roots(plan->roots, padded, padded);
    if (padded == length)
        return;

    fft_fill_roots(work, 2 * length, 2 * length);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length))
        plan->chirp[i] = work[square];
    memset(work, 0, (size_t)padded * sizeof *work);
    for (int64_t i = 0; i < length; i++)
        work[i] = work[i ? padded - i : 0] = fft_conjugate(plan->chirp[i]) / (double)padded;
    memcpy(plan->filter, fft_passes(plan, work, work + padded), (size_t)padded * sizeof *work);
}

/* Transforms the first `length` numbers of `work`, and returns where in it the result is. */
static inline FftNumber *fft_transform(const FftPlan *plan, FftNumber work[]) {
    int64_t length = plan->length, padded = plan->padded;
    if (padded == length)
        return fft_passes(plan, work, work + padded);

    for (int64_t i = 0; i < padded; i++)
        work[i] = i < length ? fft_multiply(work[i], plan->chirp[i]) : (FftNumber){0, 0};
    FftNumber *result = fft_passes(plan, work, work + padded);
    for (int64_t i = 0; i < padded; i++) /* a transform between conjugations is the inverse */
        work[i] = fft_conjugate(fft_multiply(result[i], plan->filter[i]));
    result = fft_passes(plan, work, work + padded);
    for (int64_t i = 0; i < length; i++)
        result[i] = fft_multiply(fft_conjugate(result[i]), plan->chirp[i]);
    return result;
}
