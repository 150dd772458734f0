/* Finds the axes that a tile gains most from unrolling. `i / 4` and `i % 4` have a period of 4, and need no
 * division in a tile that covers whole periods. An entry of a table becomes a literal in a tile that unrolls
 * its indices. */
#include "base/integer.h"
#include "schedule/loops/steps.h"

enum { LONGEST_PERIOD = 1 << 16 };

static void add_periods(Nest *nest, const TeExpr *expr, int64_t period) {
    if (expr->op == TE_AXIS && period > 1) {
        int64_t *own = &nest->indexing.periods[expr->index];
        *own = MIN(*own / common_divisor(*own, period) * period, LONGEST_PERIOD);
        return;
    }
    if ((expr->op == TE_DIV || expr->op == TE_MOD) && expr->type == DTYPE_I64 &&
        expr->args[1]->op == TE_LITERAL)
        period = MIN(period * CLAMP(expr->args[1]->value.integer, 1, LONGEST_PERIOD), LONGEST_PERIOD);
    for (int i = 0; i < expr->count; i++)
        if (expr->args[i]->axes)
            add_periods(nest, expr->args[i], expr->op == TE_LOAD ? 1 : period);
}

int64_t index_common_run(const TeExpr *expr, int axis) {
    if (!(expr->axes >> axis & 1))
        return 0;
    if (expr->op == TE_DIV && expr->args[0]->op == TE_AXIS && expr->args[1]->op == TE_LITERAL)
        return MAX(expr->args[1]->value.integer, 1);
    int64_t run = expr->op == TE_AXIS;
    for (int i = 0; i < expr->count; i++) {
        int64_t own = index_common_run(expr->args[i], axis);
        run = run == 0 || own == 0 ? MAX(run, own) : common_divisor(run, own);
    }
    return run;
}

static bool is_table_entry(const LoopTree *tree, const TeExpr *expr) {
    return expr->op == TE_LOAD && !load_is_indirect(expr) &&
           tree->program->tensors[expr->index].kind == TE_TABLE;
}

void loop_tree_find_periods(const LoopTree *tree, Nest *nest) {
    const TeTensor *tensor = nest->tensor;
    const TeExpr *body = tree->tensors[nest->host].body;
    for (int axis = 0; axis < te_axis_count(tensor); axis++)
        nest->indexing.periods[axis] = 1;
    add_periods(nest, body, 1);
    if (tensor->reduce_count == 0 || tensor->reducer != TE_ADD || body->op != TE_MUL ||
        !dtype_info(tensor->type)->is_float)
        return;
    for (int side = 0; side < 2 && !nest->indexing.coefficient; side++) {
        if (is_table_entry(tree, body->args[side])) {
            nest->indexing.coefficient = body->args[side];
            nest->indexing.combined = body->args[1 - side];
        }
    }
}

/* Whether one tile covers the region along this axis, always at the same indices. */
static bool has_one_tile(const Nest *nest, int axis) {
    return nest->region.origin[axis].count == 0 && nest->tile.sizes[axis] >= nest->region.extents[axis] &&
           !(nest->region.variable_axes >> axis & 1);
}

bool nest_has_whole_periods(const Nest *nest, int axis) {
    Affine origin = nest->region.origin[axis];
    int64_t period = nest->indexing.periods[axis];
    if (has_one_tile(nest, axis))
        return true;
    for (int i = 0; i < origin.count; i++)
        if (origin.terms[i].factor % period != 0)
            return false;
    return nest->tile.sizes[axis] % period == 0;
}

int64_t nest_coefficient_run(const Nest *nest, int axis) {
    return nest->indexing.coefficient ? index_common_run(nest->indexing.coefficient, axis) : 0;
}

/* Whether all lanes of a vector have the same entry. */
static bool lanes_share_coefficient(const Nest *nest) {
    int64_t lanes = nest->stage->loops[nest->stage->loop_count - 1].extent;
    return nest_coefficient_run(nest, nest->tile.vector_axis) % lanes == 0 &&
           nest->region.origin[nest->tile.vector_axis].constant % lanes == 0;
}

bool nest_knows_coefficients(const Nest *nest) {
    for (int axis = 0; nest->indexing.coefficient && axis < te_axis_count(nest->tensor); axis++) {
        if (!(nest->indexing.coefficient->axes >> axis & 1))
            continue;
        if ((axis == nest->tile.vector_axis && !lanes_share_coefficient(nest)) ||
            !(has_one_tile(nest, axis) ||
              (nest->indexing.periods[axis] > 1 && nest_has_whole_periods(nest, axis))))
            return false;
    }
    return nest->indexing.coefficient != NULL;
}
