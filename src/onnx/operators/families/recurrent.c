/* RNN, GRU and LSTM. One matrix product projects the inputs of all steps. A loop then makes the steps: each
 * is a product with the recurrent weights, and elementwise stages over [batch, hidden unit].
 *
 * Each direction has a loop of its own. A step is bound by reading the recurrent weights, and those of one
 * direction are twice as likely to stay in the cache. */
#include "onnx/operators/families/recurrent.h"

#include "graph/control_flow.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/gates.h"

#include <math.h>

enum { INPUT, WEIGHTS, RECURRENCE, BIASES, LENGTHS, INITIAL_STATES, PEEPHOLES = INITIAL_STATES + 2 };
/* Quantised weights have a scale and then a zero point, and so has the recurrence. */
enum { WEIGHTS_SCALE = PEEPHOLES + 1, RECURRENCE_SCALE = WEIGHTS_SCALE + 2 };
enum { SCANNED_PROJECTION, SCANNED_REMAINING, MAX_SCANNED };
enum { HIDDEN, CELL, MAX_STATES };
enum { MAX_ACTIVATIONS = 3, MAX_DIRECTIONS = 2 };
/* The blocks of rows in the weights. */
enum { GRU_UPDATE, GRU_RESET, GRU_NEW };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_NEW };

typedef struct RecurrentLayer RecurrentLayer;

typedef struct {
    int blocks, states, activation_count;
    const char *activations[MAX_ACTIVATIONS];
    void (*step)(RecurrentLayer *layer, const Node *product);
} Cell;

struct RecurrentLayer {
    Op *op;
    const Cell *cell;
    QuantisedProduct *multiply_quantised; /* or null */
    int directions;
    bool is_reversed, is_batch_first;
    bool resets_late;   /* GRU: linear_before_reset */
    bool couples_gates; /* LSTM: input_forget */
    float clip;
    Node *x;        /* [step, batch, feature] */
    Node *lengths;  /* null if all sequences are whole */
    int64_t hidden; /* units */
    SymShape state_shape;
    Gate all_gates[MAX_DIRECTIONS * MAX_ACTIVATIONS];

    /* Of the direction being built. */
    const Gate *gates;
    ScaledMatrix recurrence;
    Node *late_recurrence;       /* what a GRU applies after its reset, or null */
    Node *late_bias, *peepholes; /* or null */

    /* Of the step being built. */
    Node *projected; /* [batch, row], with the biases */
    Node *remaining; /* [batch]: each sequence's length less this step's position; or null */
    Node **states;
};

static const TeExpr *add(const RecurrentLayer *layer, const TeExpr *a, const TeExpr *b) {
    return expr_binary(layer->op, a, TE_ADD, b);
}

static const TeExpr *times(const RecurrentLayer *layer, const TeExpr *a, const TeExpr *b) {
    return expr_binary(layer->op, a, TE_MUL, b);
}

static const TeExpr *complement(const RecurrentLayer *layer, const TeExpr *x) {
    return expr_binary(layer->op, te_number(layer->op->arena, x->type, 1), TE_SUB, x);
}

/* The stage's hidden unit within a block of rows. */
static const TeExpr *row_in(const RecurrentLayer *layer, int block) {
    return op_affine(layer->op, expr_axis(layer->op, 1), 1, block * layer->hidden);
}

static const TeExpr *from_input(const RecurrentLayer *layer, int block) {
    return expr_along(layer->op, layer->projected, 1, row_in(layer, block));
}

static const TeExpr *from_both(const RecurrentLayer *layer, const Node *product, int block) {
    return add(layer, expr_along(layer->op, product, 1, row_in(layer, block)), from_input(layer, block));
}

static const TeExpr *activate(const RecurrentLayer *layer, int gate, const TeExpr *x) {
    Op *op = layer->op;
    if (isfinite(layer->clip)) {
        x = expr_binary(op, x, TE_MAX, te_number(op->arena, x->type, -layer->clip));
        x = expr_binary(op, x, TE_MIN, te_number(op->arena, x->type, layer->clip));
    }
    return gate_apply(op, &layer->gates[gate], x);
}

/* Along the last dimension of `x`. The weights are [row, feature]. */
static Node *multiply_floats(Op *op, const Node *x, const Node *weights) {
    SymShape shape = x->shape;
    int last = shape.rank - 1;
    const TeExpr *k = expr_axis(op, shape.rank);
    shape.dims[last] = weights->shape.dims[0];
    return compose_product(op, &shape, x->shape.dims[last], expr_along(op, x, last, k),
                           EXPR_AT(op, weights, expr_axis(op, last), k));
}

