/* Guards and tails. Most tiles lie wholly on one side of every guard and are full; the few others get code of
 * their own, in which their guards and sizes are constants. */
#include "base/integer.h"
#include "schedule/loops/steps.h"
#include "te/scalar.h"

#include <math.h>
#include <string.h>

enum {
    MAX_GUARDS = 32,
    MAX_STRADDLING_TILES = 2, /* of one guard; with more it is cheaper to test it as the code runs */
    MAX_PEELED_POINTS = 3000, /* over all classes; beyond it, misses in the instruction cache undo the gain */
    MAX_CODE_SIZE = 400000    /* expression nodes of one nest, over all its unrolled points and classes */
};

static bool is_conjunct(const TeExpr *part, const TeExpr *whole) {
    return part == whole ||
           (whole->op == TE_AND && (is_conjunct(part, whole->args[0]) || is_conjunct(part, whole->args[1])));
}

static bool is_finite_table(const TeTensor *table) {
    for (int64_t i = te_fixed_elements(table) - 1; i >= 0; i--)
        if (!isfinite(dtype_to_double(table->type, dtype_load(table->type, table->table, i))))
            return false;
    return true;
}

/* Whether `expr` is a constant that is finite as long as the program's `const` tensors are. */
static bool is_finite_constant(const LoopTree *tree, const TeExpr *expr) {
    bool is_float = dtype_info(expr->type)->is_float;
    if (expr->op == TE_LOAD) {
        const TeTensor *source = &tree->program->tensors[expr->index];
        if (!tree->tensors[expr->index].is_constant || load_is_indirect(expr))
            return false;
        if (!is_float || source->kind != TE_STAGE)
            return source->kind != TE_TABLE || is_finite_table(source);
        return source->reduce_count == 0 && is_finite_constant(tree, tree->tensors[expr->index].body);
    }
    bool widens = expr->op == TE_CAST &&
                  dtype_info(expr->type)->bytes >= dtype_info(expr->args[0]->type)->bytes &&
                  !dtype_is_half(expr->type);
    if (is_float && !widens && expr->op != TE_SELECT)
        return expr->op == TE_LITERAL && isfinite(expr->value.real);
    for (int i = 0; i < expr->count; i++)
        if (!is_finite_constant(tree, expr->args[i]))
            return false;
    return true;
}

/* Whether `term` is the reducer's identity where `condition` fails. Zero times a finite weight is zero. */
static bool vanishes(const LoopTree *tree, TeOp reducer, const TeExpr *term, const TeExpr *condition) {
    if (term->op == TE_SELECT) {
        const TeExpr *otherwise = term->args[2];
        return is_conjunct(condition, term->args[0]) && otherwise->op == TE_LITERAL &&
               otherwise->value.integer == te_scalar_identity(reducer, term->type).integer;
    }
    if (reducer != TE_ADD)
        return false;
    if (term->op == TE_CAST)
        return vanishes(tree, reducer, term->args[0], condition);
    for (int i = 0; term->op == TE_MUL && i < 2; i++)
        if (vanishes(tree, reducer, term->args[i], condition) && is_finite_constant(tree, term->args[1 - i]))
            return true;
    return false;
}

static void add_guards(LoopTree *tree, Nest *nest, const TeExpr *expr) {
    Affine slack;
    if (!affine_from_comparison(&tree->symbols, expr, nest->indexing.axes, &slack)) {
        for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++)
            add_guards(tree, nest, expr->args[i]);
        return;
    }
    if (nest->indexing.guard_count == MAX_GUARDS || !affine_is_linear(slack))
        return;
    if (!nest->indexing.guards)
        nest->indexing.guards = ARENA_NEW(tree->arena, Guard, MAX_GUARDS);
    bool skips = nest->tensor->reduce_count > 0 &&
                 vanishes(tree, nest->tensor->reducer, tree->tensors[nest->host].body, expr);
    nest->indexing.guards[nest->indexing.guard_count++] = (Guard){expr, slack, skips};
}

void loop_tree_find_guards(LoopTree *tree, Nest *nest) {
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++) {
        Symbol *symbol = symbol_new_axis(&tree->symbols, axis, te_axis_size(nest->tensor, axis));
        nest->indexing.axes[axis] = affine_symbol(&tree->symbols, symbol);
    }
    add_guards(tree, nest, tree->tensors[nest->host].body);
}

