/* The factors of a dot product as words: the terms that one lane takes, side by side, the first in the lowest
 * bits. Terms that lie together in memory, or in a pack, are one load, and fields in the bytes of one u32 are
 * a shift and a mask. Any others are joined one by one. */
#include "schedule/lower/lowering.h"

#include <limits.h>

typedef struct {
    Lowering *lowering;
    const Cursor *cursor; /* at the first term */
    Dot dot;
    int terms;        /* before the axis ends */
    bool may_overrun; /* the other factor's terms beyond the end are zeros that cancel anything */
} Word;

static IrValue join_term(IrBuilder *ir, IrValue word, IrValue term, int position, int size) {
    DType element = ir_get(ir, term)->type, type = dot_word_type(element, size);
    int bytes = dtype_info(element)->bytes;
    IrValue bits =
        ir_cast(ir, type, bytes == 1 ? ir_cast(ir, DTYPE_U8, term) : ir_bitcast(ir, DTYPE_U16, term));
    if (position == 0)
        return bits;
    IrValue shift = ir_constant(ir, type, (Scalar){.integer = (int64_t)8 * bytes * position});
    return ir_binary(ir, TE_BIT_OR, word, ir_binary(ir, TE_SHIFT_LEFT, bits, shift));
}

static const PackLayout *pack_of(const Nest *nest, const TeExpr *expr) {
    const PackLayout *layout = nest_pack_of(nest, expr);
    return layout && layout->terms > 1 ? layout : NULL;
}

static IrValue lower_word(const Word *word, const TeExpr *expr, IrValue guard);

/* Padding chooses between whole words. */
static IrValue select_word(const Word *word, const TeExpr *select, IrValue guard) {
    IrBuilder *ir = word->lowering->ir;
    IrValue condition = lower_value_where(word->lowering, word->cursor, select->args[0], guard);
    guard = ir_binary(ir, TE_AND, guard, lower_exists(word->lowering, word->cursor, select->args[0]->axes));
    if (ir_get(ir, condition)->op == IR_CONSTANT)
        return lower_word(word, select->args[ir_is_constant(ir, condition, true) ? 1 : 2], guard);
    IrValue yes = lower_word(word, select->args[1], ir_binary(ir, TE_AND, guard, condition));
    IrValue no =
        lower_word(word, select->args[2], ir_binary(ir, TE_AND, guard, ir_unary(ir, TE_NOT, condition)));
    return ir_select(ir, condition, yes, no);
}

static IrValue in_each_byte(IrBuilder *ir, int64_t byte) {
    return ir_constant(ir, DTYPE_U32, (Scalar){.integer = (byte & UINT8_MAX) * 0x01010101});
}

/* IR_NONE unless the terms lie at the same bits of the four bytes of one u32. */
static IrValue field_word(const Word *word, const BitField *field, IrValue guard) {
    IrBuilder *ir = word->lowering->ir;
    IrValue shift = lower_value_where(word->lowering, word->cursor, field->shift, guard);
    int64_t first = ir_get(ir, shift)->op == IR_CONSTANT ? ir_get(ir, shift)->constant.integer : CHAR_BIT;
    if (first >= CHAR_BIT || field->mask << first > UINT8_MAX ||
        te_block_length(field->word, word->dot.axis) % DOT_WORD_BYTES != 0)
        return IR_NONE;
    for (int term = 1; term < word->terms; term++) {
        Cursor cursor = cursor_at_term(word->cursor, term);
        if (!ir_is_constant(ir, lower_value_where(word->lowering, &cursor, field->shift, guard),
                            first + (int64_t)CHAR_BIT * term))
            return IR_NONE;
    }

    IrValue bits = lower_value_where(word->lowering, word->cursor, field->word, guard);
    bits = first > 0 ? ir_binary(ir, TE_SHIFT_RIGHT, bits, shift) : bits;
    return ir_binary(ir, TE_BIT_AND, bits, in_each_byte(ir, field->mask));
}

