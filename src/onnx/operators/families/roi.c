/* Pools over regions of interest. A region is cut into bins. Along each of the two dimensions, a stage by
 * region (axis 0) and bin (axis 1) says which pixels count. Where the data decides how many those are, a
 * routine reads them. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/routines.h"
#include "onnx/operators/shared/taps.h"

/* One dimension of the regions. */
typedef struct {
    Size length;
    int64_t bins;
    const TeExpr *start, *bin_size; /* in pixels */
} Span;

/* Value `column` of region `axis 0`. */
static const TeExpr *region_value(Op *op, int column) {
    const TeExpr *at[] = {te_axis(op->arena, 0), te_index(op->arena, column)};
    return access_at(op->graph, op->inputs[1], at);
}

static const TeExpr *region_edge(Op *op, int column) {
    return by_number(op, region_value(op, column), TE_MUL, op_float(op, "spatial_scale", 1));
}

static tn_status pooled_shape(Op *op, int columns, const int64_t bins[2], SymShape *shape) {
    const SymShape *image = &op->inputs[0]->shape, *regions = &op->inputs[1]->shape;
    if (image->rank != 4 || regions->rank != 2 || !op_assume_equal(op, regions->dims[1], size_of(columns)))
        return error_set(op->err, "it needs data of rank 4, and regions of %d values each", columns);
    if (bins[0] < 1 || bins[1] < 1)
        return error_set(op->err, "its height and width must be at least 1");
    *shape = (SymShape){4, {regions->dims[0], image->dims[1], size_of(bins[0]), size_of(bins[1])}};
    TRY(op_check_shape(op, shape));
    if (!sym_shape_is_empty(shape) && sym_shape_is_empty(image))
        return error_set(op->err, "its data is empty");
    return TN_OK;
}

/* Where bin `axis 1` of region `axis 0` lies along one dimension, in pixels. */
typedef struct {
    const TeExpr *start, *size;
} BinExtent;

/* Sets the output, which has this shape. `batch` is that of region `axis 0`. */
static tn_status pool_in_routine(Op *op, tuned_pooling pooling, const TeExpr *batch,
                                 const BinExtent extents[2], const SymShape *shape) {
    static const Routine POOL_REGIONS = ROUTINE(pool_regions);
    const Size *image = op->inputs[0]->shape.dims, *dims = shape->dims;
    Node *operands[4] = {access_transpose(op->graph, op->inputs[0], (int[]){0, 2, 3, 1}),
                         op_map(op, &(SymShape){1, {dims[0]}}, batch)},
         *pooled = NULL;
    for (int d = 0; d < 2; d++) {
        const TeExpr *value =
            te_select(op->arena, by_index(op, expr_axis(op, 2), TE_EQ, 0), extents[d].start, extents[d].size);
        TRY(op_compute(op, &(SymShape){3, {dims[0], dims[d + 2], size_of(2)}},
                       (Stage){.body = te_cast(op->arena, DTYPE_F64, value)}, &operands[d + 2]));
    }

    Size samples = size_plus(size_times(size_max(image[2], image[3]), 2), TUNED_SPARE_SAMPLES);
    const Size sizes[] = {image[0], image[2],         image[3],
                          image[1], dims[0],          dims[2],
                          dims[3],  size_of(pooling), size_of(operands[0]->type == DTYPE_F64),
                          samples};
    RoutineCall call = {&POOL_REGIONS, sizes, G_N_ELEMENTS(sizes),
                        .thread_bytes = size_times(samples, TUNED_SAMPLE_BYTES)};
    graph_call_routine(op->graph, &call, operands, G_N_ELEMENTS(operands),
                       &(TensorType){operands[0]->type, {4, {dims[0], dims[2], dims[3], dims[1]}}}, 1,
                       &pooled);
    op->outputs[0] = access_transpose(op->graph, pooled, (int[]){0, 3, 1, 2});
    return TN_OK;
}

