/* The values that a sum of floats may have, in any order of its terms that the accuracy contract allows. */
#pragma once

#include "te/interval.h"

/* Starts as zero. */
typedef struct {
    long double low, high;          /* of the finite ends of the terms */
    long double negative, positive; /* the most that those of each sign add up to */
    double terms, inverse_grid;     /* 1 over the power of two of which all terms are multiples */
    double largest_data, weight_squares;
    bool is_inexact; /* some term is not one value */
    bool may_be_nan, is_nan;
    bool may_be_infinite[2], is_infinite[2]; /* negative, then positive */
} IntervalSum;

typedef struct {
    DType type;
    double longest_run; /* see te_longest_run */
    double term_error;  /* relative: what the rounding of its factors may add to each term */
    bool has_trained_weights;
    bool may_mix_terms;   /* as the guarded methods do */
    bool may_add_weights; /* those that meet the same value, before they are multiplied by it */
    bool may_skip_zero_weights;
    bool is_exact; /* whatever its terms */
} SumRules;

void interval_sum_add(IntervalSum *sum, Interval term);
/* A product that need not be rounded by itself. */
void interval_sum_add_product(IntervalSum *sum, const SumRules *rules, Interval data, Interval weight);
Interval interval_sum_total(const IntervalSum *sum, const SumRules *rules);
