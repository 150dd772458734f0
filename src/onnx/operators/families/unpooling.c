/* Operators that put the elements of windows back into an image. */
#include "graph/operation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"
#include "onnx/operators/shared/phases.h"
#include "onnx/operators/shared/routines.h"

typedef struct {
    SymShape image, block;
    /* The windows that the columns came from, turned around. A block that is open has kernels of 1 here. */
    SlidingWindow window;
} Columns;

static tn_status read_blocks(Op *op, Columns *columns) {
    Sizes image_sizes, block_sizes;
    SymShape *image = &columns->image, *block = &columns->block;
    TRY(operands_read_sizes(op, "image_shape", 1, &image_sizes));
    TRY(operands_read_sizes(op, "block_shape", 2, &block_sizes));
    TRY(op_shape_from(op, image_sizes, image));
    TRY(op_shape_from(op, block_sizes, block));
    bool is_valid = image->rank >= 1 && image->rank <= WINDOW_MAX_RANK && block->rank == image->rank;
    for (int d = 0; d < block->rank; d++)
        is_valid = is_valid && op_assume_at_most(op, size_of(1), block->dims[d]);
    if (!is_valid)
        return error_set(op->err, "its image_shape and block_shape must both have 1 to %d positive values",
                         WINDOW_MAX_RANK);

    bool is_fixed = sym_shape_is_fixed(block);
    int64_t kernel[WINDOW_MAX_RANK];
    for (int d = 0; d < block->rank; d++)
        kernel[d] = is_fixed ? size_value(block->dims[d]) : 1;
    TRY(window_read_steps(op, image->rank, image->dims, kernel, &columns->window));

    /* A longer kernel has as many places as one of 1 has in a shorter image. */
    WindowAxis *axes = columns->window.axes;
    for (int d = 0; !is_fixed && d < image->rank; d++)
        axes[d].after = size_sub(axes[d].after, size_times(size_plus(block->dims[d], -1), axes[d].dilation));
    TRY(window_slide(op, FIT_INSIDE, &columns->window));
    for (int d = 0; d < image->rank; d++) {
        /* Names keep the product of all the lengths short. */
        bool is_named = size_is_dynamic(block->dims[d]);
        axes[d].input = is_named ? graph_name_size(op->graph, axes[d].output) : axes[d].output;
        axes[d].output = image->dims[d];
        if (!size_is_valid(axes[d].input))
            TRY(graph_require_dynamic(op->graph, op->err));
    }
    return TN_OK;
}

/* As phases_gather, for a block that is open. It tries each of its points. */
static const TeExpr *gather_open_blocks(Op *op, const Columns *columns, Stage *stage, const TeExpr *points[],
                                        const TeExpr *places[]) {
    const TeExpr *exists = always(op);
    for (int d = 0; d < columns->window.rank; d++) {
        const WindowAxis *axis = &columns->window.axes[d];
        points[d] = reduce_over(op, stage, 2 + columns->window.rank, columns->block.dims[d]);
        const TeExpr *start = minus(op, op_shift(op, expr_axis(op, 2 + d), axis->before),
                                    op_affine(op, points[d], axis->dilation, 0));
        places[d] = by_index(op, start, TE_DIV, axis->stride);
        exists = both(op, exists, by_index(op, by_index(op, start, TE_MOD, axis->stride), TE_EQ, 0));
        exists = both(op, exists, is_below(op, places[d], axis->input));
    }
    return exists;
}

static tn_status build_col2im(Op *op) {
    Node *x = op->inputs[0];
    Columns columns = {0};
    TRY(read_blocks(op, &columns));

    const SlidingWindow *window = &columns.window;
    Size places = size_of(1), points = sym_shape_elements(&columns.block);
    SymShape split = {2 + 2 * window->rank, {x->shape.dims[0], size_div(x->shape.dims[1], points)}};
    for (int d = 0; d < window->rank; d++) {
        places = size_mul(places, window->axes[d].input);
        split.dims[2 + d] = columns.block.dims[d];
        split.dims[2 + window->rank + d] = window->axes[d].input;
    }
    TRY(op_check_shape(op, &split));
    if (x->shape.rank != 3 || !op_assume_equal(op, x->shape.dims[1], size_mul(split.dims[1], points)) ||
        !op_assume_equal(op, places, x->shape.dims[2]))
        return error_set(op->err, "its data does not hold one column for each place of the block");

    bool is_bool = x->type == DTYPE_BOOL;
    x = graph_reshape(op->graph, is_bool ? op_cast(op, x, DTYPE_I32) : x, &split);
    x = compose_widen(op, x);

    Stage stage = {.reducer = TE_ADD, .layout = LAYOUT_ROW_MAJOR};
    const TeExpr *at[SHAPE_MAX_RANK];
    access_axes(op->graph, 2, at);
    const TeExpr *exists = sym_shape_is_fixed(&columns.block)
                               ? phases_gather(op, window, &stage, at + 2, at + 2 + window->rank)
                               : gather_open_blocks(op, &columns, &stage, at + 2, at + 2 + window->rank);
    stage.body = or_zero(op, exists, access_at(op->graph, x, at));
    SymShape shape = window_output_shape(window, split.dims[0], split.dims[1]);
    TRY(op_compute(op, &shape, stage, &x));
    op->outputs[0] = op_cast(op, x, op->inputs[0]->type);
    return TN_OK;
}

static tn_status unpooled_shape(Op *op, const SlidingWindow *window, SymShape *shape) {
    *shape = op->inputs[0]->shape;
    for (int d = 0; d < window->rank; d++)
        shape->dims[d + 2] = size_sub(phases_full_length(&window->axes[d]),
                                      size_add(window->axes[d].before, window->axes[d].after));
    if (!op_input(op, 2))
        return op_check_shape(op, shape);
    Sizes given;
    TRY(operands_read_sizes(op, "output_shape", 2, &given));
    if (given.count != shape->rank)
        return error_set(op->err, "its output_shape must have %d values", shape->rank);
    return op_shape_from(op, given, shape);
}

static tn_status build_max_unpool(Op *op) {
    Node *x = op->inputs[0];
    SlidingWindow window;
    SymShape shape;
    TRY(window_read(op, NULL, &window));
    TRY(unpooled_shape(op, &window, &shape));
    if (op->inputs[1]->type != DTYPE_I64 || !op_assume_shape(op, &op->inputs[1]->shape, &x->shape))
        return error_set(op->err, "it needs an i64 index for each element of its data");
    for (int d = 0; d < window.rank; d++)
        if (window.axes[d].dilation != 1)
            return error_set(op->err, "it takes no dilations");

    op->outputs[0] = routine_scatter(op, compose_zeros(op, x->type, &shape), op->inputs[1], x,
                                     sym_shape_elements(&shape), size_of(1), TUNED_REPLACE);
    return TN_OK;
}

const Operator UNPOOLING_OPERATORS[] = {
    {"Col2Im", 3, 3, TE_TAKES_ANY, 1, .build = build_col2im},
    {"MaxUnpool", 2, 3, TE_TAKES_FLOAT, 1, .build = build_max_unpool},
    {0},
};
