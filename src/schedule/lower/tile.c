/* One register tile: its accumulators, its reduction loops, its epilogues and its stores. */
#include "schedule/lower/tile.h"
#include "base/integer.h"
#include "runtime/kernel.h"
#include "schedule/loops/registers.h"
#include "te/accuracy.h"
#include "te/scalar.h"

#include <math.h>

int tile_enter_point(const Tile *tile, Cursor *cursor, int point, bool with_reductions) {
    const Nest *nest = tile->nest;
    int64_t offsets[TE_MAX_AXES] = {0};
    int slot = 0, slots = 1, vector = stage_first_loop(nest->stage, LOOP_VECTOR);
    for (int position = vector - 1; position >= nest->tile.first_unrolled; position--) {
        const Loop *loop = &nest->stage->loops[position];
        if (loop->axis >= tile->rank && !with_reductions)
            continue;
        int counter = (int)(point % loop->extent);
        point /= (int)loop->extent;
        offsets[loop->axis] += counter * nest->counters.strides[position];
        if (offsets[loop->axis] >= cursor->tile[loop->axis])
            return -1;
        cursor_advance(tile->lowering, cursor, position, affine_constant(counter));
        if (loop->axis < tile->rank) {
            slot += counter * slots;
            slots *= (int)loop->extent;
        }
    }
    int axis = nest->tile.vector_axis;
    if (axis >= 0 && (axis < tile->rank || with_reductions)) {
        int active = (int)MIN(nest->stage->loops[vector].extent, cursor->tile[axis] - offsets[axis]);
        int lanes = axis < tile->rank ? (int)round_up_to_power_of_two(active) : nest->tile.lanes;
        cursor_enter_vector(tile->lowering, cursor, active, lanes);
    }
    return slot;
}

static IrValue identity(const Tile *tile) {
    const TeTensor *tensor = tile->nest->tensor;
    return ir_constant(tile->lowering->ir, tensor->type, te_scalar_identity(tensor->reducer, tensor->type));
}

static bool term_is_skipped(const Tile *tile, const Cursor *cursor) {
    for (int g = 0; g < tile->nest->indexing.guard_count; g++) {
        const Guard *guard = &tile->nest->indexing.guards[g];
        if (guard->skips_term &&
            ir_is_constant(tile->lowering->ir, lower_value(tile->lowering, cursor, NULL, guard->condition),
                           false))
            return true;
    }
    return false;
}

/* `outer` is the cursor before the unrolled loops. The axis's last product may have fewer terms. */
static void accumulate_dot(const Tile *tile, const Cursor *outer, const Cursor *cursor, IrValue variable) {
    IrBuilder *ir = tile->lowering->ir;
    Dot dot = tile->nest->stage->dot;
    int64_t done = cursor->offsets[dot.axis].constant - outer->offsets[dot.axis].constant;
    int terms = (int)MIN(dot.size, cursor->tile[dot.axis] - done);
    ir_write(ir, variable, lower_dot(tile->lowering, cursor, terms, ir_read(ir, variable)));
}

/* A product that was inlined from another stage is rounded by itself, as that stage says. */
static IrValue add_term(const Tile *tile, IrValue sum, IrValue term, bool is_pinned) {
    IrBuilder *ir = tile->lowering->ir;
    const IrInstruction *in = ir_get(ir, term);
    if (in->op == IR_APPLY && in->apply == TE_MUL && dtype_info(in->type)->is_float &&
        te_sums_products(tile->nest->tensor))
        return (is_pinned ? ir_accumulate : ir_multiply_add)(ir, in->args[0], in->args[1], sum);
    return ir_binary(ir, tile->nest->tensor->reducer, sum, term);
}

