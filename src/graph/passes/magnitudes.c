/* Bounds are propagated forwards from constants, softmaxes and normalisations, and cached by node. */
#include "graph/passes/magnitudes.h"

#include "graph/access.h"

#include <math.h>

enum { MAX_DEPTH = 64 /* in nodes, back to a normalisation */ };
/* A smaller epsilon may be lost beside squares that underflow. */
static const double MIN_EPSILON = 1e-30;

Magnitudes magnitudes_start(const Graph *graph) {
    return (Magnitudes){graph, g_hash_table_new_full(NULL, NULL, NULL, g_free), 0};
}

void magnitudes_clear(Magnitudes *magnitudes) {
    g_hash_table_unref(magnitudes->known);
}

/* The body of the stage that `expr` loads, at the same indices, if that has no reduction. Otherwise `expr`.
 */
static const TeExpr *look_through(const Graph *graph, const TeExpr *expr) {
    const Node *node = expr->op == TE_LOAD ? graph_loaded(graph, expr) : NULL;
    return node && node->kind == NODE_STAGE && node->stage.reduce_count == 0
               ? te_substitute(graph->arena, node->stage.body, expr->args)
               : expr;
}

/* Takes `x op number` apart. False for any other expression. */
static bool peel(const Graph *graph, const TeExpr **expr, TeOp op, double *number) {
    const TeExpr *body = look_through(graph, *expr);
    *number = body->op == op ? access_scalar(graph, body->args[1]) : NAN;
    if (!isnan(*number))
        *expr = body->args[0];
    return !isnan(*number);
}

/* Whether `total` loads a sum of squares, one of which is that of `value`. */
static bool sums_its_square(const Graph *graph, const TeExpr *total, const TeExpr *value) {
    const Node *sum = total->op == TE_LOAD ? graph_loaded(graph, total) : NULL;
    if (!sum || sum->stage.reduce_count == 0 || sum->stage.reducer != TE_ADD || value->op != TE_LOAD)
        return false;
    const TeExpr *square = look_through(graph, sum->stage.body);
    if (square->op != TE_MUL || !te_equal(square->args[0], square->args[1]) ||
        !access_is_one_to_one(graph, square->args[0], sum) || square->args[0]->index != value->index)
        return false;

    for (int d = 0; d < value->count; d++) {
        const TeExpr *index = square->args[0]->args[d];
        if (index->op == TE_AXIS && index->index < sum->shape.rank &&
            !te_equal(total->args[index->index], value->args[d]))
            return false;
    }
    return true;
}

/* Of value / deviation, which is at most sqrt(n) if the deviation is sqrt(sum(value^2) / n + epsilon). */
static double normalised_bound(const Graph *graph, const TeExpr *value, const TeExpr *deviation) {
    const TeExpr *root = look_through(graph, deviation), *rest = root->op == TE_SQRT ? root->args[0] : NULL;
    double epsilon, count;
    bool matches = rest && peel(graph, &rest, TE_ADD, &epsilon) && epsilon >= MIN_EPSILON &&
                   peel(graph, &rest, TE_DIV, &count) && count >= 1 && sums_its_square(graph, rest, value);
    return matches ? sqrt(count) : INFINITY;
}

static double bound_of(Magnitudes *magnitudes, const TeExpr *expr);

static double product_bound(Magnitudes *magnitudes, const TeExpr *left, const TeExpr *right) {
    const Graph *graph = magnitudes->graph;
    const TeExpr *inverse = look_through(graph, right);
    if (left->op == TE_LOAD && graph_loaded(graph, left)->stage.is_softmax_term)
        return 1; /* its share of the total */
    if (inverse->op == TE_DIV && access_scalar(graph, inverse->args[0]) == 1)
        return normalised_bound(graph, left, inverse->args[1]);

    double first = bound_of(magnitudes, left), second = isinf(first) ? first : bound_of(magnitudes, right);
    return isinf(second) ? INFINITY : first * second;
}

static double bound_of(Magnitudes *magnitudes, const TeExpr *expr) {
    const Graph *graph = magnitudes->graph;
    if (expr->type != DTYPE_F32 && expr->op != TE_LOAD)
        return INFINITY;
    switch (expr->op) {
    case TE_LITERAL: return isnan(expr->value.real) ? 0 : fabs(expr->value.real);
    case TE_LOAD: return magnitudes_bound(magnitudes, graph_loaded(graph, expr));
    case TE_CAST:
    case TE_NEG:
    case TE_ABS: return bound_of(magnitudes, expr->args[0]);
    case TE_ADD:
    case TE_SUB: return bound_of(magnitudes, expr->args[0]) + bound_of(magnitudes, expr->args[1]);
    case TE_SELECT:
    case TE_MIN:
    case TE_MAX:
        return fmax(bound_of(magnitudes, expr->args[expr->count - 2]),
                    bound_of(magnitudes, expr->args[expr->count - 1]));
    case TE_MUL: return product_bound(magnitudes, expr->args[0], expr->args[1]);
    case TE_DIV: return normalised_bound(graph, expr->args[0], expr->args[1]);
    case TE_TANH:
    case TE_ERF:
    case TE_SIN:
    case TE_COS: return 1;
    default: return INFINITY;
    }
}

static double find_bound(Magnitudes *magnitudes, const Node *node) {
    double bound = 0;
    switch (node->kind) {
    case NODE_CONSTANT:
        for (int64_t i = node_element_count(node) - 1; i >= 0; i--)
            bound = fmax(bound, fabs(dtype_to_double(node->type, node_element(node, i))));
        return bound;
    case NODE_RESHAPE: return magnitudes_bound(magnitudes, node->inputs[0]);
    case NODE_STAGE:
        if (node->stage.reduce_count > 0 && node->stage.reducer == TE_MUL)
            return INFINITY;
        return bound_of(magnitudes, node->stage.body) * node_max_terms(node);
    default: return dtype_info(node->type)->bytes == 1 ? UINT8_MAX : INFINITY;
    }
}

double magnitudes_bound(Magnitudes *magnitudes, const Node *node) {
    const double *known = g_hash_table_lookup(magnitudes->known, node);
    if (known || magnitudes->depth == MAX_DEPTH)
        return known ? *known : INFINITY;

    magnitudes->depth++;
    double bound = find_bound(magnitudes, node);
    magnitudes->depth--;
    g_hash_table_insert(magnitudes->known, (void *)node, g_memdup2(&bound, sizeof bound));
    return bound;
}
