/* A balanced product gives each term an error as if its weight were of the usual size for its row and its
 * column. That is harmless if few weights are far smaller than that. It is not for a sparse or a
 * block-diagonal matrix, whose columns ignore data that may be large. */
#include "te/accuracy.h"
#include "te/weights.h"

#include <math.h>

/* A weight is negligible below the first share of its usual size, and a layer may have the second share of
 * such weights. Of normally distributed ones, less than one in a thousand is; trained layers have some
 * filters that have collapsed to a few weights. */
static const double NEGLIGIBLE_SIZE = 0x1p-10, MAX_NEGLIGIBLE_SHARE = 0.125;

/* The weights are [outer, filters, inner], and a term is a point of the first and the last. */
typedef struct {
    const float *values;
    int64_t outer, filters, inner;
    double *filter_sizes, *term_sizes; /* mean magnitudes; a term's is relative to its filters' */
    double live, negligible;           /* counts of weights, in filters and terms that are not all zeros */
} Matrix;

static Matrix matrix_of(const Weights *weights) {
    Matrix matrix = {weights->values, 1, 1, .inner = 1};
    for (int d = 0; d < weights->shape.rank; d++) {
        bool is_summed = weights->summed_dimensions >> d & 1;
        *(!is_summed           ? &matrix.filters
          : matrix.filters > 1 ? &matrix.inner
                               : &matrix.outer) *= weights->shape.dims[d];
    }
    return matrix;
}

typedef enum { SIZE_FILTERS, SIZE_TERMS, COUNT_NEGLIGIBLE, SWEEP_COUNT } Sweep;

static void sweep(Matrix *m, Sweep kind) {
    const float *weight = m->values;
    double least = ldexp(1, LEAST_TERM_EXPONENT), terms = (double)(m->outer * m->inner);
    for (int64_t first = 0; first < m->outer * m->inner; first += m->inner) {
        for (int64_t f = 0; f < m->filters; f++) {
            for (int64_t k = first; k < first + m->inner; k++) {
                double size = fabsf(*weight++);
                if (kind == SIZE_FILTERS) {
                    m->filter_sizes[f] += size / terms;
                } else if (kind == SIZE_TERMS && size > 0) {
                    m->term_sizes[k] += size / (m->filter_sizes[f] * (double)m->filters);
                } else if (kind == COUNT_NEGLIGIBLE && m->term_sizes[k] > least && m->filter_sizes[f] > 0) {
                    m->live++;
                    m->negligible += size < NEGLIGIBLE_SIZE * m->term_sizes[k] * m->filter_sizes[f];
                }
            }
        }
    }
}

static bool are_even(const Weights *weights) {
    Matrix m = matrix_of(weights);
    g_autofree double *term_sizes = m.term_sizes = g_new0(double, (m.outer * m.inner));
    g_autofree double *filter_sizes = m.filter_sizes = g_new0(double, m.filters);
    for (Sweep kind = 0; kind < SWEEP_COUNT; kind++)
        sweep(&m, kind);
    return m.negligible <= MAX_NEGLIGIBLE_SHARE * m.live;
}

bool weights_suit_balancing(const Weights *weights) {
    WeightTraits traits = weights_classify(weights);
    return !traits.are_exact && !traits.have_one_sign && traits.largest <= GUARDED_WEIGHT_RANGE &&
           traits.largest >= 1 / GUARDED_WEIGHT_RANGE && are_even(weights);
}
