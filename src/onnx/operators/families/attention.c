/* Scaled dot-product attention.
 *
 * It works on [batch, key head, query head within its group, position, feature], so that grouped queries
 * share their keys without a copy and without a division in an index. */
#include "onnx/operators/families/attention.h"

#include "onnx/operators/families/softmax.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/cache.h"
#include "onnx/operators/shared/compose.h"
#include "tensor/proto.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
/* The axes of the scores. */
enum { AXIS_BATCH, AXIS_HEAD, AXIS_HEAD_IN_GROUP, AXIS_QUERY, AXIS_KEY, SCORE_RANK };
/* The values of qk_matmul_output_mode. */
enum { SCORES_RAW, SCORES_CAPPED, SCORES_MASKED, SCORES_NORMALISED, SCORE_STEPS };

static const int SWAP_HEADS_AND_POSITIONS[] = {0, 2, 1, 3};

typedef struct {
    Node *query, *key, *value; /* [batch, head, position, feature]; the last two include the past */
    SymShape scores;
    Size past_length;
    Size key_capacity; /* the keys that a mask is for; the scores may be of fewer */
} Attention;

tn_status attention_split_heads(Op *op, Node *x, const char *attribute, Node **result) {
    int64_t heads = op_int(op, attribute, 0);
    const Size *dims = x->shape.dims;
    if (heads <= 0 || !op_assume_multiple(op, dims[2], heads))
        return error_set(op->err, "its %s must be given, and divide %s", attribute,
                         size_text(op->arena, dims[2]));
    SymShape shape = {4, {dims[0], dims[1], size_of(heads), size_div(dims[2], size_of(heads))}};
    TRY(op_check_shape(op, &shape));
    *result = graph_reshape(op->graph, x, &shape);
    return TN_OK;
}

static tn_status read_heads(Op *op, int input, const char *attribute, Node **result) {
    Node *x = *result = op->inputs[input];
    int rank = op->inputs[QUERY]->shape.rank;
    if ((rank != 3 && rank != 4) || x->shape.rank != rank || !dtype_info(x->type)->is_float)
        return error_set(op->err,
                         "its queries, keys and values must be floats, and all of rank 3 or all of rank 4");
    const Onnx__Attribute *heads = op_attribute(op, attribute, ATTRIBUTE_INT);
    if (rank == 4 && heads && !op_assume_equal(op, size_of(heads->i), x->shape.dims[1]))
        return error_set(op->err, "its %s differs from its input's dimension 1", attribute);
    if (rank == 3) {
        TRY(attention_split_heads(op, x, attribute, &x));
        *result = access_transpose(op->graph, x, SWAP_HEADS_AND_POSITIONS);
    }
    return TN_OK;
}

static tn_status prepend_past(Op *op, int input, Size length, Node **node) {
    SymShape shape = (*node)->shape;
    shape.dims[2] = length;
    TRY(compose_require_shape(op, input, &shape));
    if (op->inputs[input]->type != (*node)->type)
        return error_set(op->err, "its past keys and values must have the types of the new ones");
    return cache_concat(op, (Node *[]){op->inputs[input], *node}, 2, 2, node);
}

/* In a model with states, keys with counts are a cache of fixed capacity, which is mostly empty. The further
 * outputs have all keys. */
static tn_status drop_unused_keys(Op *op, Attention *attention) {
    Node *counts = op_input(op, KEY_COUNTS);
    Size used;
    if (!counts || op->graph->states->len == 0 || compose_has_output(op, 1) || compose_has_output(op, 2) ||
        compose_has_output(op, 3) || counts->shape.rank != 1 || sym_shape_is_empty(&attention->key->shape) ||
        !size_is_fixed(attention->key_capacity))
        return TN_OK;

    TRY(compose_require_indices(op, counts));
    TRY(cache_used_length(op, counts, 0, attention->key_capacity, &used));
    op->graph->label = "attention";
    attention->key = compose_slice(op, attention->key, 2, size_of(0), used);
    attention->value = compose_slice(op, attention->value, 2, size_of(0), used);
    return TN_OK;
}

