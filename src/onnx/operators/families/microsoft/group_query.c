/* GroupQueryAttention and RotaryEmbedding, which decoders use.
 *
 * Each sequence of a batch has a length of its own, so the new keys go into the cache at a place that is
 * known only in the run. The scores are [batch, key head, query head within its group, query, key]. */
#include "onnx/operators/families/microsoft/heads.h"
#include "onnx/operators/families/microsoft/plain.h"
#include "onnx/operators/families/softmax.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/cache.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/formula.h"

#include <math.h>

/* The inputs of GroupQueryAttention. */
enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS, /* seqlens_k */
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITION_IDS,
    SCORE_BIAS,
    HEAD_SINK,
    KEY_SCALE,
};
enum { AXIS_BATCH, AXIS_HEAD, AXIS_HEAD_IN_GROUP, AXIS_QUERY, AXIS_KEY, SCORE_RANK };

typedef struct {
    Size added, total, capacity; /* new positions; those of the longest sequence; those of the new cache */
    Size used;                   /* no sequence is longer */
    const Node *lasts;           /* for each sequence, its last position as i64 */
    GraphState *states[2];       /* of the keys and the values, if both are written in place */
} CacheLengths;

static const TeExpr *last_position(Op *op, const CacheLengths *lengths) {
    return EXPR_AT(op, lengths->lasts, expr_axis(op, AXIS_BATCH));
}

/* A first prompt that is padded has fewer positions than are added, and starts at 0. */
static const TeExpr *first_new_position(Op *op, const CacheLengths *lengths) {
    return by_index(op, op_shift(op, last_position(op, lengths), size_sub(size_of(1), lengths->added)),
                    TE_MAX, 0);
}

/* A state of open length grows by the new positions. One of fixed length has room for all, and the scores are
 * only of the positions that some sequence has. */
static tn_status read_state_lengths(Op *op, Node *lasts, Size held, CacheLengths *lengths) {
    lengths->capacity = lengths->used = size_is_fixed(held) ? held : size_add(held, lengths->added);
    if (!size_is_fixed(held))
        return op_assume_equal(op, lengths->total, lengths->capacity)
                   ? TN_OK
                   : error_set(op->err,
                               "its total_sequence_length is not that of its state and its queries together");

    if (!op_assume_at_most(op, lengths->total, held))
        return error_set(op->err, "its total_sequence_length is more than the capacity of its state");
    lengths->used = size_min(lengths->total, held);
    return size_is_fixed(lengths->total) ? cache_used_length(op, lasts, 1, lengths->total, &lengths->used)
                                         : TN_OK;
}

/* Layers share the result, and so all that follows from it. */
static Node *shared_node(Op *op, const char *key, Node *node) {
    if (!g_hash_table_contains(op->graph->known_nodes, key))
        g_hash_table_insert(op->graph->known_nodes, (void *)key, node);
    return g_hash_table_lookup(op->graph->known_nodes, key);
}

static tn_status read_lengths(Op *op, const Node *query, CacheLengths *lengths) {
    const Node *past = op_input(op, PAST_KEY);
    TRY(plain_require_input(op, LAST_POSITIONS));
    TRY(plain_require_input(op, TOTAL_LENGTH));
    if (!past != !op_input(op, PAST_VALUE) || (past && past->shape.rank != 4))
        return error_set(op->err,
                         "its past keys and values go together, as [batch, head, sequence, feature]");

    Size held = past ? past->shape.dims[2] : size_of(0);
    lengths->added = query->shape.dims[2];
    TRY(compose_size(op, TOTAL_LENGTH, &lengths->total));
    lengths->capacity = size_max(lengths->total, held);
    if (!op_assume_at_most(op, lengths->added, lengths->total))
        return error_set(op->err, "its total_sequence_length is less than its queries' length");

    Node *lasts = op->inputs[LAST_POSITIONS];
    SymShape batch = {1, {query->shape.dims[0]}};
    if (!op_assume_equal(op, sym_shape_elements(&lasts->shape), batch.dims[0]))
        return error_set(op->err, "its seqlens_k must have one value for each sequence");
    TRY(compose_require_indices(op, lasts));
    lasts = shared_node(op, arena_printf(op->arena, "seqlens %d", lasts->id),
                        graph_reshape(op->graph, lasts, &batch));

    lengths->used = size_min(lengths->capacity, size_add(held, lengths->added));
    GraphState *keys = cache_find(op, past, &query->shape),
               *values = cache_find(op, op_input(op, PAST_VALUE), &query->shape);
    if (keys && values) {
        lengths->states[0] = keys;
        lengths->states[1] = values;
        TRY(read_state_lengths(op, lasts, held, lengths));
    }

    const char *key =
        arena_printf(op->arena, "checked %d %s", lasts->id, size_text(op->arena, lengths->used));
    op->graph->label = "lengths";
    TRY(compose_checked(op, lasts, size_of(0), lengths->used, &lasts));
    lengths->lasts = shared_node(op, key, lasts);
    return TN_OK;
}

