/* Index arithmetic as IR. Terms are summed from the outermost loop inward and constants are kept apart, so
 * that a tile's accesses share one address, and most of its sum leaves the inner loops. */
#include "schedule/lower/lowering.h"

void cursor_advance(Lowering *lowering, Cursor *cursor, int position, Affine counter) {
    Affine *offset = &cursor->offsets[cursor->nest->stage->loops[position].axis];
    cursor->counters[position] = counter;
    *offset = affine_add(lowering->symbols, *offset, counter, cursor->nest->counters.strides[position]);
}

void cursor_enter_vector(Lowering *lowering, Cursor *cursor, int active, int lanes) {
    Symbol **lane = &lowering->lane_symbols[active];
    if (!*lane)
        *lane = symbol_new_lane(lowering->symbols, active);
    cursor->active = active;
    cursor->lanes = lanes;
    cursor_advance(lowering, cursor, cursor->nest->stage->loop_count - 1,
                   affine_symbol(lowering->symbols, *lane));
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

IrValue lower_test(Lowering *lowering, const Cursor *cursor, Affine slack) {
    IrBuilder *ir = lowering->ir;
    AffineRange range = affine_range(slack);
    if (range.low >= 0 || range.high < 0)
        return ir_truth(ir, range.low >= 0);
    IrValue terms = lower_terms(lowering, cursor, slack, NULL), bound = ir_index(ir, -slack.constant);
    if (ir_get(ir, terms)->lanes > 1 && range.low - slack.constant >= INT32_MIN &&
        range.high - slack.constant <= INT32_MAX) {
        terms = ir_cast(ir, DTYPE_I32, terms);
        bound = ir_cast(ir, DTYPE_I32, bound);
    }
    return ir_binary(ir, TE_GE, terms, bound);
}

IrValue lower_active_lanes(Lowering *lowering, const Cursor *cursor) {
    IrBuilder *ir = lowering->ir;
    if (cursor->active == cursor->lanes)
        return ir_truth(ir, true);
    return ir_binary(ir, TE_LT, narrow_lane_indices(ir, cursor->lanes),
                     ir_cast(ir, DTYPE_I32, ir_index(ir, cursor->active)));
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
