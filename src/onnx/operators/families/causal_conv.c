/* CausalConvWithState: a depthwise convolution over time, whose last inputs are carried from run to run. */
#include "onnx/operators/families/convolution.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/coordinates.h"

enum { CAUSAL_BIAS = 2, CAUSAL_PAST };

/* The past state, or zeros, and then the data. */
static tn_status causal_history(Op *op, Size kept, Node **history) {
    const Node *x = op->inputs[0], *past = op_input(op, CAUSAL_PAST);
    SymShape shape = {3, {x->shape.dims[0], x->shape.dims[1], kept}};
    if (past && !op_assume_shape(op, &past->shape, &shape))
        return error_set(op->err, "its past state must have the shape %s", sym_shape_text(op->arena, &shape));
    shape.dims[2] = size_add(kept, x->shape.dims[2]);
    const TeExpr *at[3];
    access_axes(op->graph, 3, at);
    const TeExpr *old = past ? access_at(op->graph, past, at) : te_number(op->arena, x->type, 0);
    at[2] = op_shift(op, at[2], size_times(kept, -1));
    const TeExpr *is_new = op_within(op, always(op), 2, shape.dims[2], kept, shape.dims[2]);
    Stage stage = {.body = te_select(op->arena, is_new, access_at(op->graph, x, at), old),
                   .is_padding = !past};
    return op_compute(op, &shape, stage, history);
}

/* A depthwise convolution over time, which also returns what the next call must remember. */
static tn_status build_causal_conv(Op *op) {
    Arena *arena = op->arena;
    Node *x = op->inputs[0], *w = op->inputs[1], *history = NULL, *y = NULL;
    int64_t dilation = op_int(op, "dilation", 1);
    int activation = 0;
    TRY(op_choice(op, "activation", (const char *const[]){"none", "silu", "swish", NULL}, &activation));
    if (!dtype_info(x->type)->is_float || x->shape.rank != 3 || w->shape.rank != 3 ||
        !op_assume_equal(op, w->shape.dims[0], x->shape.dims[1]) ||
        !op_assume_equal(op, w->shape.dims[1], size_of(1)) || size_is(w->shape.dims[2], 0))
        return error_set(op->err,
                         "it needs float data [batch, channels, length] and weights [channels, 1, k]");
    int64_t kernel = 0;
    TRY(op_fixed(op, w->shape.dims[2], &kernel));
    if (dilation < 1 || dilation > SHAPE_MAX_ELEMENTS / kernel)
        return error_set(op->err, "its dilation is out of range");
    SymShape state = {3, {x->shape.dims[0], x->shape.dims[1], size_of((kernel - 1) * dilation)}};
    TRY(causal_history(op, state.dims[2], &history));
    const TeExpr *at[3], *time = te_axis(arena, 2);
    access_axes(op->graph, 2, at);
    at[2] = op_shift(op, time, x->shape.dims[2]);
    if (op->output_count > 1)
        op->outputs[1] = op_map(op, &state, access_at(op->graph, history, at));

    DType type = x->type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    Stage stage = {.reducer = TE_ADD};
    const TeExpr *at_w[] = {at[1], te_index(arena, 0), reduce_over(op, &stage, 3, w->shape.dims[2])};
    at[2] = plus(op, time, op_affine(op, at_w[2], dilation, 0));
    history = op_cast(op, history, type);
    stage.body =
        times(op, access_at(op->graph, history, at), access_at(op->graph, op_cast(op, w, type), at_w));
    TRY(op_compute(op, &x->shape, stage, &y));
    TRY(convolution_add_bias(op, CAUSAL_BIAS, &y));
    if (activation) {
        const TeExpr *decay = te_unary(arena, TE_EXP, te_unary(arena, TE_NEG, op_load(op, y)));
        y = op_map(op, &y->shape, te_binary(arena, TE_DIV, op_load(op, y), by_number(op, decay, TE_ADD, 1)));
    }
    op->outputs[0] = op_cast(op, y, x->type);
    return TN_OK;
}

const Operator CAUSAL_CONV_OPERATORS[] = {
    {"CausalConvWithState", 2, 4, TE_TAKES_ANY, 4, .build = build_causal_conv,
     .needs_fixed = "the kernel's length"},
    {0},
};