void loop_tree_keep_padding_products(LoopTree *tree) {
    for (int n = 0; n < tree->nest_count; n++) {
        Nest *nest = tree->nests[n];
        const TeExpr *term = tree->tensors[nest->host].body;
        for (int g = 0; g < nest->indexing.guard_count; g++)
            nest->indexing.guards[g].skips_term &= !dtype_info(term->type)->is_float || term->op == TE_SELECT;
    }
}

static void cut_before(TileClasses *classes, int64_t tile) {
    if (classes->count == MAX_TILE_CLASSES || tile <= 0 || tile >= classes->starts[classes->count])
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
    if (affine_is_open(guard->slack, -1))
        return;
    int64_t factor = 0;
    AffineRange rest = {guard->slack.constant, guard->slack.constant};
    for (int i = 0; i < guard->slack.count; i++) {
        const AffineTerm *term = &guard->slack.terms[i];
        if (term->symbol->axis == axis) {
            factor = term->factor;
        } else if (term->symbol->axis < nest->tensor->shape.rank) {
            return;
        } else {
            AffineRange part = affine_range((Affine){0, 1, term});
            rest = (AffineRange){rest.low + part.low, rest.high + part.high};
        }
    }
    if (factor == 0)
        return;
    /* The guard has one value below index `first`, and the other from `end` on. */
    int64_t first = factor > 0 ? ceil_div(-rest.high, factor) : floor_div(rest.low, -factor) + 1;
    int64_t end = factor > 0 ? ceil_div(-rest.low, factor) : floor_div(rest.high, -factor) + 1;
    TileClasses *classes = &nest->variants.classes[axis];
    int64_t origin = nest->region.origin[axis].constant;
    first = MAX(floor_div(first - origin, nest->tile.sizes[axis]), 0);
    end = MIN(ceil_div(end - origin, nest->tile.sizes[axis]), classes->starts[classes->count]);
    for (int64_t tile = first; tile <= end && end - first <= MAX_STRADDLING_TILES; tile++)
        cut_before(classes, tile);
}

static double classify(Nest *nest, bool peels) {
    double variants = 1;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++) {
        int64_t tiles = ceil_div(nest->region.extents[axis], nest->tile.sizes[axis]);
        nest->variants.classes[axis] = (TileClasses){1, {0, tiles}};
        if (nest->region.variable_axes >> axis & 1)
            continue;
        if (nest->region.extents[axis] % nest->tile.sizes[axis] != 0)
            cut_before(&nest->variants.classes[axis], tiles - 1);
        if (peels && axis < nest->tensor->shape.rank && nest->tile.sizes[axis] > 1 &&
            nest->region.origin[axis].count == 0)
            for (int g = 0; g < nest->indexing.guard_count; g++)
                peel_guard(nest, &nest->indexing.guards[g], axis);
        variants *= nest->variants.classes[axis].count;
    }
    return variants;
}

tn_status loop_tree_classify_tiles(const LoopTree *tree, Nest *nest, Error *err) {
    double tails = 1;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++) {
        double growth = 1;
        if (nest->region.variable_axes >> axis & 1)
            TRY(loop_tree_check_tails(nest, axis, &growth, err));
        tails *= growth;
    }

    nest->variants.classes = ARENA_NEW(tree->arena, TileClasses, te_axis_count(nest->tensor));
    double variants = ceil(tails * classify(nest, true));
    if (variants * nest->tile.unrolled_points > MAX_PEELED_POINTS)
        variants = ceil(tails * classify(nest, false));
    double size = (double)tree->tensors[nest->host].body->size * nest->tile.unrolled_points;
    for (int m = 1; m < nest->body.member_count; m++)
        size += (double)tree->tensors[nest->body.members[m]].body->size * nest->tile.accumulators;
    size *= variants;
    /* A nest among the loops of a tile is repeated in each of that tile's classes. */
    for (const Nest *inner = nest; inner->region.parent; inner = inner->region.parent)
        size *=
            inner->stage->level > inner->region.parent->tile.entry ? inner->region.parent->variants.count : 1;
    if (size > MAX_CODE_SIZE)
        return error_set(err, "unrolling makes its code too large");
    nest->variants.count = (int)variants;
    return TN_OK;
}
