/* Where the target has an instruction for it, a lane takes several terms of a sum of narrow products. The
 * best axis for that fills its words, and has its terms side by side in what is read at run time. */
#include "base/integer.h"
#include "costmodel/pattern.h"
#include "tuner/sketch/rules.h"

static bool has_reduction_vector(const Nest *nest, const StageSchedule *stage) {
    int vector = stage_first_loop(stage, LOOP_VECTOR);
    return vector < stage->loop_count && stage->loops[vector].axis >= nest->tensor->shape.rank;
}

static double weight_of_axis(LoopTree *tree, const Nest *nest, int axis, int size) {
    double filled = (double)nest->region.extents[axis] / (double)round_up(nest->region.extents[axis], size);
    double weight = filled * filled;
    for (const NestAccess *access = nest->body.accesses;
         access < nest->body.accesses + nest->body.access_count; access++) {
        AccessPattern pattern;
        pattern_of_load(tree, nest, access->load, &pattern);
        if (access->in_host && !tree->tensors[access->load->index].is_constant &&
            pattern_stride(&pattern, axis) > 1)
            weight *= 0.1;
    }
    return weight;
}

static Dot pick_dot(const Space *space, LoopTree *tree, const Nest *nest, int size, bool allows_none) {
    int rank = nest->tensor->shape.rank, count = nest->tensor->reduce_count;
    double weights[TE_MAX_AXES + 2];
    for (int r = 0; r < count; r++)
        weights[r] = weight_of_axis(tree, nest, rank + r, size);
    weights[count] = nest->tensor->type == DTYPE_I32 ? 0.08 : 0; /* one term to a lane */
    weights[count + 1] = allows_none ? 0.01 : 0;                 /* so that a vector may run along the sum */
    int pick = space_pick_weighted(space, weights, count + 2);
    return pick < count    ? (Dot){.axis = rank + pick, .size = size}
           : pick == count ? (Dot){.axis = rank, .size = 1}
                           : (Dot){0};
}

bool rule_dot(const RuleContext *context) {
    const Space *space = context->space;
    const Nest *nest = context->nest;
    StageSchedule *stage = context->stage;
    bool redraw = context->redraw;
    if (nest->body.scaled_factors[0] && !nest->region.in_prepare &&
        (redraw || !has_reduction_vector(nest, stage))) {
        stage->dot = (Dot){nest->body.scaled.axis, DOT_WORD_BYTES, .block = nest->body.scaled.block};
        return true;
    }
    if (!nest->body.factors[0] || nest->region.in_prepare || (!redraw && has_reduction_vector(nest, stage))) {
        stage->dot = (Dot){0};
        return true;
    }
    if (draw_matrices(space, context->tree, nest, stage, redraw))
        return true;

    DotFactors factors = dot_describe(context->tree->program, nest->body.factors);
    DotChoice choice;
    if (!redraw && stage->dot.rows == 0 && nest_can_dot(nest, stage->dot) &&
        dot_choose(space->target.dots, factors, stage->dot.size, &choice))
        return true;

    int size = dot_widest_size(space->target.dots, factors);
    stage->dot = size > 0 ? pick_dot(space, context->tree, nest, size, redraw) : (Dot){0};
    return true;
}