/* Without keys and values, the first input holds all three, one after the other. */
static tn_status read_parts(Op *op, Node *parts[]) {
    int64_t heads = op_int(op, "num_heads", 0), key_heads = op_int(op, "kv_num_heads", 0);
    if (key_heads < 1 || heads < 1 || heads > SHAPE_MAX_ELEMENTS || heads % key_heads)
        return error_set(op->err, "its num_heads must be a multiple of its kv_num_heads");
    if (!op_input(op, KEY) != !op_input(op, VALUE))
        return error_set(op->err, "its keys and values go together");

    Node *packed = op_input(op, KEY) ? NULL : op->inputs[QUERY];
    int64_t all_heads = heads + 2 * key_heads;
    if (packed && (packed->shape.rank != 3 || !op_assume_multiple(op, packed->shape.dims[2], all_heads)))
        return error_set(op->err, "its packed input does not divide into its heads");

    Size begin = size_of(0);
    for (int i = QUERY; i <= VALUE; i++) {
        Node *x = op_input(op, i);
        if (packed) {
            Size width =
                size_times(size_div(packed->shape.dims[2], size_of(all_heads)), i ? key_heads : heads);
            x = compose_slice(op, packed, 2, begin, width);
            begin = size_add(begin, width);
        }
        TRY(heads_split(op, x, i ? "kv_num_heads" : "num_heads", &parts[i]));

        SymShape expected = parts[QUERY]->shape;
        expected.dims[1] = parts[i]->shape.dims[1];
        if (!op_assume_shape(op, &parts[i]->shape, &expected))
            return error_set(op->err,
                             "its queries, keys and values do not agree in batch, length or head size");
    }
    return TN_OK;
}

/* The positions that count on from the first of `ids`, in a stage of shape [batch, sequence]. */
static const TeExpr *count_from_first(Op *op, const Node *ids) {
    const TeExpr *zero = te_index(op->arena, 0);
    return plus(op, te_cast(op->arena, DTYPE_I64, EXPR_AT(op, ids, zero, zero)), expr_axis(op, 1));
}

/* Of a first prompt's position ids, ONNX Runtime reads only one. */
static tn_status find_positions(Op *op, const CacheLengths *lengths, Node **result) {
    const Node *ids = op_input(op, POSITION_IDS);
    SymShape shape = {2, {lengths->lasts->shape.dims[0], lengths->added}};
    const TeExpr *position = plus(op, first_new_position(op, lengths), expr_axis(op, 1));
    if (ids && !sym_shape_is_empty(&shape)) {
        TRY(compose_require_indices(op, ids));
        TRY(compose_require_shape(op, POSITION_IDS, &shape));
        const TeExpr *is_first = by_size(op, te_size(op->arena, lengths->total), TE_LE, lengths->added);
        position = te_select(op->arena, is_first, count_from_first(op, ids),
                             te_cast(op->arena, DTYPE_I64, op_load(op, ids)));
    }
    op->graph->label = "positions";
    *result = op_map(op, &shape, position);
    return TN_OK;
}

static tn_status rotate_queries_and_keys(Op *op, const CacheLengths *lengths, Node *parts[]) {
    int64_t is_interleaved = op_int(op, "rotary_interleaved", 0), pairs = 0;
    if (!op_int(op, "do_rotary", 0))
        return TN_OK;
    TRY(plain_require_input(op, COSINES));
    TRY(plain_require_input(op, SINES));
    TRY(op_fixed(op, te_row_length(&op->inputs[COSINES]->shape), &pairs));

    Node *positions = NULL;
    TRY(find_positions(op, lengths, &positions));
    for (int i = QUERY; i <= KEY; i++) {
        PlainNode node = {"RotaryEmbedding",
                          PLAIN_INPUTS(parts[i], op->inputs[COSINES], op->inputs[SINES], positions),
                          .attributes = {PLAIN_INT("interleaved", is_interleaved),
                                         PLAIN_INT("rotary_embedding_dim", 2 * pairs)}};
        TRY(plain_build(op, &node, &parts[i]));
    }
    return TN_OK;
}

