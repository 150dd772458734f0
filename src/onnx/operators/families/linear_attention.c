/* Attention that carries a state of fixed size instead of a cache, in a loop over the tokens. */
#include "graph/control_flow.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <math.h>

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };

/* Either several states share a key head, or several queries share a state. Each has an axis, so that no
 * index divides. */
typedef struct {
    Op *op;
    Size batch, length;
    int64_t heads, copies, queries, key_width, value_width;
    /* [step, batch, head, copy or query, feature], or one step of that. The last two may be null. */
    Node *query, *key, *value, *decay, *beta;
    Node *state; /* [batch, head, copy, key feature, value feature] */
} LinearAttention;

static tn_status read_sizes(Op *op, LinearAttention *linear) {
    const SymShape *query = &op->inputs[QUERY]->shape, *value = &op->inputs[VALUE]->shape;
    int64_t query_heads = op_int(op, "q_num_heads", 0), heads = op_int(op, "kv_num_heads", 0),
            value_heads = op_int(op, "v_num_heads", 0);
    if (query_heads <= 0 || heads <= 0 || query_heads % heads || value_heads < 0 || value_heads % heads ||
        (value_heads && query_heads != heads))
        return error_set(
            op->err,
            "only one of q_num_heads and v_num_heads may differ from kv_num_heads, as a multiple of it");
    value_heads = MAX(value_heads, heads);
    int64_t query_width = 0, value_width = 0;
    TRY(op_fixed(op, te_row_length(query), &query_width));
    TRY(op_fixed(op, te_row_length(value), &value_width));
    if (query->rank != 3 || value->rank != 3 || !query_width || !value_width || query_width % query_heads ||
        value_width % value_heads)
        return error_set(op->err, "its queries and values must have rank 3, and divide into their heads");

    *linear = (LinearAttention){.op = op,
                                .batch = query->dims[0],
                                .length = query->dims[1],
                                .heads = heads,
                                .copies = value_heads / heads,
                                .queries = query_heads / heads,
                                .key_width = query_width / query_heads,
                                .value_width = value_width / value_heads};
    return op_check_shape(
        op, &(SymShape){4, {linear->batch, linear->length, size_of(linear->queries), value->dims[2]}});
}

/* Exchanges the first two dimensions. */
static Node *swap_leading(Op *op, Node *node) {
    int order[SHAPE_MAX_RANK];
    for (int d = 0; d < node->shape.rank; d++)
        order[d] = d < 2 ? 1 - d : d;
    return access_transpose(op->graph, node, order);
}

/* An input of [batch, step, ...] in f32, with its steps first and its last dimension in three. */
static tn_status unpack(Op *op, const LinearAttention *linear, int input, const int64_t dims[3],
                        Node **result) {
    SymShape shape = {5,
                      {linear->length, linear->batch, size_of(dims[0]), size_of(dims[1]), size_of(dims[2])}};
    TRY(op_check_shape(op, &shape));
    TRY(compose_require_shape(
        op, input, &(SymShape){3, {linear->batch, linear->length, size_of(dims[0] * dims[1] * dims[2])}}));
    if (!dtype_info(op->inputs[input]->type)->is_float || op->inputs[input]->type != op->inputs[QUERY]->type)
        return error_set(op->err, "all its inputs but the state must have one float type");
    *result = graph_reshape(op->graph, swap_leading(op, op_cast(op, op->inputs[input], DTYPE_F32)), &shape);
    return TN_OK;
}

