#include "te/weights.h"

#include <math.h>
#include <string.h>

/* Weights count as designed if the largest is at most this many times the greatest power of two that divides
 * them all, within one filter or over all filters. Weights that were trained in bf16 have only 8 significant
 * bits each, but their exponents differ, so together they span more. */
static const double FEW_STEPS_IN_FILTER = 0x1p7, FEW_STEPS_IN_ALL = 0x1p12;
/* A filter sums to zero if its sum is below this share of its Euclidean norm, which allows for rounding. */
static const double ZERO_SUM_SHARE = 0x1p-19;
/* Training lets unused filters decay. Below DEAD_SHARE of the largest weight, their signs may form any
 * pattern. Below UNDERFLOWING_SIZE, they have few bits only because they underflow. */
static const double DEAD_SHARE = 0x1p-16, UNDERFLOWING_SIZE = 0x1p-100;

typedef struct {
    double largest, smallest, grid; /* of the magnitudes that are not zero */
    double sum, squares;
    int64_t count;
    bool has_positive, has_negative;
} Summary;

uint32_t weights_summed_dimensions(const TeExpr *load, int rank) {
    uint32_t dimensions = 0;
    for (int d = 0; d < load->count; d++)
        dimensions |= (uint32_t)(load->args[d]->axes >> rank != 0) << d;
    return dimensions;
}

double value_grid(double value) {
    enum { FRACTION_BITS = 52 };
    double size = fabs(value), rest;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    if ((bits & ((UINT64_C(1) << FRACTION_BITS) - 1)) == 0)
        return size > 0 ? size : INFINITY;
    bits &= bits - 1;
    memcpy(&rest, &bits, sizeof rest);
    return size - rest;
}

static void add_weight(Summary *summary, double weight) {
    double size = fabs(weight), grid = value_grid(weight);
    summary->largest = MAX(summary->largest, size);
    summary->smallest = MIN(summary->smallest, size);
    summary->grid = MIN(summary->grid, grid);
    summary->count++;
    summary->sum += weight;
    summary->squares += weight * weight;
    summary->has_positive |= weight > 0;
    summary->has_negative |= weight < 0;
}

/* The row-major strides that number the points of some dimensions; 0 for the others. Returns their count. */
static int64_t number_points(const Shape *shape, uint32_t dimensions, int64_t strides[SHAPE_MAX_RANK]) {
    int64_t count = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        strides[d] = dimensions >> d & 1 ? count : 0;
        count *= dimensions >> d & 1 ? shape->dims[d] : 1;
    }
    return count;
}

typedef struct {
    const Weights *weights;
    int64_t filter_strides[SHAPE_MAX_RANK], tap_strides[SHAPE_MAX_RANK], taps;
    Summary *filters;
    bool *is_tap_used; /* by filter and tap */
    int64_t position;
    bool are_finite;
} WeightScan;

static void visit(WeightScan *scan, int dimension, int64_t filter, int64_t tap) {
    const Weights *weights = scan->weights;
    bool is_last = dimension >= weights->shape.rank - 1;
    for (int64_t i = 0, count = weights->shape.rank ? weights->shape.dims[dimension] : 1; i < count; i++) {
        int64_t own_filter = filter + i * scan->filter_strides[dimension],
                own_tap = tap + i * scan->tap_strides[dimension];
        if (!is_last) {
            visit(scan, dimension + 1, own_filter, own_tap);
            continue;
        }
        double weight = dtype_load(weights->type, weights->values, scan->position++).real;
        scan->are_finite &= isfinite(weight) != 0;
        if (weight != 0) {
            add_weight(&scan->filters[own_filter], weight);
            scan->is_tap_used[own_filter * scan->taps + own_tap] = true;
        }
    }
}

WeightTraits weights_classify(const Weights *weights) {
    WeightScan scan = {.weights = weights, .are_finite = true};
    int64_t count = number_points(&weights->shape, ~weights->summed_dimensions, scan.filter_strides);
    scan.taps = number_points(&weights->shape, weights->tap_dimensions, scan.tap_strides);
    g_autofree Summary *filters = scan.filters = g_new0(Summary, count);
    g_autofree bool *is_tap_used = scan.is_tap_used = g_new0(bool, (count * scan.taps));
    for (int64_t f = 0; f < count; f++)
        filters[f] = (Summary){.smallest = INFINITY, .grid = INFINITY};
    visit(&scan, 0, 0, 0);

    WeightTraits traits = {.largest = scan.are_finite ? 0 : INFINITY};
    for (int64_t f = 0; f < count; f++)
        traits.largest = fmax(traits.largest, filters[f].largest);

    double grid = INFINITY;
    for (int64_t f = 0; f < count; f++) {
        const Summary *filter = &filters[f];
        if (filter->largest < UNDERFLOWING_SIZE)
            continue;
        grid = fmin(grid, filter->grid);
        traits.are_exact |= filter->grid >= 1 || filter->largest <= FEW_STEPS_IN_FILTER * filter->grid ||
                            (filter->count > 1 && filter->largest == filter->smallest);
        if (filter->largest <= DEAD_SHARE * traits.largest)
            continue;
        traits.have_one_sign |= !filter->has_positive || !filter->has_negative;
        traits.are_patterned |= traits.have_one_sign ||
                                fabs(filter->sum) <= ZERO_SUM_SHARE * sqrt(filter->squares) ||
                                memchr(&is_tap_used[f * scan.taps], false, (size_t)scan.taps);
    }
    traits.are_exact |= traits.largest <= FEW_STEPS_IN_ALL * grid;
    return traits;
}

bool weights_suit_winograd(WeightTraits traits) {
    return !traits.are_exact && !traits.are_patterned && traits.largest <= GUARDED_WEIGHT_RANGE &&
           traits.largest >= 1 / GUARDED_WEIGHT_RANGE;
}
