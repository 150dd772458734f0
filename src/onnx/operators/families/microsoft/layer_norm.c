/* Layer norms, with the residual sum or the embeddings that they normalise. */
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/formula.h"

/* The default of the fused forms, which is BERT's. */
static const float FUSED_EPSILON = 1e-12F;

static tn_status build_simplified(Op *op) {
    Node *x = op->inputs[0];
    TRY(plain_build(op, &(PlainNode){"RMSNormalization", op->inputs, .input_count = 2, .inherits = true},
                    op->outputs));
    op_set_output(op, 0, op->outputs[0], op->given_inputs[1]->type);
    if (!compose_has_output(op, 1))
        return TN_OK;

    int axis = 0;
    TRY(op_axis(op, op_int(op, "axis", -1), x->shape.rank, &axis));
    Node *square = op_mean(op, formula_map(op, formula_square, x), ~0U << axis);
    Node *root =
        formula_apply(op, TE_SQRT, op_combine_number(op, square, TE_ADD, op_float(op, "epsilon", 1e-5F)));
    op_set_output(op, 1, formula_map(op, formula_reciprocal, root), DTYPE_F32);
    return TN_OK;
}

/* The bias is that of the dense layer which made one of the two terms: the one that is computed later. */
static tn_status add_residual(Op *op, Node *bias, Node **sum) {
    Node *x = op->inputs[0], *skip = op->inputs[1];
    TRY(op_require_broadcast(op, skip, &x->shape));
    TRY(plain_add(op, bias, skip->id > x->id && skip->kind != NODE_CONSTANT ? &skip : &x));
    return plain_binary(op, "Add", x, skip, sum);
}

/* `beta` may be null. */
static tn_status normalise(Op *op, const char *type, Node *x, Node *gamma, Node *beta, Node **result) {
    float epsilon = op_float(op, "epsilon", FUSED_EPSILON);
    return plain_build(op,
                       &(PlainNode){type, (Node *[]){x, gamma, beta}, .input_count = beta ? 3 : 2,
                                    .attributes = {PLAIN_FLOAT("epsilon", epsilon)}},
                       result);
}

/* Outputs 1 and 2 are statistics for training, which ONNX Runtime does not compute on a CPU either. */
static tn_status normalise_residual(Op *op, const char *type, Node *beta, Node *bias) {
    Node *results[4] = {NULL};
    TRY(add_residual(op, bias, &results[3]));
    TRY(normalise(op, type, results[3], op->inputs[2], beta, &results[0]));
    plain_set_outputs(op, results, G_N_ELEMENTS(results));
    return TN_OK;
}

static tn_status build_skip(Op *op) {
    return normalise_residual(op, "LayerNormalization", op_input(op, 3), op_input(op, 4));
}

static tn_status build_skip_simplified(Op *op) {
    return normalise_residual(op, "RMSNormalization", NULL, op_input(op, 3));
}

/* The inputs of EmbedLayerNormalization. The quantised form has no position ids, and then a scale for each
 * input from WORDS to BETA, and then a zero point for each. */
enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { FIRST_SCALE = MASK + 1, FIRST_ZERO = FIRST_SCALE + BETA - WORDS + 1 };

static bool is_quantised(const Op *op) {
    return op->row->max_inputs > POSITION_IDS + 1;
}

/* The values of `part`, which is the input or some of its rows. */
static tn_status values_of(Op *op, int input, Node *part, Node **result) {
    *result = compose_widen(op, part);
    if (!is_quantised(op))
        return TN_OK;
    Node *scale = op_input(op, FIRST_SCALE + input - WORDS), *zero = op_input(op, FIRST_ZERO + input - WORDS);
    if (scale && !sym_shape_is_single(&scale->shape))
        return error_set(op->err, "each of its scales must be one value");
    return plain_build(op, &(PlainNode){"DequantizeLinear", PLAIN_INPUTS(part, scale, zero)}, result);
}