static tn_status multiply(const RecurrentLayer *layer, Node *x, ScaledMatrix weights, Node **product) {
    if (layer->multiply_quantised)
        return layer->multiply_quantised(layer->op, x, weights, product);
    *product = multiply_floats(layer->op, x, weights.values);
    return TN_OK;
}

static const TeExpr *has_remaining(const RecurrentLayer *layer, int steps) {
    return expr_with(layer->op, EXPR_AT(layer->op, layer->remaining, expr_axis(layer->op, 0)), TE_GE, steps);
}

static Node *zero_unless(Op *op, const TeExpr *condition, Node *node) {
    return op_map(op, &node->shape,
                  te_select(op->arena, condition, op_load(op, node), te_number(op->arena, node->type, 0)));
}

/* Outside its own length, a sequence keeps its state. */
static void set_state(RecurrentLayer *layer, int state, const TeExpr *value) {
    Op *op = layer->op;
    if (layer->remaining)
        value = te_select(op->arena, has_remaining(layer, 1), value, op_load(op, layer->states[state]));
    layer->states[state] = op_map(op, &layer->state_shape, value);
}

static void step_rnn(RecurrentLayer *layer, const Node *product) {
    set_state(layer, HIDDEN, activate(layer, 0, from_both(layer, product, 0)));
}

static void step_gru(RecurrentLayer *layer, const Node *product) {
    Op *op = layer->op;
    const TeExpr *hidden = op_load(op, layer->states[HIDDEN]), *memory = NULL;
    const TeExpr *reset = activate(layer, 0, from_both(layer, product, GRU_RESET));
    if (layer->resets_late) {
        memory = expr_along(op, product, 1, row_in(layer, GRU_NEW));
        if (layer->late_bias)
            memory = add(layer, memory, EXPR_AT(op, layer->late_bias, expr_axis(op, 1)));
        memory = times(layer, reset, memory);
    } else {
        const Node *kept = op_map(op, &layer->state_shape, times(layer, reset, hidden));
        memory = op_load(op, multiply_floats(op, kept, layer->late_recurrence));
    }
    const TeExpr *fresh = activate(layer, 1, add(layer, memory, from_input(layer, GRU_NEW)));
    const TeExpr *update = activate(layer, 0, from_both(layer, product, GRU_UPDATE));
    set_state(layer, HIDDEN,
              add(layer, times(layer, complement(layer, update), fresh), times(layer, update, hidden)));
}

static const TeExpr *lstm_gate(const RecurrentLayer *layer, const Node *product, int block) {
    const TeExpr *sum = from_both(layer, product, block);
    if (layer->peepholes)
        sum = add(layer, sum,
                  times(layer, EXPR_AT(layer->op, layer->peepholes, row_in(layer, block)),
                        op_load(layer->op, layer->states[CELL])));
    return activate(layer, 0, sum);
}

static void step_lstm(RecurrentLayer *layer, const Node *product) {
    Op *op = layer->op;
    const TeExpr *input = lstm_gate(layer, product, LSTM_INPUT);
    const TeExpr *forget =
        layer->couples_gates ? complement(layer, input) : lstm_gate(layer, product, LSTM_FORGET);
    const TeExpr *fresh = activate(layer, 1, from_both(layer, product, LSTM_NEW));
    set_state(layer, CELL,
              add(layer, times(layer, forget, op_load(op, layer->states[CELL])), times(layer, input, fresh)));
    const TeExpr *shown = gate_apply(op, &layer->gates[2], op_load(op, layer->states[CELL]));
    set_state(layer, HIDDEN, times(layer, lstm_gate(layer, product, LSTM_OUTPUT), shown));
}

static const Cell RNN = {1, 1, 1, {"Tanh"}, step_rnn};
static const Cell GRU = {3, 1, 2, {"Sigmoid", "Tanh"}, step_gru};
static const Cell LSTM = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm};

/* One direction's part of an input, without that axis. Null if the input is omitted. */
static Node *part_of(Op *op, int input, int axis, int direction) {
    Node *node = op_input(op, input);
    if (!node)
        return NULL;
    SymShape shape = {0};
    for (int d = 0; d < node->shape.rank; d++)
        if (d != axis)
            shape.dims[shape.rank++] = node->shape.dims[d];
    return graph_reshape(op->graph, compose_slice(op, node, axis, size_of(direction), size_of(1)), &shape);
}

