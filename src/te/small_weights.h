/* Weights of type i8 that have only 7 bits, as many quantisers make them. A task says so by clamping them,
 * which changes none of its model's values, and lets processors without VNNI multiply bytes exactly. */
#pragma once

#include "te/expr.h"

/* Two products of such a weight and a u8 fit in an i16. */
enum { TE_MAX_SMALL_WEIGHT = 64 };

bool te_are_small_weights(const int8_t values[], size_t count);

/* min(max(weight, -64), 64), of an i8. */
const TeExpr *te_clamp_weight(Arena *arena, const TeExpr *weight);
/* The weight inside such an expression; null for any other. */
const TeExpr *te_clamped_weight(const TeExpr *expr);
