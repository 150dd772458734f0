/* Joins the chunks of a running softmax (schedule/loops/running.c).
 *
 * A tile's sums over one chunk are a weighted mean, and so is the whole result: of the chunks' means, each
 * weighted by its total times exp(its maximum - reference). The partial results hold that mean's numerator
 * and denominator in f64, and the reference, which is an earlier chunk's maximum.
 *
 * A chunk's total is doubled, so its sums are half of its mean. Rounded weights can add up to more than 1,
 * and the mean of the largest values would then overflow, even in a chunk that ends up with no weight. */
#include "schedule/lower/tile.h"

#include <float.h>
#include <math.h>

/* The reference moves only for a maximum that exceeds it by this much. Each move rounds the weights so far,
 * and after a few of this size they have vanished. So the error does not grow with the number of chunks. */
#define REFERENCE_SLACK 16.0

/* What the points of a tile that have the same softmax share. */
typedef struct {
    IrValue maximum, total; /* of the chunk */
    int owner;              /* the first slot with those, whose partial results hold the rest */
    IrValue old_weight, new_weight, denominator;
} Row;

static IrValue real(IrBuilder *ir, DType type, double value) {
    return ir_constant(ir, type, (Scalar){.real = value});
}

IrValue tile_adjust_chunk(const Tile *tile, IrValue value) {
    IrBuilder *ir = tile->lowering->ir;
    bool is_maximum = tile->nest->tensor->reducer == TE_MAX;
    IrValue least = real(ir, DTYPE_F32, is_maximum ? -FLT_MAX : FLT_MIN);
    value = ir_select(ir, ir_binary(ir, TE_LT, value, least), least, value);
    return is_maximum ? value : ir_binary(ir, TE_ADD, value, value);
}

/* `like` has the lanes that the slot needs. */
static IrAddress partial_address(const Tile *tile, const Cursor *cursor, RunningPart part, int slot,
                                 IrValue like) {
    const Nest *nest = tile->nest;
    int storage = nest->buffers.partial_storage, lanes = ir_get(tile->lowering->ir, like)->lanes;
    int64_t start = size_value(tile->lowering->tree->storages[storage].elements) / RUNNING_PART_COUNT * part;
    IrValue index = lower_affine(tile->lowering, cursor, tile_partial_start(tile, cursor));
    return (IrAddress){storage, index, start + (int64_t)slot * nest->tile.lanes, 1, lanes, lanes, 1};
}

/* By slot; an owner of -1 is beyond the tile's edge. */
static Row *load_rows(const Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const SoftmaxSum *softmax = &tile->nest->body.softmax;
    Row *rows = ARENA_NEW(lowering->tree->arena, Row, tile->nest->tile.accumulators);
    for (int slot = 0; slot < tile->nest->tile.accumulators; slot++) {
        Cursor cursor = *outer;
        Row *row = &rows[slot];
        *row = (Row){IR_NONE, IR_NONE, .owner = -1};
        if (tile_enter_point(tile, &cursor, slot, false) < 0)
            continue;

        row->maximum = lower_value(lowering, &cursor, NULL, softmax->maximum);
        row->total = lower_value(lowering, &cursor, NULL, softmax->total);
        int lanes = MAX(ir_get(lowering->ir, row->maximum)->lanes, ir_get(lowering->ir, row->total)->lanes);
        row->maximum = ir_splat(lowering->ir, row->maximum, lanes);
        row->total = ir_splat(lowering->ir, row->total, lanes);
        do
            row->owner++;
        while (rows[row->owner].maximum != row->maximum || rows[row->owner].total != row->total);
    }
    return rows;
}

static void start_partial_results(const Tile *tile, const Cursor *cursor, const Row rows[]) {
    IrBuilder *ir = tile->lowering->ir;
    for (int slot = 0; slot < tile->nest->tile.accumulators; slot++) {
        for (RunningPart part = 0; rows[slot].owner >= 0 && part < RUNNING_PART_COUNT; part++) {
            IrValue like = part == RUNNING_NUMERATOR ? tile->accumulators[slot] : rows[slot].total;
            if (part == RUNNING_NUMERATOR || rows[slot].owner == slot)
                ir_store(ir, partial_address(tile, cursor, part, slot, like),
                         real(ir, DTYPE_F64, part == RUNNING_REFERENCE ? -FLT_MAX : 0));
        }
    }
}

/* `sum` at the address, brought to the new reference, plus `term` with the chunk's weight. */
static IrValue add_weighted(IrBuilder *ir, const Row *row, IrAddress sum, IrValue term) {
    IrValue old = ir_binary(ir, TE_MUL, ir_load(ir, sum, IR_NONE), row->old_weight);
    IrValue result = ir_multiply_add(ir, term, row->new_weight, old);
    ir_store(ir, sum, result);
    return result;
}

