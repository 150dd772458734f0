/* The sliding window of convolutions and pools. Spatial dimension N is dimension N + 2 of the data. */
#pragma once

#include "onnx/operators/op.h"

enum { WINDOW_MAX_RANK = 4 };

typedef struct {
    int64_t kernel, stride, dilation;
    Size before, after;
    Size input, output; /* lengths */
} WindowAxis;

typedef struct {
    int rank;
    WindowAxis axes[WINDOW_MAX_RANK];
} SlidingWindow;

typedef enum { AUTO_PAD_NONE, AUTO_PAD_VALID, AUTO_PAD_UPPER, AUTO_PAD_LOWER } AutoPad;

/* Which windows count, of those that reach beyond the padded data. */
typedef enum {
    FIT_INSIDE,   /* none */
    FIT_ROUND_UP, /* the last, if it does so by less than a stride: ceil_mode */
    /* The same, but only if it is also the first. ONNX Runtime's pools do so, by rounding towards zero. */
    FIT_OVERHANG,
    FIT_KNOWN_OVERHANG, /* as FIT_OVERHANG where the data is proved to be that short, and else as FIT_INSIDE
                         */
} WindowFit;

/* Reads the attributes, and leaves `output` unset. The kernel's shape is that of `weights`, if not null. */
MUST_USE tn_status window_read(Op *op, const Node *weights, SlidingWindow *window);
/* The same, given the lengths of the data and of the kernel. */
MUST_USE tn_status window_read_steps(Op *op, int rank, const Size inputs[], const int64_t kernel[],
                                     SlidingWindow *window);
MUST_USE tn_status window_auto_pad(Op *op, AutoPad *mode);
/* Applies auto_pad, and finds the outputs' lengths. */
MUST_USE tn_status window_slide(Op *op, WindowFit fit, SlidingWindow *window);

/* How far one window reaches. */
int64_t window_span(const WindowAxis *axis);
/* How far this many windows reach. */
Size window_reach(const WindowAxis *axis, Size count);
int64_t window_points(const SlidingWindow *window);
SymShape window_output_shape(const SlidingWindow *window, Size batch, Size channels);

/* As much of `x` and of `fill` around it as the windows reach. */
MUST_USE tn_status window_pad(Op *op, const SlidingWindow *window, Node *x, const TeExpr *fill,
                              Node **padded);
/* Gives the stage a reduction axis for each of the kernel's, and sets the padded data's spatial indices. */
void window_index(Op *op, const SlidingWindow *window, Stage *stage, const TeExpr *indices[]);
