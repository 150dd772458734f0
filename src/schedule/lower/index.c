/* Index arithmetic as IR. Terms are summed from the outermost loop inward and constants are kept apart, so
 * that a tile's accesses share one address, and most of its sum leaves the inner loops. */
#include "base/integer.h"
#include "schedule/lower/lowering.h"

#include <stdlib.h>

enum { MAX_SMALL_FACTOR = 1 << 12, MAX_LANE_SPAN = MAX_SMALL_FACTOR * IR_MAX_LANES };

void cursor_advance(Lowering *lowering, Cursor *cursor, int position, Affine counter) {
    Affine *offset = &cursor->offsets[cursor->nest->stage->loops[position].axis];
    cursor->counters[position] = affine_add(lowering->symbols, cursor->counters[position], counter, 1);
    *offset = affine_add(lowering->symbols, *offset, counter, cursor->nest->counters.strides[position]);
}

void cursor_spread_lanes(Lowering *lowering, Cursor *cursor, int position, int active) {
    Symbol **lane = &lowering->lane_symbols[active];
    if (!*lane)
        *lane = symbol_new_lane(lowering->symbols, active);
    cursor->active = cursor->lanes = active;
    cursor_advance(lowering, cursor, position, affine_symbol(lowering->symbols, *lane));
}

void cursor_enter_vector(Lowering *lowering, Cursor *cursor, int active, int lanes) {
    cursor_spread_lanes(lowering, cursor, cursor->nest->stage->loop_count - 1, active);
    cursor->lanes = lanes;
}

Cursor cursor_at_term(const Cursor *cursor, int term) {
    Cursor moved = *cursor;
    int axis = cursor->nest->stage->dot.axis;
    moved.offsets[axis] = affine_offset(moved.offsets[axis], term);
    moved.term = term;
    return moved;
}

void cursor_coordinates(Lowering *lowering, const Cursor *cursor, Affine coordinates[TE_MAX_AXES]) {
    for (int axis = 0; axis < te_axis_count(cursor->nest->tensor); axis++)
        coordinates[axis] =
            affine_add(lowering->symbols, cursor->nest->region.origin[axis], cursor->offsets[axis], 1);
}

Affine cursor_values_left(Lowering *lowering, const Cursor *cursor, int axis) {
    Affine whole = affine_extent(lowering->symbols, te_axis_size(cursor->nest->tensor, axis));
    return affine_add(lowering->symbols,
                      affine_add(lowering->symbols, whole, cursor->nest->region.origin[axis], -1),
                      cursor->offsets[axis], -1);
}

/* Subtracts the multiple of `room` that cancels its counters, which leaves a comparison of sizes. */
static bool follows_from(Lowering *lowering, Affine room, Affine slack) {
    for (int i = 0; i < room.count; i++) {
        int64_t theirs = -room.terms[i].factor, own = -affine_factor(slack, room.terms[i].symbol);
        if (room.terms[i].symbol->kind == SYMBOL_SIZE || theirs <= 0 || own <= 0)
            continue;
        int64_t common = common_divisor(own, theirs), scale = theirs / common;
        if (MAX(scale, own / common) > MAX_SMALL_FACTOR)
            return false;
        Affine scaled = affine_add(lowering->symbols, affine_constant(0), slack, scale);
        return affine_least(affine_add(lowering->symbols, scaled, room, -own / common)) > -scale;
    }
    return false;
}

bool cursor_proves(Lowering *lowering, const Cursor *cursor, Affine slack) {
    if (!affine_is_open(slack, -1))
        return affine_range(slack).low >= 0;
    bool is_proved = affine_least(slack) >= 0;
    for (uint32_t axes = cursor->placed_axes; axes && !is_proved; axes &= axes - 1)
        is_proved = follows_from(lowering, cursor->rooms[__builtin_ctz(axes)], slack);
    return is_proved;
}