/* Each sequence's past, then its new positions, then zeros. So nothing in an unused slot reaches a sum. */
static tn_status extend_cache(Op *op, const CacheLengths *lengths, int past_input, Node **part) {
    const Node *past = op_input(op, past_input);
    SymShape shape = (*part)->shape;
    shape.dims[2] = past ? op->inputs[PAST_KEY]->shape.dims[2] : size_of(0);
    TRY(compose_require_shape(op, past_input, &shape));

    GraphState *state = lengths->states[past_input - PAST_KEY];
    if (state) {
        op->graph->label = "lengths";
        Node *starts = op_map(op, &lengths->lasts->shape, first_new_position(op, lengths));
        return cache_write(op, state,
                           &(CacheWrite){*part, 2, lengths->capacity, starts, TUNED_PLACE_CLEARING}, part);
    }

    const TeExpr *offset = minus(op, expr_axis(op, 2), first_new_position(op, lengths));
    const TeExpr *value = te_number(op->arena, (*part)->type, 0);
    if (!size_is(shape.dims[2], 0))
        value = or_zero(op, by_size(op, expr_axis(op, 2), TE_LT, shape.dims[2]),
                        or_zero(op, by_index(op, offset, TE_LT, 0), op_load(op, past)));
    if (!size_is(lengths->added, 0))
        value = te_select(op->arena, is_below(op, offset, lengths->added), expr_along(op, *part, 2, offset),
                          value);

    shape.dims[2] = lengths->capacity;
    op->graph->label = "cache";
    return op_compute(op, &shape, (Stage){.body = value, .layout = LAYOUT_ROW_MAJOR}, part);
}

/* Divides dimension 1 of `x`, which has rank 4, among the key heads. A length of 1 still broadcasts. */
static Node *group_heads(Op *op, Node *x, Size key_heads) {
    const Size *dims = x->shape.dims;
    Size groups = size_is(dims[1], 1) ? dims[1] : key_heads;
    return graph_reshape(
        op->graph, x,
        &(SymShape){SCORE_RANK, {dims[0], groups, size_div(dims[1], groups), dims[2], dims[3]}});
}

static Node *used_cache(Op *op, const CacheLengths *lengths, Node *cache) {
    Node *used = lengths->states[0] ? compose_slice(op, cache, 2, size_of(0), lengths->used) : cache;
    return group_heads(op, used, cache->shape.dims[1]);
}

/* The bias may be shorter than a cache of fixed size. */
static tn_status add_bias(Op *op, const SymShape *scores, const CacheLengths *lengths, const TeExpr **score) {
    Node *bias = op->inputs[SCORE_BIAS];
    const Size *dims = scores->dims;
    if (bias->shape.rank != 4 || bias->type != (*score)->type ||
        !op_assume_at_most(op, lengths->total, bias->shape.dims[3]))
        return error_set(op->err,
                         "its attention_bias must have its queries' type, rank 4, and a column for each key");
    Size columns = bias->shape.dims[3], heads = size_mul(dims[AXIS_HEAD], dims[AXIS_HEAD_IN_GROUP]);
    TRY(op_require_broadcast(op, bias, &(SymShape){4, {dims[AXIS_BATCH], heads, dims[AXIS_QUERY], columns}}));

    const TeExpr *is_covered = op_within(op, always(op), AXIS_KEY, dims[AXIS_KEY], size_of(0), columns);
    *score = plus(op, *score, or_zero(op, is_covered, op_load(op, group_heads(op, bias, dims[AXIS_HEAD]))));
    return TN_OK;
}

/* Each query's position, as an i32, which vectors compare quickly. A query in the padding counts as its
 * sequence's last, so that it sees a key. */
