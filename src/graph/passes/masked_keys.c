/* Ends the reductions of a causal softmax at the mask's diagonal (te/horizon.h), so that a schedule need not
 * compute the scores beyond it.
 *
 * It follows what is known beyond the diagonal from stage to stage: a masked score is minus infinity, so its
 * exponential and its weight are zero. That changes no result, except that a key or a value which is not
 * finite no longer reaches the queries that cannot see it.
 *
 * Exporters also mask with the lowest finite number. That is as good where it is the only mask of plain
 * products: each query then sees a key, whose score is far higher unless the scores are about to overflow. */
#include "graph/access.h"
#include "graph/passes/passes.h"
#include "te/horizon.h"

#include <float.h>
#include <math.h>

typedef enum {
    UNKNOWN,
    PLAIN_SCORE, /* everywhere: a sum of products, perhaps scaled */
    LOWEST_MASK, /* the lowest finite number, and 0 before the diagonal */
    LOWEST_SCORE,
    MASKED_SCORE,
    ZERO_TERM,
    ZERO_WEIGHT
} Beyond;

typedef struct {
    Beyond beyond;
    Horizon horizon;
} MaskFact;

typedef struct {
    Graph *graph;
    MaskFact *facts; /* by node */
} MaskPass;

/* Whether the condition can hold only before a horizon. */
static bool implies_horizon(const TeExpr *condition, Horizon *horizon) {
    if (condition->op == TE_AND)
        return implies_horizon(condition->args[0], horizon) || implies_horizon(condition->args[1], horizon);
    return te_find_horizon(condition, horizon);
}

static MaskFact fact_of(const MaskPass *pass, const TeExpr *expr);

static MaskFact fact_of_load(const MaskPass *pass, const TeExpr *load) {
    MaskFact loaded = pass->facts[load->index], fact = loaded;
    return loaded.beyond <= PLAIN_SCORE || te_horizon_of_reader(&loaded.horizon, load, &fact.horizon)
               ? fact
               : (MaskFact){0};
}

static MaskFact fact_of_select(const MaskPass *pass, const TeExpr *expr) {
    double yes = access_scalar(pass->graph, expr->args[1]), no = access_scalar(pass->graph, expr->args[2]);
    MaskFact fact = {.beyond = MASKED_SCORE}, inner = fact_of(pass, expr->args[isnan(yes) ? 1 : 2]);
    if (no == -INFINITY && implies_horizon(expr->args[0], &fact.horizon))
        return fact;
    if (no == -FLT_MAX && te_find_horizon(expr->args[0], &fact.horizon)) {
        fact.beyond = yes == 0 ? LOWEST_MASK : inner.beyond == PLAIN_SCORE ? LOWEST_SCORE : UNKNOWN;
        return fact;
    }

    /* A further mask, or a guard that replaces a NaN by zero. */
    double other = isnan(yes) ? no : yes;
    bool keeps =
        (inner.beyond == MASKED_SCORE && other == -INFINITY) || (inner.beyond == ZERO_WEIGHT && other == 0);
    return keeps ? inner : (MaskFact){0};
}

static MaskFact fact_of_sum(MaskFact first, MaskFact second) {
    if (first.beyond == PLAIN_SCORE && second.beyond == LOWEST_MASK)
        return (MaskFact){LOWEST_SCORE, second.horizon};
    return first.beyond == MASKED_SCORE ? first : second.beyond == MASKED_SCORE ? second : (MaskFact){0};
}

static MaskFact fact_of(const MaskPass *pass, const TeExpr *expr) {
    if (expr->type != DTYPE_F32 && expr->type != DTYPE_F64)
        return (MaskFact){0};
    if (expr->op == TE_LOAD || expr->op == TE_SELECT)
        return expr->op == TE_LOAD ? fact_of_load(pass, expr) : fact_of_select(pass, expr);
    if (expr->count != 2)
        return (MaskFact){0};

    MaskFact first = fact_of(pass, expr->args[0]);
    bool is_by_row = first.beyond > PLAIN_SCORE && !(expr->args[1]->axes >> first.horizon.column & 1);
    if (expr->op == TE_ADD)
        return fact_of_sum(first, fact_of(pass, expr->args[1]));
    if (expr->op == TE_SUB && is_by_row && (first.beyond == MASKED_SCORE || first.beyond == LOWEST_SCORE))
        return first;
    if (expr->op == TE_MUL && is_by_row && first.beyond == ZERO_TERM)
        return (MaskFact){ZERO_WEIGHT, first.horizon};
    bool scales =
        (expr->op == TE_MUL || expr->op == TE_DIV) && isfinite(access_scalar(pass->graph, expr->args[1]));
    return scales && first.beyond == PLAIN_SCORE ? first : (MaskFact){0};
}

/* A softmax's term may be flushed (softmax_underflow.c). */
static MaskFact fact_of_map(const MaskPass *pass, const Node *node) {
    const TeExpr *body = node->stage.body;
    if (!node->stage.is_softmax_term || body->op != TE_EXP)
        return fact_of(pass, body);
    MaskFact fact = fact_of(pass, body->args[0]->op == TE_SELECT ? body->args[0]->args[2] : body->args[0]);
    return (MaskFact){fact.beyond == MASKED_SCORE || fact.beyond == LOWEST_SCORE ? ZERO_TERM : UNKNOWN,
                      fact.horizon};
}

static bool has_nothing_beyond(const Node *node, MaskFact fact) {
    const TeExpr *body = node->stage.body;
    if (node->stage.reducer == TE_MAX)
        return body->op == TE_LOAD && (fact.beyond == MASKED_SCORE || fact.beyond == LOWEST_SCORE);
    return node->stage.reducer == TE_ADD &&
           (body->op == TE_MUL ? fact.beyond == ZERO_WEIGHT
                               : body->op == TE_LOAD && fact.beyond == ZERO_TERM);
}

static void end_at_horizon(const MaskPass *pass, Node *node) {
    Arena *arena = pass->graph->arena;
    const TeExpr *body = node->stage.body;
    MaskFact fact = fact_of(pass, body->op == TE_MUL ? body->args[0] : body);
    int rank = node->shape.rank;
    if (!has_nothing_beyond(node, fact) || fact.horizon.row >= rank || fact.horizon.column < rank ||
        size_is_fixed(node_axis_extent(node, fact.horizon.column)))
        return;
    graph_set_body(pass->graph, node,
                   te_select(arena, te_horizon_test(arena, &fact.horizon), body,
                             te_number(arena, node->type, node->stage.reducer == TE_MAX ? -INFINITY : 0)));
}

void graph_skip_masked_keys(Graph *graph) {
    g_autofree MaskFact *facts = g_new0(MaskFact, graph->nodes->len);
    MaskPass pass = {graph, facts};
    for (guint i = 0; i < graph->order->len; i++) {
        Node *node = graph->order->pdata[i];
        if (node->kind != NODE_STAGE)
            continue;
        if (node->stage.reduce_count == 0) {
            facts[node->id] = fact_of_map(&pass, node);
            continue;
        }
        if (node->stage.reducer == TE_ADD && node->stage.body->op == TE_MUL)
            facts[node->id].beyond = PLAIN_SCORE;
        end_at_horizon(&pass, node);
    }
}
