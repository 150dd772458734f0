/* Operators that put the elements of windows back into an image. */
#include "graph/operation.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/operands.h"
#include "onnx/operators/shared/phases.h"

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

/* For each place, the last element whose index names it, or -1: among all, or among the windows there. */
static tn_status find_sources(Op *op, const SlidingWindow *window, const SymShape *shape, Node **sources) {
    const Node *indices = op->inputs[1];
    Stage stage = {.reducer = TE_MAX};
    const TeExpr *place[SHAPE_MAX_RANK], *at[SHAPE_MAX_RANK], *points[WINDOW_MAX_RANK], *exists = always(op);
    access_axes(op->graph, shape->rank, place);
    access_axes(op->graph, 2, at);
    if (window)
        exists = phases_gather(op, window, &stage, points, at + 2);
    for (int d = 0; !window && d < shape->rank; d++)
        at[d] = reduce_over(op, &stage, shape->rank, indices->shape.dims[d]);
    const TeExpr *none = te_index(op->arena, -1);
    const TeExpr *named = te_select(op->arena, exists, access_at(op->graph, indices, at), none);
    stage.body = te_select(op->arena, te_binary(op->arena, TE_EQ, named, flat_index(op, shape, place)),
                           flat_index(op, &indices->shape, at), none);
    return op_compute(op, shape, stage, sources);
}

/* A single value: whether any index lies outside the result, or outside its own window if that is given. */
static Node *find_bad_indices(Op *op, const SlidingWindow *window, const SymShape *shape) {
    const Node *indices = op->inputs[1];
    const TeExpr *index = op_load(op, indices), *is_fine = is_below(op, index, sym_shape_elements(shape));
    for (int d = shape->rank - 1; window && d >= 0; d--) {
        WindowAxis axis = d >= 2 ? window->axes[d - 2] : (WindowAxis){.kernel = 1, .stride = 1};
        const TeExpr *point = minus(
            op, by_size(op, index, TE_MOD, shape->dims[d]),
            op_shift(op, op_affine(op, te_axis(op->arena, d), axis.stride, 0), size_times(axis.before, -1)));
        is_fine = both(op, is_fine, is_below(op, point, size_of(axis.kernel)));
        index = by_size(op, index, TE_DIV, shape->dims[d]);
    }
    const TeExpr *is_stray = te_cast(op->arena, DTYPE_I32, te_unary(op->arena, TE_NOT, is_fine));
    return op_reduce(op, op_map(op, &indices->shape, is_stray), TE_MAX, ~0U);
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

/* The elements that `senders` name, or zero for -1. Flattening makes this gather a task of its own. The tuner
 * can then fill its indices with values in range, and those of the search before it with any values. */
static Node *fetch(Op *op, Node *x, Node *sources) {
    Size count = sym_shape_elements(&x->shape);
    SymShape flat = {1, {sym_shape_elements(&sources->shape)}};
    const TeExpr *sender = op_load(op, graph_reshape(op->graph, sources, &flat));
    x = graph_reshape(op->graph, x, &(SymShape){1, {count}});
    const TeExpr *value =
        !size_is(count, 0) ? access_at(op->graph, x, &sender) : te_number(op->arena, x->type, 0);
    Node *fetched = op_map(op, &flat, or_zero(op, by_index(op, sender, TE_GE, 0), value));
    return graph_reshape(op->graph, fetched, &sources->shape);
}

/* An index may name any place, but searching for that takes quadratic time. Large or open layers look only
 * where a MaxPool can have pointed. A stray index fails the run, by sending the last load out of range. */
static tn_status build_max_unpool(Op *op) {
    enum { MAX_COMPARISONS = 1 << 22, MAX_SEARCHED = 1 << 11 };
    Node *x = op->inputs[0], *sources = NULL;
    SlidingWindow window;
    SymShape shape;
    TRY(window_read(op, NULL, &window));
    TRY(unpooled_shape(op, &window, &shape));
    if (op->inputs[1]->type != DTYPE_I64 || !op_assume_shape(op, &op->inputs[1]->shape, &x->shape))
        return error_set(op->err, "it needs an i64 index for each element of its data");
    for (int d = 0; d < window.rank; d++)
        if (window.axes[d].dilation != 1)
            return error_set(op->err, "it takes no dilations");

    Size count = sym_shape_elements(&x->shape);
    Size places = sym_shape_elements(&shape);
    bool is_small = size_is_dynamic(places) ? size_at_most(count, size_of(MAX_SEARCHED))
                                            : size_at_most(size_mul(count, places), size_of(MAX_COMPARISONS));
    const SlidingWindow *near = is_small ? NULL : &window;
    if (near && !(op_assume_equal(op, shape.dims[0], x->shape.dims[0]) &&
                  op_assume_equal(op, shape.dims[1], x->shape.dims[1])))
        return error_set(op->err, "its output_shape must keep the batch and the channels");

    TRY(find_sources(op, near, &shape, &sources));
    const TeExpr *has_strays = by_number(op, op_load(op, find_bad_indices(op, near, &shape)), TE_GT, 0);
    sources =
        op_map(op, &shape, te_select(op->arena, has_strays, te_size(op->arena, count), op_load(op, sources)));
    op->outputs[0] = fetch(op, x, sources);
    return TN_OK;
}

const Operator UNPOOLING_OPERATORS[] = {
    {"Col2Im", 3, 3, TE_TAKES_ANY, 1, .build = build_col2im},
    {"MaxUnpool", 2, 3, TE_TAKES_FLOAT, 1, .build = build_max_unpool},
    {0},
};
