/* Picks the code for a tile: a full one, one at a guard's edge, or the pieces of a tail. In each, the tile's
 * size is a constant. */
#include "schedule/lower/tile.h"

/* What follows the choice along one axis. */
typedef struct {
    Tile *tile;
    int axis, end;
    TileBody *body;
} Continuation;

static void dispatch_fixed(const Continuation *rest, const Cursor *outer) {
    Tile *tile = rest->tile;
    int axis = rest->axis;
    Lowering *lowering = tile->lowering;
    IrBuilder *ir = lowering->ir;
    const TileClasses *classes = &tile->nest->variants.classes[axis];
    int64_t size = tile->nest->tile.sizes[axis];
    for (int c = 0; c < classes->count; c++) {
        Cursor cursor = *outer;
        AffineRange tiles = {classes->starts[c], classes->starts[c + 1] - 1};
        cursor.tile[axis] = MIN(size, tile->nest->region.extents[axis] - tiles.low * size);
        if (classes->count > 1) {
            /* The tile's number becomes a symbol whose range is the class, so that guards fold. */
            Affine number = affine_constant(0), offset = outer->offsets[axis];
            for (int i = 0; i < offset.count; i++)
                number = affine_add(lowering->symbols, number,
                                    affine_symbol(lowering->symbols, offset.terms[i].symbol),
                                    offset.terms[i].factor / size);
            Symbol *symbol = symbol_new_counter(lowering->symbols, tiles, 0);
            symbol->value = lower_affine(lowering, outer, number);
            cursor.offsets[axis] = affine_add(lowering->symbols, affine_constant(0),
                                              affine_symbol(lowering->symbols, symbol), size);
            if (c + 1 < classes->count)
                ir_if(ir, ir_binary(ir, TE_LE, symbol->value, ir_index(ir, tiles.high)));
        }
        tile_dispatch(tile, &cursor, axis + 1, rest->end, rest->body);
        if (c + 1 < classes->count)
            ir_else(ir);
    }
    for (int c = 1; c < classes->count; c++)
        ir_end(ir);
}

/* A piece of `size` values at the cursor, of which the first `known` exist. */
static void run_piece(const Continuation *rest, Cursor cursor, int64_t size, int64_t known) {
    int axis = rest->axis;
    cursor.tile[axis] = size;
    cursor.placed_axes |= 1U << axis;
    cursor.rooms[axis] = affine_offset(cursor_values_left(rest->tile->lowering, &cursor, axis), -known);
    tile_dispatch(rest->tile, &cursor, axis + 1, rest->end, rest->body);
}

static Affine new_counter(Lowering *lowering, IrValue value, AffineRange range) {
    Symbol *symbol = symbol_new_counter(lowering->symbols, range, 0);
    symbol->value = value;
    return affine_symbol(lowering->symbols, symbol);
}

/* The cursor after so many units of the tile, of which there are at most `most`. */
static Cursor cursor_after(const Continuation *rest, const Cursor *outer, const TailLadder *ladder,
                           IrValue units, int64_t most) {
    Lowering *lowering = rest->tile->lowering;
    Cursor cursor = *outer;
    if (ir_is_constant(lowering->ir, units, 0))
        return cursor;
    int64_t steps = ladder->unit / rest->tile->nest->counters.strides[ladder->unrolled_loop];
    Affine counter = new_counter(lowering, units, (AffineRange){0, most});
    cursor_advance(lowering, &cursor, ladder->unrolled_loop,
                   affine_add(lowering->symbols, affine_constant(0), counter, steps));
    return cursor;
}

