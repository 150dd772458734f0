/* Matrices that compute several outputs of a filter with fewer products than there are outputs times taps:
 *
 *     y[i] = sum(a) results[i][a] * (sum(j) data[a][j] * x[j]) * (sum(k) weights[a][k] * w[k])
 *
 * equals sum(k) x[stride * i + k] * w[k]. Private to this folder. */
#pragma once

#include <stdbool.h>

enum { TRANSFORM_MAX_POINTS = 16, TRANSFORM_MAX_INPUTS = 20 };

typedef struct {
    int outputs, taps, stride;
    int inputs, points;
    double data[TRANSFORM_MAX_POINTS][TRANSFORM_MAX_INPUTS];
    double weights[TRANSFORM_MAX_POINTS][TRANSFORM_MAX_POINTS];
    double results[TRANSFORM_MAX_POINTS][TRANSFORM_MAX_POINTS];
    /* How much more an output suffers from rounding in the products than a plain sum of them does. */
    double error_growth;
} WinogradTransform;

/* False if that takes so many points that the results would be too inexact in f32. */
bool toom_cook(int outputs, int taps, int stride, WinogradTransform *transform);