static tn_status read_gates(Op *op, LinearAttention *linear) {
    const char *rule = op_string(op, "update_rule", "gated_delta");
    const Node *decay = op_input(op, DECAY), *beta = op_input(op, BETA);
    if (!g_str_equal(rule, decay ? (beta ? "gated_delta" : "gated") : (beta ? "delta" : "linear")))
        return error_set(op->err, "its decay and beta do not fit the update_rule \"%.40s\"", rule);
    for (int gate = DECAY; gate <= BETA; gate++)
        if (op_input(op, gate)) /* its width tells which of two forms it has */
            TRY(op_require_fixed(op, &op->inputs[gate]->shape, 1U << 2));

    int64_t heads = linear->heads, copies = linear->copies;
    if (decay) {
        int64_t width = size_is(decay->shape.dims[2], heads * copies) ? 1 : linear->key_width;
        TRY(unpack(op, linear, DECAY, (int64_t[]){heads, copies, width}, &linear->decay));
        linear->decay =
            op_map(op, &linear->decay->shape, te_unary(op->arena, TE_EXP, op_load(op, linear->decay)));
    }
    if (beta)
        TRY(unpack(op, linear, BETA,
                   size_is(beta->shape.dims[2], 1) ? (int64_t[]){1, 1, 1} : (int64_t[]){heads, copies, 1},
                   &linear->beta));
    return TN_OK;
}

static tn_status read_inputs(Op *op, LinearAttention *linear, SymShape *state) {
    TRY(read_sizes(op, linear));
    TRY(unpack(op, linear, QUERY, (int64_t[]){linear->heads, linear->queries, linear->key_width},
               &linear->query));
    TRY(unpack(op, linear, KEY, (int64_t[]){linear->heads, 1, linear->key_width}, &linear->key));
    TRY(unpack(op, linear, VALUE, (int64_t[]){linear->heads, linear->copies, linear->value_width},
               &linear->value));
    TRY(read_gates(op, linear));
    *state = (SymShape){4,
                        {linear->batch, size_of(linear->heads * linear->copies), size_of(linear->key_width),
                         size_of(linear->value_width)}};
    TRY(op_check_shape(op, state));
    TRY(compose_require_shape(op, PAST_STATE, state));
    Node *past = op_input(op, PAST_STATE);
    linear->state =
        graph_reshape(op->graph, past ? op_cast(op, past, DTYPE_F32) : compose_zeros(op, DTYPE_F32, state),
                      &(SymShape){5,
                                  {linear->batch, size_of(linear->heads), size_of(linear->copies),
                                   state->dims[2], state->dims[3]}});
    return TN_OK;
}

/* One step of an input, from a stage whose first axes are batch and head. It broadcasts. */
static const TeExpr *at_step(Op *op, const Node *node, int member_axis, int feature_axis) {
    const int axes[] = {0, 1, member_axis, feature_axis};
    const TeExpr *indices[G_N_ELEMENTS(axes)];
    for (size_t d = 0; d < G_N_ELEMENTS(axes); d++)
        indices[d] = size_is(node->shape.dims[d], 1) ? te_index(op->arena, 0) : expr_axis(op, axes[d]);
    return access_at(op->graph, node, indices);
}

/* Updates the state, and returns what the queries read from it: [batch, head, copy, query, value feature]. */
static Node *step(Op *op, LinearAttention *linear) {
    Node *state = linear->state;
    if (linear->decay)
        state = op_map(op, &state->shape,
                       expr_binary(op, op_load(op, state), TE_MUL, at_step(op, linear->decay, 2, 3)));

    SymShape row = state->shape;
    row.dims[3] = size_of(1);
    const TeExpr *change = at_step(op, linear->value, 2, 4), *summed = expr_axis(op, 5);
    if (linear->beta) {
        const Node *recalled =
            compose_product(op, &row, size_of(linear->key_width), at_step(op, linear->key, 2, 5),
                            expr_along(op, state, 3, summed));
        const TeExpr *error = expr_binary(op, change, TE_SUB, op_load(op, recalled));
        change =
            op_load(op, op_map(op, &row, expr_binary(op, error, TE_MUL, at_step(op, linear->beta, 2, 4))));
    }

    const TeExpr *written = expr_binary(op, at_step(op, linear->key, 2, 3), TE_MUL, change);
    linear->state = op_map(op, &state->shape, expr_binary(op, op_load(op, state), TE_ADD, written));
    row.dims[3] = size_of(linear->queries);
    return compose_product(op, &row, size_of(linear->key_width), at_step(op, linear->query, 3, 5),
                           expr_along(op, linear->state, 3, summed));
}

