/* Prefetches outside packs: of operands that are read from main memory where they lie, and of what the end of
 * a tile reads and writes, before its reduction starts.
 *
 * With open sizes, a tensor can be far larger than the caches. A residual and an output are touched only
 * between two reductions, too briefly for the processor's own prefetchers to run ahead, so the tile would
 * wait for memory and compute in turns. */
#include "base/integer.h"
#include "schedule/loops/cold_blocks.h"
#include "schedule/lower/tile.h"

/* With fewer steps for each sum, the prefetches take a notable share of the tile's time, and hide nothing. */
enum { MIN_REDUCTION_STEPS = 32 };
/* Enough for the latency of memory. */
enum { COLD_LINES_AHEAD = 64, MAX_LINES_IN_A_STEP = 32 };

static bool is_open_argument(const LoopTree *tree, int tensor) {
    int storage = tree->tensors[tensor].storage;
    return storage >= 0 && tree->storages[storage].kind == MEMORY_ARGUMENT &&
           !size_is_fixed(tree->storages[storage].elements);
}

/* Only a vector whose lanes lie together, and only once for a cache line. */
static void prefetch_vector(Lowering *lowering, IrAddress address) {
    int bytes = dtype_info(lowering->tree->storages[address.storage].type)->bytes;
    if (address.stride != 1 || ir_get(lowering->ir, address.index)->lanes > 1)
        return;
    for (int lane = 0; lane < address.active; lane++)
        if ((address.offset + lane) * bytes % CACHE_LINE_BYTES == 0)
            ir_prefetch(lowering->ir,
                        (IrAddress){address.storage, address.index, address.offset + lane, 0, 1, 1, 1});
}

void lower_next_tile_prefetch(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    const Nest *nest = cursor->nest;
    int axis = nest->tile.vector_axis;
    if (!lowering->tree->program->tensors[load->index].is_in_place || load_is_indirect(load) || axis < 0 ||
        axis >= nest->tensor->shape.rank || !(load->axes >> axis & 1) || nest->tensor->reduce_count == 0)
        return;
    Cursor next = *cursor;
    next.offsets[axis] =
        affine_offset(next.offsets[axis], round_up(nest->tile.sizes[axis], nest->indexing.periods[axis]));
    prefetch_vector(lowering, lower_load_address(lowering, &next, load));
}

static IrValue by(IrBuilder *ir, IrValue value, TeOp op, int64_t number) {
    IrValue result =
        ir_binary(ir, op, ir_cast(ir, DTYPE_U64, value), ir_cast(ir, DTYPE_U64, ir_index(ir, number)));
    return ir_cast(ir, DTYPE_I64, result);
}

/* Prefetches one step's share of a later block. */
static void prefetch_cold_block(Lowering *lowering, const Cursor *cursor, const TeExpr *load,
                                const ColdBlock *block) {
    IrBuilder *ir = lowering->ir;
    const Nest *nest = cursor->nest;
    Cursor start = *cursor;
    Affine step = affine_constant(0);
    int64_t steps = 1, line = CACHE_LINE_BYTES / dtype_info(load->type)->bytes;
    for (int position = nest->tile.first_unrolled - 1; position >= block->level; position--) {
        step = affine_add(lowering->symbols, step, cursor->counters[position], steps);
        steps *= nest->stage->loops[position].extent;
        cursor_advance(lowering, &start, position,
                       affine_add(lowering->symbols, affine_constant(0), cursor->counters[position], -1));
    }

    int64_t in_row = ceil_div(block->run, line), lines = in_row * block->rows;
    Affine *row = &start.offsets[load->args[0]->index];
    *row = affine_offset(*row, MAX(block->rows, ceil_div(COLD_LINES_AHEAD, in_row)));
    IrAddress origin = lower_load_address(lowering, &start, load);
    IrValue first = lower_affine(lowering, cursor, step);
    first = lines % steps == 0 ? by(ir, first, TE_MUL, lines / steps)
                               : by(ir, by(ir, first, TE_MUL, lines), TE_DIV, steps);
    IrValue stride = ir_size(ir, lowering->tree->tensors[load->index].stored->strides[0]);
    for (int64_t next = 0; next < MIN(ceil_div(lines, steps), MAX_LINES_IN_A_STEP); next++) {
        IrValue number = by(ir, first, TE_ADD, next), offset = by(ir, number, TE_MUL, line);
        if (!block->is_dense)
            offset = ir_binary(ir, TE_ADD, ir_binary(ir, TE_MUL, by(ir, number, TE_DIV, in_row), stride),
                               by(ir, by(ir, number, TE_MOD, in_row), TE_MUL, line));
        ir_prefetch(ir, (IrAddress){origin.storage, ir_binary(ir, TE_ADD, origin.index, offset),
                                    origin.offset, 0, 1, 1, 1});
    }
}

void tile_prefetch_cold_inputs(const Tile *tile, const Cursor *cursor) {
    const NestBody *body = &tile->nest->body;
    ColdBlock block;
    for (const NestAccess *access = body->accesses; access && access < body->accesses + body->access_count;
         access++)
        if (nest_cold_block(tile->lowering->tree, tile->nest, access, &block))
            prefetch_cold_block(tile->lowering, cursor, access->load, &block);
}

/* It goes by fixed sizes alone, so that a schedule's code is the same whatever sizes are typical. */
static bool is_worth_it(const Nest *nest) {
    int rank = nest->tensor->shape.rank;
    double steps = nest->region.open_axes >> rank
                       ? 0
                       : te_reduction_length(nest->tensor) / MAX(nest->stage->dot.size, 1);
    return nest->region.variable_axes && nest->tile.vector_axis >= 0 && nest->tile.vector_axis < rank &&
           nest->tile.first_outer_reduction < 0 && steps >= MIN_REDUCTION_STEPS;
}

void tile_prefetch_results(const Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    if (!is_worth_it(nest))
        return;

    for (int point = 0; point < nest->tile.accumulators; point++) {
        Cursor cursor = *outer;
        if (tile_enter_point(tile, &cursor, point, false) < 0)
            continue;
        for (const NestAccess *access = nest->body.accesses;
             access < nest->body.accesses + nest->body.access_count; access++)
            if (access->in_epilogue && !access->is_indirect && !access->is_guarded &&
                is_open_argument(lowering->tree, access->load->index))
                prefetch_vector(lowering, lower_load_address(lowering, &cursor, access->load));
        for (int m = 0; m < nest->body.member_count; m++)
            if (is_open_argument(lowering->tree, nest->body.members[m]))
                prefetch_vector(lowering, tile_store_address(tile, &cursor, nest->body.members[m]));
    }
}