static tn_status read_inputs(Op *op, Attention *attention) {
    TRY(read_heads(op, QUERY, "q_num_heads", &attention->query));
    TRY(read_heads(op, KEY, "kv_num_heads", &attention->key));
    TRY(read_heads(op, VALUE, "kv_num_heads", &attention->value));
    const Size *q = attention->query->shape.dims, *k = attention->key->shape.dims,
               *v = attention->value->shape.dims;
    int64_t key_heads = 0;
    TRY(op_fixed(op, k[1], &key_heads));
    if (!op_assume_shape(op, &(SymShape){5, {q[0], q[3], k[0], k[1], k[2]}},
                         &(SymShape){5, {k[0], k[3], v[0], v[1], v[2]}}) ||
        key_heads == 0 || !op_assume_multiple(op, q[1], key_heads))
        return error_set(op->err,
                         "its queries, keys and values do not agree in batch, heads, length or head size");

    const Node *past = op_input(op, PAST_KEY);
    if (!past != !op_input(op, PAST_VALUE) || (past && op_input(op, KEY_COUNTS)))
        return error_set(op->err, "past_key and past_value go together, and not with nonpad_kv_seqlen");
    if (past) {
        attention->past_length = past->shape.dims[2];
        TRY(prepend_past(op, PAST_KEY, attention->past_length, &attention->key));
        TRY(prepend_past(op, PAST_VALUE, attention->past_length, &attention->value));
    }

    attention->key_capacity = attention->key->shape.dims[2];
    TRY(drop_unused_keys(op, attention));
    attention->scores =
        (SymShape){SCORE_RANK, {q[0], k[1], size_div(q[1], k[1]), q[2], attention->key->shape.dims[2]}};
    TRY(op_check_shape(op, &(SymShape){SCORE_RANK, {q[0], k[1], size_div(q[1], k[1]), q[2], v[3]}}));
    return op_check_shape(op, &attention->scores);
}

/* [batch, key head, member, a, b] as [batch, query head, a, b]. */
static SymShape with_heads_joined(const SymShape *shape) {
    const Size *dims = shape->dims;
    return (SymShape){4, {dims[0], size_mul(dims[1], dims[2]), dims[3], dims[4]}};
}

static Node *compute_scores(Op *op, const Attention *attention) {
    const TeExpr *a[SCORE_RANK + 1];
    access_axes(op->graph, SCORE_RANK + 1, a);
    SymShape grouped = attention->scores;
    Size features = grouped.dims[AXIS_KEY] = attention->query->shape.dims[3];
    const Node *query = graph_reshape(op->graph, compose_widen(op, attention->query), &grouped);
    const Node *key = compose_widen(op, attention->key);
    Node *scores =
        compose_product(op, &attention->scores, features, expr_along(op, query, AXIS_KEY, a[SCORE_RANK]),
                        EXPR_AT(op, key, a[AXIS_BATCH], a[AXIS_HEAD], a[AXIS_KEY], a[SCORE_RANK]));
    const Onnx__Attribute *scale = op_attribute(op, "scale", ATTRIBUTE_FLOAT);
    if (scale)
        return op_combine_number(op, scores, TE_MUL, scale->f);

    const TeExpr *root =
        te_unary(op->arena, TE_SQRT, op_size_as(op, DTYPE_F64, size_max(features, size_of(1))));
    const TeExpr *factor =
        te_cast(op->arena, scores->type, expr_binary(op, te_number(op->arena, DTYPE_F64, 1), TE_DIV, root));
    return size_at_most(features, size_of(1))
               ? scores
               : op_map(op, &scores->shape, expr_binary(op, op_load(op, scores), TE_MUL, factor));
}

static Node *cap_scores(Op *op, Node *scores) {
    const TeExpr *cap = te_number(op->arena, scores->type, op_float(op, "softcap", 0));
    if (!(cap->value.real > 0))
        return scores;
    const TeExpr *squashed = te_unary(op->arena, TE_TANH, expr_binary(op, op_load(op, scores), TE_DIV, cap));
    return op_map(op, &scores->shape, expr_binary(op, squashed, TE_MUL, cap));
}

static const TeExpr *unless_hidden(Op *op, const TeExpr *is_seen, const TeExpr *score) {
    return te_select(op->arena, is_seen, score, te_number(op->arena, score->type, -INFINITY));
}

/* A mask that is shorter than the keys hides the rest. Before opset 24, a length of 1 broadcasts instead, so
 * an open length that could be 1 must be that of the keys. */
static bool is_within_keys(const Op *op, Size length, Size keys) {
    if (op->file->opset >= 24)
        return op_assume_at_most(op, length, keys);
    return !size_is(length, 1) && size_at_most(length, keys);
}

