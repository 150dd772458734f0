#include "onnx/operators/shared/phases.h"

#include "base/integer.h"
#include "onnx/operators/shared/coordinates.h"

PhasePeriod phases_period(const WindowAxis *axis) {
    int64_t a = axis->stride, b = axis->dilation;
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return (PhasePeriod){a, axis->stride / a, axis->dilation / a};
}

PhasePosition phases_position(Op *op, const WindowAxis *axis, int d) {
    PhasePeriod cycle = phases_period(axis);
    int64_t inverse = 1;
    while (cycle.period > 1 && inverse * cycle.step % cycle.period != 1)
        inverse++;
    const TeExpr *place = op_shift(op, te_axis(op->arena, d), axis->before);
    const TeExpr *phase = op_affine(op, by_index(op, place, TE_DIV, cycle.common), inverse, 0);
    phase = by_index(op, phase, TE_MOD, cycle.period);
    const TeExpr *start =
        axis->dilation == 1 ? place : minus(op, place, op_affine(op, phase, axis->dilation, 0));
    return (PhasePosition){by_index(op, by_index(op, place, TE_MOD, cycle.common), TE_EQ, 0), phase,
                           by_index(op, start, TE_DIV, axis->stride)};
}

const TeExpr *phases_gather(Op *op, const SlidingWindow *window, Stage *stage, const TeExpr *points[],
                            const TeExpr *elements[]) {
    const TeExpr *exists = always(op);
    for (int d = 0; d < window->rank; d++) {
        const WindowAxis *axis = &window->axes[d];
        PhasePeriod cycle = phases_period(axis);
        PhasePosition place = phases_position(op, axis, d + 2);
        const TeExpr *tap =
            reduce_over(op, stage, window->rank + 2, size_of(ceil_div(axis->kernel, cycle.period)));
        points[d] = plus(op, op_affine(op, tap, cycle.period, 0), place.phase);
        elements[d] = minus(op, place.slot, op_affine(op, tap, cycle.step, 0));
        exists = both(op, both(op, exists, place.is_reached), is_below(op, elements[d], axis->input));
        if (axis->kernel % cycle.period)
            exists = both(op, exists, by_index(op, points[d], TE_LT, axis->kernel));
    }
    return exists;
}

Size phases_full_length(const WindowAxis *axis) {
    return window_reach(axis, axis->input);
}
