/* Guards and tails. Most tiles lie wholly on one side of every guard and are full; the few others get code of
 * their own, in which their guards and sizes are constants. */
#include "base/integer.h"
#include "schedule/plan_steps.h"
#include "te/scalar.h"

#include <string.h>

enum {
    MAX_GUARDS = 32,
    MAX_STRADDLING_TILES = 2, /* of one guard; with more it is cheaper to test it as the code runs */
    MAX_PEELED_POINTS = 3000, /* over all classes; more costs the instruction cache what peeling wins */
    MAX_CODE_SIZE = 400000    /* expression nodes of one nest, over all its unrolled points and classes */
};

static bool is_conjunct(const TeExpr *part, const TeExpr *whole) {
    return part == whole ||
           (whole->op == TE_AND && (is_conjunct(part, whole->args[0]) || is_conjunct(part, whole->args[1])));
}

static bool reads_only_constants(const Plan *plan, const TeExpr *expr) {
    for (int i = 0; i < expr->count; i++)
        if (!reads_only_constants(plan, expr->args[i]))
            return false;
    return expr->op != TE_LOAD || plan->tensors[expr->index].is_constant;
}

/* Whether `term` is the reducer's identity where `condition` fails. Zero times a weight counts as zero. */
static bool vanishes(const Plan *plan, TeOp reducer, const TeExpr *term, const TeExpr *condition) {
    if (term->op == TE_SELECT) {
        const TeExpr *otherwise = term->args[2];
        return is_conjunct(condition, term->args[0]) && otherwise->op == TE_LITERAL &&
               otherwise->value.integer == te_scalar_identity(reducer, term->type).integer;
    }
    if (reducer != TE_ADD)
        return false;
    if (term->op == TE_CAST)
        return vanishes(plan, reducer, term->args[0], condition);
    for (int i = 0; term->op == TE_MUL && i < 2; i++)
        if (vanishes(plan, reducer, term->args[i], condition) &&
            reads_only_constants(plan, term->args[1 - i]))
            return true;
    return false;
}

static void add_guards(Plan *plan, Nest *nest, const TeExpr *expr) {
    Affine slack;
    if (!affine_from_comparison(&plan->symbols, expr, nest->axes, &slack)) {
        for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++)
            add_guards(plan, nest, expr->args[i]);
        return;
    }
    if (nest->guard_count == MAX_GUARDS || !affine_is_linear(slack))
        return;
    if (!nest->guards)
        nest->guards = ARENA_NEW(plan->arena, Guard, MAX_GUARDS);
    bool skips = nest->tensor->reduce_count > 0 &&
                 vanishes(plan, nest->tensor->reducer, plan->tensors[nest->host].body, expr);
    nest->guards[nest->guard_count++] = (Guard){expr, slack, skips};
}

void plan_find_guards(Plan *plan, Nest *nest) {
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++) {
        Range range = {0, te_axis_extent(nest->tensor, axis) - 1};
        Symbol *symbol = symbol_new(&plan->symbols, SYMBOL_FREE, range, 0);
        symbol->binding = axis;
        nest->axes[axis] = affine_symbol(&plan->symbols, symbol);
    }
    add_guards(plan, nest, plan->tensors[nest->host].body);
}

static void cut_before(TileClasses *classes, int64_t tile) {
    if (classes->count == PLAN_MAX_CLASSES || tile <= 0 || tile >= classes->starts[classes->count])
        return;
    int at = 0;
    while (classes->starts[at] < tile)
        at++;
    if (classes->starts[at] == tile)
        return;
    memmove(&classes->starts[at + 1], &classes->starts[at],
            (size_t)(++classes->count - at) * sizeof(classes->starts[0]));
    classes->starts[at] = tile;
}

/* Separates the tiles of a dimension that straddle a guard on that dimension alone. */
static void peel_guard(Nest *nest, const Guard *guard, int axis) {
    int64_t factor = 0;
    Range rest = {guard->slack.constant, guard->slack.constant};
    for (int i = 0; i < guard->slack.count; i++) {
        const Term *term = &guard->slack.terms[i];
        if (term->symbol->binding == axis) {
            factor = term->factor;
        } else if (term->symbol->binding < nest->tensor->shape.rank) {
            return;
        } else {
            Range part = affine_range((Affine){0, 1, term});
            rest = (Range){rest.low + part.low, rest.high + part.high};
        }
    }
    if (factor == 0)
        return;
    /* The guard has one value below index `first`, and the other from `end` on. */
    int64_t first = factor > 0 ? ceil_div(-rest.high, factor) : floor_div(rest.low, -factor) + 1;
    int64_t end = factor > 0 ? ceil_div(-rest.low, factor) : floor_div(rest.high, -factor) + 1;
    TileClasses *classes = &nest->classes[axis];
    int64_t origin = nest->origin[axis].constant;
    first = MAX(floor_div(first - origin, nest->tile[axis]), 0);
    end = MIN(ceil_div(end - origin, nest->tile[axis]), classes->starts[classes->count]);
    for (int64_t tile = first; tile <= end && end - first <= MAX_STRADDLING_TILES; tile++)
        cut_before(classes, tile);
}

static double classify(Nest *nest, bool peels) {
    double variants = 1;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++) {
        int64_t tiles = ceil_div(nest->extents[axis], nest->tile[axis]);
        nest->classes[axis] = (TileClasses){1, {0, tiles}};
        if (nest->extents[axis] % nest->tile[axis] != 0)
            cut_before(&nest->classes[axis], tiles - 1);
        if (peels && axis < nest->tensor->shape.rank && nest->tile[axis] > 1 && nest->origin[axis].count == 0)
            for (int g = 0; g < nest->guard_count; g++)
                peel_guard(nest, &nest->guards[g], axis);
        variants *= nest->classes[axis].count;
    }
    return variants;
}

tn_status plan_classify_tiles(const Plan *plan, Nest *nest, Error *err) {
    double variants = classify(nest, true);
    if (variants * nest->unrolled_points > MAX_PEELED_POINTS)
        variants = classify(nest, false);
    double size = (double)plan->tensors[nest->host].body->size * nest->unrolled_points;
    for (int m = 1; m < nest->member_count; m++)
        size += (double)plan->tensors[nest->members[m]].body->size * nest->accumulators;
    size *= variants;
    /* A nest among the loops of a tile is repeated in each of that tile's classes. */
    for (const Nest *inner = nest; inner->parent; inner = inner->parent)
        size *= inner->stage->level > inner->parent->tile_entry ? inner->parent->variants : 1;
    if (size > MAX_CODE_SIZE)
        return error_set(err, "unrolling makes its code too large");
    nest->variants = (int)variants;
    return TN_OK;
}
