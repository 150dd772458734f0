/* One step of a scaled sum (te/scaled_sum.h): each point of the tile sums a block in integers, and then adds
 * that, scaled, to its sum of floats. The integers of all points are summed side by side, so that the points
 * share their operands. */
#include "schedule/lower/tile.h"

enum { NIBBLE_BITS = 4, LOW_NIBBLES = 0x0f0f0f0f, IN_BOTH_HALVES = 0x10001 };

typedef struct {
    Cursor cursor; /* at the block's first term */
    int slot;
    IrValue total; /* i32 */
    IrValue pairs; /* two i16 in each lane that are still to be added to it, or IR_NONE */
} BlockPoint;

typedef struct {
    Tile *tile;
    BlockMethod method;
    BlockPoint *points;
    int count;
} BlockStep;

static IrValue word_constant(IrBuilder *ir, int64_t value) {
    return ir_constant(ir, DTYPE_U32, (Scalar){.integer = value});
}

/* A vector too short for the instruction is summed term by term. */
static bool sums_pairs(const BlockStep *step, const BlockPoint *point) {
    return step->method.paired_steps > 0 && point->cursor.lanes >= DOT_MIN_LANES;
}

static void add_products(const BlockStep *step, BlockPoint *point, int term, int digit) {
    Lowering *lowering = step->tile->lowering;
    IrBuilder *ir = lowering->ir;
    const BlockMethod *method = &step->method;
    Cursor cursor = point->cursor;
    int axis = cursor.nest->stage->dot.axis;
    cursor.offsets[axis] = affine_offset(cursor.offsets[axis], term);

    IrValue words[2];
    for (int side = 0; side < 2; side++)
        words[side] = lower_whole_word(lowering, &cursor, cursor.nest->body.scaled_factors[side]);
    if (!sums_pairs(step, point)) {
        if (digit == 0)
            point->total = ir_dot(ir, point->total, words, method->whole, DOT_WORD_BYTES);
        return;
    }

    if (method->digits > 1) {
        IrValue *word = &words[method->split_side];
        *word = ir_binary(ir, TE_SHIFT_RIGHT, *word, word_constant(ir, (int64_t)NIBBLE_BITS * digit));
        *word = ir_binary(ir, TE_BIT_AND, *word, word_constant(ir, LOW_NIBBLES));
    }
    if (point->pairs == IR_NONE)
        point->pairs = ir_splat(ir, word_constant(ir, 0), cursor.lanes);
    point->pairs = ir_dot(ir, point->pairs, words, method->factors, DOT_WORD_BYTES);
}

static void add_pairs(IrBuilder *ir, BlockPoint *point, int digit) {
    if (point->pairs == IR_NONE)
        return;
    IrValue words[] = {point->pairs, word_constant(ir, (int64_t)IN_BOTH_HALVES << (NIBBLE_BITS * digit))};
    point->total = ir_dot(ir, point->total, words, dot_of_types(DTYPE_I16, DTYPE_I16), 2);
    point->pairs = IR_NONE;
}

static void add_scaled(const BlockStep *step, const BlockPoint *point) {
    Lowering *lowering = step->tile->lowering;
    IrBuilder *ir = lowering->ir;
    const ScaledSum *sum = &step->tile->nest->body.scaled;
    IrValue total = point->total, variable = step->tile->accumulators[point->slot];
    if (sum->offset && sums_pairs(step, point))
        total = ir_binary(ir, TE_ADD, total, lower_value(lowering, &point->cursor, NULL, sum->offset));
    IrValue scale = lower_value(lowering, &point->cursor, NULL, sum->scale);
    IrValue value = ir_cast(ir, DTYPE_F32, total);
    ir_write(ir, variable, ir_multiply_add(ir, value, scale, ir_read(ir, variable)));
}

/* An instruction that adds to its sum takes the offset for nothing. */
static void start_points(BlockStep *step, const Cursor *outer) {
    Lowering *lowering = step->tile->lowering;
    const Nest *nest = step->tile->nest;
    for (int p = 0; p < nest->tile.unrolled_points; p++) {
        BlockPoint *point = &step->points[step->count];
        *point = (BlockPoint){*outer, .pairs = IR_NONE};
        point->slot = tile_enter_point(step->tile, &point->cursor, p, true);
        if (point->slot < 0)
            continue;
        IrValue first = nest->body.scaled.offset && !sums_pairs(step, point)
                            ? lower_value(lowering, &point->cursor, NULL, nest->body.scaled.offset)
                            : ir_constant(lowering->ir, DTYPE_I32, (Scalar){0});
        point->total = ir_splat(lowering->ir, first, point->cursor.lanes);
        step->count++;
    }
}

void tile_accumulate_block(Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    g_autofree BlockPoint *points = g_new(BlockPoint, nest->tile.unrolled_points);
    BlockStep step = {tile, nest_block_method(lowering->tree, nest, lowering->target), .points = points};
    start_points(&step, outer);

    int steps = nest->stage->dot.block / DOT_WORD_BYTES, run = MAX(step.method.paired_steps, 1);
    for (int digit = 0; digit < step.method.digits; digit++) {
        for (int s = 0; s < steps; s++) {
            if (2 * step.count > lowering->target->vector_registers)
                ir_fence(lowering->ir);
            bool is_last = s + 1 == steps && digit + 1 == step.method.digits;
            for (int p = 0; p < step.count; p++)
                add_products(&step, &points[p], s * DOT_WORD_BYTES, digit);
            for (int p = 0; p < step.count && ((s + 1) % run == 0 || s + 1 == steps); p++) {
                add_pairs(lowering->ir, &points[p], digit);
                if (is_last)
                    add_scaled(&step, &points[p]);
            }
        }
    }
}
