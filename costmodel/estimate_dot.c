/* What tiles of dot products and of matrices cost, where they differ from other tiles. */
#include "base/integer.h"
#include "costmodel/estimate.h"

enum { COST_WITH_NO_INSTRUCTION = 4 /* of each term: two casts, a product and a sum */ };
enum {
    MATRIX_MIN_ROWS = 8,      /* a product of fewer takes as long */
    MATRIX_CHAIN_CYCLES = 24, /* between two products into the same sums */
    MATRIX_DRAIN_CYCLES = 120 /* from a tile's last product to its first row in a vector */
};
#define MATRIX_ROW_LOAD_CYCLES 0.8

static const AccessPattern *pattern_of(const NestCost *cost, const TeExpr *load, const NestAccess **access) {
    int a = 0;
    while (!te_equal(cost->nest->body.accesses[a].load, load))
        a++;
    *access = &cost->nest->body.accesses[a];
    return &cost->patterns[a];
}

/* Whether a factor's terms for one lane are a single load, as schedule/lower/dot.c decides it. */
static bool is_one_load(const LoopTree *tree, const NestCost *cost, const TeExpr *expr) {
    const Nest *nest = cost->nest;
    Dot dot = nest->stage->dot;
    if (!(expr->axes >> dot.axis & 1))
        return true;
    if (expr->op == TE_SELECT && !(expr->args[0]->axes >> dot.axis & 1))
        return is_one_load(tree, cost, expr->args[1]) && is_one_load(tree, cost, expr->args[2]);
    if (expr->op != TE_LOAD)
        return false;
    const NestAccess *access;
    const AccessPattern *pattern = pattern_of(cost, expr, &access);
    double across = nest->tile.vector_axis < 0 ? 0 : pattern_stride(pattern, nest->tile.vector_axis);
    bool is_mostly_whole = nest->region.typical[dot.axis] % dot.size == 0 ||
                           nest->region.typical[dot.axis] > 2 * dot.size ||
                           tree->storages[tree->tensors[expr->index].storage].has_spare_word;
    return access->packed ||
           (pattern_stride(pattern, dot.axis) == 1 && (across == 0 || across >= dot.size) && is_mostly_whole);
}

DotCost estimate_dot(const LoopTree *tree, const Target *target, const NestCost *cost) {
    const Nest *nest = cost->nest;
    Dot dot = nest->stage->dot;
    DotFactors factors = dot_describe(tree->program, nest->body.factors);
    DotChoice choice;
    bool has_instruction = nest->tile.lanes >= 4 && dot_choose(target->dots, factors, dot.size, &choice);
    DotCost result = {.operations = has_instruction ? choice.cost : COST_WITH_NO_INSTRUCTION * dot.size};
    result.registers = (result.operations > 1) + (has_instruction && choice.paired_steps > 0);
    for (int side = 0; side < 2; side++) {
        result.terms[side] = dot.size == 1 || is_one_load(tree, cost, nest->body.factors[side])
                                 ? 1
                                 : (int)MIN(dot.size, nest->region.typical[dot.axis]);
        result.is_widened[side] = dot.size * dtype_info(factors.types[side])->bytes < DOT_WORD_BYTES;
    }
    return result;
}

static double count_matrices(const Nest *nest, const double counts[], uint32_t axes) {
    double count = 1;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        count *= axes >> axis & 1 ? counts[axis] : 1;
    return count;
}

/* The share of a factor's rows that lie in two cache lines. */
static double straddling(const NestCost *cost, const TeExpr *load) {
    const NestAccess *access;
    const AccessPattern *pattern = pattern_of(cost, load, &access);
    Dot dot = cost->nest->stage->dot;
    int64_t bytes = (int64_t)dot.depth * DOT_WORD_BYTES, grain = CACHE_LINE_BYTES;
    for (int axis = 0; axis < te_axis_count(cost->nest->tensor); axis++) {
        int64_t step = (int64_t)pattern_stride(pattern, axis) * pattern->element_bytes;
        if (axis != dot.axis || cost->nest->region.typical[axis] > (int64_t)dot.depth * dot.size)
            grain = common_divisor(grain, axis == dot.axis ? bytes : step);
    }
    return (double)MAX(bytes - grain, 0) / CACHE_LINE_BYTES;
}

StepCost estimate_matrices(const Target *target, const NestCost *cost, const double counts[]) {
    const Nest *nest = cost->nest;
    Dot dot = nest->stage->dot;
    const TeExpr *rows = nest_row_factor(nest, dot), *columns = nest_column_factor(nest, dot);
    uint32_t dimensions = (1U << nest->tensor->shape.rank) - 1;
    double products = count_matrices(nest, counts, UINT32_MAX),
           sums = count_matrices(nest, counts, dimensions);
    double row_loads = count_matrices(nest, counts, rows->axes);
    double column_loads = count_matrices(nest, counts, columns->axes), steps = products / sums;
    /* With too few registers, a factor is loaded again, and only once the product before has read it. */
    double lacking = MAX(sums + (row_loads + column_loads) / steps - MATRIX_REGISTERS, 0);
    DotKind kind = nest_matrix_kind(nest, target);
    double row_cost =
        kind == DOT_KIND_COUNT ? COST_WITH_NO_INSTRUCTION * dot.size * dot.depth : target->dots[kind].cost;
    StepCost step = {.arithmetic = products * MAX(dot.rows, MATRIX_MIN_ROWS) * row_cost,
                     .loads = row_loads * dot.rows * (1 + straddling(cost, rows)) + column_loads * dot.depth,
                     .spills = steps * lacking * MATRIX_SIDE};
    if (nest_pack_of(nest, columns)->pack->prefetch_bytes > 0)
        step.loads += column_loads * dot.depth / 2;
    double busy = step.arithmetic / 2, loading = step.loads * MATRIX_ROW_LOAD_CYCLES;
    step.cycles =
        MAX(MAX(busy, loading), steps * MATRIX_CHAIN_CYCLES) + 0.25 * MIN(busy, loading) + step.spills / 2;
    return step;
}

double estimate_matrix_sums(const Nest *nest, double count, double visits) {
    return (MATRIX_DRAIN_CYCLES + 2 * count * nest->stage->dot.rows) * visits;
}
