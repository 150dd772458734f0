/* Resizing along one axis. Between fixed lengths, where each element comes from is worked out at compile time
 * (resample.c). With an open length, the same arithmetic is done at run time (resample_open.c). */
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

/* A position this close to the middle between two elements is a tie, as in ONNX Runtime. */
#define TIE_DISTANCE 1e-6

typedef struct {
    Interpolation interpolation;
    CoordinateTransform mapping;
    Rounding rounding;
    double cubic_slope;
    bool antialiases, excludes_outside;
    bool is_double; /* else positions are f32, as in ONNX Runtime and PyTorch, which decides ties */
} ResizeMethod;

typedef struct {
    Size from, to;       /* lengths */
    double scale;        /* its typical value, if it is open */
    bool has_open_scale; /* which is then `given_scale`, or else to / from */
    double start, end;   /* of the part that is kept, from 0 to 1 */
    /* Of f64, and null unless a run gives them. They then count in place of the numbers above. */
    const TeExpr *given_scale, *given_start, *given_end;
    bool may_stay; /* a run is likely to leave it as it is, and must then not mix its elements */
} ResizeAxis;

static inline bool resample_is_fixed(const ResizeAxis *stretch) {
    return size_is_fixed(stretch->from) && size_is_fixed(stretch->to) && !stretch->has_open_scale &&
           !stretch->given_start;
}

/* Where an element of the result lies in the data, between fixed lengths. */
double resample_position(const ResizeMethod *method, const ResizeAxis *stretch, int64_t element);
/* The nearest element's index, for dimension `d` of the result. */
const TeExpr *resample_nearest(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d);
/* Replaces `x`, which holds f32 or f64, by its interpolation along dimension `d`. */
MUST_USE tn_status resample_filter(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d,
                                   Node **x);

/* resample_open.c. */

/* Whether the element along dimension `d` of a crop lies inside the data. */
const TeExpr *resample_open_is_inside(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d);
/* As resample_nearest. */
const TeExpr *resample_open_nearest(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, int d);
/* Gives the f64 weights, by element and tap, for `reach` taps on each side. Sets `first` to the index of the
 * first tap, which may be outside. */
Node *resample_open_weights(Op *op, const ResizeMethod *method, const ResizeAxis *stretch, Size reach, int d,
                            const TeExpr **first);