enum { MAX_SCANNED = 5 };

/* Lists where the inputs that are there are kept, and returns their number. */
static int list_scanned(LinearAttention *linear, Node **places[MAX_SCANNED]) {
    Node **all[] = {&linear->query, &linear->key, &linear->value, &linear->decay, &linear->beta};
    int count = 0;
    for (int i = 0; i < MAX_SCANNED; i++)
        if (*all[i])
            places[count++] = all[i];
    return count;
}

static tn_status build_step(void *context, LoopTrip *trip, Error *err) {
    LinearAttention linear = *(LinearAttention *)context;
    Op op = op_inside(linear.op, trip->graph, err);
    Node **places[MAX_SCANNED];
    for (int i = list_scanned(&linear, places) - 1; i >= 0; i--)
        *places[i] = trip->slices[i];
    linear.state = trip->carried[0];

    trip->stacked[0] = step(&op, &linear);
    trip->next[0] = linear.state;
    if (compose_has_output(&op, 2))
        trip->stacked[1] = linear.state;
    return TN_OK;
}

/* The steps' results in `shape`, which is [step, batch, ...], and then with the batch first. */
static tn_status join_as(Op *op, Node *stacked, SymShape shape, Node **result) {
    TRY(op_check_shape(op, &shape));
    *result = swap_leading(op, graph_reshape(op->graph, stacked, &shape));
    return TN_OK;
}

static tn_status build_linear_attention(Op *op) {
    enum { LAST_STATE, OUTPUTS, STATES, MAX_RESULTS };
    LinearAttention linear;
    SymShape state;
    TRY(read_inputs(op, &linear, &state));
    op_int(op, "chunk_size", 0); /* a hint, which does not change the result */

    Node **places[MAX_SCANNED], *scanned[MAX_SCANNED], *results[MAX_RESULTS], *y = NULL;
    LoopRequest request = {linear.length,
                           size_of(1),
                           &linear.state,
                           scanned,
                           .carried_count = 1,
                           .scanned_count = list_scanned(&linear, places),
                           .stacked_count = 1 + compose_has_output(op, 2)};
    for (int i = 0; i < request.scanned_count; i++)
        scanned[i] = *places[i];
    TRY(graph_loop(op->graph, &request, build_step, &linear, results, op->err));

    Size width = size_times(op->inputs[VALUE]->shape.dims[2], linear.queries);
    TRY(join_as(op, results[OUTPUTS], (SymShape){3, {linear.length, linear.batch, width}}, &y));
    double scale = op_float(op, "scale", 0);
    y = op_combine_number(op, y, TE_MUL, scale != 0 ? scale : 1 / sqrt((double)linear.key_width));
    op->outputs[0] = op_cast(op, y, op->inputs[QUERY]->type);

    DType state_type = op->inputs[op_input(op, PAST_STATE) ? PAST_STATE : QUERY]->type;
    if (compose_has_output(op, 1))
        op->outputs[1] = graph_reshape(op->graph, op_cast(op, results[LAST_STATE], state_type), &state);
    if (!compose_has_output(op, 2))
        return TN_OK;
    return join_as(op, op_cast(op, results[STATES], state_type),
                   (SymShape){5, {linear.length, linear.batch, state.dims[1], state.dims[2], state.dims[3]}},
                   &op->outputs[2]);
}

const Operator LINEAR_ATTENTION_OPERATORS[] = {
    /* Its state may have another type than its queries, so it widens f16 and bf16 itself. */
    {"LinearAttention", 3, 6, TE_TAKES_ANY, 3, .build = build_linear_attention,
     .needs_fixed = "the widths of queries, values and gates"},
    {0},
};
