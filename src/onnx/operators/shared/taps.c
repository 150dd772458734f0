#include "onnx/operators/shared/taps.h"

#include "onnx/operators/shared/coordinates.h"

/* The slope of Keys' cubic kernel at 1, as GridSample fixes it. */
static const double CUBIC_SLOPE = -0.75;

int64_t tap_count(Interpolation interpolation) {
    return interpolation == INTERPOLATE_CUBIC ? 4 : interpolation == INTERPOLATE_LINEAR ? 2 : 1;
}

static const TeExpr *cubic_weight(Op *op, const TeExpr *distance) {
    const TeExpr *less_one = by_number(op, distance, TE_SUB, 1),
                 *less_two = by_number(op, distance, TE_SUB, 2);
    const TeExpr *near = by_number(op, by_number(op, distance, TE_MUL, CUBIC_SLOPE + 2), TE_SUB, 1);
    near = by_number(op, times(op, near, distance), TE_SUB, 1);
    const TeExpr *far = by_number(op, times(op, less_two, less_two), TE_MUL, CUBIC_SLOPE);
    return times(op, less_one, te_select(op->arena, by_number(op, distance, TE_LE, 1), near, far));
}

static const TeExpr *bring_inside(Op *op, const PixelSampler *sampler, const TeExpr *index) {
    if (sampler->outside == OUTSIDE_ZEROS || size_is(sampler->length, 0))
        return te_select(op->arena, is_below(op, index, sampler->length), index, te_index(op->arena, -1));
    if (sampler->outside == OUTSIDE_BORDER || size_is(sampler->length, 1))
        return clamped(op, index, 0, size_plus(sampler->length, -1));
    bool repeats_edge = sampler->outside == OUTSIDE_MIRROR_AT_EDGE;
    Size period = size_times(size_plus(sampler->length, -!repeats_edge), 2);
    index = by_size(op, index, TE_MOD, period);
    return te_binary(op->arena, TE_MIN, index,
                     minus(op, te_size(op->arena, size_plus(period, -repeats_edge)), index));
}

/* Fusion does not cross a reshape, so flattening the positions ends their task. */
tn_status taps_store_position(Op *op, const SymShape *shape, const TeExpr *const at[],
                              const TeExpr **position) {
    Node *positions = NULL;
    TRY(op_compute(op, shape, (Stage){.body = *position, .layout = LAYOUT_ROW_MAJOR}, &positions));
    const TeExpr *index = flat_index(op, shape, at);
    *position = access_at(
        op->graph, graph_reshape(op->graph, positions, &(SymShape){1, {sym_shape_elements(shape)}}), &index);
    return TN_OK;
}

Tap tap_near(Op *op, const PixelSampler *sampler, const TeExpr *position, const TeExpr *number) {
    Arena *arena = op->arena;
    int64_t count = tap_count(sampler->interpolation);
    if (sampler->outside == OUTSIDE_ZEROS || sampler->outside == OUTSIDE_BORDER) /* all is alike beyond */
        position = clamped(op, position, -count, size_plus(sampler->length, count));
    if (sampler->interpolation == INTERPOLATE_NEAREST)
        return (Tap){
            bring_inside(op, sampler, te_cast(arena, DTYPE_I64, te_unary(arena, TE_ROUND, position))), NULL};
    const TeExpr *whole = te_unary(arena, TE_FLOOR, position),
                 *step = op_affine(op, number, 1, 1 - count / 2);
    const TeExpr *distance =
        te_unary(arena, TE_ABS, minus(op, minus(op, position, whole), te_cast(arena, position->type, step)));
    return (Tap){
        bring_inside(op, sampler, plus(op, te_cast(arena, DTYPE_I64, whole), step)),
        sampler->interpolation == INTERPOLATE_CUBIC
            ? cubic_weight(op, distance)
            : minus(op, te_number(arena, position->type, 1), distance),
    };
}

tn_status taps_store(Op *op, const SymShape *shape, int64_t count, Tap tap, Taps *taps) {
    SymShape stored = *shape;
    stored.dims[stored.rank++] = size_of(count);
    taps->weights = NULL;
    if (tap.weight)
        TRY(op_compute(op, &stored, (Stage){.body = tap.weight, .layout = LAYOUT_ROW_MAJOR}, &taps->weights));
    return op_compute(op, &stored, (Stage){.body = tap.index, .layout = LAYOUT_ROW_MAJOR}, &taps->indices);
}

Tap taps_read(Op *op, const Taps *taps, const TeExpr *const at[], Stage *stage, int rank) {
    const SymShape *shape = &taps->indices->shape;
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        indices[d] = d + 1 < shape->rank ? at[d] : reduce_over(op, stage, rank, shape->dims[d]);
    return (Tap){access_at(op->graph, taps->indices, indices),
                 taps->weights ? access_at(op->graph, taps->weights, indices) : NULL};
}

const TeExpr *taps_term(Op *op, const Node *image, const TeExpr *batch, const Tap taps[]) {
    if (sym_shape_is_empty(&image->shape))
        return te_number(op->arena, image->type, 0);
    const TeExpr *at[SHAPE_MAX_RANK] = {batch, te_axis(op->arena, 1)}, *inside = always(op), *weight = NULL;
    for (int d = 2; d < image->shape.rank; d++) {
        const Tap *tap = &taps[d - 2];
        at[d] = tap->index;
        inside = both(op, inside, by_index(op, tap->index, TE_GE, 0));
        weight = weight ? times(op, weight, tap->weight) : tap->weight;
    }
    const TeExpr *pixel = or_zero(op, inside, access_at(op->graph, image, at));
    return weight ? times(op, te_cast(op->arena, image->type, weight), pixel) : pixel;
}
