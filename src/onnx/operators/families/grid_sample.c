/* Grids of places in an image: making them, and reading the image there. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"
#include "onnx/operators/shared/taps.h"

/* A grid's taps have two more dimensions than its places. */
enum { MAX_GRID_DIMENSIONS = SHAPE_MAX_RANK - 2 };

static tn_status read_sampler(Op *op, bool aligns, PixelSampler *sampler) {
    static const char *const MODES[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
    static const Interpolation MEANINGS[] = {INTERPOLATE_LINEAR, INTERPOLATE_NEAREST, INTERPOLATE_CUBIC,
                                             INTERPOLATE_LINEAR, INTERPOLATE_CUBIC};
    int mode = 0, padding = 0;
    TRY(op_choice(op, "mode", MODES, &mode));
    TRY(op_choice(op, "padding_mode", (const char *const[]){"zeros", "border", "reflection", NULL},
                  &padding));
    const Outside outsides[] = {OUTSIDE_ZEROS, OUTSIDE_BORDER,
                                aligns ? OUTSIDE_MIRROR_AT_CENTRE : OUTSIDE_MIRROR_AT_EDGE};
    *sampler = (PixelSampler){MEANINGS[mode], .outside = outsides[padding]};
    return TN_OK;
}

/* The grid's last dimension lists coordinates from -1 to 1, the innermost dimension's first. */
static tn_status grid_taps(Op *op, const Node *grid, const PixelSampler *sampler, bool aligns, int coordinate,
                           Taps *taps) {
    SymShape places = grid->shape;
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, --places.rank, at);
    at[places.rank] = te_index(op->arena, coordinate);
    const TeExpr *position = by_number(op, access_at(op->graph, grid, at), TE_ADD, 1);
    position = times(
        op, position,
        by_number(op, op_size_as(op, position->type, size_plus(sampler->length, -aligns)), TE_MUL, 0.5));
    if (!aligns)
        position = by_number(op, position, TE_SUB, 0.5);
    TRY(taps_store_position(op, &places, at, &position));
    Tap tap = tap_near(op, sampler, position, te_axis(op->arena, places.rank));
    return taps_store(op, &places, tap_count(sampler->interpolation), tap, taps);
}

static tn_status build_grid_sample(Op *op) {
    Node *x = op->inputs[0], *grid = op->inputs[1];
    SymShape shape = x->shape;
    int count = shape.rank - 2;
    if (count < 1 || grid->shape.rank != shape.rank ||
        !op_assume_equal(op, grid->shape.dims[0], shape.dims[0]) ||
        !op_assume_equal(op, grid->shape.dims[count + 1], size_of(count)) ||
        !dtype_info(grid->type)->is_float)
        return error_set(op->err, "its grid must have the data's rank and batch, and end in a float "
                                  "coordinate for each spatial dimension");
    bool aligns = op_int(op, "align_corners", 0);
    PixelSampler sampler = {0};
    TRY(read_sampler(op, aligns, &sampler));
    grid = compose_widen(op, grid);
    if (sampler.interpolation != INTERPOLATE_NEAREST)
        x = dtype_info(x->type)->is_float ? compose_widen(op, x) : op_cast(op, x, DTYPE_F64);

    Stage stage = {.reducer = TE_ADD};
    const TeExpr *place[SHAPE_MAX_RANK];
    for (int d = 0; d <= count; d++)
        place[d] = te_axis(op->arena, d ? d + 1 : 0);
    Tap read[MAX_GRID_DIMENSIONS];
    for (int d = 0; d < count; d++) {
        Taps taps;
        sampler.length = x->shape.dims[d + 2];
        shape.dims[d + 2] = grid->shape.dims[d + 1];
        TRY(grid_taps(op, grid, &sampler, aligns, count - 1 - d, &taps));
        read[d] = taps_read(op, &taps, place, &stage, shape.rank);
    }
    stage.body = taps_term(op, x, place[0], read);
    TRY(op_compute(op, &shape, stage, &x));
    op->outputs[0] = op_cast(op, x, op->inputs[0]->type);
    return TN_OK;
}

static tn_status build_affine_grid(Op *op) {
    const Node *theta = op->inputs[0];
    Sizes size;
    SymShape image;
    TRY(operands_read_sizes(op, "size", 1, &size));
    TRY(op_shape_from(op, size, &image));
    int count = image.rank - 2;
    if ((count != 2 && count != 3) ||
        !op_assume_shape(op, &theta->shape,
                         &(SymShape){3, {image.dims[0], size_of(count), size_of(count + 1)}}))
        return error_set(op->err, "its theta must be [N, 2, 3] for a size [N, C, H, W], or [N, 3, 4] for "
                                  "[N, C, D, H, W]");

    bool aligns = op_int(op, "align_corners", 0);
    SymShape shape = {image.rank, {image.dims[0]}};
    shape.dims[count + 1] = size_of(count);
    const TeExpr *at[] = {te_axis(op->arena, 0), te_axis(op->arena, count + 1), te_index(op->arena, count)};
    const TeExpr *body = access_at(op->graph, theta, at);

    for (int d = 0; d < count; d++) {
        Size length = shape.dims[d + 1] = image.dims[d + 2];
        if (aligns && !size_is(length, 0) && !op_assume_at_most(op, size_of(2), length))
            return error_set(op->err, "align_corners has no meaning for dimension %d, of length 1", d + 2);
        const TeExpr *steps =
            op_shift(op, op_affine(op, te_axis(op->arena, d + 1), 2, 0), size_sub(size_of(1), length));
        const TeExpr *coordinate =
            by_size(op, te_cast(op->arena, theta->type, steps), TE_DIV, size_plus(length, -aligns));
        at[2] = te_index(op->arena, count - 1 - d);
        body = plus(op, body, times(op, access_at(op->graph, theta, at), coordinate));
    }
    return op_compute(op, &shape, (Stage){.body = body, .layout = LAYOUT_ROW_MAJOR}, &op->outputs[0]);
}

const Operator GRID_SAMPLE_OPERATORS[] = {
    {"AffineGrid", 2, 2, TE_TAKES_FLOAT, 1, .build = build_affine_grid},
    {"GridSample", 2, 2, TE_TAKES_ANY, 1, .build = build_grid_sample},
    {0},
};
