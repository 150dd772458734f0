/* Reductions over a sliding window. */
#include "onnx/operator.h"
#include "onnx/operators/window.h"
#include "te/scalar.h"

static tn_status read_window(Op *op, Window *window) {
    TRY(window_read(op, NULL, window));
    return window_slide(op, op_int(op, "ceil_mode", 0) != 0, window);
}

static tn_status pool(Op *op, const Window *window, Node *x, TeOp reducer, Node **result) {
    TRY(window_pad(op, window, x, te_literal(op->arena, x->type, te_scalar_identity(reducer, x->type)), &x));
    Stage stage = {.reducer = reducer, .layout = LAYOUT_OF_INPUT};
    const TeExpr *indices[SHAPE_MAX_RANK];
    access_axes(op->graph, 2, indices);
    window_index(op, window, &stage, indices);
    stage.body = access_at(op->graph, x, indices);
    Shape shape = window_output_shape(window, x->shape.dims[0], x->shape.dims[1]);
    return op_compute(op, &shape, stage, result);
}

static tn_status build_max_pool(Op *op) {
    Window window;
    op_int(op, "storage_order", 0); /* only concerns the indices, which are refused */
    TRY(read_window(op, &window));
    op->graph->label = arena_printf(op->arena, "maxpool%dd", window.rank);
    return pool(op, &window, op->inputs[0], TE_MAX, &op->outputs[0]);
}

/* The divisor is the same pool over ones. Even where padding counts, what ceil_mode adds to it does not. */
static tn_status build_average_pool(Op *op) {
    Window window;
    Node *sum = NULL, *counts = NULL;
    TRY(read_window(op, &window));
    op->graph->label = arena_printf(op->arena, "avgpool%dd", window.rank);
    TRY(pool(op, &window, op->inputs[0], TE_ADD, &sum));
    bool counts_padding = op_int(op, "count_include_pad", 0), is_uniform = true;
    Shape shape = {window.rank + 2, {1, 1}};
    double size = 1;
    for (int d = 0; d < window.rank; d++) {
        WindowAxis *axis = &window.axes[d];
        if (counts_padding) {
            axis->input += axis->before + axis->after;
            axis->before = axis->after = 0;
        }
        is_uniform &=
            axis->before == 0 && (axis->output - 1) * axis->stride + window_span(axis) <= axis->input;
        shape.dims[d + 2] = axis->input;
        size *= (double)axis->kernel;
    }
    if (is_uniform) {
        op->outputs[0] = op_combine_number(op, sum, TE_DIV, size);
        return TN_OK;
    }
    TRY(op_compute(op, &shape, (Stage){.body = te_number(op->arena, sum->type, 1)}, &counts));
    TRY(pool(op, &window, counts, TE_ADD, &counts));
    op->outputs[0] = op_combine(op, sum, TE_DIV, counts);
    return TN_OK;
}

static tn_status build_global_pool(Op *op) {
    Node *x = op->inputs[0];
    uint32_t spatial = ~3U;
    op->outputs[0] = op->row->te_op == TE_ADD ? op_mean(op, x, spatial) : op_reduce(op, x, TE_MAX, spatial);
    return TN_OK;
}

const Operator POOLING_OPERATORS[] = {
    {"AveragePool", 1, 1, TE_TAKES_FLOAT, 1, .build = build_average_pool},
    {"GlobalAveragePool", 1, 1, TE_TAKES_FLOAT, 1, build_global_pool, .te_op = TE_ADD},
    {"GlobalMaxPool", 1, 1, TE_TAKES_FLOAT, 1, build_global_pool, .te_op = TE_MAX},
    {"MaxPool", 1, 1, TE_TAKES_NUMBER, 1, .build = build_max_pool},
    {0},
};
