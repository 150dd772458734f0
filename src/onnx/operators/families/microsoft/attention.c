/* Attention and QAttention, which include the projections, and MultiHeadAttention, which does not. A mask
 * adds a finite penalty to the scores, so a query whose keys are all masked still attends to them. */
#include "onnx/operators/families/microsoft/heads.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/microsoft/quantised.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <math.h>

enum { QUERY, KEY, VALUE, PART_COUNT };
enum { AXIS_BATCH, AXIS_HEAD, AXIS_QUERY, AXIS_KEY, SCORE_RANK };

typedef struct {
    Node *parts[PART_COUNT]; /* [batch, head, position, feature] */
    Node *past[PART_COUNT];  /* of the keys and the values, or null */
    Node *mask, *bias;       /* or null */
} AttentionInputs;

/* A list has each sequence's end, and may go on with each one's start. */
static tn_status read_mask_bounds(Op *op, const Node *mask, Size batch, const TeExpr **is_seen) {
    const TeExpr *sequence = expr_axis(op, AXIS_BATCH), *key = expr_axis(op, AXIS_KEY);
    bool has_starts = size_equal(mask->shape.dims[0], size_times(batch, 2));
    if (!has_starts && !op_assume_equal(op, mask->shape.dims[0], batch))
        return error_set(op->err, "a mask of rank 1 must have one or two values for each sequence");

    *is_seen = expr_binary(op, key, TE_LT, te_cast(op->arena, DTYPE_I64, EXPR_AT(op, mask, sequence)));
    if (has_starts) {
        const TeExpr *start = te_cast(op->arena, DTYPE_I64, EXPR_AT(op, mask, op_shift(op, sequence, batch)));
        *is_seen = expr_binary(op, *is_seen, TE_AND, expr_binary(op, key, TE_GE, start));
    }
    return TN_OK;
}

static tn_status add_mask(Op *op, Node *mask, Node **scores) {
    const Size *dims = (*scores)->shape.dims;
    int rank = mask->shape.rank;
    SymShape shape = {
        SCORE_RANK,
        {dims[AXIS_BATCH], size_of(1), rank == 3 ? dims[AXIS_QUERY] : size_of(1), dims[AXIS_KEY]}};
    const TeExpr *is_seen = NULL;
    TRY(compose_require_indices(op, mask));
    if (rank < 1 || rank > 3)
        return error_set(op->err, "its mask must have rank 1, 2 or 3");

    if (rank == 1) {
        TRY(read_mask_bounds(op, mask, dims[AXIS_BATCH], &is_seen));
    } else {
        const Size *given = mask->shape.dims;
        SymShape spread = {SCORE_RANK,
                           {given[0], size_of(1), rank == 3 ? given[1] : size_of(1), given[rank - 1]}};
        mask = graph_reshape(op->graph, mask, &spread);
        TRY(op_require_broadcast(op, mask, &shape));
        is_seen = expr_with(op, op_load(op, mask), TE_GT, 0);
    }

    DType type = (*scores)->type;
    const TeExpr *penalty = te_number(op->arena, type, op_float(op, "mask_filter_value", -10000));
    op->graph->label = "mask";
    return plain_add(
        op, op_map(op, &shape, te_select(op->arena, is_seen, te_number(op->arena, type, 0), penalty)),
        scores);
}

/* The last query sees all keys, even where there are more new keys than queries. */
static Node *hide_future(Op *op, const Node *scores, Size past) {
    const Size *dims = scores->shape.dims;
    const TeExpr *is_seen =
        expr_binary(op, expr_axis(op, AXIS_KEY), TE_LE, op_shift(op, expr_axis(op, AXIS_QUERY), past));
    if (!size_equal(size_add(past, dims[AXIS_QUERY]), dims[AXIS_KEY]))
        is_seen = expr_binary(
            op, is_seen, TE_OR,
            expr_with_size(op, expr_axis(op, AXIS_QUERY), TE_GE, size_plus(dims[AXIS_QUERY], -1)));
    op->graph->label = "where";
    return op_map(
        op, &scores->shape,
        te_select(op->arena, is_seen, op_load(op, scores), te_number(op->arena, scores->type, -INFINITY)));
}

