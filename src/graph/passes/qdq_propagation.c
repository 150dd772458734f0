/* Keeps quantised tensors in 8 bits for as long as they are only moved. Dequantisation sinks below copies,
 * and quantisation is hoisted above them, until the two meet and cancel.
 *
 * Computed tensors become unsigned, so that a signed and an unsigned model have the same tasks. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "graph/quantised.h"

#include <math.h>

enum { MAX_MOVES = 16 /* the stages above which one quantiser is hoisted */ };

static Node *start_at(Graph *graph, guint position) {
    Node *node = graph->order->pdata[position];
    graph_refresh(graph, node);
    graph_resume_operator(graph, node);
    return node;
}

static void make_unsigned(Graph *graph, Node *node) {
    Quantised quantised;
    if (quantised_is_quantiser(graph, node, &quantised) && node->type == DTYPE_I8) {
        quantised.zero = quantised_flip_zero(graph, &node->shape, quantised.zero, DTYPE_U8);
        Node *own = quantised_append_quantiser(graph, &node->shape, &quantised, DTYPE_U8);
        own->tensor = node->tensor;
        node->stage.is_quantiser = false;
        graph_set_body(graph, node,
                       quantised_flip(graph->arena, access_broadcast(graph, own, own->shape.rank)));
    } else if (quantised_is_dequantiser(graph, node, &quantised) && quantised.scale &&
               graph_loaded(graph, quantised.operand)->kind == NODE_STAGE) {
        quantised = quantised_with_type(graph, &node->shape, quantised, DTYPE_U8);
        graph_set_body(graph, node, quantised_to_value(graph->arena, &quantised));
    }
}

static void dequantise_after_copy(Graph *graph, Node *node) {
    const TeExpr *load = node->stage.body;
    bool is_copy = node->kind == NODE_STAGE && node->stage.reduce_count == 0 && load->op == TE_LOAD;
    Quantised integers;
    if ((!is_copy && node->kind != NODE_RESHAPE) ||
        !quantised_is_dequantiser(graph, is_copy ? graph_loaded(graph, load) : node->inputs[0], &integers) ||
        (!is_copy && quantised_parameter_axes(&integers)))
        return;

    Node *source = graph_loaded(graph, integers.operand), *moved;
    if (is_copy) {
        Stage stage = node->stage;
        stage.body = access_at(graph, source, load->args);
        moved = graph_compute(graph, &node->shape, stage);
        integers = quantised_substitute(graph->arena, integers, load->args);
    } else {
        moved = graph_reshape(graph, source, &node->shape);
    }

    graph->label = "dequantize";
    integers.operand = access_broadcast(graph, moved, node->shape.rank);
    Node *value =
        graph_append(graph, &node->shape, (Stage){.body = quantised_to_value(graph->arena, &integers)});
    value->tensor = node->tensor;
    graph_replace(node, value);
}

/* One scale and zero point on their way back through the graph. */
typedef struct {
    Graph *graph;
    const Node *quantiser;
    Quantised parameters;
} Hoist;

static bool is_same_number(const Graph *graph, const TeExpr *a, const TeExpr *b) {
    if (!a || !b || te_equal(a, b))
        return !a == !b;
    return a->op == TE_LOAD && b->op == TE_LOAD && access_is_constant(graph, a) &&
           access_is_constant(graph, b) && sym_shape_is_single(&graph_loaded(graph, a)->shape) &&
           g_bytes_equal(graph_loaded(graph, a)->data, graph_loaded(graph, b)->data);
}

/* Whether each value of `expr` is a literal, or an element of a node that is no larger than `points`. */
static bool only_selects(const Graph *graph, const TeExpr *expr, double points) {
    if (expr->op == TE_SELECT)
        return !expr->args[0]->has_load && only_selects(graph, expr->args[1], points) &&
               only_selects(graph, expr->args[2], points);
    return expr->op == TE_LITERAL ||
           (expr->op == TE_LOAD && sym_shape_typical_elements(&graph_loaded(graph, expr)->shape) <= points);
}

static bool only_moves(const Graph *graph, const Node *node) {
    return node->kind == NODE_STAGE && node->reader_count == 1 &&
           (node->stage.reduce_count == 0 || node->stage.reducer == TE_MAX ||
            node->stage.reducer == TE_MIN) &&
           only_selects(graph, node->stage.body, node_points(node));
}

static Node *quantise_node(const Hoist *hoist, Node *node, int moves);

static const TeExpr *quantise_selected(const Hoist *hoist, const TeExpr *expr, int moves) {
    Graph *graph = hoist->graph;
    DType type = hoist->quantiser->type;
    if (expr->op == TE_LOAD)
        return access_at(graph, quantise_node(hoist, graph_loaded(graph, expr), moves), expr->args);
    if (expr->op == TE_SELECT) {
        const TeExpr *yes = quantise_selected(hoist, expr->args[1], moves);
        return te_select(graph->arena, expr->args[0], yes, quantise_selected(hoist, expr->args[2], moves));
    }
    if (isinf(expr->value.real)) /* a pool's padding, which stays the identity of its reducer */
        return te_cast(graph->arena, type, expr);
    Quantised value = hoist->parameters;
    value.operand = expr;
    return access_fold_constant(graph, &(SymShape){0}, quantised_from_value(graph->arena, &value, type));
}

static Node *quantise_node(const Hoist *hoist, Node *node, int moves) {
    Graph *graph = hoist->graph;
    Quantised own;
    if (quantised_is_dequantiser(graph, node, &own) && own.operand->type == hoist->quantiser->type &&
        is_same_number(graph, own.scale, hoist->parameters.scale) &&
        is_same_number(graph, own.zero, hoist->parameters.zero))
        return graph_loaded(graph, own.operand);
    if (node->kind == NODE_RESHAPE && moves < MAX_MOVES)
        return graph_reshape(graph, quantise_node(hoist, node->inputs[0], moves + 1), &node->shape);
    bool crosses = moves < MAX_MOVES && only_moves(graph, node);
    Stage stage = node->stage;
    stage.body = crosses ? quantise_selected(hoist, stage.body, moves + 1) : NULL;
    graph_resume_operator(graph, crosses ? node : hoist->quantiser);
    if (crosses)
        return graph_compute(graph, &node->shape, stage);
    own = hoist->parameters;
    own.operand = access_broadcast(graph, node, node->shape.rank);
    return quantised_append_quantiser(graph, &node->shape, &own, hoist->quantiser->type);
}

static void quantise_before_copies(Graph *graph, Node *node) {
    Hoist hoist = {.graph = graph, .quantiser = node};
    if (!quantised_is_quantiser(graph, node, &hoist.parameters) ||
        quantised_parameter_axes(&hoist.parameters) || !quantised_keeps_order(graph, &hoist.parameters))
        return;
    Node *result = quantise_node(&hoist, graph_loaded(graph, hoist.parameters.operand), 0);
    if (result->kind == NODE_STAGE && !result->tensor.name)
        result->tensor = node->tensor;
    graph_replace(node, result);
}

void graph_propagate_qdq(Graph *graph) {
    void (*const steps[])(Graph *, Node *) = {make_unsigned, dequantise_after_copy, quantise_before_copies};
    for (size_t step = 0; step < G_N_ELEMENTS(steps); step++) {
        for (guint i = 0; i < graph->order->len; i++)
            steps[step](graph, start_at(graph, i));
        graph_remove_dead_nodes(graph);
    }
}
