/* Tests of a tile against a horizon (schedule/loops/horizons.c). */
#include "schedule/lower/tile.h"

/* row + lead - column, at the cursor moved on by so many rows and columns. The lead may be any size, so this
 * is no affine form. */
static IrValue distance(Lowering *lowering, const Cursor *cursor, const Horizon *horizon, int64_t rows,
                        int64_t columns) {
    Affine coordinates[TE_MAX_AXES];
    cursor_coordinates(lowering, cursor, coordinates);
    Affine apart = affine_add(lowering->symbols, coordinates[horizon->row], coordinates[horizon->column], -1);
    IrValue value = lower_affine(lowering, cursor, affine_offset(apart, rows - columns));
    return ir_binary(lowering->ir, TE_ADD, value, ir_size(lowering->ir, horizon->lead));
}

static IrValue is_before(IrBuilder *ir, IrValue distance) {
    return ir_binary(ir, TE_GE, distance, ir_index(ir, 0));
}

IrValue tile_reaches_horizon(const Tile *tile, const Cursor *cursor, const Horizon *horizon) {
    int64_t last_row = tile->nest->tile.sizes[horizon->row] - 1;
    return is_before(tile->lowering->ir, distance(tile->lowering, cursor, horizon, last_row, 0));
}

IrValue tile_is_before_horizon(const Tile *tile, const Cursor *cursor, const Horizon *horizon) {
    int64_t last_column = tile->nest->tile.sizes[horizon->column] - 1;
    return is_before(tile->lowering->ir, distance(tile->lowering, cursor, horizon, 0, last_column));
}

IrValue lower_end_at_horizon(Lowering *lowering, const Cursor *cursor, int position, IrValue end) {
    IrBuilder *ir = lowering->ir;
    const Nest *nest = cursor->nest;
    const Horizon *horizon = lowering->tree->tensors[nest->host].terms_horizon;
    if (!horizon || position < nest->tile.entry || nest->stage->loops[position].axis != horizon->column)
        return end;

    int64_t stride = nest->counters.strides[position];
    IrValue left = distance(lowering, cursor, horizon, cursor->tile[horizon->row] - 1 + stride, 0);
    IrValue steps = ir_binary(ir, TE_DIV, ir_binary(ir, TE_MAX, left, ir_index(ir, 0)), ir_index(ir, stride));
    return ir_binary(ir, TE_MIN, end, steps);
}
