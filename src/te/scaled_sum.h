/* A sum of products of integers whose scale changes only from block to block:
 *
 *     sum(k) f32(i32(a[i, k]) * i32(w[k, j]) + select(k % 32 == 0, offset[i, k / 32], 0)) * scale[k / 32, j]
 *
 * The terms of a block can be added as integers, and scaled once. The offset is optional. */
#pragma once

#include "te/program.h"

/* The longest block that is summed at once. It is unrolled, and its sum must be exact in f32. */
enum { TE_MAX_BLOCK_TERMS = 128 };

typedef struct {
    const TeExpr *product; /* of two i32 */
    const TeExpr *offset;  /* i32, or null */
    const TeExpr *scale;   /* f32 */
    int axis;              /* the stage's last */
    int block;             /* divides the axis, and is a power of two */
} ScaledSum;

/* Whether the stage, with this body, is such a sum. Its block is the offset's, or else the longest. */
bool te_find_scaled_sum(const TeTensor *stage, const TeExpr *body, ScaledSum *sum);
/* The body of such a stage. */
const TeExpr *te_scaled_term(Arena *arena, const ScaledSum *sum);

/* The largest N for which the expression depends on the axis only through `axis / N`, by its form; 0 if it
 * does not use the axis. */
int64_t te_block_length(const TeExpr *expr, int axis);

/* Some bits of a u32: bit_and(shift_right(word, shift), mask). */
typedef struct {
    const TeExpr *word, *shift;
    int64_t mask;
} BitField;

/* `expr` may be cast to another integer type. */
bool te_find_bit_field(const TeExpr *expr, BitField *field);
const TeExpr *te_bit_field(Arena *arena, const BitField *field);
