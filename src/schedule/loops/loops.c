/* The rules for one stage's loops, and the sizes that follow from them. */
#include "base/integer.h"
#include "schedule/loops/steps.h"

enum { MAX_UNROLLED_POINTS = 4096 };
/* Counts of iterations stay far from overflow, also when multiplied by a thread count. */
#define MAX_PARALLEL_ITERATIONS 0x1p44
/* Loops may run past their region, but not without bound. */
enum { MAX_OVERSHOOT = 1024 };

static tn_status check_kinds(const Nest *nest, Error *err) {
    const StageSchedule *stage = nest->stage;
    double iterations[LOOP_KIND_COUNT] = {1, 1, 1, 1};
    for (int position = 0; position < stage->loop_count; position++) {
        const Loop *loop = &stage->loops[position];
        if (position > 0 && (loop[-1].kind > loop->kind || loop[-1].kind == LOOP_VECTOR))
            return error_set(err,
                             "loops must go from parallel to serial to unrolled, then at most one vector");
        if (loop->kind == LOOP_PARALLEL && (loop->axis >= nest->tensor->shape.rank || nest->region.parent))
            return error_set(err, "only a dimension of a stage at the root can be parallel");
        iterations[loop->kind] *= loop->is_open ? 1 : (double)loop->extent;
    }
    if (iterations[LOOP_PARALLEL] > MAX_PARALLEL_ITERATIONS)
        return error_set(err, "its parallel loops are too long");
    if (iterations[LOOP_UNROLLED] > MAX_UNROLLED_POINTS)
        return error_set(err, "it unrolls more than %d iterations", MAX_UNROLLED_POINTS);
    if (iterations[LOOP_VECTOR] > SCHEDULE_MAX_LANES)
        return error_set(err, "a vector has more than %d lanes", SCHEDULE_MAX_LANES);
    return TN_OK;
}

static tn_status check_coverage(const Nest *nest, int axis, int64_t covered, bool has_open_loop, Error *err) {
    bool lacks_open_loop = (nest->region.open_axes >> axis & 1) && !has_open_loop;
    if (!lacks_open_loop && covered >= nest->region.extents[axis])
        return TN_OK;

    const char *name = te_axis_name(nest->tensor, axis);
    if (lacks_open_loop)
        return error_set(err, "the size of %s is open, so its outermost loop must be %s:*", name, name);
    return error_set(err, "the loops over %s cover %" G_GINT64_FORMAT " of %" G_GINT64_FORMAT " values", name,
                     covered, nest->region.extents[axis]);
}

static tn_status find_strides(Nest *nest, Error *err) {
    int axes = te_axis_count(nest->tensor);
    int64_t covered[TE_MAX_AXES];
    for (int axis = 0; axis < axes; axis++)
        covered[axis] = nest->tile.sizes[axis] = stage_step(nest->stage, axis);

    uint32_t with_open_loop = 0;
    for (int position = nest->stage->loop_count - 1; position >= 0; position--) {
        const Loop *loop = &nest->stage->loops[position];
        int axis = loop->axis;
        bool is_open = nest->region.open_axes >> axis & 1;
        int64_t needed = nest->region.extents[axis];
        nest->counters.strides[position] = covered[axis];
        if (__builtin_mul_overflow(loop->extent, covered[axis], &covered[axis]) ||
            covered[axis] > (is_open ? SHAPE_MAX_ELEMENTS : needed) * MAX_OVERSHOOT)
            return error_set(err, "the loops over %s run far past its %" G_GINT64_FORMAT " values",
                             te_axis_name(nest->tensor, axis), needed);
        if ((with_open_loop >> axis & 1) || (loop->is_open && (!is_open || loop->kind > LOOP_SERIAL)))
            return error_set(
                err,
                "an open loop over %s must be its outermost, parallel or serial, over all of an open size",
                te_axis_name(nest->tensor, axis));
        with_open_loop |= (uint32_t)loop->is_open << axis;
        if (loop->kind >= LOOP_UNROLLED)
            nest->tile.sizes[axis] = covered[axis];
    }

    for (int axis = 0; axis < axes; axis++)
        TRY(check_coverage(nest, axis, covered[axis], with_open_loop >> axis & 1, err));
    return TN_OK;
}

static void measure_tile(Nest *nest) {
    int rank = nest->tensor->shape.rank;
    nest->tile.first_unrolled = stage_first_loop(nest->stage, LOOP_UNROLLED);
    nest->tile.entry = stage_tile_entry(nest->stage, rank);
    nest->tile.vector_axis = nest->tile.first_outer_reduction = -1;
    nest->tile.lanes = nest->tile.accumulators = nest->tile.unrolled_points = 1;
    for (int position = nest->stage->loop_count - 1; position >= 0; position--) {
        const Loop *loop = &nest->stage->loops[position];
        if (loop->kind == LOOP_VECTOR) {
            nest->tile.vector_axis = loop->axis;
            nest->tile.lanes = (int)round_up_to_power_of_two(loop->extent);
        } else if (loop->kind == LOOP_UNROLLED) {
            nest->tile.unrolled_points *= (int)loop->extent;
            nest->tile.accumulators *= loop->axis < rank ? (int)loop->extent : 1;
        } else if (loop->axis >= rank && position < nest->tile.entry) {
            nest->tile.first_outer_reduction = position;
        }
    }
}