static ScaledMatrix weights_of(Op *op, int input, int scale, int direction) {
    return (ScaledMatrix){part_of(op, input, 0, direction), part_of(op, scale, 0, direction),
                          part_of(op, scale + 1, 0, direction)};
}

/* Both biases go into the projection, except the one that a GRU may apply before its reset. */
static tn_status project(RecurrentLayer *layer, int direction, Node **projected) {
    Op *op = layer->op;
    TRY(multiply(layer, layer->x, weights_of(op, WEIGHTS, WEIGHTS_SCALE, direction), projected));
    Node *biases = part_of(op, BIASES, 0, direction);
    if (!biases)
        return TN_OK;

    int64_t hidden = layer->hidden, rows = layer->cell->blocks * hidden;
    const TeExpr *row = expr_axis(op, 0), *first = EXPR_AT(op, biases, row);
    const TeExpr *sum = add(layer, first, EXPR_AT(op, biases, op_affine(op, row, 1, rows)));
    if (layer->resets_late) {
        sum = te_select(op->arena, expr_with(op, row, TE_LT, GRU_NEW * hidden), sum, first);
        layer->late_bias = compose_slice(op, biases, 0, size_of(rows + GRU_NEW * hidden), size_of(hidden));
    }
    *projected = op_combine(op, *projected, TE_ADD, op_map(op, &(SymShape){1, {size_of(rows)}}, sum));
    return TN_OK;
}

static void start_direction(RecurrentLayer *layer, int direction, Node *states[]) {
    Op *op = layer->op;
    Size hidden = size_of(layer->hidden), gates = size_times(hidden, GRU_NEW);
    layer->gates = &layer->all_gates[(ptrdiff_t)direction * layer->cell->activation_count];
    layer->peepholes = part_of(op, PEEPHOLES, 0, direction);
    layer->recurrence = weights_of(op, RECURRENCE, RECURRENCE_SCALE, direction);
    if (layer->cell == &GRU && !layer->resets_late) {
        layer->late_recurrence = compose_slice(op, layer->recurrence.values, 0, gates, hidden);
        layer->recurrence.values = compose_slice(op, layer->recurrence.values, 0, size_of(0), gates);
    }
    for (int s = 0; s < layer->cell->states; s++) {
        Node *given = part_of(op, INITIAL_STATES + s, layer->is_batch_first, direction);
        states[s] = given ? given : compose_zeros(op, layer->x->type, &layer->state_shape);
    }
}

static tn_status build_step(void *context, LoopTrip *trip, Error *err) {
    RecurrentLayer layer = *(RecurrentLayer *)context;
    Op op = op_inside(layer.op, trip->graph, err);
    Node **weights[] = {&layer.recurrence.values, &layer.recurrence.scale, &layer.recurrence.zero,
                        &layer.late_recurrence,   &layer.late_bias,        &layer.peepholes};
    for (size_t i = 0; i < G_N_ELEMENTS(weights); i++)
        *weights[i] = *weights[i] ? graph_capture(trip->graph, *weights[i]) : NULL;
    layer.op = &op;
    layer.projected = trip->slices[SCANNED_PROJECTION];
    layer.remaining = layer.lengths ? trip->slices[SCANNED_REMAINING] : NULL;
    layer.states = trip->next;
    for (int s = 0; s < layer.cell->states; s++)
        layer.states[s] = trip->carried[s];

    /* The range of a quantised state is that of the last step's outputs, which are 0 past a sequence's end.
     */
    Node *hidden = layer.states[HIDDEN], *product = NULL;
    if (layer.multiply_quantised && layer.remaining)
        hidden = zero_unless(&op, has_remaining(&layer, 0), hidden);
    TRY(multiply(&layer, hidden, layer.recurrence, &product));
    layer.cell->step(&layer, product);
    if (compose_has_output(&op, 0))
        trip->stacked[0] = layer.states[HIDDEN];
    return TN_OK;
}

/* The length of the sequence along this axis of a stage, less the position along the first. */
static const TeExpr *remaining_at(const RecurrentLayer *layer, int batch_axis) {
    Op *op = layer->op;
    return expr_binary(op, EXPR_AT(op, layer->lengths, expr_axis(op, batch_axis)), TE_SUB, expr_axis(op, 0));
}

/* Zeroes [step, direction, batch, unit] past the end of each sequence. A final state counts as step 0. */
static Node *clear_padding(const RecurrentLayer *layer, Node *node) {
    Op *op = layer->op;
    return layer->lengths ? zero_unless(op, expr_with(op, remaining_at(layer, 2), TE_GT, 0), node) : node;
}

