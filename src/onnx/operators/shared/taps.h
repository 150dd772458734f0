/* Reading an image between its pixels, at positions that the model computes.
 *
 * A tap is a pixel's index along one dimension, and its weight. Taps are stages of their own, without a
 * channel axis, so that all channels share their cost. */
#pragma once

#include "onnx/operators/op.h"

typedef enum { INTERPOLATE_NEAREST, INTERPOLATE_LINEAR, INTERPOLATE_CUBIC } Interpolation;

typedef enum {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_MIRROR_AT_EDGE,   /* of the outermost pixels */
    OUTSIDE_MIRROR_AT_CENTRE, /* likewise */
} Outside;

typedef struct {
    Interpolation interpolation;
    Outside outside;
    Size length;
} PixelSampler;

typedef struct {
    const TeExpr *index;  /* -1 for a pixel that counts as zero */
    const TeExpr *weight; /* null for 1 */
} Tap;

typedef struct {
    Node *indices, *weights; /* their last dimension numbers the taps */
} Taps;

int64_t tap_count(Interpolation interpolation);
/* Computes `*position` for each element of `shape` in a task before the taps, and replaces it by the load of
 * element `at`. A position's last bit depends on the schedule. If a tap's index and its weight each computed
 * their own, they could round to different pixels. */
MUST_USE tn_status taps_store_position(Op *op, const SymShape *shape, const TeExpr *const at[],
                                       const TeExpr **position);
/* Tap `number` around a `position` from taps_store_position, in pixels. Any position gives a valid index,
 * even NaN. */
Tap tap_near(Op *op, const PixelSampler *sampler, const TeExpr *position, const TeExpr *number);

/* Computes `count` taps for each element of `shape`. The tap's number is the axis after those. */
MUST_USE tn_status taps_store(Op *op, const SymShape *shape, int64_t count, Tap tap, Taps *taps);
/* The taps of element `at`, along a new reduction axis of a stage of `rank` dimensions. */
Tap taps_read(Op *op, const Taps *taps, const TeExpr *const at[], Stage *stage, int rank);
/* The weighted pixel of channel `axis 1`, given a tap for each spatial dimension. */
const TeExpr *taps_term(Op *op, const Node *image, const TeExpr *batch, const Tap taps[]);