static tn_status apply_mask(Op *op, const Attention *attention, const TeExpr **score) {
    const SymShape *scores = &attention->scores;
    Node *mask = compose_widen(op, op->inputs[MASK]);
    int rank = mask->shape.rank;
    SymShape full = with_heads_joined(scores), grouped = {.rank = SCORE_RANK};
    full.dims[3] = attention->key_capacity;
    if (rank > 0 && is_within_keys(op, mask->shape.dims[rank - 1], full.dims[3]))
        full.dims[3] = mask->shape.dims[rank - 1];
    TRY(op_require_broadcast(op, mask, &full));

    for (int d = 0; d < SCORE_RANK; d++)
        grouped.dims[d] = size_of(1);
    for (int back = 1; back <= rank; back++)
        grouped.dims[back == 4 ? AXIS_BATCH : SCORE_RANK - back] = mask->shape.dims[rank - back];
    if (!size_is(grouped.dims[AXIS_HEAD_IN_GROUP], 1)) {
        grouped.dims[AXIS_HEAD] = scores->dims[AXIS_HEAD];
        grouped.dims[AXIS_HEAD_IN_GROUP] = scores->dims[AXIS_HEAD_IN_GROUP];
    }

    const TeExpr *is_seen = op_load(op, graph_reshape(op->graph, mask, &grouped));
    if (mask->type != DTYPE_BOOL) {
        const TeExpr *bias = te_cast(op->arena, (*score)->type, is_seen);
        is_seen = expr_binary(op, bias, TE_NE, te_number(op->arena, bias->type, -INFINITY));
        *score = expr_binary(op, *score, TE_ADD, bias);
    }
    const TeExpr *is_covered = op_within(op, te_number(op->arena, DTYPE_BOOL, 1), AXIS_KEY,
                                         scores->dims[AXIS_KEY], size_of(0), full.dims[3]);
    *score = unless_hidden(op, is_covered, unless_hidden(op, is_seen, *score));
    return TN_OK;
}

/* Hides the keys that are padding, in a query's future, or outside its window. */
static tn_status apply_positions(Op *op, const Attention *attention, const TeExpr **score) {
    const TeExpr *key = expr_axis(op, AXIS_KEY), *is_seen = te_number(op->arena, DTYPE_BOOL, 1);
    const TeExpr *position = op_shift(op, expr_axis(op, AXIS_QUERY), attention->past_length);
    const Node *counts = op_input(op, KEY_COUNTS);

    if (counts) {
        TRY(compose_require_indices(op, counts));
        TRY(compose_require_shape(op, KEY_COUNTS, &(SymShape){1, {attention->scores.dims[AXIS_BATCH]}}));
        const TeExpr *count = te_cast(op->arena, DTYPE_I64, EXPR_AT(op, counts, expr_axis(op, AXIS_BATCH)));
        position = expr_binary(op, op_shift(op, position, size_times(attention->scores.dims[AXIS_QUERY], -1)),
                               TE_ADD, count);
        is_seen = expr_binary(op, key, TE_LT, count);
    }

    int64_t left = op_int(op, "left_window_size", -1), right = op_int(op, "right_window_size", -1);
    if (MIN(left, right) < -1)
        return error_set(op->err, "its window sizes must be -1 or more");
    right = op_int(op, "is_causal", 0) ? 0 : right;

    if (left >= 0)
        is_seen = expr_binary(
            op, is_seen, TE_AND,
            expr_binary(op, key, TE_GE, op_affine(op, position, 1, -MIN(left, SHAPE_MAX_ELEMENTS))));
    if (right >= 0)
        is_seen = expr_binary(
            op, is_seen, TE_AND,
            expr_binary(op, key, TE_LE, op_affine(op, position, 1, MIN(right, SHAPE_MAX_ELEMENTS))));
    *score = unless_hidden(op, is_seen, *score);
    return TN_OK;
}

static tn_status mask_scores(Op *op, const Attention *attention, Node *scores, Node **result) {
    const TeExpr *score = op_load(op, scores);
    if (op_input(op, MASK))
        TRY(apply_mask(op, attention, &score));
    TRY(apply_positions(op, attention, &score));
    *result = op_map(op, &attention->scores, score);
    return TN_OK;
}

static tn_status read_precision(Op *op, DType otherwise, DType *precision) {
    TRY(tensor_proto_type(op_int(op, "softmax_precision", dtype_info(otherwise)->onnx_code), precision,
                          op->err));
    if (!dtype_info(*precision)->is_float)
        return error_set(op->err, "its softmax_precision must be a float type");
    return TN_OK;
}

/* A softmax in which a row that sees no key is all zeros. */
static tn_status normalise(Op *op, Node *scores, Node **result) {
    DType type = scores->type, precision = type;
    TRY(read_precision(op, type, &precision));
    scores = compose_widen(op, op_cast(op, scores, precision));
    const TeExpr *zero = te_number(op->arena, scores->type, 0);
    const Node *peaks = op_reduce(op, scores, TE_MAX, 1U << AXIS_KEY);
    const TeExpr *peak = op_load(op, peaks);
    const TeExpr *is_blind = expr_binary(op, peak, TE_EQ, te_number(op->arena, peak->type, -INFINITY));
    Node *shifted =
        op_combine(op, scores, TE_SUB, op_map(op, &peaks->shape, te_select(op->arena, is_blind, zero, peak)));
    Node *powers = softmax_exponentials(op, shifted);
    const TeExpr *total = op_load(op, op_reduce(op, powers, TE_ADD, 1U << AXIS_KEY));
    const TeExpr *share = expr_binary(op, te_number(op->arena, total->type, 1), TE_DIV, total);
    Node *shares =
        op_map(op, &peaks->shape, te_select(op->arena, expr_binary(op, total, TE_EQ, zero), zero, share));
    *result = op_cast(op, op_cast(op, op_combine(op, powers, TE_MUL, shares), precision), type);
    return TN_OK;
}

