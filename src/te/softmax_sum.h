/* A sum whose weights are a softmax along its axis, as at the end of attention:
 *
 *     m[q] = max(k) s[q, k]        l[q] = sum(k) exp(s[q, k] - m[q])
 *     y[q, d] = sum(k) exp(s[q, k] - m[q]) / l[q] * v[k, d]
 *
 * Maps in between may be stages, and the three reductions may share a horizon. Such a sum can be put together
 * from the same sums over chunks of the axis, each with a softmax of its own. */
#pragma once

#include "te/program.h"

typedef struct {
    const TeExpr *maximum, *total; /* the loads of m and l, in the sum's axes */
} SoftmaxSum;

/* Whether the stage is such a sum, in f32, and nothing else depends on its m and l. */
bool te_find_softmax_sum(Arena *arena, const TeProgram *program, int stage, SoftmaxSum *sum);
