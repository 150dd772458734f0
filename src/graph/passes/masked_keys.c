/* Ends the reductions of a causal softmax at the mask's diagonal (te/horizon.h), so that a schedule need not
 * compute the scores beyond it.
 *
 * It follows what is known beyond the diagonal from stage to stage: a masked score is minus infinity, so its
 * exponential and its weight are zero. That changes no result, except that a key or a value which is not
 * finite no longer reaches the queries that cannot see it. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "te/horizon.h"

#include <math.h>

typedef enum { UNKNOWN, MASKED_SCORE, ZERO_TERM, ZERO_WEIGHT } Beyond;

typedef struct {
    Beyond beyond;
    Horizon horizon;
} MaskFact;

/* Whether the condition can hold only before a horizon. */
static bool implies_horizon(const TeExpr *condition, Horizon *horizon) {
    if (condition->op == TE_AND)
        return implies_horizon(condition->args[0], horizon) || implies_horizon(condition->args[1], horizon);
    return te_find_horizon(condition, horizon);
}

static MaskFact fact_of(const MaskFact facts[], const TeExpr *expr);

static MaskFact fact_of_select(const MaskFact facts[], const TeExpr *expr) {
    MaskFact fact = {.beyond = MASKED_SCORE};
    if (expr->args[2]->op != TE_LITERAL || expr->args[2]->value.real != -INFINITY)
        return (MaskFact){0};
    return implies_horizon(expr->args[0], &fact.horizon) ? fact : fact_of(facts, expr->args[1]);
}

static MaskFact fact_of(const MaskFact facts[], const TeExpr *expr) {
    MaskFact fact = {0};
    if (!dtype_info(expr->type)->is_float)
        return fact;
    if (expr->op == TE_LOAD) {
        const MaskFact *loaded = &facts[expr->index];
        if (loaded->beyond != UNKNOWN && te_horizon_of_reader(&loaded->horizon, expr, &fact.horizon))
            fact.beyond = loaded->beyond;
        return fact;
    }
    if (expr->op == TE_SELECT)
        return fact_of_select(facts, expr);
    if (expr->op == TE_CAST)
        return fact_of(facts, expr->args[0]);

    for (int side = 0; side < (expr->op == TE_ADD ? 2 : expr->op == TE_SUB); side++)
        if ((fact = fact_of(facts, expr->args[side])).beyond == MASKED_SCORE)
            return fact;
    return (MaskFact){0};
}

/* A softmax's term may be flushed (softmax_underflow.c), and is then divided by its row's total. */
static MaskFact fact_of_map(const MaskFact facts[], const Node *node) {
    const TeExpr *body = node->stage.body;
    if (node->stage.is_softmax_term && body->op == TE_EXP) {
        const TeExpr *exponent = body->args[0];
        MaskFact fact = fact_of(facts, exponent->op == TE_SELECT ? exponent->args[2] : exponent);
        return (MaskFact){fact.beyond == MASKED_SCORE ? ZERO_TERM : UNKNOWN, fact.horizon};
    }
    if (body->op != TE_MUL)
        return fact_of(facts, body);

    MaskFact fact = fact_of(facts, body->args[0]);
    bool is_weight = fact.beyond == ZERO_TERM && !(body->args[1]->axes >> fact.horizon.column & 1);
    return (MaskFact){is_weight ? ZERO_WEIGHT : UNKNOWN, fact.horizon};
}

static void end_at_horizon(Graph *graph, const MaskFact facts[], Node *node) {
    const TeExpr *body = node->stage.body;
    bool is_maximum = node->stage.reducer == TE_MAX, is_product = body->op == TE_MUL;
    MaskFact fact = fact_of(facts, is_product ? body->args[0] : body);
    Beyond wanted = is_product ? ZERO_WEIGHT : is_maximum ? MASKED_SCORE : ZERO_TERM;
    int rank = node->shape.rank;
    if (fact.beyond != wanted || (node->stage.reducer != TE_ADD && (!is_maximum || is_product)) ||
        (body->op != TE_LOAD && !is_product) || fact.horizon.row >= rank || fact.horizon.column < rank ||
        size_is_fixed(node_axis_extent(node, fact.horizon.column)))
        return;
    graph_set_body(graph, node,
                   te_select(graph->arena, te_horizon_test(graph->arena, &fact.horizon), body,
                             te_number(graph->arena, node->type, is_maximum ? -INFINITY : 0)));
}

void graph_skip_masked_keys(Graph *graph) {
    g_autofree MaskFact *facts = g_new0(MaskFact, graph->nodes->len);
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind == NODE_STAGE && node->stage.reduce_count > 0)
            end_at_horizon(graph, facts, node);
        else if (node->kind == NODE_STAGE)
            facts[node->id] = fact_of_map(facts, node);
    }
}