static IrValue lower_division(Lowering *lowering, const Cursor *cursor, const Symbol *symbol) {
    IrBuilder *ir = lowering->ir;
    /* The operand is never negative, and vectors divide far more quickly in 32 bits. */
    bool is_narrow = symbol->per_lane && affine_range(symbol->derived.operand).high <= UINT32_MAX;
    DType type = is_narrow ? DTYPE_U32 : DTYPE_U64;
    IrValue operand = ir_cast(ir, type, lower_affine(lowering, cursor, symbol->derived.operand));
    IrValue divisor = ir_cast(ir, type, ir_index(ir, symbol->derived.divisor));
    return ir_cast(ir, DTYPE_I64,
                   ir_binary(ir, symbol->kind == SYMBOL_QUOTIENT ? TE_DIV : TE_MOD, operand, divisor));
}

static IrValue lower_symbol(Lowering *lowering, const Cursor *cursor, const Symbol *symbol) {
    IrBuilder *ir = lowering->ir;
    if (symbol->kind == SYMBOL_COUNTER)
        return symbol->value;
    if (symbol->kind == SYMBOL_SIZE)
        return ir_size(ir, symbol->open.size);
    if (symbol->kind == SYMBOL_LANE)
        return ir_builtin(ir, IR_LANE_INDICES, cursor->lanes);
    if (symbol->kind != SYMBOL_CLAMP)
        return lower_division(lowering, cursor, symbol);
    IrValue value = lower_affine(lowering, cursor, symbol->derived.operand);
    AffineRange range = affine_range(symbol->derived.operand);
    if (range.low < symbol->range.low)
        value = ir_binary(ir, TE_MAX, value, ir_index(ir, symbol->range.low));
    if (range.high > symbol->range.high)
        value = ir_binary(ir, TE_MIN, value, ir_index(ir, symbol->range.high));
    return value;
}

/* Leaves out the constant, and the lane's own term if `lane_factor` is there to receive it. */
static IrValue lower_terms(Lowering *lowering, const Cursor *cursor, Affine a, int64_t *lane_factor) {
    IrBuilder *ir = lowering->ir;
    IrValue sum = ir_index(ir, 0);
    for (int per_lane = 0; per_lane < 2; per_lane++) {
        for (int i = 0; i < a.count; i++) {
            const AffineTerm *term = &a.terms[i];
            if (term->symbol->per_lane != per_lane)
                continue;
            if (term->symbol->kind == SYMBOL_LANE && lane_factor) {
                *lane_factor = term->factor;
                continue;
            }
            IrValue value = lower_symbol(lowering, cursor, term->symbol);
            sum = ir_binary(ir, TE_ADD, sum, ir_binary(ir, TE_MUL, value, ir_index(ir, term->factor)));
        }
    }
    return sum;
}

IrValue lower_affine(Lowering *lowering, const Cursor *cursor, Affine a) {
    IrValue terms = lower_terms(lowering, cursor, a, NULL);
    return ir_binary(lowering->ir, TE_ADD, terms, ir_index(lowering->ir, a.constant));
}

static IrValue narrow_lane_indices(IrBuilder *ir, int lanes) {
    return ir_cast(ir, DTYPE_I32, ir_builtin(ir, IR_LANE_INDICES, lanes));
}

/* Whether the lane's own symbol is all that differs between lanes, with a small factor. */
static bool is_lane_ramp(Affine a) {
    int ramps = 0, per_lane = 0;
    for (int i = 0; i < a.count; i++) {
        ramps += a.terms[i].symbol->kind == SYMBOL_LANE && llabs(a.terms[i].factor) <= MAX_SMALL_FACTOR;
        per_lane += a.terms[i].symbol->per_lane;
    }
    return ramps == 1 && per_lane == 1;
}

/* What all lanes share is clamped first, so that they can be compared in 32 bits whatever the sizes. */
static IrValue lower_ramp_test(Lowering *lowering, const Cursor *cursor, Affine slack) {
    IrBuilder *ir = lowering->ir;
    int64_t factor = 0;
    IrValue shared = lower_terms(lowering, cursor, slack, &factor);
    shared = ir_binary(ir, TE_ADD, shared, ir_index(ir, slack.constant));
    shared = ir_binary(ir, TE_MAX, shared, ir_index(ir, -MAX_LANE_SPAN));
    shared = ir_cast(ir, DTYPE_I32, ir_binary(ir, TE_MIN, shared, ir_index(ir, MAX_LANE_SPAN)));
    IrValue step = ir_cast(ir, DTYPE_I32, ir_index(ir, -factor));
    return ir_binary(ir, TE_GE, shared, ir_binary(ir, TE_MUL, narrow_lane_indices(ir, cursor->lanes), step));
}

