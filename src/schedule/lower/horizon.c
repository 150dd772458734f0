/* Tests of a tile against a horizon (schedule/loops/horizons.c). */
#include "schedule/lower/tile.h"

/* row + lead - column + more, at the cursor. The lead may be any size, so this is no affine form. */
static IrValue distance(Lowering *lowering, const Cursor *cursor, const Horizon *horizon, int64_t more) {
    Affine coordinates[TE_MAX_AXES];
    cursor_coordinates(lowering, cursor, coordinates);
    Affine apart = affine_add(lowering->symbols, coordinates[horizon->row], coordinates[horizon->column], -1);
    IrValue value = lower_affine(lowering, cursor, affine_offset(apart, more));
    return ir_binary(lowering->ir, TE_ADD, value, ir_size(lowering->ir, horizon->lead));
}

IrValue tile_reaches_horizon(const Tile *tile, const Cursor *cursor, const Horizon *horizon) {
    IrBuilder *ir = tile->lowering->ir;
    IrValue apart = distance(tile->lowering, cursor, horizon, tile->nest->tile.sizes[horizon->row] - 1);
    return ir_binary(ir, TE_GE, apart, ir_index(ir, 0));
}

IrValue tile_reaches_chunk(const Tile *tile, const Cursor *cursor, int later) {
    IrBuilder *ir = tile->lowering->ir;
    const Horizon *horizon = tile->lowering->tree->tensors[tile->nest->host].terms_horizon;
    int64_t skipped = later * tile->nest->counters.strides[tile->nest->tile.first_outer_reduction];
    IrValue apart = distance(tile->lowering, cursor, horizon, cursor->tile[horizon->row] - 1 - skipped);
    return ir_binary(ir, TE_GE, apart, ir_index(ir, 0));
}

/* How many whole steps of the loop at `position` fit into a distance. */
static IrValue count_steps(Lowering *lowering, const Cursor *cursor, int position, IrValue length) {
    IrBuilder *ir = lowering->ir;
    length = ir_binary(ir, TE_MAX, length, ir_index(ir, 0));
    return ir_binary(ir, TE_DIV, length, ir_index(ir, cursor->nest->counters.strides[position]));
}

bool tile_splits_at_horizon(const Tile *tile, int position) {
    const Nest *nest = tile->nest;
    int column = tile->lowering->tree->tensors[nest->host].terms_horizon->column;
    for (int inner = position + 1; inner < nest->tile.first_unrolled; inner++)
        if (nest->stage->loops[inner].axis == column)
            return false;
    return nest->stage->loops[position].axis == column;
}

IrValue tile_first_crossed_step(const Tile *tile, const Cursor *cursor, int position, StepRange range) {
    Lowering *lowering = tile->lowering;
    const Horizon *horizon = lowering->tree->tensors[tile->nest->host].terms_horizon;
    IrValue steps = count_steps(lowering, cursor, position, distance(lowering, cursor, horizon, 1));
    return ir_binary(lowering->ir, TE_MIN, ir_binary(lowering->ir, TE_MAX, steps, range.begin), range.end);
}

IrValue lower_end_at_horizon(Lowering *lowering, const Cursor *cursor, int position, IrValue end) {
    const Nest *nest = cursor->nest;
    const Horizon *horizon = lowering->tree->tensors[nest->host].terms_horizon;
    bool is_outside_tile = position < nest->tile.entry;
    if (!horizon || (is_outside_tile && !nest->body.softmax.total) ||
        nest->stage->loops[position].axis != horizon->column)
        return end;

    int64_t rows = is_outside_tile ? 1 : cursor->tile[horizon->row];
    for (int inner = position; is_outside_tile && inner < nest->stage->loop_count; inner++)
        rows *= nest->stage->loops[inner].axis == horizon->row ? nest->stage->loops[inner].extent : 1;
    int64_t further = rows - 1 + nest->counters.strides[position];
    IrValue steps = count_steps(lowering, cursor, position, distance(lowering, cursor, horizon, further));
    return ir_binary(lowering->ir, TE_MIN, end, steps);
}
