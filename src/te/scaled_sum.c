#include "te/scaled_sum.h"

#include "base/integer.h"

static bool is_literal(const TeExpr *expr, int64_t value) {
    return expr->op == TE_LITERAL && expr->value.integer == value;
}

/* The positive literal in `axis op literal`, or 0. */
static int64_t literal_beside_axis(const TeExpr *expr, TeOp op, int axis) {
    bool matches = expr->op == op && expr->args[0]->op == TE_AXIS && expr->args[0]->index == axis &&
                   expr->args[1]->op == TE_LITERAL;
    return matches ? MAX(expr->args[1]->value.integer, 0) : 0;
}

int64_t te_block_length(const TeExpr *expr, int axis) {
    if (!(expr->axes >> axis & 1))
        return 0;
    int64_t length = expr->op == TE_AXIS ? 1 : literal_beside_axis(expr, TE_DIV, axis);
    if (length > 0)
        return length;
    for (int i = 0; i < expr->count; i++)
        length = common_divisor(length, te_block_length(expr->args[i], axis));
    return length;
}

/* Takes the offset off the term, if it has one of the right form. Returns its period, or 0. */
static int64_t split_offset(ScaledSum *sum) {
    const TeExpr *choice = sum->product->op == TE_ADD ? sum->product->args[1] : NULL;
    if (!choice || choice->op != TE_SELECT || !is_literal(choice->args[2], 0) ||
        choice->args[0]->op != TE_EQ || !is_literal(choice->args[0]->args[1], 0))
        return 0;
    int64_t period = literal_beside_axis(choice->args[0]->args[0], TE_MOD, sum->axis);
    if (period > 0) {
        sum->offset = choice->args[1];
        sum->product = sum->product->args[0];
    }
    return period;
}

bool te_find_scaled_sum(const TeTensor *stage, const TeExpr *body, ScaledSum *sum) {
    if (stage->kind != TE_STAGE || stage->reduce_count == 0 || stage->reducer != TE_ADD ||
        stage->type != DTYPE_F32 || body->op != TE_MUL || body->args[0]->op != TE_CAST ||
        body->args[0]->args[0]->type != DTYPE_I32)
        return false;
    *sum = (ScaledSum){body->args[0]->args[0], .scale = body->args[1], .axis = te_axis_count(stage) - 1};
    Size terms = te_axis_size(stage, sum->axis);
    int64_t period = split_offset(sum);
    if (sum->product->op != TE_MUL || !size_is_fixed(terms))
        return false;

    int64_t block = common_divisor(common_divisor(size_value(terms), TE_MAX_BLOCK_TERMS),
                                   te_block_length(sum->scale, sum->axis));
    sum->block = (int)(sum->offset ? MIN(period, block) : block);
    return !sum->offset || block % period == 0;
}

const TeExpr *te_scaled_term(Arena *arena, const ScaledSum *sum) {
    const TeExpr *term = sum->product;
    if (sum->offset) {
        const TeExpr *place =
            te_binary(arena, TE_MOD, te_axis(arena, sum->axis), te_index(arena, sum->block));
        const TeExpr *is_first = te_binary(arena, TE_EQ, place, te_index(arena, 0));
        term = te_binary(arena, TE_ADD, term,
                         te_select(arena, is_first, sum->offset, te_number(arena, DTYPE_I32, 0)));
    }
    return te_binary(arena, TE_MUL, te_cast(arena, DTYPE_F32, term), sum->scale);
}

bool te_find_bit_field(const TeExpr *expr, BitField *field) {
    if (expr->op == TE_CAST && !dtype_info(expr->type)->is_float && expr->type != DTYPE_BOOL)
        expr = expr->args[0];
    if (expr->op != TE_BIT_AND || expr->type != DTYPE_U32 || expr->args[0]->op != TE_SHIFT_RIGHT ||
        expr->args[1]->op != TE_LITERAL)
        return false;
    *field = (BitField){expr->args[0]->args[0], expr->args[0]->args[1], expr->args[1]->value.integer};
    return true;
}

const TeExpr *te_bit_field(Arena *arena, const BitField *field) {
    return te_binary(arena, TE_BIT_AND, te_binary(arena, TE_SHIFT_RIGHT, field->word, field->shift),
                     te_literal(arena, DTYPE_U32, (Scalar){.integer = field->mask}));
}