/* What can be done to four bytes at once; IR_NONE for anything else. */
static IrValue computed_word(const Word *word, const TeExpr *expr, IrValue guard) {
    IrBuilder *ir = word->lowering->ir;
    BitField field;
    if (te_find_bit_field(expr, &field))
        return field_word(word, &field, guard);
    if (expr->op == TE_CAST && expr->type != DTYPE_BOOL && dtype_info(expr->args[0]->type)->bytes == 1)
        return computed_word(word, expr->args[0], guard);
    if (expr->op != TE_BIT_XOR || expr->args[1]->op != TE_LITERAL)
        return IR_NONE;
    IrValue bits = lower_word(word, expr->args[0], guard);
    return ir_binary(ir, TE_BIT_XOR, bits, in_each_byte(ir, expr->args[1]->value.integer));
}

static IrValue lower_word(const Word *word, const TeExpr *expr, IrValue guard) {
    Lowering *lowering = word->lowering;
    const PackLayout *layout = pack_of(word->cursor->nest, expr);
    if (layout)
        return lower_packed_load(lowering, word->cursor, layout, layout->terms);
    if (expr->op == TE_SELECT && !(expr->args[0]->axes >> word->dot.axis & 1))
        return select_word(word, expr, guard);
    IrValue joined = word->terms == DOT_WORD_BYTES ? computed_word(word, expr, guard) : IR_NONE;
    bool is_in_place = expr->op == TE_LOAD && !nest_pack_of(word->cursor->nest, expr);
    if (is_in_place && (word->terms == word->dot.size || word->may_overrun))
        joined = lower_adjacent_terms(lowering, word->cursor, expr, word->terms, guard);
    if (joined != IR_NONE)
        return joined;
    for (int term = 0; term < word->terms; term++) {
        Cursor cursor = cursor_at_term(word->cursor, term);
        joined = join_term(lowering->ir, joined, lower_value_where(lowering, &cursor, expr, guard), term,
                           word->dot.size);
    }
    return joined;
}

IrValue lower_whole_word(Lowering *lowering, const Cursor *cursor, const TeExpr *factor) {
    Dot dot = cursor->nest->stage->dot;
    return lower_word(&(Word){lowering, cursor, dot, .terms = dot.size}, factor,
                      ir_truth(lowering->ir, true));
}

IrValue lower_dot(Lowering *lowering, const Cursor *cursor, int terms, IrValue sum) {
    const Nest *nest = cursor->nest;
    Dot dot = nest->stage->dot;
    IrValue words[2];
    for (int side = 0; side < 2; side++) {
        Word word = {lowering, cursor, dot, terms,
                     nest->tensor->type == DTYPE_I32 && pack_of(nest, nest->body.factors[!side])};
        words[side] = dot.size == 1
                          ? lower_value(lowering, cursor, NULL, nest->body.factors[side])
                          : lower_word(&word, nest->body.factors[side], ir_truth(lowering->ir, true));
    }
    return ir_dot(lowering->ir, sum, words, dot_describe(lowering->tree->program, nest->body.factors),
                  dot.size);
}

static IrValue is_within_axis(Lowering *lowering, const Cursor *cursor, int axis) {
    return lower_test(lowering, cursor, affine_offset(cursor_values_left(lowering, cursor, axis), -1));
}

IrValue lower_bounded_word(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    IrBuilder *ir = lowering->ir;
    Dot dot = cursor->nest->stage->dot;
    Cursor last = cursor_at_term(cursor, dot.size - 1);
    IrValue is_inside = lower_is_inside(lowering, cursor, load), joined = IR_NONE;
    if (is_inside == lower_is_inside(lowering, &last, load) &&
        ir_is_constant(ir, is_within_axis(lowering, &last, dot.axis), true))
        joined = lower_adjacent_terms(lowering, cursor, load, dot.size, is_inside);
    if (joined != IR_NONE)
        return ir_select(ir, is_inside, joined, ir_constant(ir, ir_get(ir, joined)->type, (Scalar){0}));
    for (int term = 0; term < dot.size; term++) {
        Cursor at = cursor_at_term(cursor, term);
        IrValue is_wanted = is_within_axis(lowering, &at, dot.axis);
        IrValue value = lower_bounded_load(lowering, &at, load);
        joined =
            join_term(ir, joined, ir_select(ir, is_wanted, value, ir_constant(ir, load->type, (Scalar){0})),
                      term, dot.size);
    }
    return joined;
}
