/* Rewrites, which give another program for the same task; sketch/space.c decides which are searched. Each
 * returns null where it does not apply. A result has the task's arguments, perhaps under other shapes, and
 * lives in `arena`. */
#pragma once

#include "schedule/loops/convolution.h"
#include "schedule/target/target.h"

/* Joins neighbouring axes that every access walks as one, such as a pointwise convolution's rows and columns,
 * so that tiles can run across them. */
const TeProgram *rewrite_merge_axes(Arena *arena, const TeProgram *program);

/* Widens a cold factor of 16 bits in a stage of its own. It returns `program` itself where there is none. */
const TeProgram *rewrite_hoist_widening(Arena *arena, const TeProgram *program);

/* Give weights that are widened as they are loaded a stage of their own: integers, and f16 or bf16. */
const TeProgram *rewrite_unpack_weights(Arena *arena, const TeProgram *program);
const TeProgram *rewrite_widen_weights(Arena *arena, const TeProgram *program);

/* Takes the zero points out of scaled sums, whose factors are then bytes that the target multiplies. It
 * returns `program` itself where there are none. */
const TeProgram *rewrite_zero_points(Arena *arena, const TeProgram *program, const Target *target);

/* Converts the factors of sums of narrow products to what the target's instructions take. It returns
 * `program` itself where there is nothing to convert, and so does the next. */
const TeProgram *rewrite_fit_factors(Arena *arena, const TeProgram *program, const Target *target);

/* Widens bf16 factors in stages of their own, so that the rules for f32 apply to their products. */
const TeProgram *rewrite_widen_factors(Arena *arena, const TeProgram *program);

/* Joins a narrow convolution's last window with its few channels, so that their terms fill a matrix. */
const TeProgram *rewrite_join_window(Arena *arena, const TeProgram *program);

/* Sums a long reduction with few results in parts, which threads can share. */
const TeProgram *rewrite_split_reduction(Arena *arena, const TeProgram *program);

/* Swaps the last two dimensions of a product whose rows are then reduced, and of the maps in between. */
const TeProgram *rewrite_transpose_rows(Arena *arena, const TeProgram *program);

/* Makes a strided convolution a plain one, by moving the phases of its data in among the channels. It saves
 * nothing by itself, but the phases can then share the points of a transform. */
const TeProgram *rewrite_join_phases(Arena *arena, const TeProgram *program);

/* Computes a convolution in tiles of `tiles[N]` outputs along its Nth window, with fewer products, by
 * Winograd's method. A window whose tile is 1 stays as it is. */
const TeProgram *rewrite_winograd(Arena *arena, const TeProgram *program, const int tiles[]);

/* One way to apply Winograd's method: rewrite_join_phases or not, then rewrite_winograd with these tiles. Two
 * tasks with the same variant and the same weights get the same transformed weights. */
typedef struct {
    bool joins_phases;
    int tiles[CONVOLUTION_MAX_WINDOWS]; /* all 0 for the direct method */
} WinogradVariant;

const TeProgram *rewrite_winograd_variant(Arena *arena, const TeProgram *program, WinogradVariant variant);

enum { MAX_WINOGRAD_VARIANTS = 4 };

/* Chooses the few that could be the fastest on some processor, and are accurate enough. Returns their
 * number. */
int winograd_choose_variants(Arena *arena, const TeProgram *program, int lanes,
                             WinogradVariant offers[MAX_WINOGRAD_VARIANTS]);

/* Ways to compute a matrix product with fewer multiplications, of which one or both are taken. */
typedef struct {
    bool has_strassen; /* one level of Strassen's method */
    bool has_pairs;    /* Winograd's inner product */
} FastProduct;

/* Rewrites each product of data and constant weights that is large enough for the method. */
const TeProgram *rewrite_fast_products(Arena *arena, const TeProgram *program, FastProduct method, int lanes);

/* Gives the clamp of a product's small weights a stage of its own, which runs at compile time. Returns the
 * program itself if it has none. */
const TeProgram *rewrite_hoist_clamps(Arena *arena, const TeProgram *program);