/* Reverses each sequence of [step, batch, ...] within its own length. */
static Node *reverse_sequences(const RecurrentLayer *layer, Node *node) {
    Op *op = layer->op;
    const TeExpr *step =
        expr_clamp(op, expr_with(op, remaining_at(layer, 1), TE_SUB, 1), node->shape.dims[0]);
    return op_map(op, &node->shape, expr_along(op, node, 0, step));
}

/* Gives this direction's part of each output, as [step, 1, batch, unit]. */
static tn_status run_direction(RecurrentLayer *layer, int direction, Node *parts[][MAX_DIRECTIONS]) {
    Op *op = layer->op;
    Size steps = layer->x->shape.dims[0], batch = layer->x->shape.dims[1];
    Node *initial[MAX_STATES], *scanned[MAX_SCANNED], *results[MAX_STATES + 1];
    start_direction(layer, direction, initial);
    TRY(project(layer, direction, &scanned[SCANNED_PROJECTION]));
    if (layer->lengths)
        scanned[SCANNED_REMAINING] = op_map(op, &(SymShape){2, {steps, batch}}, remaining_at(layer, 1));

    /* Quantised states share a range, so it matters that ONNX Runtime starts all sequences together. */
    bool is_reversed = direction || layer->is_reversed;
    bool aligns = is_reversed && layer->multiply_quantised && layer->lengths && !size_is(batch, 1);
    if (aligns)
        scanned[SCANNED_PROJECTION] = reverse_sequences(layer, scanned[SCANNED_PROJECTION]);

    int states = layer->cell->states;
    LoopRequest request = {steps,
                           size_of(1),
                           initial,
                           scanned,
                           states,
                           layer->lengths ? MAX_SCANNED : 1,
                           compose_has_output(op, 0),
                           is_reversed && !aligns ? (const bool[MAX_SCANNED + 1]){true, true, true} : NULL};
    TRY(graph_loop(op->graph, &request, build_step, layer, results, op->err));

    SymShape shape = {4, {size_of(1), size_of(1), batch, size_of(layer->hidden)}};
    for (int s = 0; s < states; s++)
        parts[1 + s][direction] = graph_reshape(op->graph, results[s], &shape);
    shape.dims[0] = steps;
    if (request.stacked_count)
        parts[0][direction] = graph_reshape(
            op->graph, aligns ? reverse_sequences(layer, results[states]) : results[states], &shape);
    return TN_OK;
}

static tn_status read_attributes(RecurrentLayer *layer) {
    Op *op = layer->op;
    const char *direction = op_string(op, "direction", "forward");
    int64_t layout = op_int(op, "layout", 0);
    layer->directions = g_str_equal(direction, "bidirectional") ? 2 : 1;
    layer->is_reversed = g_str_equal(direction, "reverse");
    layer->is_batch_first = layout;
    layer->clip = op_float(op, "clip", INFINITY);
    op_int(op, "output_sequence", 0); /* before opset 7, whether the first output is there */
    if (layer->directions == 1 && !layer->is_reversed && !g_str_equal(direction, "forward"))
        return error_set(op->err, "its direction \"%.40s\" is not forward, reverse or bidirectional",
                         direction);
    if ((layout != 0 && layout != 1) || !(layer->clip > 0))
        return error_set(op->err, "its layout must be 0 or 1, and its clip above 0");
    return gates_read(op, layer->cell->activations, layer->cell->activation_count, layer->directions,
                      layer->all_gates);
}

