/* Tells trained weights from designed ones: counts, masks, edge and smoothing filters. With designed weights,
 * a direct convolution gives results that are exact or have a known sign. Rewrites such as Winograd and scale
 * folding would lose that, so they apply only to trained weights. */
#pragma once

#include "te/program.h"

/* The constant factor of a sum of products. The weights that one result sums are a filter. */
typedef struct {
    DType type; /* a float */
    Shape shape;
    const void *values;
    uint32_t summed_dimensions; /* as bits */
    uint32_t tap_dimensions;    /* those of them that slide over the data */
} Weights;

/* Transforms of weights whose largest is between this and its inverse stay normal numbers, and so do their
 * products with the data. */
#define GUARDED_WEIGHT_RANGE 0x1p30

typedef struct {
    double largest;     /* magnitude; infinite if a weight is not finite */
    bool are_exact;     /* some filter's weights have few significant bits, or are all alike */
    bool have_one_sign; /* in some filter */
    bool are_patterned; /* some filter has one sign, sums to zero, or ignores a tap */
} WeightTraits;

/* `load` reads the weights in a stage of `rank` dimensions. */
uint32_t weights_summed_dimensions(const TeExpr *load, int rank);

WeightTraits weights_classify(const Weights *weights);
bool weights_suit_winograd(WeightTraits traits);
/* weights_balance.c. For f32 weights whose filters lie along one dimension. */
bool weights_suit_balancing(const Weights *weights);

/* The largest power of two of which a finite value is a multiple; infinite for 0. */
double value_grid(double value);
