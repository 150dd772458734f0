#include "te/horizon.h"

/* row - column + lead, as its terms are met. */
static bool add_terms(const TeExpr *expr, int sign, Horizon *horizon) {
    Size size;
    if (te_is_size(expr, &size)) {
        horizon->lead = size_add(horizon->lead, size_times(size, sign));
        return true;
    }
    if (expr->op == TE_ADD || expr->op == TE_SUB)
        return add_terms(expr->args[0], sign, horizon) &&
               add_terms(expr->args[1], expr->op == TE_ADD ? sign : -sign, horizon);

    int *axis = sign > 0 ? &horizon->row : &horizon->column;
    if (expr->op != TE_AXIS || *axis >= 0)
        return false;
    *axis = expr->index;
    return true;
}

bool te_find_horizon(const TeExpr *condition, Horizon *horizon) {
    TeOp op = condition->op;
    if ((op != TE_LE && op != TE_LT && op != TE_GE && op != TE_GT) || condition->args[0]->type != DTYPE_I64)
        return false;
    int sign = op == TE_LE || op == TE_LT ? -1 : 1;
    *horizon = (Horizon){-1, -1, size_of(op == TE_LT || op == TE_GT ? -1 : 0)};
    return add_terms(condition->args[0], sign, horizon) && add_terms(condition->args[1], -sign, horizon) &&
           horizon->row >= 0 && horizon->column >= 0 && horizon->row != horizon->column &&
           size_is_valid(horizon->lead) && size_at_most(size_of(0), horizon->lead) &&
           horizon->lead.offset <= SHAPE_MAX_ELEMENTS;
}

const TeExpr *te_horizon_test(Arena *arena, const Horizon *horizon) {
    return te_binary(arena, TE_LE, te_axis(arena, horizon->column),
                     te_binary(arena, TE_ADD, te_axis(arena, horizon->row), te_size(arena, horizon->lead)));
}

bool te_horizon_equal(const Horizon *a, const Horizon *b) {
    return a->row == b->row && a->column == b->column && size_equal(a->lead, b->lead);
}

static int dimension_of(const TeExpr *load, int axis) {
    int d = load->count - 1;
    while (d >= 0 && (load->args[d]->op != TE_AXIS || load->args[d]->index != axis))
        d--;
    return d;
}

bool te_horizon_of_load(const Horizon *horizon, const TeExpr *load, Horizon *loaded) {
    *loaded = (Horizon){dimension_of(load, horizon->row), dimension_of(load, horizon->column), horizon->lead};
    return loaded->row >= 0 && loaded->column >= 0;
}

bool te_horizon_of_reader(const Horizon *loaded, const TeExpr *load, Horizon *horizon) {
    const TeExpr *row = load->args[loaded->row], *column = load->args[loaded->column];
    *horizon = (Horizon){row->index, column->index, loaded->lead};
    return row->op == TE_AXIS && column->op == TE_AXIS && row->index != column->index;
}
