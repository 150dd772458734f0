/* The end of a tile whose vector runs along its reduction. Each sum's lanes are folded into one.
 *
 * Neighbours along the last dimension are folded together: two vectors at a time are interleaved and added,
 * so each step halves the number of vectors. That takes half the instructions, and leaves the results side by
 * side in a vector, for the epilogues and the store. */
#include "schedule/lower/tile.h"

static IrValue fold_together(const Tile *tile, IrValue values[], int count) {
    IrBuilder *ir = tile->lowering->ir;
    TeOp reducer = tile->nest->tensor->reducer;
    for (int run = 1; run < count; run *= 2) {
        for (int v = 0; v < count; v += 2 * run) {
            IrValue even = ir_interleave(ir, values[v], values[v + run], (IrInterleave){run, 0});
            IrValue odd = ir_interleave(ir, values[v], values[v + run], (IrInterleave){run, 1});
            values[v] = ir_binary(ir, reducer, even, odd);
        }
    }
    return ir_reduce_to(ir, reducer, values[0], count);
}

/* How far apart, among the tile's slots, neighbours along this loop are. */
static int slot_stride(const Tile *tile, int loop) {
    const StageSchedule *stage = tile->nest->stage;
    int stride = 1;
    for (int position = loop + 1; position < stage_first_loop(stage, LOOP_VECTOR); position++)
        stride *= stage->loops[position].axis < tile->rank ? (int)stage->loops[position].extent : 1;
    return stride;
}

void tile_finish_folding(const Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    int loop = nest_folding_loop(nest), stride = loop < 0 ? 1 : slot_stride(tile, loop);
    bool *is_done = ARENA_NEW(lowering->tree->arena, bool, nest->tile.accumulators);
    for (int slot = 0; slot < nest->tile.accumulators; slot++) {
        Cursor cursor = *outer;
        if (is_done[slot] || tile_enter_point(tile, &cursor, slot, false) < 0)
            continue;

        int left = 0;
        while (loop >= 0 && !outer->masked_axes &&
               slot / stride % nest->stage->loops[loop].extent + left < nest->stage->loops[loop].extent &&
               tile->accumulators[slot + left * stride] != IR_NONE)
            left++;
        int count = fold_group_size(left, nest->tile.lanes);
        IrValue values[SCHEDULE_MAX_LANES] = {0};
        for (int v = 0; v < count; v++) {
            values[v] = ir_read(lowering->ir, tile->accumulators[slot + v * stride]);
            is_done[slot + v * stride] = true;
        }

        if (count > 1)
            cursor_spread_lanes(lowering, &cursor, loop, count);
        tile_finish_point(tile, &cursor, fold_together(tile, values, count));
    }
}
