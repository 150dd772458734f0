/* What the parts of lowering share; private to this folder.  */
#pragma once

#include "schedule/ir/builder.h"
#include "schedule/lower/lower.h"

_Static_assert((int)SCHEDULE_MAX_LANES <= (int)IR_MAX_LANES, "every vector loop must fit a vector of the IR");

typedef struct {
    LoopTree *tree;
    const Target *target;
    Symbols *symbols;
    IrBuilder *ir;
    Symbol *lane_symbols[SCHEDULE_MAX_LANES + 1]; /* by the number of active lanes */
    IrValue matrix_owner; /* a variable: the host whose shapes the matrix registers have, or -1 */
} Lowering;

/* A position inside a nest's loops. Code that goes deeper works on a copy. */
typedef struct {
    const Nest *nest;
    Affine offsets[TE_MAX_AXES];         /* from the region's origin, by the loops that are open */
    Affine counters[SCHEDULE_MAX_LOOPS]; /* of those loops */
    int64_t tile[TE_MAX_AXES];           /* the size of the tile at hand */
    int lanes, active;                   /* of the vector at hand */
    int term;                            /* of the dot product at hand */

    /* Within a tile, by variable axis: by how much the tensor goes on after the values that are known to
     * exist, which is never negative. */
    uint32_t placed_axes;
    Affine rooms[TE_MAX_AXES];
    /* The axes along which the tile may pass the tensor's end, and the last offset that exists. */
    uint32_t masked_axes;
    Affine last_offsets[TE_MAX_AXES];
} Cursor;

/* lower.c: the loops outside a tile. */

/* Where the loop at `position` ends, so as not to pass the region's end. */
IrValue lower_loop_end(Lowering *lowering, const Cursor *cursor, int position);
typedef struct {
    IrValue begin, end;
} StepRange;

/* The steps that the serial loop at `position` needs. */
StepRange lower_all_steps(Lowering *lowering, const Cursor *cursor, int position);
/* Opens a loop over blocks of so many steps, up to `end`, and returns the steps of one block. */
StepRange lower_block_loop(Lowering *lowering, IrValue end, int64_t steps);
/* Opens the loop at `position`. */
void lower_loop(Lowering *lowering, Cursor *cursor, int position, StepRange range);
/* The producers that are computed, and the packs that are filled, just inside the first `level` loops. */
void lower_producers(Lowering *lowering, const Cursor *cursor, int level);
/* Of values that are not negative. */
IrValue lower_quotient(IrBuilder *ir, IrValue a, IrValue b);
/* Of the loops in [first, end). */
Size lower_count_iterations(const Nest *nest, int first, int end);

/* A run of the iterations of a nest's parallel loops, counted as one loop. */
typedef struct {
    IrValue first, last;
} Share;

/* shares.c. Opens blocks that are entered for each run of a root nest that falls to this thread, and returns
 * their number. A nest with no parallel loop is left to thread 0. */
int lower_open_share(Lowering *lowering, const Nest *nest, Share *share);

/* tile.c */

/* The loops from the tile's entry on, with the epilogues and the stores. */
void lower_tile(Lowering *lowering, const Cursor *cursor);

/* sums.c */

typedef struct {
    int sum; /* its number */
    IrValue value;
    double coefficient;
} SumTerm;

/* Adds each term to sums[term.sum], which may start as IR_NONE. Uses up `terms`. */
void lower_sums(IrBuilder *ir, SumTerm terms[], int count, IrValue sums[]);

/* dot.c */

/* `sum` plus the first `terms` products from the cursor on. */
IrValue lower_dot(Lowering *lowering, const Cursor *cursor, int terms, IrValue sum);
/* The word of a factor, none of whose terms is past the axis's end. */
IrValue lower_whole_word(Lowering *lowering, const Cursor *cursor, const TeExpr *factor);
/* The word that a pack holds of a load. Its terms are zero beyond the axis and outside the window. */
IrValue lower_bounded_word(Lowering *lowering, const Cursor *cursor, const TeExpr *load);

/* pack.c */