/* Puts the past before the keys and the values, and checks their shapes. */
static tn_status prepend_past(Op *op, AttentionInputs *inputs) {
    if (!inputs->past[KEY] != !inputs->past[VALUE])
        return error_set(op->err, "its past keys and values go together");
    for (int i = KEY; i <= VALUE && inputs->past[i]; i++) {
        if (inputs->past[i]->shape.rank != SCORE_RANK)
            return error_set(op->err, "its past must have the shape [batch, head, sequence, feature]");
        PlainNode join = {"Concat", PLAIN_INPUTS(inputs->past[i], inputs->parts[i]),
                          .attributes = {PLAIN_INT("axis", 2)}};
        TRY(plain_build(op, &join, &inputs->parts[i]));
    }

    const Size *q = inputs->parts[QUERY]->shape.dims, *k = inputs->parts[KEY]->shape.dims,
               *v = inputs->parts[VALUE]->shape.dims;
    if (!op_assume_shape(op, &(SymShape){6, {q[0], q[1], q[3], k[0], k[1], k[2]}},
                         &(SymShape){6, {k[0], k[1], k[3], v[0], v[1], v[2]}}))
        return error_set(op->err,
                         "its queries, keys and values do not agree in batch, heads, length or head size");
    return TN_OK;
}

/* Sets the first output, and gives the scores that the softmax reads. */
static tn_status attend(Op *op, AttentionInputs *inputs, Node **scores) {
    Node *weights = NULL, *y = NULL;
    op_float(op, "mask_filter_value", 0); /* it may be given without a mask */
    TRY(prepend_past(op, inputs));
    TRY(heads_scores(op, inputs->parts[QUERY], inputs->parts[KEY], scores));
    TRY(plain_add(op, inputs->bias, scores));
    if (inputs->mask)
        TRY(add_mask(op, inputs->mask, scores));
    if (op_int(op, "unidirectional", 0))
        *scores = hide_future(op, *scores, inputs->past[KEY] ? inputs->past[KEY]->shape.dims[2] : size_of(0));

    TRY(plain_build(op, &(PlainNode){"Softmax", PLAIN_INPUTS(*scores)}, &weights));
    TRY(plain_binary(op, "MatMul", weights, inputs->parts[VALUE], &y));
    op->outputs[0] = heads_join(op, y);
    return TN_OK;
}

/* Where the queries, keys and values lie in the last dimension of joined weights or biases. */
typedef struct {
    Size ends[PART_COUNT];
} Columns;

/* One part of `x`, whose last dimension has all columns. Null and a single value stay as they are. */
static tn_status take_columns(Op *op, Node *x, const Columns *columns, int part, Node **result) {
    *result = x;
    if (!x || sym_shape_is_single(&x->shape))
        return TN_OK;
    if (!op_assume_equal(op, te_row_length(&x->shape), columns->ends[VALUE]))
        return error_set(
            op->err, "its weights, bias and scales must have a column for each query, key and value feature");
    Size begin = part == QUERY ? size_of(0) : columns->ends[part - 1];
    *result = compose_slice(op, x, x->shape.rank - 1, begin, size_sub(columns->ends[part], begin));
    return TN_OK;
}

static tn_status read_columns(Op *op, const Node *weights, Columns *columns) {
    int64_t total = 0, end = 0;
    Integers widths = op_ints(op, "qkv_hidden_sizes");
    if (weights->shape.rank != 2)
        return error_set(op->err, "its weights must be a matrix");
    TRY(op_fixed(op, weights->shape.dims[1], &total));
    if (widths.count != 0 && widths.count != PART_COUNT)
        return error_set(op->err, "its qkv_hidden_sizes must have three values");

    for (int part = 0; part < PART_COUNT; part++) {
        int64_t width = widths.count ? widths.items[part] : total / PART_COUNT;
        if (width < 1 || width > total - end)
            return error_set(op->err, "its weights have too few columns for its queries, keys and values");
        end += width;
        columns->ends[part] = size_of(end);
    }
    return TN_OK;
}

/* A dense layer for each part, as before the optimiser. The passes join them where that pays. A null scale
 * stands for floats. */
static tn_status project(Op *op, ScaledMatrix x, ScaledMatrix weights, Node *bias, Node *parts[]) {
    Columns columns = {0};
    TRY(read_columns(op, weights.values, &columns));
    for (int part = 0; part < PART_COUNT; part++) {
        ScaledMatrix own = {0};
        Node *own_bias = NULL, *y = NULL;
        TRY(take_columns(op, weights.values, &columns, part, &own.values));
        TRY(take_columns(op, weights.scale, &columns, part, &own.scale));
        TRY(take_columns(op, weights.zero, &columns, part, &own.zero));
        TRY(take_columns(op, bias, &columns, part, &own_bias));

        TRY(x.scale ? microsoft_scaled_product(op, x, own, &y)
                    : plain_binary(op, "MatMul", x.values, own.values, &y));
        TRY(plain_add(op, own_bias, &y));
        TRY(heads_split(op, y, "num_heads", &parts[part]));
    }
    return TN_OK;
}

