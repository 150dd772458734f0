/* Recognises a stage that slides constant weights over its data. Private to this folder. */
#pragma once

#include "te/program.h"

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

/* The one dimension of `load` whose index uses `axis`, or -1. */
int filter_only_dimension(const TeExpr *load, int axis);

/* The slide that owns this axis, as its place or its tap; or null. */
const Slide *filter_slide_of(const Filter *filter, int axis);
