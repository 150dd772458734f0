/* One step of a scaled sum (te/scaled_sum.h): each point of the tile sums a block in integers, and then adds
 * that, scaled, to its sum of floats. The integers of all points are summed side by side, so that the points
 * share their operands. */
#include "schedule/lower/tile.h"

enum { NIBBLE_BITS = 4, LOW_NIBBLES = 0x0f0f0f0f, IN_BOTH_HALVES = 0x10001 };

typedef struct BlockPoint BlockPoint;
struct BlockPoint {
    Cursor cursor; /* at the block's first term */
    int slot;
    IrValue total;       /* i32 */
    IrValue pairs;       /* two i16 in each lane that are still to be added to it, or IR_NONE */
    BlockPoint *partner; /* with which it makes squares, or null */
};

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

static IrValue word_at(const BlockStep *step, const BlockPoint *point, int term, int side) {
    Cursor cursor = point->cursor;
    int axis = cursor.nest->stage->dot.axis;
    cursor.offsets[axis] = affine_offset(cursor.offsets[axis], term);
    return lower_whole_word(step->tile->lowering, &cursor, cursor.nest->body.scaled_factors[side]);
}

/* The words of this step and the next, for the even or the odd lanes. */
static IrValue two_words(const BlockStep *step, const BlockPoint *point, int term, int side, int is_odd) {
    IrBuilder *ir = step->tile->lowering->ir;
    IrValue first = ir_splat(ir, word_at(step, point, term, side), point->cursor.lanes);
    IrValue second = ir_splat(ir, word_at(step, point, term + DOT_WORD_BYTES, side), point->cursor.lanes);
    return ir_interleave(ir, first, second, (IrInterleave){1, is_odd});
}

/* Two steps of a point and its partner. Meanwhile, the first one's total holds the even columns of both rows,
 * and the partner's the odd ones. */
static void add_square(const BlockStep *step, BlockPoint *point, int term) {
    IrBuilder *ir = step->tile->lowering->ir;
    int rows = nest_row_side(step->tile->nest);
    IrValue own = two_words(step, point, term, rows, 0),
            other = two_words(step, point->partner, term, rows, 0);
    IrValue words[] = {IR_NONE, ir_interleave(ir, own, other, (IrInterleave){2, 0})};
    for (int is_odd = 0; is_odd < 2; is_odd++) {
        IrValue *total = is_odd ? &point->partner->total : &point->total;
        words[0] = two_words(step, point, term, !rows, is_odd);
        *total = ir_dot(ir, *total, words, dot_of_types(DTYPE_I8, DTYPE_I8), DOT_SQUARE_TERMS);
    }
}

/* From the order of the points to that of add_square, and back. */
static void swap_square_order(const BlockStep *step) {
    IrBuilder *ir = step->tile->lowering->ir;
    for (BlockPoint *point = step->points; point < step->points + step->count; point++) {
        if (!point->partner || point->partner < point)
            continue;
        IrValue own = point->total, other = point->partner->total;
        point->total = ir_interleave(ir, own, other, (IrInterleave){1, 0});
        point->partner->total = ir_interleave(ir, own, other, (IrInterleave){1, 1});
    }
}

/* Partners multiply different rows by the same columns. */
static void find_partners(const BlockStep *step) {
    const Nest *nest = step->tile->nest;
    int rows = nest_row_side(nest);
    if (!step->method.takes_squares || rows < 0 || nest->stage->dot.block < DOT_SQUARE_TERMS)
        return;
    uint32_t shared = nest->body.scaled_factors[!rows]->axes;
    for (BlockPoint *point = step->points; point < step->points + step->count; point++) {
        for (BlockPoint *other = point + 1; !point->partner && other < step->points + step->count; other++) {
            bool fits = !other->partner && point->cursor.lanes >= DOT_MIN_LANES;
            for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
                fits &= !(shared >> axis & 1) ||
                        point->cursor.offsets[axis].constant == other->cursor.offsets[axis].constant;
            point->partner = fits ? other : NULL;
            other->partner = fits ? point : other->partner;
        }
    }
}

static void add_products(const BlockStep *step, BlockPoint *point, int term, int digit) {
    IrBuilder *ir = step->tile->lowering->ir;
    const BlockMethod *method = &step->method;
    if (point->partner) {
        if (point < point->partner && term % DOT_SQUARE_TERMS == 0)
            add_square(step, point, term);
        return;
    }

    IrValue words[2];
    for (int side = 0; side < 2; side++)
        words[side] = word_at(step, point, term, side);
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
        point->pairs = ir_splat(ir, word_constant(ir, 0), point->cursor.lanes);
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

/* The last pairs of the last digit are left for the caller, which then finishes one point at a time. */
static void add_digit(const BlockStep *step, int digit) {
    Lowering *lowering = step->tile->lowering;
    int steps = step->tile->nest->stage->dot.block / DOT_WORD_BYTES, run = MAX(step->method.paired_steps, 1);
    for (int s = 0; s < steps; s++) {
        if (2 * step->count > lowering->target->vector_registers)
            ir_fence(lowering->ir);
        for (int p = 0; p < step->count; p++)
            add_products(step, &step->points[p], s * DOT_WORD_BYTES, digit);

        bool is_full = s + 1 == steps ? digit + 1 < step->method.digits : (s + 1) % run == 0;
        for (int p = 0; is_full && p < step->count; p++)
            add_pairs(lowering->ir, &step->points[p], digit);
    }
}

void tile_accumulate_block(Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    g_autofree BlockPoint *points = g_new(BlockPoint, nest->tile.unrolled_points);
    BlockStep step = {tile, nest_block_method(lowering->tree, nest, lowering->target), .points = points};
    start_points(&step, outer);

    find_partners(&step);
    swap_square_order(&step);
    for (int digit = 0; digit < step.method.digits; digit++)
        add_digit(&step, digit);
    swap_square_order(&step);

    for (int p = 0; p < step.count; p++) {
        add_pairs(lowering->ir, &points[p], step.method.digits - 1);
        add_scaled(&step, &points[p]);
    }
}
