#include "measure/compile/tolerance.h"

#include <math.h>

static const double BASE_TOLERANCE = 1e-4, TOLERANCE_PER_ROOT_TERM = 1e-6;
static const double F16_TOLERANCE = 0x1p-9, BF16_TOLERANCE = 0x1p-6, BYTE_TOLERANCE = 0x1p-6;

/* What a value has been through, on the way with most of it. */
typedef struct {
    bool is_open; /* its last bit: it follows from a sum of floats, or from a function that is approximated */
    int steps; /* roundings of such values to whole numbers, each of which may go either way at a near tie */
} Doubt;

static bool is_approximated(TeOp op) {
    return op == TE_POW || (op >= TE_EXP && op <= TE_ATAN);
}

static Doubt doubt_of(const TeExpr *expr, const Doubt tensors[]) {
    Doubt doubt = expr->op == TE_LOAD ? tensors[expr->index] : (Doubt){is_approximated(expr->op), 0};
    for (int i = 0; expr->op != TE_LOAD && i < expr->count; i++) {
        Doubt operand = doubt_of(expr->args[i], tensors);
        doubt = (Doubt){doubt.is_open || operand.is_open, MAX(doubt.steps, operand.steps)};
    }
    return doubt;
}

static bool is_quantiser(const TeTensor *stage) {
    if ((stage->type != DTYPE_U8 && stage->type != DTYPE_I8) || stage->body->op != TE_CAST)
        return false;
    const TeExpr *value = stage->body->args[0];
    return value->op == TE_ROUND || (value->op == TE_ADD && value->args[0]->op == TE_ROUND);
}

Tolerance tolerance_of(const TeProgram *task, int output) {
    Doubt doubts[TE_MAX_TENSORS] = {0};
    double longest = 1, storage = 0;
    for (int t = 0; t < task->count; t++) {
        const TeTensor *stage = &task->tensors[t];
        if (stage->kind != TE_STAGE)
            continue;
        longest = fmax(longest, te_reduction_length(stage));
        if (dtype_is_half(stage->type))
            storage = fmax(storage, stage->type == DTYPE_F16 ? F16_TOLERANCE : BF16_TOLERANCE);
        doubts[t] = doubt_of(stage->body, doubts);
        doubts[t].is_open |= stage->reduce_count > 0 && dtype_info(stage->type)->is_float &&
                             (stage->reducer == TE_ADD || stage->reducer == TE_MUL);
        doubts[t].steps += doubts[t].is_open && is_quantiser(stage);
    }
    storage = fmax(storage, doubts[output].steps > 0 ? BYTE_TOLERANCE : 0);
    return (Tolerance){.relative = BASE_TOLERANCE + TOLERANCE_PER_ROOT_TERM * sqrt(longest) + storage,
                       .steps = doubts[output].steps};
}