int nest_unrolled_instances(const Nest *nest, uint32_t axes) {
    int count = 1;
    for (const Loop *loop = nest->stage->loops; loop < nest->stage->loops + nest->stage->loop_count; loop++)
        count *= loop->kind == LOOP_UNROLLED && (axes >> loop->axis & 1) ? (int)loop->extent : 1;
    return count;
}

int nest_folding_loop(const Nest *nest) {
    for (int position = nest->tile.first_unrolled; position < nest->stage->loop_count - 1; position++)
        if (nest->stage->loops[position].axis == nest->tensor->shape.rank - 1 &&
            nest->counters.strides[position] == 1)
            return position;
    return -1;
}

int fold_group_size(int left, int lanes) {
    int size = 1;
    while (2 * size <= MIN(left, lanes))
        size *= 2;
    return size;
}

Size nest_trip_count(const Nest *nest, int position) {
    const Loop *loop = &nest->stage->loops[position];
    return loop->is_open
               ? size_ceil_div(te_axis_size(nest->tensor, loop->axis), nest->counters.strides[position])
               : size_of(loop->extent);
}

BlockMethod nest_block_method(const LoopTree *tree, const Nest *nest, const Target *target) {
    return dot_block_method(target->dots, dot_describe(tree->program, nest->body.scaled_factors));
}

int nest_row_side(const Nest *nest) {
    uint32_t lanes = nest->tile.vector_axis < 0 ? 0 : 1U << nest->tile.vector_axis;
    bool first_varies = nest->body.scaled_factors[0]->axes & lanes,
         second_varies = nest->body.scaled_factors[1]->axes & lanes;
    return first_varies == second_varies ? -1 : first_varies;
}

bool nest_can_dot(const Nest *nest, Dot dot) {
    if (dot.block > 0)
        return nest->body.scaled_factors[0] && dot.axis == nest->body.scaled.axis &&
               dot.size == DOT_WORD_BYTES && dot.block == nest->body.scaled.block;
    if (!nest->body.factors[0] || dot.axis < nest->tensor->shape.rank ||
        dot.axis >= te_axis_count(nest->tensor))
        return false;
    int bytes =
        MAX(dtype_info(nest->body.factors[0]->type)->bytes, dtype_info(nest->body.factors[1]->type)->bytes);
    return dot.size > 0 && dot.size * bytes <= DOT_WORD_BYTES;
}

static tn_status check_dot(LoopTree *tree, Nest *nest, Error *err) {
    Dot dot = nest->stage->dot;
    if (dot.block > 0 && !nest_can_dot(nest, dot))
        return error_set(err,
                         "a block needs a scaled sum of bytes along its last axis, 4 terms in a dot, and "
                         "the sum's own length of block");
    if (!nest_can_dot(nest, dot))
        return error_set(err,
                         "a dot product needs a reduction axis of a sum of products of two widened values, "
                         "and each factor's terms must fit in 32 bits");
    if (nest->tile.vector_axis >= nest->tensor->shape.rank ||
        nest->tile.lanes * dot.size > SCHEDULE_MAX_LANES)
        return error_set(err,
                         "a vector of dot products must run over a dimension, with at most %d terms in all",
                         SCHEDULE_MAX_LANES);
    int depth = nest->region.depth + nest->stage->loop_count;
    nest->counters.term =
        symbol_new_counter(&tree->symbols, (AffineRange){0, stage_step(nest->stage, dot.axis) - 1}, depth);
    nest->counters.row =
        dot.rows > 0 ? symbol_new_counter(&tree->symbols, (AffineRange){0, dot.rows - 1}, depth) : NULL;
    /* A guard that differs between a lane's terms cannot skip them all. */
    for (int g = 0; dot.size > 1 && g < nest->indexing.guard_count; g++)
        nest->indexing.guards[g].skips_term &= !(nest->indexing.guards[g].condition->axes >> dot.axis & 1);
    return TN_OK;
}

tn_status loop_tree_check_loops(LoopTree *tree, Nest *nest, Error *err) {
    TRY(check_kinds(nest, err));
    TRY(find_strides(nest, err));
    for (int position = 0; position < nest->stage->loop_count; position++) {
        const Loop *loop = &nest->stage->loops[position];
        int64_t last =
            loop->is_open ? MAX(SHAPE_MAX_ELEMENTS / nest->counters.strides[position], 1) : loop->extent - 1;
        nest->counters.symbols[position] =
            symbol_new_counter(&tree->symbols, (AffineRange){0, last}, nest->region.depth + position);
        nest->counters.symbols[position]->is_open = loop->is_open;
    }
    Size iterations = size_of(1);
    for (int position = 0; position < stage_first_loop(nest->stage, LOOP_SERIAL); position++)
        iterations = size_mul(iterations, nest_trip_count(nest, position));
    if (!size_is_valid(iterations))
        return error_set(err, "the expression for the length of its parallel loops is too long");

    measure_tile(nest);
    return nest->stage->dot.size > 0 ? check_dot(tree, nest, err) : TN_OK;
}
