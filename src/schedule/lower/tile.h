/* What tiles of vectors and tiles of matrices share; private to the files that lower a tile. */
#pragma once

#include "schedule/lower/lowering.h"

typedef struct {
    Lowering *lowering;
    const Nest *nest;
    int rank;
    IrValue *accumulators;   /* variables, by slot; IR_NONE beyond the tile's edge */
    const TeExpr *term_test; /* which terms count, in steps that a horizon may cross; otherwise null */
} Tile;

typedef void TileBody(Tile *tile, const Cursor *cursor);

/* Moves the cursor to one point of the unrolled loops: of all of them, or of those over dimensions only.
 * Returns its accumulator's slot, or -1 for a point beyond the tile's edge. */
int tile_enter_point(const Tile *tile, Cursor *cursor, int point, bool with_reductions);
/* The tile's serial reduction loops, with `step` for the unrolled loops inside them. */
void tile_reduce(Tile *tile, const Cursor *cursor, TileBody *step);
/* The epilogues and the stores at one point. `sum` is the host's value, or IR_NONE if it has no reduction. */
void tile_finish_point(const Tile *tile, const Cursor *cursor, IrValue sum);
/* The same at every point, from the accumulators. */
void tile_finish(const Tile *tile, const Cursor *outer);

/* Of a member that has a storage. */
IrAddress tile_store_address(const Tile *tile, const Cursor *cursor, int tensor);

/* block.c */

/* One pass through the unrolled loops of a scaled sum. */
void tile_accumulate_block(Tile *tile, const Cursor *outer);

/* fold.c */

/* The epilogues and the stores of a tile whose vector runs along its reduction. */
void tile_finish_folding(const Tile *tile, const Cursor *outer);

/* horizon.c */

/* Whether any point of the tile at the cursor is before it. */
IrValue tile_reaches_horizon(const Tile *tile, const Cursor *cursor, const Horizon *horizon);
/* Of a running softmax: whether the tile has terms before their horizon, so many chunks after the cursor's.
 */
IrValue tile_reaches_chunk(const Tile *tile, const Cursor *cursor, int later);
/* Whether this is the innermost serial loop along which the reduction has a horizon. */
bool tile_splits_at_horizon(const Tile *tile, int position);
/* The first of its steps in `range` that has a term beyond that horizon, or the range's end. */
IrValue tile_first_crossed_step(const Tile *tile, const Cursor *cursor, int position, StepRange range);

/* prefetch.c */

/* `cursor` is just outside the unrolled loops. */
void tile_prefetch_cold_inputs(const Tile *tile, const Cursor *cursor);
void tile_prefetch_results(const Tile *tile, const Cursor *outer);

/* running.c */

/* Raises a chunk's maximum or total, so that the chunk gets no weight, and no NaN, if all its scores are
 * -inf. Doubles the total. */
IrValue tile_adjust_chunk(const Tile *tile, IrValue value);
/* Adds the accumulators to the partial results, and finishes the tile where `is_last` holds. */
void tile_join_chunk(const Tile *tile, const Cursor *cursor, IrValue is_last);

/* classes.c */

/* Runs `body` for each combination of the classes of the axes in [axis, end), under tests that pick it. */
void tile_dispatch(Tile *tile, const Cursor *outer, int axis, int end, TileBody *body);

/* totals.c */

/* Where the tile's partial results start. They lie tile after tile, in the order of the loops. */
Affine tile_partial_start(const Tile *tile, const Cursor *cursor);
/* Whether the reduction loops outside the tile are at their first step, or at their last. */
IrValue tile_reduction_is_at(const Tile *tile, const Cursor *cursor, bool last);

/* For fresh accumulators, before the tile's reduction loops. */
void tile_resume_reduction(const Tile *tile, const Cursor *cursor);
/* After those loops, if more terms are to come, or if none are. The second leaves the result in the
 * accumulators. */
void tile_suspend_reduction(const Tile *tile, const Cursor *cursor);
void tile_complete_reduction(const Tile *tile, const Cursor *cursor);
/* Adds the accumulators of a blocked sum to its totals, and clears them. */
void tile_end_block(const Tile *tile, const Cursor *cursor);

/* matrix.c */
void compute_matrix_tile(Tile *tile, const Cursor *cursor);
