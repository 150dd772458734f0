/* A product of two polynomials follows from its values at a few points. Filtering is that product transposed:
 * the weights are evaluated at the points, the data is multiplied by the transposed matrix of the
 * interpolation, and the products by the powers of the points. A strided filter is a sum of plain ones, one
 * for each phase of its input. */
#include "tuner/rewrites/toom_cook.h"

#include <math.h>

enum { MAX_POINTS = 8 /* of one phase */ };

/* The points, indexed by how many there are; the last, infinity, is not listed. They come in opposite pairs,
 * whose rows share their partial sums, and have so few bits that only the weights' matrix is rounded. Among
 * such sets, in eighths, these have the least error_growth. */
static const double FINITE_POINTS[MAX_POINTS + 1][MAX_POINTS - 1] = {
    [2] = {0},
    [3] = {1, -1},
    [4] = {0, 1, -1},
    [5] = {0.375, -0.375, 1.25, -1.25},
    [6] = {0, 0.625, -0.625, 1.5, -1.5},
    [7] = {0.25, -0.25, 0.875, -0.875, 1.75, -1.75},
    [8] = {0, 0.5, -0.5, 1, -1, 2, -2},
};

/* The polynomial that is zero at all the finite points but number `skipped`, lowest power first. */
static void vanishing_polynomial(int count, int skipped, double coefficients[MAX_POINTS]) {
    for (int power = 0; power < MAX_POINTS; power++)
        coefficients[power] = power == 0;
    for (int p = 0; p < count - 1; p++)
        for (int power = MAX_POINTS - 1; p != skipped && power >= 0; power--)
            coefficients[power] =
                (power > 0 ? coefficients[power - 1] : 0) - FINITE_POINTS[count][p] * coefficients[power];
}

/* At infinity, only the highest power counts. */
static double power_at(int count, int point, int power, int highest) {
    return point == count - 1 ? power == highest : pow(FINITE_POINTS[count][point], power);
}

static void add_point(WinogradTransform *transform, int phase, int taps, int point) {
    int count = transform->outputs + taps - 1, row = transform->points++;
    double polynomial[MAX_POINTS], value = 0;
    vanishing_polynomial(count, point, polynomial);
    for (int j = 0; j < count; j++) {
        transform->data[row][phase + j * transform->stride] = polynomial[j];
        value += polynomial[j] * power_at(count, point, j, count - 1);
    }
    for (int k = 0; k < taps; k++)
        transform->weights[row][phase + k * transform->stride] = power_at(count, point, k, taps - 1) / value;
    for (int i = 0; i < transform->outputs; i++)
        transform->results[i][row] = power_at(count, point, i, transform->outputs - 1);
}

/* One tap has nothing to save. */
static void add_plain_product(WinogradTransform *transform, int phase, int output) {
    int row = transform->points++;
    transform->data[row][phase + output * transform->stride] = 1;
    transform->weights[row][phase] = 1;
    transform->results[output][row] = 1;
}

static double sum_of_squares(const double values[], int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

static double error_growth(const WinogradTransform *transform) {
    double variance = 0;
    for (int a = 0; a < transform->points; a++)
        for (int i = 0; i < transform->outputs; i++)
            variance += pow(transform->results[i][a], 2) *
                        sum_of_squares(transform->data[a], transform->inputs) *
                        sum_of_squares(transform->weights[a], transform->taps);
    return sqrt(variance / transform->outputs / transform->taps);
}

bool toom_cook(int outputs, int taps, int stride, WinogradTransform *transform) {
    *transform = (WinogradTransform){outputs, taps, stride, .inputs = (outputs - 1) * stride + taps};
    if (transform->inputs > TRANSFORM_MAX_INPUTS || taps > TRANSFORM_MAX_POINTS)
        return false;
    for (int phase = 0; phase < stride && phase < taps; phase++) {
        int own_taps = (taps - phase + stride - 1) / stride, count = outputs + own_taps - 1;
        if (count > MAX_POINTS || transform->points + count > TRANSFORM_MAX_POINTS)
            return false;
        for (int point = 0; point < count; point++) {
            if (own_taps == 1)
                add_plain_product(transform, phase, point);
            else
                add_point(transform, phase, own_taps, point);
        }
    }
    transform->error_growth = error_growth(transform);
    return true;
}
