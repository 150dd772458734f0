/* A matrix of weights in the form in which a library keeps it, and in which kernels read it in place.
 *
 * Its columns are cut into panels of 16, and a panel lies together: [panel, term, column]. Integers are
 * unsigned fields of a u32, which holds the next 4, 8 or 16 terms of one column. Four consecutive terms lie
 * at the same bits of its four bytes, so a shift and a mask give the word of a dot product. Scales and zero
 * points lie likewise, as [panel, block, column].
 *
 * The form is the same for every target and schedule, so a product and a lookup can share it. */
#pragma once

#include "graph/weight_matrix.h"

typedef struct {
    const Node *values;
    int bits; /* 0 for floats, which have none of the rest */
    int64_t block;
    const Node *scales; /* in the narrowest type of float that holds them all exactly */
    const Node *zeros;  /* u8, or floats; null if all equal `zero` */
    int zero;
} Panels;

/* Floats are stored as `type`. */
Panels panels_make(Graph *graph, const WeightMatrix *matrix, DType type);

/* An element. Integers are dequantised to f32, and floats keep their type. */
const TeExpr *panels_value(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term);

/* Of integers: the i32 that is left without the zero point, or null if that is no whole number; the scale. */
const TeExpr *panels_centred(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term);
const TeExpr *panels_scale(Graph *graph, const Panels *panels, const TeExpr *column, const TeExpr *term);
