/* Recognises a convolution by its expression: a stage that slides constant weights over its data. */
#pragma once

#include "te/weights.h"

enum { CONVOLUTION_MAX_WINDOWS = 2 };

/* The data's index is stride * axis + tap_axis + offset, and the weights' is tap_axis. The two axes have no
 * other use in either load. */
typedef struct {
    int axis, tap_axis;
    int data_dimension, weights_dimension;
    Size outputs;
    int64_t taps, stride, offset;
} ConvolutionWindow;

/* A sum of data times weights, over axes of fixed size. The axes that index the weights are fixed too. */
typedef struct {
    int index;
    const TeTensor *stage;
    const TeExpr *data, *weights;                       /* loads */
    ConvolutionWindow windows[CONVOLUTION_MAX_WINDOWS]; /* its last windows of more than one tap */
    int window_count;
} ConvolutionStage;

/* Finds the program's largest one in f32, or the largest whose factors are narrow: 8 or 16 bits. */
bool convolution_find(Arena *arena, const TeProgram *program, ConvolutionStage *convolution);
bool convolution_find_narrow(Arena *arena, const TeProgram *program, ConvolutionStage *convolution);

/* Whether this stage is a convolution, in f32 or of narrow factors. */
bool convolution_read(Arena *arena, const TeProgram *program, int stage, ConvolutionStage *convolution);

/* Its weights, which are floats and have these values. */
Weights convolution_weights(const TeProgram *program, const ConvolutionStage *convolution,
                            const void *values);

/* How far along its dimension the window reads the data: the last index, plus 1. */
Size convolution_reach(const ConvolutionWindow *window);

/* The one dimension of `load` whose index uses `axis`, or -1. */
int convolution_only_dimension(const TeExpr *load, int axis);

/* The window that owns this axis, as its `axis` or its `tap_axis`; or null. */
const ConvolutionWindow *convolution_window_of(const ConvolutionStage *convolution, int axis);