static void accumulate(Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    IrBuilder *ir = lowering->ir;
    const Nest *nest = tile->nest;
    RegisterUse use = registers_count(lowering->tree, nest, lowering->target);
    for (int point = 0; point < nest->tile.unrolled_points; point++) {
        if (point > 0 && point % use.fence_period == 0)
            ir_fence(ir);
        Cursor cursor = *outer;
        int slot = tile_enter_point(tile, &cursor, point, true);
        if (slot < 0 || term_is_skipped(tile, &cursor))
            continue;
        if (nest->counters.term) {
            accumulate_dot(tile, outer, &cursor, tile->accumulators[slot]);
            continue;
        }
        IrValue term = lower_value(lowering, &cursor, NULL, lowering->tree->tensors[nest->host].body);
        if (term == identity(tile))
            continue;
        if (nest->tile.vector_axis >= tile->rank)
            term = ir_select(ir, lower_active_lanes(lowering, &cursor), term, identity(tile));
        IrValue variable = tile->accumulators[slot], before = ir_read(ir, variable);
        IrValue after = add_term(tile, before, term, use.pins_sums && !tile->term_test);
        if (tile->term_test)
            after = ir_select(ir, lower_value(lowering, &cursor, NULL, tile->term_test), after, before);
        ir_write(ir, variable, after);
    }
}

/* The same for an inner product, whose tile fills the registers. Each term is a product, or a sum of two. */
static void accumulate_pairs(Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    IrBuilder *ir = lowering->ir;
    const TeExpr *body = lowering->tree->tensors[tile->nest->host].body;
    int fence_period = registers_count(lowering->tree, tile->nest, lowering->target).fence_period;
    for (int point = 0; point < tile->nest->tile.unrolled_points; point++) {
        if (point > 0 && point % fence_period == 0)
            ir_fence(ir);
        Cursor cursor = *outer;
        int slot = tile_enter_point(tile, &cursor, point, true);
        if (slot < 0)
            continue;

        bool is_paired = ir_is_constant(ir, lower_value(lowering, &cursor, NULL, body->args[0]), true);
        IrValue sum = ir_read(ir, tile->accumulators[slot]);
        for (int p = 0; p < (is_paired ? 1 : 2); p++) {
            const TeExpr *product = is_paired ? body->args[1] : body->args[2]->args[p];
            IrValue first = lower_value(lowering, &cursor, NULL, product->args[0]);
            sum = ir_accumulate(ir, first, lower_value(lowering, &cursor, NULL, product->args[1]), sum);
        }
        ir_write(ir, tile->accumulators[slot], sum);
    }
}

/* The same for a sum whose coefficients are known. A term with a coefficient of zero is skipped. */
static void accumulate_known(Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    IrBuilder *ir = lowering->ir;
    const Nest *nest = tile->nest;
    SumTerm *terms = ARENA_NEW(lowering->tree->arena, SumTerm, nest->tile.unrolled_points);
    IrValue *sums = ARENA_NEW(lowering->tree->arena, IrValue, nest->tile.accumulators);
    bool is_only_step = nest->tile.entry == nest->tile.first_unrolled && nest->tile.first_outer_reduction < 0;
    for (int slot = 0; slot < nest->tile.accumulators; slot++)
        sums[slot] = is_only_step || tile->accumulators[slot] == IR_NONE
                         ? IR_NONE
                         : ir_read(ir, tile->accumulators[slot]);
    int count = 0;
    for (int point = 0; point < nest->tile.unrolled_points; point++) {
        Cursor cursor = *outer;
        int slot = tile_enter_point(tile, &cursor, point, true);
        if (slot < 0 || term_is_skipped(tile, &cursor))
            continue;
        IrValue coefficient = lower_value(lowering, &cursor, NULL, nest->indexing.coefficient);
        const IrInstruction *known = ir_get(ir, coefficient);
        if (known->op == IR_CONSTANT && known->constant.real == 0)
            continue;
        IrValue value = lower_value(lowering, &cursor, NULL, nest->indexing.combined);
        terms[count++] = known->op == IR_CONSTANT
                             ? (SumTerm){slot, value, known->constant.real}
                             : (SumTerm){slot, ir_binary(ir, TE_MUL, coefficient, value), 1};
    }
    lower_sums(ir, terms, count, sums);
    for (int slot = 0; slot < nest->tile.accumulators; slot++)
        if (sums[slot] != IR_NONE)
            ir_write(ir, tile->accumulators[slot], sums[slot]);
}

