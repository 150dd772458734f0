/* The polyphase form of a transposed convolution, in which each element of the data spreads over a window of
 * the result.
 *
 * Element i and kernel point k add to the result at place i * stride + k * dilation. Kernel points that are
 * `period` apart reach the same places, and make up a phase. So each place belongs to one phase, and gathers
 * from that phase's points alone. `tap` counts the points of a phase, and `slot` its places:
 *
 *     k = tap * period + phase,    i = slot - tap * step,    place = slot * stride + phase * dilation */
#pragma once

#include "onnx/operators/shared/window.h"

typedef struct {
    int64_t common; /* the greatest common divisor of stride and dilation; other places stay zero */
    int64_t period, step;
} PhasePeriod;

typedef struct {
    const TeExpr *is_reached, *phase, *slot;
} PhasePosition;

PhasePeriod phases_period(const WindowAxis *axis);
/* Of the result's dimension `d`. */
PhasePosition phases_position(Op *op, const WindowAxis *axis, int d);
/* How far all windows reach, before padding is cut off. */
Size phases_full_length(const WindowAxis *axis);
/* Sets the kernel point and the element that each place gathers, along new reduction axes. Returns whether
 * they exist. */
const TeExpr *phases_gather(Op *op, const SlidingWindow *window, Stage *stage, const TeExpr *points[],
                            const TeExpr *elements[]);
