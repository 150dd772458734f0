/* Recognises a stage that slides constant weights over its data. */
#pragma once

#include "te/weights.h"

enum { FILTER_MAX_WINDOWS = 2 };

/* The data's index is stride * axis + tap_axis + offset, and the weights' is tap_axis. The two axes have no
 * other use in either load. */
typedef struct {
    int axis, tap_axis;
    int data_dimension, weights_dimension;
    int64_t outputs, taps, stride, offset;
} Slide;

/* A sum of data times weights. */
typedef struct {
    int index;
    const TeTensor *stage;
    const TeExpr *data, *weights;     /* loads */
    Slide slides[FILTER_MAX_WINDOWS]; /* its last windows of more than one tap */
    int slide_count;
} Filter;

/* Finds the program's largest one in f32, or the largest that widens its factors. */
bool filter_find(Arena *arena, const TeProgram *program, Filter *filter);
bool filter_find_narrow(Arena *arena, const TeProgram *program, Filter *filter);

/* Whether this stage is one of either kind. */
bool filter_read(Arena *arena, const TeProgram *program, int stage, Filter *filter);

/* Its weights, which are floats and have these values. */
Weights filter_weights(const TeProgram *program, const Filter *filter, const void *values);

/* The one dimension of `load` whose index uses `axis`, or -1. */
int filter_only_dimension(const TeExpr *load, int axis);

/* The slide that owns this axis, as its place or its tap; or null. */
const Slide *filter_slide_of(const Filter *filter, int axis);