static const TeExpr *query_position(Op *op, const CacheLengths *lengths) {
    const TeExpr *position = plus(op, first_new_position(op, lengths), expr_axis(op, 1));
    position = te_cast(op->arena, DTYPE_I32, expr_binary(op, position, TE_MIN, last_position(op, lengths)));
    op->graph->label = "positions";
    const Node *positions =
        op_map(op, &(SymShape){2, {lengths->lasts->shape.dims[0], lengths->added}}, position);
    return EXPR_AT(op, positions, expr_axis(op, AXIS_BATCH), expr_axis(op, AXIS_QUERY));
}

/* The causal mask implies a test of the indices alone, which is stated too, since it shows which scores are
 * never needed. */
static const TeExpr *is_key_seen(Op *op, const CacheLengths *lengths) {
    const TeExpr *key = expr_axis(op, AXIS_KEY), *narrow_key = te_cast(op->arena, DTYPE_I32, key);
    const TeExpr *position = query_position(op, lengths);
    bool is_causal = op_int(op, "causal", 1);
    const TeExpr *is_seen =
        expr_binary(op, narrow_key, TE_LE,
                    is_causal ? position : te_cast(op->arena, DTYPE_I32, last_position(op, lengths)));
    int64_t window = op_int(op, "local_window_size", -1);
    if (window >= 0)
        is_seen = both(op, is_seen,
                       expr_binary(op, narrow_key, TE_GT,
                                   by_number(op, position, TE_SUB, (double)MIN(window, INT32_MAX))));

    Size past = size_max(size_sub(lengths->used, lengths->added), size_of(0));
    const TeExpr *may_be_seen = expr_binary(op, key, TE_LE, op_shift(op, expr_axis(op, AXIS_QUERY), past));
    return is_causal ? both(op, may_be_seen, is_seen) : is_seen;
}

static tn_status adjust_scores(Op *op, const CacheLengths *lengths, Node **scores) {
    const TeExpr *score = op_load(op, *scores);
    float cap = op_float(op, "softcap", 0);
    if (op_int(op, "local_window_size", -1) == 0)
        return error_set(op->err, "its local_window_size must not be 0");
    if (cap > 0)
        score = by_number(op, te_unary(op->arena, TE_TANH, by_number(op, score, TE_DIV, cap)), TE_MUL, cap);
    if (op_input(op, SCORE_BIAS))
        TRY(add_bias(op, &(*scores)->shape, lengths, &score));

    const TeExpr *is_seen = is_key_seen(op, lengths);
    op->graph->label = "where";
    *scores = op_map(op, &(*scores)->shape,
                     te_select(op->arena, is_seen, score, te_number(op->arena, score->type, -INFINITY)));
    return TN_OK;
}

/* A sink is the score of one more key, whose value is zero. smooth_softmax is a sink of 0. No term is
 * above 1 and their total is at least 1, which is what the passes assume of a softmax. */
static tn_status normalise(Op *op, Node *scores, Node **weights) {
    Node *sink = op_input(op, HEAD_SINK);
    const Size *dims = scores->shape.dims;
    if (op_int(op, "smooth_softmax", 0) != 1 && !sink)
        return plain_build(op, &(PlainNode){"Softmax", PLAIN_INPUTS(scores)}, weights);

    TRY(compose_require_shape(op, HEAD_SINK,
                              &(SymShape){1, {size_mul(dims[AXIS_HEAD], dims[AXIS_HEAD_IN_GROUP])}}));
    SymShape spread = {4, {dims[AXIS_HEAD], dims[AXIS_HEAD_IN_GROUP], size_of(1), size_of(1)}};
    sink = sink ? graph_reshape(op->graph, op_cast(op, sink, scores->type), &spread)
                : compose_zeros(op, scores->type, &(SymShape){0});

    op->graph->label = "softmax";
    Node *peak = op_combine(op, op_reduce(op, scores, TE_MAX, 1U << AXIS_KEY), TE_MAX, sink);
    Node *powers = softmax_exponentials(op, op_combine(op, scores, TE_SUB, peak));
    Node *lost = formula_apply(op, TE_EXP, formula_apply(op, TE_NEG, op_combine(op, peak, TE_SUB, sink)));
    Node *total = op_combine(op, op_reduce(op, powers, TE_ADD, 1U << AXIS_KEY), TE_ADD, lost);
    *weights = op_combine(op, powers, TE_MUL, formula_map(op, formula_reciprocal, total));
    return TN_OK;
}

