#include "te/softmax_sum.h"

#include "te/horizon.h"
#include "te/scalar.h"

#include <math.h>

typedef struct {
    Arena *arena;
    const TeProgram *program;
    const TeTensor *sum;
    const TeExpr *condition;         /* of its terms, or null */
    bool is_matched[TE_MAX_TENSORS]; /* the stages that have been looked into */
} Match;

static const TeTensor *loaded_stage(const Match *match, const TeExpr *expr) {
    for (int d = 0; d < expr->count; d++)
        if (expr->op != TE_LOAD || expr->args[d]->has_load)
            return NULL;
    const TeTensor *tensor = expr->op == TE_LOAD ? &match->program->tensors[expr->index] : NULL;
    return tensor && tensor->kind == TE_STAGE ? tensor : NULL;
}

/* The definition of a loaded map, or the expression itself. */
static const TeExpr *look_into(Match *match, const TeExpr *expr) {
    for (const TeTensor *map; (map = loaded_stage(match, expr)) && map->reduce_count == 0;) {
        match->is_matched[expr->index] = true;
        expr = te_substitute(match->arena, map->body, expr->args);
    }
    return expr;
}

static bool skips_terms(const TeTensor *stage, const TeExpr *body) {
    return body->op == TE_SELECT && body->args[2]->op == TE_LITERAL &&
           body->args[2]->value.real == te_scalar_identity(stage->reducer, stage->type).real;
}

/* The term of a loaded reduction, in the sum's axes. Null unless it has the same terms as the sum. */
static const TeExpr *term_of(Match *match, const TeExpr *load, TeOp reducer) {
    const TeTensor *stage = loaded_stage(match, load);
    int axis = match->sum->shape.rank;
    if (!stage || stage->reduce_count != 1 || stage->reducer != reducer || (load->axes >> axis & 1) ||
        !size_equal(stage->reduce_extents[0], match->sum->reduce_extents[0]))
        return NULL;
    match->is_matched[load->index] = true;

    const TeExpr *axes[TE_MAX_AXES] = {NULL};
    for (int d = 0; d <= load->count; d++)
        axes[d] = d < load->count ? load->args[d] : te_axis(match->arena, axis);
    const TeExpr *term = te_substitute(match->arena, stage->body, axes);
    if (!match->condition)
        return term;
    return skips_terms(stage, term) && te_equal(term->args[0], match->condition) ? term->args[1] : NULL;
}

/* The x of exp(x), or null. */
static const TeExpr *exponent_of(Match *match, const TeExpr *expr) {
    expr = expr ? look_into(match, expr) : NULL;
    return expr && expr->op == TE_EXP ? look_into(match, expr->args[0]) : NULL;
}

const TeExpr *te_tested_for_nan(const TeExpr *condition) {
    const TeExpr *test = condition->op == TE_NOT ? condition->args[0] : NULL;
    return test && test->op == TE_EQ && te_equal(test->args[0], test->args[1]) ? test->args[0] : NULL;
}

static bool is_number(const TeExpr *expr, double number) {
    return expr->op == TE_LITERAL && expr->type == DTYPE_F32 && expr->value.real == number;
}

/* The x of select(x == special, 0, ...), or null. */
static const TeExpr *tested_for(const TeExpr *expr, double special) {
    const TeExpr *test = expr->op == TE_SELECT && is_number(expr->args[1], 0) ? expr->args[0] : NULL;
    return test && test->op == TE_EQ && is_number(test->args[1], special) ? test->args[0] : NULL;
}

static bool match_softmax(Match *match, const TeExpr *weight, SoftmaxSum *sum) {
    const TeExpr *factor = weight->op == TE_MUL ? look_into(match, weight->args[1]) : NULL;
    const TeExpr *tested_total = factor ? tested_for(factor, 0) : NULL;
    const TeExpr *quotient = tested_total ? factor->args[2] : factor ? factor : weight;
    if (quotient->op != TE_DIV || (factor && !is_number(quotient->args[0], 1)) ||
        (tested_total && !te_equal(tested_total, quotient->args[1])))
        return false;
    sum->total = quotient->args[1];

    const TeExpr *exponent = exponent_of(match, weight->args[0]);
    const TeExpr *summed = exponent_of(match, term_of(match, sum->total, TE_ADD));
    if (!exponent || !summed || exponent->op != TE_SUB || !te_equal(exponent, summed))
        return false;
    const TeExpr *shift = look_into(match, exponent->args[1]), *tested_maximum = tested_for(shift, -INFINITY);
    if (tested_maximum && !te_equal(tested_maximum, shift->args[2]))
        return false;
    sum->maximum = tested_maximum ? tested_maximum : shift;
    sum->guard = tested_maximum && tested_total ? GUARD_HIDDEN_ROWS : GUARD_NONE;
    const TeExpr *score = term_of(match, sum->maximum, TE_MAX);
    return score && te_equal(score, exponent->args[0]);
}

static bool match_weight(Match *match, const TeExpr *weight, SoftmaxSum *sum) {
    weight = look_into(match, weight);
    if (weight->op != TE_SELECT)
        return match_softmax(match, weight, sum);

    const TeExpr *tested = te_tested_for_nan(look_into(match, weight->args[0]));
    if (!tested || !is_number(weight->args[1], 0) || !te_equal(tested, weight->args[2]) ||
        !match_softmax(match, look_into(match, tested), sum))
        return false;
    sum->guard = GUARD_ALL_NAN;
    return true;
}

static bool loads_any(const TeExpr *expr, const bool tensors[]) {
    bool loads = expr->op == TE_LOAD && tensors[expr->index];
    for (int i = 0; expr->has_load && i < expr->count && !loads; i++)
        loads = loads_any(expr->args[i], tensors);
    return loads;
}

static bool is_private(const Match *match, const TeExpr *other_factor) {
    for (int t = 0; t < match->program->count; t++) {
        const TeTensor *tensor = &match->program->tensors[t];
        const TeExpr *rest = tensor == match->sum ? other_factor : tensor->body;
        if (match->is_matched[t] ? tensor->is_output
                                 : tensor->kind == TE_STAGE && loads_any(rest, match->is_matched))
            return false;
    }
    return true;
}

bool te_find_softmax_sum(Arena *arena, const TeProgram *program, int stage, SoftmaxSum *sum) {
    const TeTensor *tensor = &program->tensors[stage];
    if (tensor->reduce_count != 1 || tensor->reducer != TE_ADD || tensor->type != DTYPE_F32)
        return false;

    Horizon horizon;
    bool has_horizon = skips_terms(tensor, tensor->body) &&
                       te_find_horizon(tensor->body->args[0], &horizon) &&
                       horizon.column == tensor->shape.rank;
    const TeExpr *term = has_horizon ? tensor->body->args[1] : tensor->body;
    for (int side = 0; term->op == TE_MUL && side < 2; side++) {
        Match match = {arena, program, tensor, has_horizon ? tensor->body->args[0] : NULL, {false}};
        if (match_weight(&match, term->args[side], sum) && is_private(&match, term->args[1 - side]))
            return true;
    }
    return false;
}
