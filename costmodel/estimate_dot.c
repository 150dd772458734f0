/* What a tile of dot products does beyond loading one value for each of its factors. */
#include "costmodel/estimate.h"

enum { COST_WITH_NO_INSTRUCTION = 4 /* of each term: two casts, a product and a sum */ };

static const Pattern *pattern_of(const NestCost *cost, const TeExpr *load, const Access **access) {
    int a = 0;
    while (!te_equal(cost->nest->accesses[a].load, load))
        a++;
    *access = &cost->nest->accesses[a];
    return &cost->patterns[a];
}

/* As lower_dot.c decides it. */
static bool is_one_load(const Plan *plan, const NestCost *cost, const TeExpr *expr) {
    const Nest *nest = cost->nest;
    Dot dot = nest->stage->dot;
    if (!(expr->axes >> dot.axis & 1))
        return true;
    if (expr->op == TE_SELECT && !(expr->args[0]->axes >> dot.axis & 1))
        return is_one_load(plan, cost, expr->args[1]) && is_one_load(plan, cost, expr->args[2]);
    if (expr->op != TE_LOAD)
        return false;
    const Access *access;
    const Pattern *pattern = pattern_of(cost, expr, &access);
    double across = nest->vector_axis < 0 ? 0 : pattern_stride(pattern, nest->vector_axis);
    bool is_mostly_whole = nest->extents[dot.axis] % dot.size == 0 ||
                           nest->extents[dot.axis] > 2 * dot.size ||
                           plan->storages[plan->tensors[expr->index].storage].has_spare_word;
    return access->packed ||
           (pattern_stride(pattern, dot.axis) == 1 && (across == 0 || across >= dot.size) && is_mostly_whole);
}

DotCost estimate_dot(const Plan *plan, const Target *target, const NestCost *cost) {
    const Nest *nest = cost->nest;
    Dot dot = nest->stage->dot;
    const DType types[] = {nest->factors[0]->type, nest->factors[1]->type};
    DotChoice choice;
    bool has_instruction = nest->lanes >= 4 && dot_choose(target->dots, types, dot.size, &choice);
    DotCost result = {.operations = has_instruction ? choice.cost : COST_WITH_NO_INSTRUCTION * dot.size};
    for (int side = 0; side < 2; side++) {
        result.terms[side] = dot.size == 1 || is_one_load(plan, cost, nest->factors[side])
                                 ? 1
                                 : (int)MIN(dot.size, nest->extents[dot.axis]);
        result.is_widened[side] = dot.size * dtype_info(types[side])->bytes < DOT_WORD_BYTES;
    }
    return result;
}