static void weigh_chunk(const Tile *tile, const Cursor *cursor, Row *row) {
    IrBuilder *ir = tile->lowering->ir;
    IrAddress address = partial_address(tile, cursor, RUNNING_REFERENCE, row->owner, row->total);
    IrValue reference = ir_cast(ir, DTYPE_F32, ir_load(ir, address, IR_NONE));
    IrValue excess = ir_binary(ir, TE_SUB, row->maximum, reference);
    IrValue moves = ir_binary(ir, TE_GT, excess, real(ir, DTYPE_F32, REFERENCE_SLACK));
    ir_store(ir, address, ir_cast(ir, DTYPE_F64, ir_select(ir, moves, row->maximum, reference)));

    /* As a square in f64, the factor keeps its precision where f32 would be subnormal. */
    IrValue halves[2] = {real(ir, DTYPE_F32, -0.5), real(ir, DTYPE_F32, 0.5)};
    IrValue exponent = ir_binary(ir, TE_MUL, excess, ir_select(ir, moves, halves[0], halves[1]));
    IrValue root = ir_cast(ir, DTYPE_F64, ir_unary(ir, TE_EXP, exponent));
    IrValue factor = ir_binary(ir, TE_MUL, root, root), one = real(ir, DTYPE_F64, 1);
    IrValue total = ir_cast(ir, DTYPE_F64, row->total);
    row->old_weight = ir_select(ir, moves, factor, one);
    row->new_weight = ir_binary(ir, TE_MUL, total, ir_select(ir, moves, one, factor));
    address = partial_address(tile, cursor, RUNNING_DENOMINATOR, row->owner, row->total);
    row->denominator = add_weighted(ir, row, address, real(ir, DTYPE_F64, 0.5));

    /* The denominator remembers a NaN among the scores, and the numerators only one among the values. */
    if (tile->nest->body.softmax.guard == GUARD_ALL_NAN)
        row->new_weight = ir_select(ir, ir_binary(ir, TE_EQ, row->new_weight, row->new_weight),
                                    row->new_weight, real(ir, DTYPE_F64, 0));
}

/* The denominator is NaN or at least 1, unless every score is -inf. Then a plain softmax is NaN, if it has
 * any terms. */
static IrValue reciprocal_of_denominator(const Tile *tile, const Row *row) {
    IrBuilder *ir = tile->lowering->ir;
    SoftmaxGuard guard = tile->nest->body.softmax.guard;
    IrValue half = real(ir, DTYPE_F64, 0.5), zero = real(ir, DTYPE_F64, 0);
    IrValue reciprocal = ir_binary(ir, TE_DIV, real(ir, DTYPE_F64, 1), row->denominator);
    if (guard == GUARD_ALL_NAN)
        return ir_select(ir, ir_binary(ir, TE_GT, row->denominator, half), reciprocal, zero);
    IrValue is_hidden = ir_binary(ir, TE_LT, row->denominator, half);
    if (guard == GUARD_HIDDEN_ROWS)
        return ir_select(ir, is_hidden, zero, reciprocal);

    IrValue terms = ir_size(ir, te_axis_size(tile->nest->tensor, tile->rank));
    IrValue has_terms = ir_binary(ir, TE_GT, terms, ir_index(ir, 0));
    return ir_select(ir, ir_binary(ir, TE_AND, is_hidden, has_terms), real(ir, DTYPE_F64, NAN), reciprocal);
}

void tile_join_chunk(const Tile *tile, const Cursor *cursor, IrValue is_last) {
    IrBuilder *ir = tile->lowering->ir;
    int slots = tile->nest->tile.accumulators;
    Row *rows = load_rows(tile, cursor);
    ir_if(ir, tile_reduction_is_at(tile, cursor, false));
    start_partial_results(tile, cursor, rows);
    ir_end(ir);

    for (int slot = 0; slot < slots; slot++) {
        if (rows[slot].owner == slot)
            weigh_chunk(tile, cursor, &rows[slot]);
        if (rows[slot].owner < 0)
            continue;
        IrValue mean = ir_cast(ir, DTYPE_F64, ir_read(ir, tile->accumulators[slot]));
        add_weighted(ir, &rows[rows[slot].owner],
                     partial_address(tile, cursor, RUNNING_NUMERATOR, slot, mean), mean);
    }

    ir_if(ir, is_last);
    ir_fence(ir); /* the numerators have changed since they were loaded */
    for (int slot = 0; slot < slots; slot++) {
        if (rows[slot].owner < 0)
            continue;
        IrValue variable = tile->accumulators[slot];
        IrValue numerator =
            ir_load(ir, partial_address(tile, cursor, RUNNING_NUMERATOR, slot, variable), IR_NONE);
        IrValue reciprocal = reciprocal_of_denominator(tile, &rows[rows[slot].owner]);
        ir_write(ir, variable, ir_cast(ir, DTYPE_F32, ir_binary(ir, TE_MUL, numerator, reciprocal)));
    }
    tile_finish(tile, cursor);
    ir_end(ir);
}
