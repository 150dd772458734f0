#include "te/integer_range.h"

/* Stages may share their operands, so following all loads could take exponential time. */
enum { MAX_STAGES_FOLLOWED = 3, WORD_BITS = 32 };

IntegerRange te_type_range(DType type) {
    const DTypeInfo *info = dtype_info(type);
    if (type == DTYPE_BOOL)
        return (IntegerRange){0, 1};
    int bits = 8 * info->bytes - info->is_signed;
    if (info->is_float || bits >= WORD_BITS - 1)
        return (IntegerRange){INT32_MIN, INT32_MAX};
    return (IntegerRange){info->is_signed ? -(1 << bits) : 0, (1 << bits) - 1};
}

static bool is_bounded(IntegerRange range) {
    return range.low > INT32_MIN && range.high < INT32_MAX;
}

bool te_range_fits(IntegerRange range, DType type) {
    IntegerRange all = te_type_range(type);
    int32_t low = dtype_info(type)->is_signed ? all.low : 0;
    return !dtype_info(type)->is_float && is_bounded(range) && range.low >= low && range.high <= all.high;
}

static IntegerRange narrowed_by(TeOp op, IntegerRange range, int32_t literal) {
    if (op == TE_BIT_AND && literal >= 0)
        return (IntegerRange){0, literal};
    if (op == TE_MIN)
        return (IntegerRange){MIN(range.low, literal), MIN(range.high, literal)};
    if (op == TE_MAX)
        return (IntegerRange){MAX(range.low, literal), MAX(range.high, literal)};
    if (op == TE_SHIFT_RIGHT && is_bounded(range) && literal >= 0 && literal < WORD_BITS)
        return (IntegerRange){range.low >> literal, range.high >> literal};
    return te_type_range(DTYPE_I32);
}

static IntegerRange range_within(const TeProgram *program, const TeExpr *expr, int stages) {
    IntegerRange range = te_type_range(DTYPE_I32);
    const TeTensor *source = expr->op == TE_LOAD ? &program->tensors[expr->index] : NULL;
    if (dtype_info(expr->type)->is_float)
        return range;

    if (source) {
        if (source->kind == TE_STAGE && source->reduce_count == 0 && stages > 0)
            range = range_within(program, source->body, stages - 1);
    } else if (expr->op == TE_CAST) {
        range = range_within(program, expr->args[0], stages);
    } else if (expr->count == 2 && expr->type != DTYPE_BOOL && expr->args[1]->op == TE_LITERAL) {
        int64_t literal = expr->args[1]->value.integer;
        if (literal > INT32_MIN && literal < INT32_MAX)
            range = narrowed_by(expr->op, range_within(program, expr->args[0], stages), (int32_t)literal);
    }
    return te_range_fits(range, expr->type) ? range : te_type_range(expr->type);
}

IntegerRange te_integer_range(const TeProgram *program, const TeExpr *expr) {
    return range_within(program, expr, MAX_STAGES_FOLLOWED);
}
