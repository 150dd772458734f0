/* Triangular work, as in causal attention.
 *
 * A reduction over an open axis may end at a horizon that moves with a dimension:
 *
 *     sum(k:n) select(k <= q + past, p[q, k] * v[k, d], 0)
 *
 * The select is taken off its body here, and lowering stops its loops at the horizon. A tensor that is read
 * only before one horizon inherits that, so its tiles beyond it are not computed. */
#include "schedule/loops/steps.h"
#include "te/horizon.h"
#include "te/scalar.h"

/* Whether each load stays inside its tensor whatever the horizon says. */
static bool is_safe_beyond(const TeProgram *program, const TeTensor *stage, const TeExpr *expr,
                           uint32_t axes) {
    for (int i = 0; expr->has_load && i < expr->count; i++) {
        const TeExpr *operand = expr->args[i];
        bool is_safe = expr->op != TE_LOAD      ? is_safe_beyond(program, stage, operand, axes)
                       : operand->op == TE_AXIS ? size_at_most(te_axis_size(stage, operand->index),
                                                               program->tensors[expr->index].shape.dims[i]) ||
                                                      !(operand->axes & axes)
                                                : !operand->has_load && !(operand->axes & axes);
        if (!is_safe)
            return false;
    }
    return true;
}

static void take_horizon(LoopTree *tree, int t) {
    const TeTensor *stage = &tree->program->tensors[t];
    PlacedTensor *placed = &tree->tensors[t];
    const TeExpr *body = placed->body;
    Horizon horizon;
    if (stage->reduce_count == 0 || body->op != TE_SELECT || body->args[2]->op != TE_LITERAL ||
        body->args[2]->value.integer != te_scalar_identity(stage->reducer, stage->type).integer ||
        !dtype_info(stage->type)->is_float || !te_find_horizon(body->args[0], &horizon) ||
        horizon.row >= stage->shape.rank || horizon.column < stage->shape.rank ||
        !(te_open_axes(stage) >> horizon.column & 1) ||
        !is_safe_beyond(tree->program, stage, body->args[1], body->args[0]->axes) ||
        dot_find_factors(stage, body->args[1], (const TeExpr *[2]){NULL}) ||
        te_find_scaled_sum(stage, body->args[1], &(ScaledSum){0}))
        return;
    placed->terms_horizon = arena_copy(tree->arena, &horizon, sizeof horizon);
    placed->body = body->args[1];
}

/* `horizon` is where the values of `expr` are needed, or null for everywhere. */
static void pass_back(LoopTree *tree, const TeExpr *expr, const Horizon *horizon, bool is_read[]) {
    for (int i = 0; expr->has_load && i < expr->count; i++)
        pass_back(tree, expr->args[i], expr->op == TE_LOAD ? NULL : horizon, is_read);
    if (expr->op != TE_LOAD)
        return;

    Horizon own;
    const Horizon **known = &tree->tensors[expr->index].horizon;
    bool is_limited = horizon && te_horizon_of_load(horizon, expr, &own);
    if (is_limited && !is_read[expr->index])
        *known = arena_copy(tree->arena, &own, sizeof own);
    else if (!is_limited || !*known || !te_horizon_equal(*known, &own))
        *known = NULL;
    is_read[expr->index] = true;
}

typedef struct {
    Arena *arena;
    const Horizon *horizon;
} Assumption;

static const TeExpr *assume_before(const TeExpr *expr, void *context) {
    const Assumption *assumption = context;
    Horizon own;
    bool holds = te_find_horizon(expr, &own) && te_horizon_equal(&own, assumption->horizon);
    return holds ? te_number(assumption->arena, DTYPE_BOOL, 1) : expr;
}

void loop_tree_find_horizons(LoopTree *tree) {
    const TeProgram *program = tree->program;
    bool has_any = false, is_read[TE_MAX_TENSORS] = {false};
    for (int t = 0; t < program->count; t++) {
        if (tree->tensors[t].nest)
            take_horizon(tree, t);
        has_any |= tree->tensors[t].terms_horizon != NULL;
    }

    /* What is computed beyond a horizon comes from stale memory, so it must not be used as an index. */
    for (int t = program->count - 1; has_any && t >= 0; t--) {
        PlacedTensor *placed = &tree->tensors[t];
        if (!placed->nest)
            continue;
        if (program->tensors[t].is_output || !is_safe_beyond(program, &program->tensors[t], placed->body, 0))
            placed->horizon = NULL;
        const Horizon *horizon = placed->horizon;
        if (horizon && is_safe_beyond(program, &program->tensors[t], placed->body,
                                      1U << horizon->row | 1U << horizon->column))
            placed->body =
                te_rewrite(tree->arena, placed->body, assume_before, &(Assumption){tree->arena, horizon});
        pass_back(tree, placed->body, placed->terms_horizon ? placed->terms_horizon : placed->horizon,
                  is_read);
    }
}

const Horizon *nest_horizon(const LoopTree *tree, const Nest *nest) {
    const Horizon *first = tree->tensors[nest->host].horizon;
    for (int m = 1; first && m < nest->body.member_count; m++) {
        const Horizon *own = tree->tensors[nest->body.members[m]].horizon;
        first = own && te_horizon_equal(first, own) ? first : NULL;
    }
    return first;
}

double nest_share_before_horizon(const LoopTree *tree, const Nest *nest) {
    const Horizon *horizon = tree->tensors[nest->host].terms_horizon;
    horizon = horizon ? horizon : nest_horizon(tree, nest);
    if (!horizon)
        return 1;
    double rows = (double)te_typical_extent(nest->tensor, horizon->row);
    double overshoot =
        (double)(MIN(nest->tile.sizes[horizon->row], (int64_t)rows) + nest->tile.sizes[horizon->column]);
    double columns = (double)MAX(size_typical(horizon->lead), 0) + (rows + overshoot) / 2;
    return MIN(columns / (double)te_typical_extent(nest->tensor, horizon->column), 1);
}