/* Quantised and circular caches, norms of the queries and keys, and chunks of unequal length. */
static tn_status refuse_other_forms(Op *op) {
    static const char *const UNQUANTISED[] = {"NONE", NULL};
    int choice = 0;
    op_int(op, "qk_output", 0); /* that output is refused where it is used */
    op_float(op, "qk_norm_epsilon", 0);
    TRY(op_choice(op, "k_quant_type", UNQUANTISED, &choice));
    TRY(op_choice(op, "v_quant_type", UNQUANTISED, &choice));
    TRY(plain_refuse_flag(op, "kv_cache_bit_width"));
    TRY(plain_refuse_flag(op, "sliding_window_cache"));
    return plain_refuse_inputs(op, KEY_SCALE);
}

static tn_status build_group_query(Op *op) {
    Node *parts[VALUE + 1] = {NULL}, *scores = NULL, *weights = NULL, *y = NULL;
    CacheLengths lengths = {0};
    TRY(refuse_other_forms(op));
    TRY(read_parts(op, parts));
    TRY(read_lengths(op, parts[QUERY], &lengths));
    TRY(rotate_queries_and_keys(op, &lengths, parts));
    TRY(extend_cache(op, &lengths, PAST_KEY, &parts[KEY]));
    TRY(extend_cache(op, &lengths, PAST_VALUE, &parts[VALUE]));

    Size key_heads = parts[KEY]->shape.dims[1];
    TRY(heads_scores(op, group_heads(op, parts[QUERY], key_heads), used_cache(op, &lengths, parts[KEY]),
                     &scores));
    TRY(adjust_scores(op, &lengths, &scores));
    TRY(normalise(op, scores, &weights));
    TRY(plain_binary(op, "MatMul", weights, used_cache(op, &lengths, parts[VALUE]), &y));

    plain_set_outputs(op, (Node *[]){heads_join(op, y), parts[KEY], parts[VALUE]}, 3);
    return TN_OK;
}

/* One id is the first position of every sequence. */
static tn_status spread_positions(Op *op, const SymShape *shape, Node **ids) {
    TRY(compose_require_indices(op, *ids));
    bool is_start = (*ids)->shape.rank < 2 && sym_shape_is_single(&(*ids)->shape);
    if (!is_start)
        TRY(op_require_broadcast(op, *ids, shape));
    op->graph->label = "positions";
    *ids = op_map(op, shape,
                  is_start ? count_from_first(op, graph_reshape(op->graph, *ids, &(SymShape){0}))
                           : access_broadcast(op->graph, *ids, 2));
    return TN_OK;
}

/* Without num_heads, the tables' width gives a head's size. */
static tn_status build_rotary_embedding(Op *op) {
    Node *x = op->inputs[0], *ids = op->inputs[1], *cosines = op->inputs[2];
    int rank = x->shape.rank;
    op_float(op, "scale", 1);            /* ONNX Runtime ignores it */
    op_int(op, "is_packed_batching", 0); /* only permits a sequence that is longer than the tables */
    if (rank != 3 && rank != 4)
        return error_set(op->err, "its input must have rank 3 or 4");
    TRY(spread_positions(op, &(SymShape){2, {x->shape.dims[0], x->shape.dims[rank - 2]}}, &ids));

    int64_t heads = op_int(op, "num_heads", 0), hidden = 0, pairs = 0;
    TRY(op_fixed(op, te_row_length(&x->shape), &hidden));
    TRY(op_fixed(op, te_row_length(&cosines->shape), &pairs));
    PlainNode node = {"RotaryEmbedding", PLAIN_INPUTS(x, cosines, op->inputs[3], ids),
                      .attributes = {PLAIN_INT("num_heads", heads ? heads : hidden / MAX(2 * pairs, 1))},
                      .inherits = true};
    return plain_build(op, &node, op->outputs);
}

const Operator MICROSOFT_GROUP_QUERY_OPERATORS[] = {
    {"GroupQueryAttention", 1, 17, TE_TAKES_FLOAT, 5, build_group_query, .domain = MICROSOFT,
     .needs_fixed = "a head's size"},
    {"RotaryEmbedding", 4, 4, TE_TAKES_FLOAT, 1, build_rotary_embedding, .domain = MICROSOFT,
     .needs_fixed = "a head's size"},
    {0},
};
