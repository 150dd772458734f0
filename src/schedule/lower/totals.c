/* A tile's partial results in memory: between the steps of a reduction loop outside the tile, and between the
 * blocks of a long sum. */
#include "schedule/lower/tile.h"

typedef enum { TOTAL_CLEAR, TOTAL_LOAD, TOTAL_STORE, TOTAL_ADD } Transfer;

Affine tile_partial_start(const Tile *tile, const Cursor *cursor) {
    const Nest *nest = tile->nest;
    Affine element = affine_constant(0);
    int64_t stride = (int64_t)nest->tile.accumulators * nest->tile.lanes * MAX(nest->stage->dot.rows, 1);
    /* A piece of a tail starts part of the way through the unrolled loops. */
    int64_t slot = stride / nest->tile.accumulators;
    for (int position = stage_first_loop(nest->stage, LOOP_VECTOR) - 1; position >= nest->tile.first_unrolled;
         position--) {
        if (nest->stage->loops[position].axis >= tile->rank)
            continue;
        element = affine_add(tile->lowering->symbols, element, cursor->counters[position], slot);
        slot *= nest->stage->loops[position].extent;
    }

    int outermost =
        nest->tile.first_outer_reduction < 0 ? nest->tile.entry : nest->tile.first_outer_reduction;
    for (int position = nest->tile.entry - 1; position > outermost; position--) {
        if (nest->stage->loops[position].axis >= tile->rank)
            continue;
        element = affine_add(tile->lowering->symbols, element, cursor->counters[position], stride);
        stride *= nest->stage->loops[position].extent;
    }
    return element;
}

IrValue tile_reduction_is_at(const Tile *tile, const Cursor *cursor, bool last) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    IrValue all = ir_truth(lowering->ir, true);
    uint32_t seen = 0;
    for (int position = nest->tile.entry - 1; position >= nest->tile.first_outer_reduction; position--) {
        int axis = nest->stage->loops[position].axis;
        if (axis < tile->rank || (seen >> axis & 1))
            continue;
        seen |= 1U << axis;
        Affine slack =
            affine_add(lowering->symbols, affine_constant(last ? nest->counters.strides[position] : 0),
                       last ? cursor_values_left(lowering, cursor, axis) : cursor->offsets[axis], -1);
        IrValue holds = lower_test(lowering, cursor, slack);
        if (last && nest->region.is_chunk) {
            Affine past_chunk = affine_offset(cursor->offsets[axis],
                                              nest->counters.strides[position] - nest->region.extents[axis]);
            holds = ir_binary(lowering->ir, TE_OR, holds, lower_test(lowering, cursor, past_chunk));
        }
        all = ir_binary(lowering->ir, TE_AND, all, holds);
    }
    return all;
}

static void transfer(const Tile *tile, const Cursor *cursor, Transfer kind) {
    IrBuilder *ir = tile->lowering->ir;
    const Nest *nest = tile->nest;
    DType type = nest->tensor->type,
          stored = tile->lowering->tree->storages[nest->buffers.partial_storage].type;
    bool may_be_short = !size_is_fixed(nest->blocks.excess);
    if (may_be_short)
        ir_if(ir, ir_binary(ir, TE_GE, ir_size(ir, nest->blocks.excess), ir_index(ir, 0)));

    IrValue index = lower_affine(tile->lowering, cursor, tile_partial_start(tile, cursor));
    if (nest->blocks.exist)
        ir_fence(ir); /* a total that was loaded earlier may have changed since */
    for (int slot = 0; slot < nest->tile.accumulators; slot++) {
        IrValue variable = tile->accumulators[slot];
        if (variable == IR_NONE)
            continue;
        int lanes = ir_get(ir, variable)->lanes;
        IrAddress address = {
            nest->buffers.partial_storage, index, (int64_t)slot * nest->tile.lanes, 1, lanes, lanes, 1};
        switch (kind) {
        case TOTAL_CLEAR: ir_store(ir, address, ir_constant(ir, stored, (Scalar){0})); break;
        case TOTAL_LOAD: ir_write(ir, variable, ir_cast(ir, type, ir_load(ir, address, IR_NONE))); break;
        case TOTAL_STORE: ir_store(ir, address, ir_read(ir, variable)); break;
        case TOTAL_ADD: {
            IrValue block = ir_cast(ir, stored, ir_read(ir, variable));
            ir_store(ir, address, ir_binary(ir, TE_ADD, ir_load(ir, address, IR_NONE), block));
            ir_write(ir, variable, ir_constant(ir, type, (Scalar){0}));
        }
        }
    }
    if (may_be_short)
        ir_end(ir);
}

void tile_resume_reduction(const Tile *tile, const Cursor *cursor) {
    IrBuilder *ir = tile->lowering->ir;
    bool has_blocks = tile->nest->blocks.exist;
    if (tile->nest->tile.first_outer_reduction >= 0) {
        IrValue is_first = tile_reduction_is_at(tile, cursor, false);
        ir_if(ir, has_blocks ? is_first : ir_unary(ir, TE_NOT, is_first));
        transfer(tile, cursor, has_blocks ? TOTAL_CLEAR : TOTAL_LOAD);
        ir_end(ir);
    } else if (has_blocks) {
        transfer(tile, cursor, TOTAL_CLEAR);
    }
}

void tile_suspend_reduction(const Tile *tile, const Cursor *cursor) {
    if (!tile->nest->blocks.exist)
        transfer(tile, cursor, TOTAL_STORE);
}

void tile_complete_reduction(const Tile *tile, const Cursor *cursor) {
    if (tile->nest->blocks.exist)
        transfer(tile, cursor, TOTAL_LOAD);
}

void tile_end_block(const Tile *tile, const Cursor *cursor) {
    transfer(tile, cursor, TOTAL_ADD);
}