IrValue lower_test(Lowering *lowering, const Cursor *cursor, Affine slack) {
    IrBuilder *ir = lowering->ir;
    AffineRange range = affine_range(slack);
    if (range.low >= 0 || range.high < 0)
        return ir_truth(ir, range.low >= 0);
    if (cursor_proves(lowering, cursor, slack))
        return ir_truth(ir, true);
    if ((affine_is_open(slack, -1) || cursor->masked_axes) && is_lane_ramp(slack))
        return lower_ramp_test(lowering, cursor, slack);

    IrValue terms = lower_terms(lowering, cursor, slack, NULL), bound = ir_index(ir, -slack.constant);
    if (ir_get(ir, terms)->lanes > 1 && range.low - slack.constant >= INT32_MIN &&
        range.high - slack.constant <= INT32_MAX) {
        terms = ir_cast(ir, DTYPE_I32, terms);
        bound = ir_cast(ir, DTYPE_I32, bound);
    }
    return ir_binary(ir, TE_GE, terms, bound);
}

IrValue lower_exists(Lowering *lowering, const Cursor *cursor, uint32_t axes) {
    IrValue exists = ir_truth(lowering->ir, true);
    for (axes &= cursor->masked_axes; axes; axes &= axes - 1) {
        int axis = __builtin_ctz(axes);
        Affine slack = affine_add(lowering->symbols, cursor->last_offsets[axis], cursor->offsets[axis], -1);
        exists = ir_binary(lowering->ir, TE_AND, exists, lower_test(lowering, cursor, slack));
    }
    return exists;
}

IrValue lower_active_lanes(Lowering *lowering, const Cursor *cursor) {
    IrBuilder *ir = lowering->ir;
    int axis = cursor->nest->tile.vector_axis;
    if (cursor->lanes > 1 && (cursor->masked_axes >> axis & 1))
        return lower_exists(lowering, cursor, 1U << axis);
    if (cursor->active == cursor->lanes)
        return ir_truth(ir, true);
    return ir_binary(ir, TE_LT, narrow_lane_indices(ir, cursor->lanes),
                     ir_cast(ir, DTYPE_I32, ir_index(ir, cursor->active)));
}

void lower_add_stride(Lowering *lowering, const Cursor *cursor, Affine index, Size stride, Affine *element,
                      IrValue *extra) {
    IrBuilder *ir = lowering->ir;
    bool is_fixed = size_is_fixed(stride);
    if (is_fixed && (!affine_is_open(index, -1) || affine_can_scale(index, size_value(stride)))) {
        *element = affine_add(lowering->symbols, *element, index, size_value(stride));
        return;
    }

    /* The constant has a product of its own, which is the same in every step of the loops. */
    IrValue terms = lower_terms(lowering, cursor, index, NULL);
    IrValue part = ir_is_constant(ir, terms, 0) ? terms : ir_binary(ir, TE_MUL, terms, ir_size(ir, stride));
    if (*extra != IR_NONE)
        part = ir_binary(ir, TE_ADD, *extra, part);
    if (is_fixed)
        element->constant += (int64_t)((uint64_t)index.constant * (uint64_t)size_value(stride));
    else if (index.constant != 0)
        part = ir_binary(ir, TE_ADD, part,
                         ir_binary(ir, TE_MUL, ir_index(ir, index.constant), ir_size(ir, stride)));
    *extra = part;
}

IrAddress lower_address(Lowering *lowering, const Cursor *cursor, int storage, Affine element,
                        IrValue extra) {
    IrAddress address = {.storage = storage, .offset = element.constant, .lanes = 1, .active = 1, .terms = 1};
    address.index = lower_terms(lowering, cursor, element, &address.stride);
    if (extra != IR_NONE)
        address.index = ir_binary(lowering->ir, TE_ADD, address.index, extra);
    if (address.stride != 0 || ir_get(lowering->ir, address.index)->lanes > 1) {
        address.lanes = cursor->lanes;
        address.active = cursor->active;
    }
    return address;
}
