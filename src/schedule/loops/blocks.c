/* A long sum of floats is made in blocks. Each addition rounds at the size of the running sum, so one
 * accumulator that took all the terms would drift, by an amount that depends on the loops. Instead it takes a
 * block of terms, is added to a total in memory, and starts again from zero. */
#include "base/integer.h"
#include "schedule/loops/steps.h"
#include "te/accuracy.h"

#include <math.h>

/* The terms of a block, once there are blocks at all. Adding to the totals takes about as long as two steps
 * of the loops, or six if the totals are wider than the terms. */
enum { BLOCK_PRODUCTS = 1024, BLOCK_TERMS = 16 };

/* How many terms one accumulator takes in the loops from `position` on. A matrix and a block round once in a
 * step. */
static double run_length(const Nest *nest, int position) {
    Dot dot = nest->stage->dot;
    double length = dot.size > 0 && dot.rows == 0 && dot.block == 0 ? dot.size : 1;
    for (const Loop *loop = nest->stage->loops + position;
         loop < nest->stage->loops + nest->stage->loop_count; loop++)
        if (loop->axis >= nest->tensor->shape.rank && loop->kind != LOOP_VECTOR)
            length *= loop->is_open ? INFINITY : (double)loop->extent;
    return length;
}

/* How many terms one accumulator takes in all, at most. */
static Size open_run_length(const Nest *nest) {
    Size length = size_of(1);
    for (int axis = nest->tensor->shape.rank; axis < te_axis_count(nest->tensor); axis++) {
        int64_t lanes =
            axis == nest->tile.vector_axis ? nest->stage->loops[nest->stage->loop_count - 1].extent : 1;
        length = size_mul(length, size_ceil_div(te_axis_size(nest->tensor, axis), lanes));
    }
    return length;
}

tn_status loop_tree_find_blocks(Nest *nest, Error *err) {
    const TeTensor *stage = nest->tensor;
    if (stage->reduce_count == 0 || stage->reducer != TE_ADD || !dtype_info(stage->type)->is_float)
        return TN_OK;
    bool has_products = te_sums_products(stage);
    bool is_open = nest->region.open_axes >> stage->shape.rank;
    double length = is_open ? INFINITY : MIN(run_length(nest, 0), te_reduction_length(stage)),
           longest = te_longest_run(stage);
    if (length <= longest)
        return TN_OK;
    if (nest_uses_matrices(nest) || run_length(nest, nest->tile.first_unrolled) > longest)
        return error_set(err, "a sum of floats may take %.0f unrolled steps, or steps of a matrix", longest);

    /* The outermost loop in the tile of which a block holds a whole step. */
    double block = has_products ? BLOCK_PRODUCTS : BLOCK_TERMS;
    int position = nest->tile.entry;
    while (position + 1 < nest->tile.first_unrolled && run_length(nest, position + 1) > block)
        position++;
    nest->blocks = (SumBlocks){.exist = true, .loop = -1};
    double terms = run_length(nest, position);
    if (position < nest->tile.first_unrolled) {
        int64_t extent = nest->stage->loops[position].extent;
        int64_t max_steps = MAX((int64_t)(block / run_length(nest, position + 1)), 1);
        nest->blocks.loop = position;
        nest->blocks.steps =
            nest->stage->loops[position].is_open ? max_steps : ceil_div(extent, ceil_div(extent, max_steps));
        terms = (double)nest->blocks.steps * run_length(nest, position + 1);
    }
    nest->blocks.type = has_products && terms + 2 * length / terms <= longest ? stage->type : DTYPE_F64;

    Size excess = is_open ? size_plus(open_run_length(nest), -1 - (int64_t)longest) : size_of(0);
    if (nest->tile.first_outer_reduction < 0 && size_is_valid(excess))
        nest->blocks.excess = excess;
    return TN_OK;
}
