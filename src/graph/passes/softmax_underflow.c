/* Flushes the smallest terms of an attention's softmax to zero.
 *
 * A mask such as -100 gives attention weights that are subnormal numbers, and on some processors each product
 * with one costs a hundred cycles. A term is flushed only where that cannot change a result: the softmax only
 * weights a sum of bounded values, and that sum only feeds a dense layer that adds a bias. The rounding error
 * of that addition is then larger than the flushed term. */
#include "graph/access.h"
#include "graph/passes/magnitudes.h"
#include "graph/passes/passes.h"

#include <math.h>

/* exp(-80) is 1.8e-35, which is still normal after a division by a total of 1,500. */
#define MIN_EXPONENT (-80)
/* MAX_BIASED_SUM * exp(-80) is less than half a unit in the last place of MIN_BIAS. */
static const double MIN_BIAS = 0x1p-40, MAX_BIASED_SUM = 1e15;

/* Where a flushed term's error is on its way: in the attention weights, in their weighted sum, or in the
 * dense layer after that. */
typedef enum { IN_WEIGHTS, IN_AVERAGE, IN_PROJECTION, PHASE_COUNT } Phase;

/* For each phase, whether such an error in a node could change an output. */
typedef struct {
    bool shows[PHASE_COUNT];
} Exposure;

static bool is_computed(const Graph *graph, const TeExpr *expr) {
    return expr->op == TE_LOAD && graph_loaded(graph, expr)->kind != NODE_CONSTANT;
}

static bool is_copy(const Node *node) {
    const TeExpr *body = node->stage.body;
    return node->kind == NODE_RESHAPE ||
           (node->stage.reduce_count == 0 && body->op == TE_LOAD && node->load_count == 1);
}

static bool is_weighted_sum(const Graph *graph, const Node *node) {
    const TeExpr *body = node->stage.body;
    return node->stage.reduce_count > 0 && node->stage.reducer == TE_ADD && body->op == TE_MUL &&
           is_computed(graph, body->args[0]) && is_computed(graph, body->args[1]);
}

static bool is_bias(const Graph *graph, const TeExpr *expr) {
    if (!access_is_plain(graph, expr) || !access_is_constant(graph, expr))
        return false;
    const Node *constant = graph_loaded(graph, expr);
    for (int64_t i = node_element_count(constant) - 1; i >= 0; i--)
        if (fabs(node_element(constant, i).real) < MIN_BIAS)
            return false;
    return true;
}

/* Whether it is a weighted sum, or a dense layer of one. */
static bool is_attended(const Graph *graph, const Node *node, bool is_projected) {
    Contraction contraction;
    while (node->input_count > 0 && is_copy(node))
        node = node->inputs[0];
    return is_weighted_sum(graph, node) || (!is_projected && access_contraction(graph, node, &contraction) &&
                                            is_attended(graph, graph_loaded(graph, contraction.data), true));
}

static bool hides_loss(Magnitudes *magnitudes, const Node *reader, const Node *input) {
    const Graph *graph = magnitudes->graph;
    const TeExpr *body = reader->stage.body;
    return reader->stage.reduce_count == 0 && body->op == TE_ADD && reader->type == DTYPE_F32 &&
           (is_bias(graph, body->args[0]) || is_bias(graph, body->args[1])) &&
           is_attended(graph, input, false) && magnitudes_bound(magnitudes, input) <= MAX_BIASED_SUM;
}

/* Whether the reader tests for NaN, or replaces NaN. A flushed term changes neither. */
static bool guards_against_nan(const Graph *graph, const Node *reader, const Node *input) {
    const TeExpr *body = reader->stage.body;
    if (reader->stage.reduce_count > 0)
        return false;
    if (body->op == TE_SELECT && body->args[0]->op == TE_LOAD) {
        const Node *test = graph_loaded(graph, body->args[0]);
        return test->kind == NODE_STAGE && test->type == DTYPE_BOOL &&
               guards_against_nan(graph, test, input) && body->args[2]->op == TE_LOAD &&
               body->args[2]->index == input->id && !is_computed(graph, body->args[1]);
    }
    const TeExpr *equal = body->op == TE_NOT ? body->args[0] : body;
    return equal->op == TE_EQ && equal->args[0]->op == TE_LOAD && equal->args[0]->index == input->id &&
           te_equal(equal->args[0], equal->args[1]);
}

/* The exposure of `input` through one reader, whose own exposure is `later`. */
static Exposure through(Magnitudes *magnitudes, const Node *reader, const Node *input, Exposure later) {
    const Graph *graph = magnitudes->graph;
    if (is_copy(reader))
        return later;
    if (guards_against_nan(graph, reader, input))
        return reader->type == DTYPE_BOOL ? (Exposure){{false, false, false}} : later;
    Exposure own = {{true, true, true}};
    Contraction contraction;
    if (input->stage.is_softmax_term) /* the softmax's own sum, or its division by that */
        own.shows[IN_WEIGHTS] = reader->stage.reduce_count == 0 && later.shows[IN_WEIGHTS];
    else if (is_weighted_sum(graph, reader))
        own.shows[IN_WEIGHTS] = later.shows[IN_AVERAGE];
    else if (access_contraction(graph, reader, &contraction))
        own.shows[IN_AVERAGE] = later.shows[IN_PROJECTION];
    else if (hides_loss(magnitudes, reader, input))
        own.shows[IN_AVERAGE] = own.shows[IN_PROJECTION] = false;
    return own;
}

/* A backward dataflow analysis. The result is indexed by node id. */
static Exposure *find_exposures(const Graph *graph) {
    g_auto(Magnitudes) magnitudes = magnitudes_start(graph);
    Exposure *exposures = g_new0(Exposure, graph->nodes->len);
    for (guint i = 0; i < graph->outputs->len; i++)
        exposures[g_array_index(graph->outputs, GraphOutput, i).node->id] = (Exposure){{true, true, true}};
    for (guint i = graph->order->len; i-- > 0;) {
        const Node *node = graph->order->pdata[i];
        for (int k = 0; k < node->input_count; k++) {
            Exposure own = through(&magnitudes, node, node->inputs[k], exposures[node->id]);
            for (Phase phase = 0; phase < PHASE_COUNT; phase++)
                exposures[node->inputs[k]->id].shows[phase] |= own.shows[phase];
        }
    }
    return exposures;
}

void graph_avoid_softmax_underflow(Graph *graph) {
    g_autofree Exposure *exposures = find_exposures(graph);
    Arena *arena = graph->arena;
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (!node->stage.is_softmax_term || node->type != DTYPE_F32 || exposures[node->id].shows[IN_WEIGHTS])
            continue;

        const TeExpr *exponent = node->stage.body->args[0];
        const TeExpr *is_tiny = te_binary(arena, TE_LT, exponent, te_number(arena, DTYPE_F32, MIN_EXPONENT));
        exponent = te_select(arena, is_tiny, te_number(arena, DTYPE_F32, -INFINITY), exponent);
        graph_set_body(graph, node, te_unary(arena, TE_EXP, exponent));
    }
}
