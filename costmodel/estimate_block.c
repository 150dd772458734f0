/* What one step of a scaled sum costs: a block of integer products for each point, and its scaling. */
#include "costmodel/estimate.h"

#include <math.h>

/* Integer additions, masks and shifts have more units than products have. */
#define SIMPLE_COST 0.5
enum {
    SCALING_OPERATIONS = 2, /* the product of two scales, and the multiply-add */
    TERM_COST = 4,          /* without an instruction: two casts, a product and a sum */
    DOT_LATENCY = 4,
};

typedef struct {
    const LoopTree *tree;
    const NestCost *cost;
    const double *counts;
    double width; /* registers in a vector */
} BlockShape;

static bool is_vector(const Nest *nest, uint32_t axes) {
    return nest->tile.vector_axis >= 0 && (axes >> nest->tile.vector_axis & 1);
}

static double count_values(const BlockShape *shape, uint32_t axes) {
    const Nest *nest = shape->cost->nest;
    double count = is_vector(nest, axes) ? shape->width : 1;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        count *= axes >> axis & 1 ? shape->counts[axis] : 1;
    return count;
}

/* A factor that is read where it lies is one load for each word, if its lanes' words are neighbours. */
static void add_operands(const BlockShape *shape, double steps, StepCost *step) {
    const Nest *nest = shape->cost->nest;
    for (int a = 0; a < nest->body.access_count; a++) {
        const TeExpr *load = nest->body.accesses[a].load;
        const AccessPattern *pattern = &shape->cost->patterns[a];
        if (!nest->body.accesses[a].in_host)
            continue;
        int64_t length = te_block_length(load, nest->stage->dot.axis);
        bool is_factor = length % nest->stage->dot.block != 0;
        double count = count_values(shape, load->axes) * (is_factor ? steps : 1);
        if (is_factor && length < DOT_WORD_BYTES && pattern_stride(pattern, nest->stage->dot.axis) != 1)
            count *= 2 * DOT_WORD_BYTES;
        step->shuffles += is_factor && length > DOT_WORD_BYTES ? 1.5 * SIMPLE_COST * count : 0;

        bool is_scattered = is_vector(nest, load->axes) && pattern_lane_stride(pattern, nest) != 1;
        step->loads += is_scattered ? count * nest->tile.lanes / shape->width * 2 : count;
    }
}

/* Any other factor is computed term by term. */
static bool is_whole_word(const TeExpr *factor) {
    while (!te_find_bit_field(factor, &(BitField){0}) && (factor->op == TE_CAST || factor->op == TE_BIT_XOR))
        factor = factor->args[0];
    return factor->op == TE_LOAD || te_find_bit_field(factor, &(BitField){0});
}

/* The factor that varies along the innermost unrolled loop stays in registers for the loops around that. */
static double count_held(const BlockShape *shape, double points) {
    const Nest *nest = shape->cost->nest;
    int innermost = stage_first_loop(nest->stage, LOOP_VECTOR) - 1;
    double held = 0;
    for (int side = 0; side < 2; side++) {
        uint32_t axes = nest->body.scaled_factors[side]->axes;
        double values = count_values(shape, axes);
        bool varies =
            innermost >= nest->tile.first_unrolled && (axes >> nest->stage->loops[innermost].axis & 1);
        held += varies && values < points ? values : 1;
    }
    return held;
}

StepCost estimate_block(const LoopTree *tree, const Target *target, const NestCost *cost,
                        const double counts[], double *chain) {
    const Nest *nest = cost->nest;
    BlockShape shape = {tree, cost, counts, cost->registers.width};
    BlockMethod method = nest_block_method(tree, nest, target);
    double points = count_values(&shape, UINT32_MAX);
    double steps = (double)nest->stage->dot.block / DOT_WORD_BYTES * method.digits;

    DotChoice choice;
    double each = TERM_COST * DOT_WORD_BYTES;
    if (nest->tile.lanes >= DOT_MIN_LANES &&
        dot_choose(target->dots, method.factors, DOT_WORD_BYTES, &choice))
        each =
            method.paired_steps > 0 ? 1 + SIMPLE_COST + 1.0 / MIN(method.paired_steps, steps) : choice.cost;
    int row_side = nest_row_side(nest);
    if (method.takes_squares && row_side >= 0) { /* an even number of rows takes half the instructions */
        double rows = points / count_values(&shape, nest->body.scaled_factors[!row_side]->axes);
        each *= ceil(rows / 2) / rows;
    }
    StepCost step = {.arithmetic = points * (steps * each + SCALING_OPERATIONS + 2 * SIMPLE_COST)};
    add_operands(&shape, steps, &step);
    for (int side = 0; side < 2; side++) {
        const TeExpr *factor = nest->body.scaled_factors[side];
        step.arithmetic += is_whole_word(factor)
                               ? 0
                               : count_values(&shape, factor->axes) * steps * DOT_WORD_BYTES * factor->size;
    }

    /* The sums of floats are touched once in a step, so they may live in memory. The integers may not. */
    double live = points + count_held(&shape, points) + 2 * (method.paired_steps > 0);
    double excess = live - target->vector_registers;
    step.loads += CLAMP(excess + points, 0, points);
    step.spills = excess > 0 ? steps * (2 * excess + 2) : 0;
    *chain = method.paired_steps > 0 ? steps : steps * DOT_LATENCY / 2;
    return step;
}