/* Without `ids`, the table's first rows. */
static tn_status look_up(Op *op, int input, Node *ids, Node **result) {
    TRY(plain_require_input(op, input));
    Node *table = op->inputs[input], *rows = NULL;
    Size length = op->inputs[WORD_IDS]->shape.dims[1];
    if (table->shape.rank != 2)
        return error_set(op->err, "its embeddings must be matrices");

    if (ids)
        TRY(plain_binary(op, "Gather", table, ids, &rows));
    else if (op_assume_at_most(op, length, table->shape.dims[0]))
        rows = compose_slice(op, table, 0, size_of(0), length);
    else
        return error_set(op->err, "its sequence is longer than its table of positions");
    return values_of(op, input, rows, result);
}

static tn_status sum_embeddings(Op *op, Node **sum) {
    Node *term = NULL;
    TRY(look_up(op, WORDS, op->inputs[WORD_IDS], sum));
    TRY(look_up(op, POSITIONS, is_quantised(op) ? NULL : op_input(op, POSITION_IDS), &term));
    TRY(plain_add(op, term, sum));
    if (!op_input(op, SEGMENT_IDS))
        return TN_OK;
    TRY(look_up(op, SEGMENTS, op->inputs[SEGMENT_IDS], &term));
    return plain_add(op, term, sum);
}

/* For each sequence, the number of ones in the mask; zeros without one. */
static tn_status count_mask(Op *op, Node **counts) {
    const SymShape *shape = &op->inputs[WORD_IDS]->shape, batch = {1, {shape->dims[0]}};
    const Node *mask = op_input(op, MASK);
    op_int(op, "mask_index_type", 0); /* it changes nothing on a CPU */
    op->graph->label = "mask";
    if (!mask) {
        *counts = compose_zeros(op, DTYPE_I32, &batch);
        return TN_OK;
    }

    TRY(compose_require_indices(op, mask));
    TRY(compose_require_shape(op, MASK, shape));
    const TeExpr *is_one = expr_with(op, op_load(op, mask), TE_EQ, 1);
    *counts = compose_reduce(op, &batch, TE_ADD, shape->dims[1], te_cast(op->arena, DTYPE_I32, is_one));
    return TN_OK;
}

static tn_status build_embed(Op *op) {
    Node *sum = NULL, *gamma = NULL, *beta = NULL, *y = NULL, *counts = NULL;
    if (op->inputs[WORD_IDS]->shape.rank != 2)
        return error_set(op->err, "its ids must have the shape [batch, sequence]");
    TRY(plain_require_input(op, GAMMA));
    TRY(plain_require_input(op, BETA));

    TRY(sum_embeddings(op, &sum));
    TRY(values_of(op, GAMMA, op->inputs[GAMMA], &gamma));
    TRY(values_of(op, BETA, op->inputs[BETA], &beta));
    TRY(normalise(op, "LayerNormalization", sum, gamma, beta, &y));
    TRY(count_mask(op, &counts));

    DType type = is_quantised(op) ? y->type : op->inputs[WORDS]->type;
    plain_set_outputs(op, (Node *[]){op_cast(op, y, type), counts, op_cast(op, sum, type)}, 3);
    return TN_OK;
}

const Operator MICROSOFT_LAYER_NORM_OPERATORS[] = {
    {"EmbedLayerNormalization", 1, 9, TE_TAKES_INTEGER, 1, build_embed, .domain = MICROSOFT},
    {"QEmbedLayerNormalization", 1, 18, TE_TAKES_INTEGER, 1, build_embed, .domain = MICROSOFT},
    {"SimplifiedLayerNormalization", 2, 2, TE_TAKES_FLOAT, 1, build_simplified, .domain = ""},
    {"SkipLayerNormalization", 3, 5, TE_TAKES_FLOAT, 5, build_skip, .domain = MICROSOFT},
    {"SkipSimplifiedLayerNormalization", 3, 4, TE_TAKES_FLOAT, 4, build_skip_simplified, .domain = MICROSOFT},
    {0},
};