/* The number of loops that are open when the guard's value is first known. */
static int guard_level(const Nest *nest, const Guard *guard) {
    int level = nest->stage->loop_count;
    while (level > nest->tile.entry && !(guard->condition->axes >> nest->stage->loops[level - 1].axis & 1))
        level--;
    return level;
}

static void reduce(Tile *tile, Cursor *cursor, int position, TileBody *step);

static void reduce_steps(Tile *tile, Cursor cursor, int position, StepRange range, TileBody *step) {
    lower_loop(tile->lowering, &cursor, position, range);
    reduce(tile, &cursor, position + 1, step);
    ir_end(tile->lowering->ir);
}

/* The steps that lie wholly before a horizon get a loop of their own, which tests no terms. */
static void reduce_range(Tile *tile, const Cursor *cursor, int position, StepRange range, TileBody *step) {
    const TeExpr *test = tile->term_test;
    if (test && tile_splits_at_horizon(tile, position)) {
        IrValue middle = tile_first_crossed_step(tile, cursor, position, range);
        tile->term_test = NULL;
        reduce_steps(tile, *cursor, position, (StepRange){range.begin, middle}, step);
        tile->term_test = test;
        range.begin = middle;
    }
    reduce_steps(tile, *cursor, position, range, step);
}

static void reduce(Tile *tile, Cursor *cursor, int position, TileBody *step) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    int blocks = 0;
    if (position > nest->tile.entry)
        lower_producers(lowering, cursor, position);
    for (const Guard *guard = nest->indexing.guards;
         nest->indexing.guards && guard < nest->indexing.guards + nest->indexing.guard_count; guard++) {
        if (!guard->skips_term || guard_level(nest, guard) != position)
            continue;
        IrValue holds = lower_value(lowering, cursor, NULL, guard->condition);
        if (!ir_is_constant(lowering->ir, holds, true)) {
            ir_if(lowering->ir, holds);
            blocks++;
        }
    }
    if (position == nest->tile.first_unrolled) {
        for (int p = 0; p < nest->stage->pack_count; p++)
            lower_block_prefetch(lowering, cursor, &nest->buffers.packs[p]);
        tile_prefetch_cold_inputs(tile, cursor);
        tile_dispatch(tile, cursor, tile->rank, te_axis_count(nest->tensor), step);
    } else if (nest->blocks.exist && position == nest->blocks.loop) {
        IrValue end = lower_all_steps(lowering, cursor, position).end;
        reduce_range(tile, cursor, position, lower_block_loop(lowering, end, nest->blocks.steps), step);
        tile_end_block(tile, cursor);
        blocks++;
    } else {
        reduce_range(tile, cursor, position, lower_all_steps(lowering, cursor, position), step);
    }
    while (blocks-- > 0)
        ir_end(lowering->ir);
}

void tile_reduce(Tile *tile, const Cursor *cursor, TileBody *step) {
    Cursor inner = *cursor;
    reduce(tile, &inner, tile->nest->tile.entry, step);
}

IrAddress tile_store_address(const Tile *tile, const Cursor *cursor, int tensor) {
    Lowering *lowering = tile->lowering;
    const PlacedTensor *placed = &lowering->tree->tensors[tensor];
    Affine element = affine_constant(0);
    IrValue extra = IR_NONE;
    for (int d = 0; d < tile->rank; d++)
        lower_add_stride(lowering, cursor, cursor->offsets[d], placed->stored->strides[d], &element, &extra);
    return lower_address(lowering, cursor, placed->storage, element, extra);
}

