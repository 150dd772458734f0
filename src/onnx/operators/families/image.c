/* Operators that only move an image's pixels. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"

#include <inttypes.h>

/* Keeps a block's area, times any length, inside 64 bits. */
enum { MAX_BLOCK_SIZE = 1 << 14 };

typedef struct {
    int64_t size;
    int is_innermost; /* whether a pixel's place in its block varies faster than its channel */
} Blocks;

static tn_status read_blocks(Op *op, Blocks *blocks) {
    blocks->size = op_int(op, "blocksize", 0);
    if (op->inputs[0]->shape.rank != 4)
        return error_set(op->err, "its data must have 4 dimensions");
    if (blocks->size < 1 || blocks->size > MAX_BLOCK_SIZE)
        return error_set(op->err, "its blocksize must be from 1 to %d", MAX_BLOCK_SIZE);
    return op_choice(op, "mode", (const char *const[]){"DCR", "CRD", NULL}, &blocks->is_innermost);
}

static tn_status build_depth_to_space(Op *op) {
    const Node *x = op->inputs[0];
    Blocks blocks = {0};
    TRY(read_blocks(op, &blocks));
    const Size *dims = x->shape.dims;
    int64_t size = blocks.size, area = size * size;
    if (!op_assume_multiple(op, dims[1], area))
        return error_set(op->err, "its channels are no multiple of %" PRId64 ", its blocksize squared", area);
    SymShape shape = {
        4, {dims[0], size_div(dims[1], size_of(area)), size_times(dims[2], size), size_times(dims[3], size)}};
    const TeExpr *at[4];
    access_axes(op->graph, 4, at);
    const TeExpr *place = plus(op, op_affine(op, by_index(op, at[2], TE_MOD, size), size, 0),
                               by_index(op, at[3], TE_MOD, size));
    at[1] = blocks.is_innermost ? plus(op, op_affine(op, at[1], area, 0), place)
                                : plus(op, by_size(op, place, TE_MUL, shape.dims[1]), at[1]);
    at[2] = by_index(op, at[2], TE_DIV, size);
    at[3] = by_index(op, at[3], TE_DIV, size);
    return op_compute(op, &shape, (Stage){.body = access_at(op->graph, x, at)}, &op->outputs[0]);
}

static tn_status build_space_to_depth(Op *op) {
    const Node *x = op->inputs[0];
    Blocks blocks = {0};
    TRY(read_blocks(op, &blocks));
    const Size *dims = x->shape.dims;
    int64_t size = blocks.size, area = size * size;
    if (!op_assume_multiple(op, dims[2], size) || !op_assume_multiple(op, dims[3], size))
        return error_set(op->err, "its height and width must be multiples of its blocksize, %" PRId64, size);
    SymShape shape = {4,
                      {dims[0], size_times(dims[1], area), size_div(dims[2], size_of(size)),
                       size_div(dims[3], size_of(size))}};
    const TeExpr *at[4];
    access_axes(op->graph, 4, at);
    Size inner = blocks.is_innermost ? size_of(area) : dims[1];
    const TeExpr *slow = by_size(op, at[1], TE_DIV, inner), *fast = by_size(op, at[1], TE_MOD, inner);
    const TeExpr *place = blocks.is_innermost ? fast : slow;
    at[1] = blocks.is_innermost ? slow : fast;
    at[2] = plus(op, op_affine(op, at[2], size, 0), by_index(op, place, TE_DIV, size));
    at[3] = plus(op, op_affine(op, at[3], size, 0), by_index(op, place, TE_MOD, size));
    /* It is there to feed a convolution. */
    Stage stage = {.body = access_at(op->graph, x, at), .layout = LAYOUT_CHANNELS_LAST};
    return op_compute(op, &shape, stage, &op->outputs[0]);
}

static tn_status build_center_crop_pad(Op *op) {
    const Node *x = op->inputs[0];
    SymShape shape = x->shape;
    Sizes sizes;
    Integers axes = op_ints(op, "axes");
    uint32_t set = 0;
    TRY(operands_read_sizes(op, "shape", 1, &sizes));
    TRY(op_axis_set(op, axes, shape.rank, &set));
    if (sizes.count != (axes.count ? axes.count : shape.rank))
        return error_set(op->err, "its shape must have a size for each axis");

    for (int64_t i = 0; i < sizes.count; i++)
        shape.dims[axes.count ? (axes.items[i] + shape.rank) % shape.rank : i] = sizes.items[i];
    TRY(op_check_shape(op, &shape));

    const TeExpr *at[SHAPE_MAX_RANK], *inside = always(op);
    for (int d = 0; d < shape.rank; d++) {
        /* An odd pixel goes to the end. */
        Size excess = size_sub(x->shape.dims[d], shape.dims[d]), two = size_of(2);
        Size shift = size_sub(size_div(size_max(excess, size_of(0)), two),
                              size_div(size_max(size_times(excess, -1), size_of(0)), two));
        at[d] = op_shift(op, te_axis(op->arena, d), shift);
        inside =
            op_within(op, inside, d, shape.dims[d], size_times(shift, -1), size_sub(x->shape.dims[d], shift));
    }
    op->outputs[0] = op_map(op, &shape, or_zero(op, inside, access_at(op->graph, x, at)));
    return TN_OK;
}

const Operator IMAGE_OPERATORS[] = {
    {"CenterCropPad", 2, 2, TE_TAKES_ANY, 1, .build = build_center_crop_pad},
    {"DepthToSpace", 1, 1, TE_TAKES_ANY, 1, .build = build_depth_to_space},
    {"SpaceToDepth", 1, 1, TE_TAKES_ANY, 1, .build = build_space_to_depth},
    {0},
};