/* The past and the present hold the keys and then the values, along a first dimension of 2. */
static tn_status attend_with_stacked_past(Op *op, AttentionInputs *inputs, Node *past) {
    TRY(plain_refuse_flag(op, "do_rotary"));
    TRY(plain_refuse_flag(op, "past_present_share_buffer"));
    op_int(op, "rotary_embedding_dim", 0);
    if (past && (past->shape.rank != SCORE_RANK + 1 || !op_assume_equal(op, past->shape.dims[0], size_of(2))))
        return error_set(op->err, "its past must have the shape [2, batch, head, sequence, feature]");
    for (int64_t i = 0; past && i < 2; i++)
        TRY(plain_binary(op, "Gather", past, compose_constant(op, DTYPE_I64, &(SymShape){0}, &i),
                         &inputs->past[KEY + i]));

    Node *scores = NULL, *halves[2];
    TRY(attend(op, inputs, &scores));
    if (!compose_has_output(op, 1))
        return TN_OK;
    for (int i = 0; i < 2; i++) {
        const Size *dims = inputs->parts[KEY + i]->shape.dims;
        halves[i] = graph_reshape(op->graph, inputs->parts[KEY + i],
                                  &(SymShape){5, {size_of(1), dims[0], dims[1], dims[2], dims[3]}});
    }
    return plain_build(op,
                       &(PlainNode){"Concat", halves, .input_count = 2, .attributes = {PLAIN_INT("axis", 0)}},
                       &op->outputs[1]);
}

static tn_status build_attention(Op *op) {
    enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    AttentionInputs inputs = {.mask = op_input(op, MASK), .bias = op_input(op, SCORE_BIAS)};
    TRY(plain_refuse_inputs(op, PAST_LENGTH));
    TRY(project(op, (ScaledMatrix){.values = op->inputs[INPUT]},
                (ScaledMatrix){.values = op->inputs[WEIGHTS]}, op_input(op, BIAS), inputs.parts));
    return attend_with_stacked_past(op, &inputs, op_input(op, PAST));
}

static tn_status build_quantised_attention(Op *op) {
    enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    AttentionInputs inputs = {.mask = op_input(op, MASK)};
    TRY(project(op, (ScaledMatrix){op->inputs[INPUT], op->inputs[INPUT_SCALE], op_input(op, INPUT_ZERO)},
                (ScaledMatrix){op->inputs[WEIGHTS], op->inputs[WEIGHT_SCALE], op_input(op, WEIGHT_ZERO)},
                op->inputs[BIAS], inputs.parts));
    return attend_with_stacked_past(op, &inputs, op_input(op, PAST));
}

/* Keys and values of rank 4 come from a cache. They have their heads, and their bias, already. */
static tn_status read_heads(Op *op, Node *bias, Node *parts[]) {
    Size hidden = te_row_length(&op->inputs[QUERY]->shape);
    const SymShape *values = &op->inputs[VALUE]->shape;
    Size value_width =
        values->rank == SCORE_RANK ? size_mul(values->dims[1], values->dims[3]) : te_row_length(values);
    Columns columns = {{hidden, size_times(hidden, 2), size_add(size_times(hidden, 2), value_width)}};

    for (int part = 0; part < PART_COUNT; part++) {
        Node *own_bias = NULL;
        parts[part] = op->inputs[part];
        if (part != QUERY && parts[part]->shape.rank == SCORE_RANK)
            continue;
        TRY(take_columns(op, bias, &columns, part, &own_bias));
        TRY(plain_add(op, own_bias, &parts[part]));
        TRY(heads_split(op, parts[part], "num_heads", &parts[part]));
    }
    return TN_OK;
}

static tn_status build_multi_head(Op *op) {
    enum { BIAS = PART_COUNT, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH };
    AttentionInputs inputs = {.past = {[KEY] = op_input(op, PAST_KEY), [VALUE] = op_input(op, PAST_VALUE)},
                              .mask = op_input(op, MASK),
                              .bias = op_input(op, SCORE_BIAS)};
    Node *scores = NULL;
    TRY(plain_refuse_inputs(op, PAST_LENGTH));
    TRY(read_heads(op, op_input(op, BIAS), inputs.parts));
    TRY(attend(op, &inputs, &scores));
    plain_set_outputs(op, (Node *[]){op->outputs[0], inputs.parts[KEY], inputs.parts[VALUE], scores}, 4);
    return TN_OK;
}

const Operator MICROSOFT_ATTENTION_OPERATORS[] = {
    {"Attention", 2, 7, TE_TAKES_FLOAT, 3, build_attention, .domain = MICROSOFT,
     .needs_fixed = "a head's size"},
    {"MultiHeadAttention", 3, 10, TE_TAKES_FLOAT, 4, build_multi_head, .domain = MICROSOFT,
     .needs_fixed = "a head's size"},
    {"QAttention", 5, 9, TE_TAKES_INTEGER, 1, build_quantised_attention, .domain = MICROSOFT,
     .needs_fixed = "a head's size"},
    {0},
};