/* Whether a vector that passes the tensor's end stays within a row of one of the kernel's own buffers, where
 * an open row takes whole cache lines. Nothing reads the surplus lanes, and a masked store is slow on AVX2.
 */
static bool has_room_for_vector(const Tile *tile, const PlacedTensor *placed) {
    const Storage *storage = &tile->lowering->tree->storages[placed->storage];
    int axis = tile->nest->tile.vector_axis;
    if (storage->kind == MEMORY_ARGUMENT || axis != tile->rank - 1)
        return false;
    int64_t step = tile->nest->stage->loops[tile->nest->stage->loop_count - 1].extent;
    Size row = placed->stored->extents[axis];
    int64_t unit =
        size_is_fixed(row) ? size_value(row) : TUNED_ALIGNMENT_BYTES / dtype_info(storage->type)->bytes;
    return unit % step == 0;
}

static void store_member(const Tile *tile, const Cursor *cursor, int tensor, IrValue value) {
    Lowering *lowering = tile->lowering;
    if (lowering->tree->tensors[tensor].storage < 0)
        return;

    int axis = tile->nest->tile.vector_axis;
    IrAddress address = tile_store_address(tile, cursor, tensor);
    if (axis >= 0 && (cursor->masked_axes >> axis & 1) &&
        !has_room_for_vector(tile, &lowering->tree->tensors[tensor]))
        ir_store_where(lowering->ir, address, value, lower_active_lanes(lowering, cursor));
    else
        ir_store(lowering->ir, address, value);
}

void tile_finish_point(const Tile *tile, const Cursor *cursor, IrValue sum) {
    const Nest *nest = tile->nest;
    IrBuilder *ir = tile->lowering->ir;
    int branches = 0;
    for (int axis = 0; cursor->masked_axes && axis < tile->rank; axis++) {
        IrValue exists =
            lower_exists(tile->lowering, cursor, axis == nest->tile.vector_axis ? 0 : 1U << axis);
        if (!ir_is_constant(ir, exists, true)) {
            ir_if(ir, exists);
            branches++;
        }
    }

    sum = nest->region.is_chunk ? tile_adjust_chunk(tile, sum) : sum;
    IrValue members[TE_MAX_TENSORS];
    for (int m = 0; m < nest->body.member_count; m++) {
        const TeExpr *body = tile->lowering->tree->tensors[nest->body.members[m]].body;
        members[m] = m == 0 && sum != IR_NONE ? sum : lower_value(tile->lowering, cursor, members, body);
        store_member(tile, cursor, nest->body.members[m], members[m]);
    }
    while (branches-- > 0)
        ir_end(ir);
}

void tile_finish(const Tile *tile, const Cursor *outer) {
    if (tile->nest->tile.vector_axis >= tile->rank) {
        tile_finish_folding(tile, outer);
        return;
    }
    for (int point = 0; point < tile->nest->tile.accumulators; point++) {
        Cursor cursor = *outer;
        int slot = tile_enter_point(tile, &cursor, point, false);
        if (slot >= 0)
            tile_finish_point(tile, &cursor,
                              tile->accumulators ? ir_read(tile->lowering->ir, tile->accumulators[slot])
                                                 : IR_NONE);
    }
}

static void start_accumulators(Tile *tile, const Cursor *outer) {
    IrBuilder *ir = tile->lowering->ir;
    const Nest *nest = tile->nest;
    tile->accumulators = ARENA_NEW(tile->lowering->tree->arena, IrValue, nest->tile.accumulators);
    for (int slot = 0; slot < nest->tile.accumulators; slot++) {
        Cursor cursor = *outer;
        tile->accumulators[slot] = IR_NONE;
        if (tile_enter_point(tile, &cursor, slot, false) < 0)
            continue;
        int lanes = nest->tile.vector_axis >= tile->rank ? nest->tile.lanes : cursor.lanes;
        tile->accumulators[slot] = ir_variable(ir, nest->tensor->type, lanes);
        ir_write(ir, tile->accumulators[slot], identity(tile));
    }
}