static Span aligned_span(Op *op, int d, int64_t bins, bool is_half_pixel) {
    const TeExpr *start = region_edge(op, 1 - d), *end = region_edge(op, 3 - d);
    if (is_half_pixel) {
        start = by_number(op, start, TE_SUB, 0.5);
        end = by_number(op, end, TE_SUB, 0.5);
    }
    const TeExpr *size = minus(op, end, start);
    if (!is_half_pixel)
        size = by_number(op, size, TE_MAX, 1);
    return (Span){op->inputs[0]->shape.dims[d + 2], bins, start, by_number(op, size, TE_DIV, (double)bins)};
}

static const TeExpr *bin_start(Op *op, const Span *span) {
    const TeExpr *bin = te_cast(op->arena, span->start->type, te_axis(op->arena, 1));
    return plus(op, span->start, times(op, bin, span->bin_size));
}

/* Where sample `number` of a bin's `count` lies. */
static const TeExpr *sample_position(Op *op, const Span *span, const TeExpr *number, const TeExpr *count) {
    const TeExpr *reach = times(op, by_number(op, number, TE_ADD, 0.5), span->bin_size);
    return plus(op, bin_start(op, span), te_binary(op->arena, TE_DIV, reach, count));
}

/* A sample within a pixel of the image takes its border, and one further out is zero. */
static const TeExpr *is_near_image(Op *op, const Span *span, const TeExpr *position) {
    return both(op, by_number(op, position, TE_GE, -1), by_size(op, position, TE_LE, span->length));
}

static tn_status align_fixed(Op *op, const Span spans[2], int64_t samples, TeOp reducer, const TeExpr *batch,
                             const SymShape *shape) {
    Arena *arena = op->arena;
    DType type = op->inputs[0]->type;
    Stage stage = {.reducer = reducer};
    Tap read[2];

    for (int d = 0; d < 2; d++) {
        const Span *span = &spans[d];
        const TeExpr *number = te_cast(arena, type, te_axis(arena, 2));
        const TeExpr *position = sample_position(op, span, number, te_number(arena, type, (double)samples));
        const TeExpr *at[] = {te_axis(arena, 0), te_axis(arena, 1),
                              by_index(op, te_axis(arena, 2), TE_DIV, 2)};
        TRY(taps_store_position(op, &(SymShape){3, {shape->dims[0], size_of(span->bins), size_of(samples)}},
                                at, &position));
        const TeExpr *counts = is_near_image(op, span, position);
        Tap tap = tap_near(op, &(PixelSampler){INTERPOLATE_LINEAR, OUTSIDE_BORDER, span->length},
                           clamped(op, position, 0, size_plus(span->length, -1)),
                           by_index(op, te_axis(arena, 2), TE_MOD, 2));
        tap =
            (Tap){te_select(arena, counts, tap.index, te_index(arena, -1)), or_zero(op, counts, tap.weight)};
        Taps taps;
        TRY(taps_store(op, &(SymShape){2, {shape->dims[0], size_of(span->bins)}}, 2 * samples, tap, &taps));
        read[d] =
            taps_read(op, &taps, (const TeExpr *[]){te_axis(arena, 0), te_axis(arena, d + 2)}, &stage, 4);
    }

    stage.body = taps_term(op, op->inputs[0], batch, read);
    TRY(op_compute(op, shape, stage, &op->outputs[0]));
    if (reducer == TE_ADD)
        op->outputs[0] = op_combine_number(op, op->outputs[0], TE_DIV, (double)samples * (double)samples);
    return TN_OK;
}

