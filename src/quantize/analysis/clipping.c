#include "quantize/analysis/clipping.h"

#include <math.h>

enum { BINS_PER_TRY = 8 };

typedef struct {
    const double *counts;
    double total;
    double min, max; /* in bins */
    int steps;       /* that the kept range is divided into */
} Histogram;

static int percentile_bins(const Histogram *histogram, double percentile) {
    double beyond = 0;
    int bins = HISTOGRAM_BINS;
    while (bins > 1 && (beyond += histogram->counts[bins - 1]) <= histogram->total * (1 - percentile / 100))
        bins--;
    return bins;
}

/* In bins, if the first `bins` are kept. */
static double step_of(const Histogram *histogram, int bins) {
    return (fmin(histogram->max, bins) + fmin(-histogram->min, bins)) / histogram->steps;
}

static double squared_error(const Histogram *histogram, int bins) {
    double error = histogram->total * pow(step_of(histogram, bins), 2) / 12;
    for (int b = bins; b < HISTOGRAM_BINS; b++)
        error += histogram->counts[b] * pow(b + 0.5 - bins, 2);
    return error;
}

/* The Kullback-Leibler divergence of the quantised distribution from the clipped one. A step's count is
 * spread evenly over those of its bins that are in use. */
static double divergence(const Histogram *histogram, int bins) {
    const double *counts = histogram->counts;
    double step = step_of(histogram, bins), clipped = 0, sum = 0;
    for (int b = bins; b < HISTOGRAM_BINS; b++)
        clipped += counts[b];
    for (int level = 1, first = 0; first < bins; level++) {
        int end = (int)MIN(lround(level * step), bins), used = 0;
        double count = 0;
        for (int b = first; b < end; b++) {
            count += counts[b];
            used += counts[b] > 0 || (b == bins - 1 && clipped > 0);
        }
        for (int b = first; b < end; b++) {
            double p = (counts[b] + (b == bins - 1 ? clipped : 0)) / histogram->total;
            double q = fmax(count, 1) / MAX(used, 1) / fmax(histogram->total - clipped, 1);
            sum += p > 0 ? p * log(p / q) : 0;
        }
        first = end;
    }
    return sum;
}

/* The divergence is blind to how far a clipped value moves, and a spike, such as a plain background's, draws
 * it to tiny ranges. So no threshold competes that clips more than the one with the least squared error. */
static int least_divergent_bins(const Histogram *histogram) {
    int best = HISTOGRAM_BINS;
    double min = divergence(histogram, best);
    for (int bins = best - BINS_PER_TRY;
         bins > histogram->steps &&
         squared_error(histogram, bins) <= squared_error(histogram, bins + BINS_PER_TRY);
         bins -= BINS_PER_TRY) {
        double own = divergence(histogram, bins);
        best = own < min ? bins : best;
        min = fmin(own, min);
    }
    return best;
}

/* ADMM descends to a minimum of the squared error. With a histogram, all thresholds can simply be tried. */
static int least_squares_bins(const Histogram *histogram) {
    int best = HISTOGRAM_BINS;
    double min = squared_error(histogram, best);
    for (int bins = best - BINS_PER_TRY; bins > 0; bins -= BINS_PER_TRY) {
        double own = squared_error(histogram, bins);
        best = own < min ? bins : best;
        min = fmin(own, min);
    }
    return best;
}

double clipping_threshold(const QuantizeConfig *config, const double counts[HISTOGRAM_BINS], double min,
                          double max) {
    double largest = fmax(max, -min), width = largest / HISTOGRAM_BINS, total = 0;
    for (int b = 0; b < HISTOGRAM_BINS; b++)
        total += counts[b];
    if (config->method == CLIP_MIN_MAX || total == 0)
        return largest;
    Histogram histogram = {counts, total, min / width, max / width, config->data_steps};
    if (config->method == CLIP_ADMM)
        return width * least_squares_bins(&histogram);
    return width * (config->method == CLIP_KL ? least_divergent_bins(&histogram)
                                              : percentile_bins(&histogram, config->percentile));
}