/* Zero times NaN is NaN, so a zero coefficient may be skipped only where the data is known to be finite. */
static bool can_regroup(const Tile *tile) {
    const Nest *nest = tile->nest;
    if (!nest_knows_coefficients(nest) || nest->tile.vector_axis >= tile->rank)
        return false;
    const TeTensor *table = &tile->lowering->tree->program->tensors[nest->indexing.coefficient->index];
    for (int64_t i = te_fixed_elements(table) - 1; i >= 0 && !nest->indexing.is_transform; i--)
        if (!isnormal(dtype_load(table->type, table->table, i).real))
            return false;
    return true;
}

static TileBody *step_of(const Tile *tile) {
    if (tile->lowering->tree->tensors[tile->nest->host].terms_horizon)
        return accumulate;
    if (tile->nest->stage->dot.block > 0)
        return tile_accumulate_block;
    if (nest_knows_pairs(tile->nest))
        return accumulate_pairs;
    return can_regroup(tile) ? accumulate_known : accumulate;
}

static void compute_tile(Tile *tile, const Cursor *cursor) {
    IrBuilder *ir = tile->lowering->ir;
    if (tile->nest->tensor->reduce_count == 0) {
        tile_prefetch_cold_inputs(tile, cursor);
        tile_finish(tile, cursor);
        return;
    }
    bool is_partial = tile->nest->tile.first_outer_reduction >= 0;
    tile_prefetch_results(tile, cursor);
    start_accumulators(tile, cursor);
    tile_resume_reduction(tile, cursor);
    tile_reduce(tile, cursor, step_of(tile));
    if (tile->nest->blocks.exist && tile->nest->blocks.loop < 0)
        tile_end_block(tile, cursor);

    if (is_partial)
        ir_if(ir, tile_reduction_is_at(tile, cursor, true));
    tile_complete_reduction(tile, cursor);
    tile_finish(tile, cursor);
    if (is_partial) {
        ir_else(ir);
        tile_suspend_reduction(tile, cursor);
        ir_end(ir);
    }
}

/* One chunk of a sum with a running softmax. The last chunk before a horizon finishes the tile. */
static void compute_chunk(Tile *tile, const Cursor *cursor) {
    IrBuilder *ir = tile->lowering->ir;
    IrValue is_last = tile_reduction_is_at(tile, cursor, true);
    if (tile->term_test) {
        is_last = ir_binary(ir, TE_OR, is_last, ir_unary(ir, TE_NOT, tile_reaches_chunk(tile, cursor, 1)));
        ir_if(ir, tile_reaches_chunk(tile, cursor, 0));
    }
    start_accumulators(tile, cursor);
    tile_reduce(tile, cursor, accumulate);
    tile_join_chunk(tile, cursor, is_last);
    if (tile->term_test)
        ir_end(ir);
}

void lower_tile(Lowering *lowering, const Cursor *cursor) {
    Tile tile = {lowering, cursor->nest, .rank = cursor->nest->tensor->shape.rank};
    const Horizon *horizon = nest_horizon(lowering->tree, tile.nest),
                  *terms = lowering->tree->tensors[tile.nest->host].terms_horizon;
    tile.term_test = terms ? te_horizon_test(lowering->tree->arena, terms) : NULL;
    if (horizon)
        ir_if(lowering->ir, tile_reaches_horizon(&tile, cursor, horizon));
    tile_dispatch(&tile, cursor, 0, tile.rank,
                  nest_uses_matrices(tile.nest)   ? compute_matrix_tile
                  : tile.nest->body.softmax.total ? compute_chunk
                                                  : compute_tile);
    if (horizon)
        ir_end(lowering->ir);
}
