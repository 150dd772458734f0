/* Resizing along one axis. Where each element comes from is worked out at compile time. */
#pragma once

#include "onnx/operators/shared/taps.h"

typedef enum {
    MAP_HALF_PIXEL,
    MAP_HALF_PIXEL_SYMMETRIC,
    MAP_PYTORCH_HALF_PIXEL,
    MAP_ALIGN_CORNERS,
    MAP_ASYMMETRIC,
    MAP_TF_HALF_PIXEL,
    MAP_CROP,
} CoordinateTransform;

typedef enum {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL,
    ROUND_BY_SCALE, /* before opset 11: up when shrinking, and else down */
} Rounding;

typedef struct {
    Interpolation interpolation;
    CoordinateTransform mapping;
    Rounding rounding;
    double cubic_slope;
    bool antialiases, excludes_outside;
    bool is_double; /* else positions are f32, as in ONNX Runtime and PyTorch, which decides ties */
} ResizeMethod;

typedef struct {
    int64_t from, to; /* lengths */
    double scale;
    double start, end; /* of the part that is kept, from 0 to 1 */
} ResizeAxis;

/* Where an element of the result lies in the data. */
double resample_position(const ResizeMethod *method, const ResizeAxis *stretch, int64_t element);
/* The nearest element's index, for dimension `d` of the result. */
const TeExpr *resample_nearest(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d);
/* Replaces `x`, which holds f32 or f64, by its interpolation along dimension `d`. */
MUST_USE tn_status resample_filter(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d,
                                   Node **x);
