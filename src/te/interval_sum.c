#include "te/interval_sum.h"

#include "te/weights.h"

#include <float.h>
#include <math.h>

/* Roundings besides the one for each term of the longest run: that of the product, those of adding up the
 * runs, and those of folded scales. */
static const double EXTRA_ROUNDINGS = 8;
/* A guarded method's error, in rounding units of the window's largest value times the filter's Euclidean
 * norm. */
static const double MIXING_UNITS = 0x1p14;

static void add_finite(IntervalSum *sum, double low, double high) {
    sum->low += low;
    sum->high += high;
    sum->negative += low < 0 ? -low : 0;
    sum->positive += high > 0 ? high : 0;
    sum->is_inexact |= low != high;
    if (!sum->is_inexact && low != 0)
        sum->inverse_grid = fmax(sum->inverse_grid, 1 / value_grid(low));
}

void interval_sum_add(IntervalSum *sum, Interval term) {
    double low = term.low.real, high = term.high.real;
    sum->terms++;
    sum->may_be_nan |= term.may_be_nan;
    sum->is_nan |= low > high;
    if (low > high)
        return;

    sum->may_be_infinite[0] |= low == -INFINITY;
    sum->may_be_infinite[1] |= high == INFINITY;
    sum->is_infinite[0] |= high == -INFINITY;
    sum->is_infinite[1] |= low == INFINITY;
    add_finite(sum, isfinite(low) ? low : 0, isfinite(high) ? high : 0);
}

void interval_sum_add_product(IntervalSum *sum, const SumRules *rules, Interval data, Interval weight) {
    double data_size = fmax(fabs(data.low.real), fabs(data.high.real));
    if (rules->may_skip_zero_weights && weight.low.real == 0 && weight.high.real == 0 &&
        !isfinite(data_size)) {
        sum->may_be_nan = true;
        return;
    }

    sum->largest_data = fmax(sum->largest_data, data_size);
    sum->weight_squares += weight.high.real * weight.high.real;

    double product = data.low.real * weight.low.real;
    if (data.low.real == data.high.real && weight.low.real == weight.high.real && isfinite(product) &&
        !data.may_be_nan && !weight.may_be_nan) {
        sum->terms++;
        add_finite(sum, product, product);
    } else {
        interval_sum_add(sum, interval_apply(TE_MUL, DTYPE_F64, data, weight));
    }
}

/* Every partial sum is a number of the type, whatever the order. Products in f64 were rounded already. */
static bool is_exact(const IntervalSum *sum, const SumRules *rules) {
    double size = (double)(sum->negative + sum->positive);
    return size == 0 ||
           (!sum->is_inexact && !rules->has_trained_weights && rules->term_error == 0 &&
            size * sum->inverse_grid <= 1 / interval_unit(DTYPE_F32) && sum->inverse_grid <= 1 / FLT_MIN);
}

static Interval finite_part(const IntervalSum *sum, const SumRules *rules) {
    Interval total = {.low.real = (double)sum->low, .high.real = (double)sum->high};
    if (rules->is_exact || is_exact(sum, rules))
        return total;

    double unit = interval_unit(rules->type), size = (double)(sum->negative + sum->positive);
    double min = rules->type == DTYPE_F64 ? DBL_TRUE_MIN : rules->term_error > 0 ? FLT_MIN : FLT_TRUE_MIN;
    double error =
        ((fmin(sum->terms, rules->longest_run) + EXTRA_ROUNDINGS) * unit + rules->term_error) * size +
        sum->terms * min;
    if (rules->may_mix_terms)
        error += MIXING_UNITS * unit * sum->largest_data * sqrt(sum->weight_squares);
    total = interval_widen(total, 0, error);
    total.follows_weights = rules->has_trained_weights;
    if (sum->negative == 0 && !rules->may_mix_terms)
        total.low.real = fmax(total.low.real, 0);
    if (sum->positive == 0 && !rules->may_mix_terms)
        total.high.real = fmin(total.high.real, 0);
    return total;
}

Interval interval_sum_total(const IntervalSum *sum, const SumRules *rules) {
    if (!sum->is_nan && sum->is_infinite[0] && sum->is_infinite[1] && rules->may_add_weights)
        return interval_anything(rules->type);
    if (sum->is_nan || (sum->is_infinite[0] && sum->is_infinite[1]))
        return interval_of(rules->type, (Scalar){.real = NAN});

    /* Terms of one sign may overflow before the others come. */
    double safe = (rules->type == DTYPE_F64 ? DBL_MAX : FLT_MAX) *
                  (1 - 2 * rules->longest_run * interval_unit(rules->type));
    bool may_fall = sum->may_be_infinite[0] || sum->negative > safe,
         may_rise = sum->may_be_infinite[1] || sum->positive > safe;
    Interval total = finite_part(sum, rules);
    total.low.real = sum->is_infinite[1] ? INFINITY : may_fall ? -INFINITY : total.low.real;
    total.high.real = sum->is_infinite[0] ? -INFINITY : may_rise ? INFINITY : total.high.real;
    total.may_be_nan = sum->may_be_nan || (may_fall && may_rise);
    return total;
}
