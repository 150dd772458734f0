#include "te/small_weights.h"

#include <stdlib.h>

bool te_are_small_weights(const int8_t values[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (abs(values[i]) > TE_MAX_SMALL_WEIGHT)
            return false;
    return true;
}

const TeExpr *te_clamp_weight(Arena *arena, const TeExpr *weight) {
    const TeExpr *raised = te_binary(arena, TE_MAX, weight, te_number(arena, DTYPE_I8, -TE_MAX_SMALL_WEIGHT));
    return te_binary(arena, TE_MIN, raised, te_number(arena, DTYPE_I8, TE_MAX_SMALL_WEIGHT));
}

static const TeExpr *operand_beside(const TeExpr *expr, TeOp op, int64_t limit) {
    bool matches = expr && expr->op == op && expr->type == DTYPE_I8 && expr->args[1]->op == TE_LITERAL &&
                   expr->args[1]->value.integer == limit;
    return matches ? expr->args[0] : NULL;
}

const TeExpr *te_clamped_weight(const TeExpr *expr) {
    return operand_beside(operand_beside(expr, TE_MIN, TE_MAX_SMALL_WEIGHT), TE_MAX, -TE_MAX_SMALL_WEIGHT);
}