static tn_status read_shapes(RecurrentLayer *layer) {
    Op *op = layer->op;
    Node *x = op->inputs[INPUT];
    const SymShape *recurrence = &op->inputs[RECURRENCE]->shape;
    for (int i = BIASES; i <= PEEPHOLES; i++)
        if (i != LENGTHS && op_input(op, i) && op->inputs[i]->type != x->type)
            return error_set(op->err, "its inputs 0 and %d must have the same type", i);
    bool is_transposed = layer->multiply_quantised;
    TRY(op_fixed(op, recurrence->rank == 3 ? recurrence->dims[is_transposed ? 1 : 2] : size_of(0),
                 &layer->hidden));
    if (x->shape.rank != 3 || recurrence->rank != 3 ||
        op_int(op, "hidden_size", layer->hidden) != layer->hidden)
        return error_set(op->err, "its input and weights must have rank 3, and fit its hidden_size");

    layer->x = layer->is_batch_first ? access_transpose(op->graph, x, (int[]){1, 0, 2}) : x;
    const Size *dims = layer->x->shape.dims;
    Size hidden = size_of(layer->hidden), rows = size_times(hidden, layer->cell->blocks),
         sides = size_of(layer->directions);
    layer->state_shape = (SymShape){2, {dims[1], hidden}};
    SymShape states = layer->is_batch_first ? (SymShape){3, {dims[1], sides, hidden}}
                                            : (SymShape){3, {sides, dims[1], hidden}};

    const SymShape wanted[] = {x->shape,
                               {3, {sides, is_transposed ? dims[2] : rows, is_transposed ? rows : dims[2]}},
                               {3, {sides, is_transposed ? hidden : rows, is_transposed ? rows : hidden}},
                               {2, {sides, size_times(rows, 2)}},
                               {1, {dims[1]}},
                               states,
                               states,
                               {2, {sides, size_times(hidden, LSTM_NEW)}}};
    for (int i = 0; i < (int)G_N_ELEMENTS(wanted); i++)
        TRY(compose_require_shape(op, i, &wanted[i]));
    for (int i = WEIGHTS_SCALE; i < op->input_count; i++)
        TRY(compose_require_shape(op, i, &(SymShape){op->inputs[i]->shape.rank > 1 ? 2 : 1, {sides, rows}}));
    return op_check_shape(op, &(SymShape){3, {dims[0], dims[1], size_mul(sides, rows)}});
}

static tn_status read_lengths(RecurrentLayer *layer) {
    Node *given = op_input(layer->op, LENGTHS);
    Size count = layer->x->shape.dims[0];
    if (!given)
        return TN_OK;
    TRY(compose_checked(layer->op, given, size_of(0), size_plus(count, 1), &layer->lengths));
    bool are_whole = given->kind == NODE_CONSTANT;
    for (int64_t b = 0; are_whole && b < node_element_count(given); b++)
        are_whole = size_is(count, node_element(given, b).integer);
    if (are_whole)
        layer->lengths = NULL;

    /* Steps that no sequence reaches do not count in the range of a quantised input. */
    Op *op = layer->op;
    if (layer->lengths && layer->multiply_quantised) {
        const TeExpr *longest = op_load(op, op_reduce(op, layer->lengths, TE_MAX, 1));
        layer->x = zero_unless(op, expr_binary(op, expr_axis(op, 0), TE_LT, longest), layer->x);
    }
    return TN_OK;
}

static tn_status build_layer(RecurrentLayer *layer) {
    Op *op = layer->op;
    Node *parts[1 + MAX_STATES][MAX_DIRECTIONS];
    TRY(read_attributes(layer));
    TRY(read_shapes(layer));
    TRY(read_lengths(layer));
    for (int direction = 0; direction < layer->directions; direction++)
        TRY(run_direction(layer, direction, parts));
    for (int i = compose_has_output(op, 0) ? 0 : 1; i < MIN(op->output_count, 1 + layer->cell->states); i++) {
        Node *result = NULL;
        TRY(compose_concat(op, parts[i], layer->directions, 1, &result));
        result = clear_padding(layer, result);
        if (layer->is_batch_first)
            result = access_transpose(op->graph, result, (int[]){2, 0, 1, 3});
        const Size *dims = result->shape.dims;
        op->outputs[i] = i ? graph_reshape(op->graph, result,
                                           &(SymShape){3, {size_mul(dims[0], dims[1]), dims[2], dims[3]}})
                           : result;
    }
    return TN_OK;
}

static tn_status build_rnn(Op *op) {
    return build_layer(&(RecurrentLayer){.op = op, .cell = &RNN});
}

static tn_status build_gru(Op *op) {
    return build_layer(
        &(RecurrentLayer){.op = op, .cell = &GRU, .resets_late = op_int(op, "linear_before_reset", 0)});
}

tn_status recurrent_build_lstm(Op *op, QuantisedProduct *multiply_quantised) {
    return build_layer(
        &(RecurrentLayer){op, &LSTM, multiply_quantised, .couples_gates = op_int(op, "input_forget", 0)});
}

static tn_status build_lstm(Op *op) {
    return recurrent_build_lstm(op, NULL);
}

const Operator RECURRENT_OPERATORS[] = {
    {"GRU", 3, 6, TE_TAKES_FLOAT, 3, .build = build_gru, .needs_fixed = "the hidden size"},
    {"LSTM", 3, 8, TE_TAKES_FLOAT, 3, .build = build_lstm, .needs_fixed = "the hidden size"},
    {"RNN", 3, 6, TE_TAKES_FLOAT, 3, .build = build_rnn, .needs_fixed = "the hidden size"},
    {0},
};