/* Fills a pack. `cursor` is at the pack's level, or fresh for one in `prepare`. */
void lower_pack(Lowering *lowering, const Cursor *cursor, const PackLayout *layout);
/* Prefetches one step's share of the pack's next block. `cursor` is just outside the unrolled loops. */
void lower_block_prefetch(Lowering *lowering, const Cursor *cursor, const PackLayout *layout);
/* Where the cursor reads the pack. */
IrAddress lower_pack_address(Lowering *lowering, const Cursor *cursor, const PackLayout *layout);
/* One element in each lane, or a word of all the layout's `terms`. */
IrValue lower_packed_load(Lowering *lowering, const Cursor *cursor, const PackLayout *layout, int terms);

/* horizon.c */

/* `end`, or the step of the loop at `position` from which the tile's terms are all beyond their horizon. */
IrValue lower_end_at_horizon(Lowering *lowering, const Cursor *cursor, int position, IrValue end);

/* prefetch.c */

/* If the load is of a constant in place, prefetches what it will read in the next tile along the vector. */
void lower_next_tile_prefetch(Lowering *lowering, const Cursor *cursor, const TeExpr *load);

/* index.c */

/* Adds `counter` to the value of the loop at `position`, which starts at 0. */
void cursor_advance(Lowering *lowering, Cursor *cursor, int position, Affine counter);
/* Lets so many lanes take the next steps of the loop at `position`. */
void cursor_spread_lanes(Lowering *lowering, Cursor *cursor, int position, int active);
/* Enters the vector loop with this many lanes in use, in a vector of `lanes`. */
void cursor_enter_vector(Lowering *lowering, Cursor *cursor, int active, int lanes);
/* From a dot product's first term to this one. */
Cursor cursor_at_term(const Cursor *cursor, int term);
void cursor_coordinates(Lowering *lowering, const Cursor *cursor, Affine coordinates[TE_MAX_AXES]);

/* How many values the tensor has along the axis, from the cursor on. */
Affine cursor_values_left(Lowering *lowering, const Cursor *cursor, int axis);
/* Whether `slack` is at least 0 wherever the cursor can be. */
bool cursor_proves(Lowering *lowering, const Cursor *cursor, Affine slack);

IrValue lower_affine(Lowering *lowering, const Cursor *cursor, Affine a);
/* Whether `slack` is at least 0: a constant wherever its range decides that. */
IrValue lower_test(Lowering *lowering, const Cursor *cursor, Affine slack);
/* Whether the cursor is before the tensor's end along these axes. */
IrValue lower_exists(Lowering *lowering, const Cursor *cursor, uint32_t axes);
/* Which lanes are in use. */
IrValue lower_active_lanes(Lowering *lowering, const Cursor *cursor);
/* Adds index * stride to an element's position. What has no affine form goes into `*extra`, or IR_NONE. */
void lower_add_stride(Lowering *lowering, const Cursor *cursor, Affine index, Size stride, Affine *element,
                      IrValue *extra);
/* The address of `element`, plus `extra` unless that is IR_NONE. It is a scalar's if no lane differs. */
IrAddress lower_address(Lowering *lowering, const Cursor *cursor, int storage, Affine element, IrValue extra);

/* value.c */

/* An expression of the cursor's nest. `members` holds the values of the nest's members so far, or is null. */
IrValue lower_value(Lowering *lowering, const Cursor *cursor, const IrValue members[], const TeExpr *expr);
/* An expression of the host, whose loads happen only where `guard` holds. */
IrValue lower_value_where(Lowering *lowering, const Cursor *cursor, const TeExpr *expr, IrValue guard);
/* One load of a dot product's word, of which the first `terms` are wanted and the others may be anything.
 * IR_NONE unless they lie together, and the whole word may be read. */
IrValue lower_adjacent_terms(Lowering *lowering, const Cursor *cursor, const TeExpr *load, int terms,
                             IrValue guard);
/* Of a load whose indices are affine. */
IrAddress lower_load_address(Lowering *lowering, const Cursor *cursor, const TeExpr *load);
/* Whether a load's indices are inside the tensor's window. */
IrValue lower_is_inside(Lowering *lowering, const Cursor *cursor, const TeExpr *load);
/* A load that gives zero where its indices leave the tensor's window. */
IrValue lower_bounded_load(Lowering *lowering, const Cursor *cursor, const TeExpr *load);