static tn_status build_roi_align(Op *op) {
    enum { MAX_SAMPLES = 1 << 16 };
    const Node *batches = op->inputs[2];
    int64_t bins[] = {op_int(op, "output_height", 1), op_int(op, "output_width", 1)};
    int64_t samples = op_int(op, "sampling_ratio", 0);
    int takes_max = 0, is_unshifted = 1;
    SymShape shape = {0};

    TRY(pooled_shape(op, 4, bins, &shape));
    TRY(op_choice(op, "mode", (const char *const[]){"avg", "max", NULL}, &takes_max));
    if (op->file->opset >= 16)
        TRY(op_choice(op, "coordinate_transformation_mode",
                      (const char *const[]){"half_pixel", "output_half_pixel", NULL}, &is_unshifted));
    if (batches->type != DTYPE_I64 || !op_assume_shape(op, &batches->shape, &(SymShape){1, {shape.dims[0]}}))
        return error_set(op->err, "it needs an i64 batch index for each region");
    if (samples < 0 || samples > MAX_SAMPLES)
        return error_set(op->err, "its sampling_ratio is out of range");

    const TeExpr *batch = access_at(op->graph, batches, (const TeExpr *[]){te_axis(op->arena, 0)});
    Span spans[] = {aligned_span(op, 0, bins[0], !is_unshifted), aligned_span(op, 1, bins[1], !is_unshifted)};
    if (samples > 0)
        return align_fixed(op, spans, samples, takes_max ? TE_MAX : TE_ADD, batch, &shape);

    const BinExtent extents[] = {{bin_start(op, &spans[0]), spans[0].bin_size},
                                 {bin_start(op, &spans[1]), spans[1].bin_size}};
    return pool_in_routine(op, takes_max ? TUNED_ALIGN_MAX : TUNED_ALIGN_AVERAGE, batch, extents, &shape);
}

/* Halves go away from zero. */
static const TeExpr *whole_edge(Op *op, int column) {
    const TeExpr *edge = region_edge(op, column);
    return te_select(op->arena, by_number(op, edge, TE_LT, 0),
                     te_unary(op->arena, TE_CEIL, by_number(op, edge, TE_SUB, 0.5)),
                     te_unary(op->arena, TE_FLOOR, by_number(op, edge, TE_ADD, 0.5)));
}

/* The pixels of a bin that lie in the image. */
static BinExtent whole_pixels(Op *op, int d, int64_t bins) {
    const TeExpr *bin = te_axis(op->arena, 1), *bounds[2];
    const TeExpr *start = whole_edge(op, 2 - d), *size = minus(op, whole_edge(op, 4 - d), start);
    size = by_number(op, by_number(op, by_number(op, size, TE_ADD, 1), TE_MAX, 1), TE_DIV, (double)bins);
    for (int side = 0; side < 2; side++) {
        const TeExpr *reach = times(op, te_cast(op->arena, size->type, op_affine(op, bin, 1, side)), size);
        bounds[side] = clamped(op, plus(op, start, te_unary(op->arena, side ? TE_CEIL : TE_FLOOR, reach)), 0,
                               op->inputs[0]->shape.dims[d + 2]);
    }
    return (BinExtent){bounds[0], minus(op, bounds[1], bounds[0])};
}

static tn_status build_max_roi_pool(Op *op) {
    Integers bins = op_ints(op, "pooled_shape");
    SymShape shape = {0};
    if (bins.count != 2)
        return error_set(op->err, "its pooled_shape must have 2 values");
    TRY(pooled_shape(op, 5, bins.items, &shape));

    const BinExtent extents[] = {whole_pixels(op, 0, bins.items[0]), whole_pixels(op, 1, bins.items[1])};
    return pool_in_routine(op, TUNED_POOL_MAX, te_cast(op->arena, DTYPE_I64, region_value(op, 0)), extents,
                           &shape);
}

const Operator ROI_OPERATORS[] = {
    {"MaxRoiPool", 2, 2, TE_TAKES_FLOAT, 2, .build = build_max_roi_pool},
    {"RoiAlign", 3, 3, TE_TAKES_FLOAT, 2, .build = build_roi_align},
    {0},
};