static Node *mix_values(Op *op, const Attention *attention, const Node *weights) {
    const TeExpr *a[SCORE_RANK + 1];
    access_axes(op->graph, SCORE_RANK + 1, a);
    const Node *value = op_cast(op, attention->value, weights->type);
    SymShape shape = attention->scores;
    shape.dims[AXIS_KEY] = value->shape.dims[3];
    Node *y =
        compose_product(op, &shape, value->shape.dims[2], expr_along(op, weights, AXIS_KEY, a[SCORE_RANK]),
                        EXPR_AT(op, value, a[AXIS_BATCH], a[AXIS_HEAD], a[SCORE_RANK], a[AXIS_KEY]));
    shape = with_heads_joined(&shape);
    y = graph_reshape(op->graph, op_cast(op, y, attention->query->type), &shape);
    if (op->inputs[QUERY]->shape.rank == 4)
        return y;
    return graph_reshape(
        op->graph, access_transpose(op->graph, y, SWAP_HEADS_AND_POSITIONS),
        &(SymShape){3, {shape.dims[0], shape.dims[2], size_mul(shape.dims[1], shape.dims[3])}});
}

static tn_status build_attention(Op *op) {
    Attention attention = {0};
    Node *scores[SCORE_STEPS];
    int64_t shown = op_int(op, "qk_matmul_output_mode", SCORES_RAW);
    if (shown < 0 || shown >= SCORE_STEPS)
        return error_set(op->err, "its qk_matmul_output_mode must be from 0 to %d", SCORE_STEPS - 1);
    TRY(read_inputs(op, &attention));
    scores[SCORES_RAW] = compute_scores(op, &attention);
    scores[SCORES_CAPPED] = cap_scores(op, scores[SCORES_RAW]);
    TRY(mask_scores(op, &attention, scores[SCORES_CAPPED], &scores[SCORES_MASKED]));
    TRY(normalise(op, scores[SCORES_MASKED], &scores[SCORES_NORMALISED]));
    SymShape joined = with_heads_joined(&attention.scores);
    Node *results[] = {mix_values(op, &attention, scores[SCORES_NORMALISED]), attention.key, attention.value,
                       graph_reshape(op->graph, op_cast(op, scores[shown], attention.query->type), &joined)};
    for (int i = 0; i < MIN(op->output_count, (int)G_N_ELEMENTS(results)); i++)
        op->outputs[i] = results[i];
    return TN_OK;
}

/* Passes the scores through the graph in an attribute, if the node has that. */
static tn_status modify_scores(Op *op, const char *name, Node **scores) {
    const Onnx__Attribute *attribute = op_attribute(op, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        return TN_OK;
    DType precision = (*scores)->type;
    TRY(read_precision(op, precision, &precision));

    SymShape joined = with_heads_joined(&(*scores)->shape);
    Node *value = graph_reshape(op->graph, op_cast(op, *scores, precision), &joined);
    g_autoptr(GPtrArray) results = g_ptr_array_new();
    TRY(op_build_graph(op, name, &value, 1, results));
    if (results->len != 1)
        return error_set(op->err, "its %s must have one output", name);
    value = results->pdata[0];
    if (value->type != precision || !op_assume_shape(op, &value->shape, &joined))
        return error_set(op->err, "its %s must keep the type and the shape of its input", name);
    *scores = graph_reshape(op->graph, op_cast(op, value, (*scores)->type), &(*scores)->shape);
    return TN_OK;
}

static tn_status build_flex_attention(Op *op) {
    Attention attention = {0};
    if (op->inputs[QUERY]->shape.rank != 4)
        return error_set(op->err, "its queries, keys and values must have rank 4");
    TRY(read_inputs(op, &attention));

    Node *scores = compute_scores(op, &attention);
    TRY(modify_scores(op, "score_mod", &scores));
    TRY(normalise(op, scores, &scores));
    TRY(modify_scores(op, "prob_mod", &scores));
    op->outputs[0] = mix_values(op, &attention, scores);
    return TN_OK;
}

const Operator ATTENTION_OPERATORS[] = {
    /* Its values may have another type than its queries, so it widens f16 and bf16 itself. */
    {"Attention", 3, 7, TE_TAKES_ANY, 2, .build = build_attention, .needs_fixed = "the number of key heads"},
    {"FlexAttention", 3, 3, TE_TAKES_ANY, 3, .build = build_flex_attention,
     .needs_fixed = "the number of key heads", .domain = "ai.onnx.preview"},
    {0},
};