/* `left` values, fewer than a unit, and perhaps none. */
static void run_remainder(const Continuation *rest, Cursor cursor, const TailLadder *ladder, IrValue left) {
    Lowering *lowering = rest->tile->lowering;
    IrBuilder *ir = lowering->ir;
    if (!ladder->is_masked) {
        for (int64_t size = 1; size < ladder->unit; size++) {
            ir_if(ir, ir_binary(ir, TE_EQ, left, ir_index(ir, size)));
            run_piece(rest, cursor, size, size);
            ir_end(ir);
        }
        return;
    }

    ir_if(ir, ir_binary(ir, TE_GT, left, ir_index(ir, 0)));
    Affine count = new_counter(lowering, left, (AffineRange){1, ladder->unit});
    cursor.masked_axes |= 1U << rest->axis;
    cursor.last_offsets[rest->axis] =
        affine_add(lowering->symbols, cursor.offsets[rest->axis], affine_offset(count, -1), 1);
    run_piece(rest, cursor, ladder->unit, 1);
    ir_end(ir);
}

static void run_tail(const Continuation *rest, const Cursor *outer, IrValue left) {
    IrBuilder *ir = rest->tile->lowering->ir;
    TailLadder ladder = nest_tail_ladder(rest->tile->nest, rest->axis);
    int64_t tile = rest->tile->nest->tile.sizes[rest->axis];
    IrValue done = ir_index(ir, 0); /* in units */
    for (int s = 0; s < ladder.count; s++) {
        int64_t size = ladder.sizes[s];
        IrValue fits = ir_binary(ir, TE_GE, left, ir_index(ir, size));
        ir_if(ir, fits);
        run_piece(rest, cursor_after(rest, outer, &ladder, done, (tile - 1 - size) / ladder.unit), size,
                  size);
        ir_end(ir);

        IrValue none = ir_index(ir, 0), taken = ir_select(ir, fits, ir_index(ir, size / ladder.unit), none);
        done = ir_binary(ir, TE_ADD, done, taken);
        left = ir_binary(ir, TE_SUB, left, ir_binary(ir, TE_MUL, taken, ir_index(ir, ladder.unit)));
    }
    if (ladder.unit > 1)
        run_remainder(rest, cursor_after(rest, outer, &ladder, done, tile / ladder.unit - 1), &ladder, left);
}

/* Whether a loop around the cursor has stopped at the axis's end, so that the tile has at least one value. */
static bool has_exact_loop(const Nest *nest, int axis) {
    for (int position = axis < nest->tensor->shape.rank ? 0 : nest->tile.entry;
         position < nest->tile.first_unrolled; position++)
        if (nest->stage->loops[position].axis == axis)
            return true;
    return false;
}

static void dispatch_variable(const Continuation *rest, const Cursor *outer) {
    Lowering *lowering = rest->tile->lowering;
    IrBuilder *ir = lowering->ir;
    const Nest *nest = rest->tile->nest;
    int axis = rest->axis;
    int64_t size = nest->tile.sizes[axis];
    if (size == 1 && has_exact_loop(nest, axis)) {
        run_piece(rest, *outer, 1, 1);
        return;
    }

    IrValue left = lower_affine(lowering, outer, cursor_values_left(lowering, outer, axis));
    Affine in_box =
        affine_add(lowering->symbols, affine_constant(nest->region.extents[axis]), outer->offsets[axis], -1);
    if (!(nest->region.open_axes >> axis & 1) && affine_range(in_box).low < size)
        left = ir_binary(ir, TE_MIN, left, lower_affine(lowering, outer, in_box));

    ir_if(ir, ir_binary(ir, TE_GE, left, ir_index(ir, size)));
    run_piece(rest, *outer, size, size);
    ir_else(ir);
    run_tail(rest, outer, left);
    ir_end(ir);
}

void tile_dispatch(Tile *tile, const Cursor *outer, int axis, int end, TileBody *body) {
    Continuation rest = {tile, axis, end, body};
    if (axis == end)
        body(tile, outer);
    else if (tile->nest->region.variable_axes >> axis & 1)
        dispatch_variable(&rest, outer);
    else
        dispatch_fixed(&rest, outer);
}
