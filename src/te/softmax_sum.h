/* A sum whose weights are a softmax along its axis, as at the end of attention:
 *
 *     m[q] = max(k) s[q, k]        l[q] = sum(k) exp(s[q, k] - m[q])
 *     y[q, d] = sum(k) exp(s[q, k] - m[q]) / l[q] * v[k, d]
 *
 * Maps in between may be stages, and the three reductions may share a horizon. Such a sum can be put together
 * from the same sums over chunks of the axis, each with a softmax of its own. */
#pragma once

#include "te/program.h"

/* Which rows get weights of zero where a plain softmax gives NaN. */
typedef enum {
    GUARD_NONE,
    GUARD_HIDDEN_ROWS, /* those whose scores are all -inf, by tests of m and l, as in ONNX's Attention */
    GUARD_ALL_NAN,     /* all, by a test of each weight, as in PyTorch */
} SoftmaxGuard;

typedef struct {
    const TeExpr *maximum, *total; /* the loads of m and l, in the sum's axes */
    SoftmaxGuard guard;
} SoftmaxSum;

/* The x of !(x == x), or null. */
const TeExpr *te_tested_for_nan(const TeExpr *condition);

/* Whether the stage is such a sum, in f32, and nothing else depends on its m and l. */
bool te_find_softmax_sum(Arena *arena, const TeProgram *program, int stage, SoftmaxSum *sum);
