/* A schedule is plain data that states a task's whole loop nest. docs/schedules.md gives its meaning. */
#pragma once

#include "te/program.h"

enum {
    SCHEDULE_MAX_LOOPS = 40, /* of one stage */
    SCHEDULE_MAX_PACKS = 4,  /* of one stage */
    SCHEDULE_MAX_LANES = 256,
    SCHEDULE_MAX_PREFETCH_BYTES = 1 << 24,
    PACK_IN_PREPARE = -1
};

/* A stage's loops come in this order of kinds, and only the last may be a vector. */
typedef enum { LOOP_PARALLEL, LOOP_SERIAL, LOOP_UNROLLED, LOOP_VECTOR, LOOP_KIND_COUNT } LoopKind;

/* The loops of one axis are the digits of its index, the outermost first. */
typedef struct {
    int axis;
    LoopKind kind;
    int64_t extent;
    /* It runs for as long as an open size needs, and `extent` is only what the typical size needs. Such a
     * loop is the outermost of its axis, and is parallel or serial. */
    bool is_open;
} Loop;

typedef enum {
    PLACE_ROOT,     /* computed whole, before its readers */
    PLACE_INLINE,   /* substituted into its readers */
    PLACE_EPILOGUE, /* computed from the host's values as they leave their registers */
    PLACE_INSIDE,   /* the part that is needed, computed inside some of the host's loops */
} StagePlace;

/* A copy of an operand, laid out in the order in which the loops read it. */
typedef struct {
    int tensor;
    int level;          /* how many loops are outside the copy, or PACK_IN_PREPARE */
    int prefetch_bytes; /* how far ahead of its loads to prefetch, or 0 */
    int block_bytes;    /* the largest block to prefetch while the loops reread the one before it, or 0 */
} Pack;

/* Each lane takes `size` consecutive terms of a reduction axis at once. Its loops count such groups. */
typedef struct {
    int axis;
    int size; /* 1, 2 or 4; 0 for a stage that makes no dot products */
    /* With `rows` above 0, one step multiplies matrices: that many values of `row_axis`, by the vector's
     * lanes, over `depth` groups of terms. The loops of both axes then count such steps. */
    int row_axis, rows, depth;
    /* Above 0 for a scaled sum (te/scaled_sum.h): the terms of a block, which is one step of the axis's
     * loops. */
    int block;
} Dot;

typedef struct {
    StagePlace place;
    int host;  /* a tensor, for PLACE_EPILOGUE and PLACE_INSIDE */
    int level; /* PLACE_INSIDE: how many of the host's loops are outside this stage */
    int loop_count, pack_count;
    Loop loops[SCHEDULE_MAX_LOOPS];
    Dot dot;
    bool has_running_softmax;
    Pack packs[SCHEDULE_MAX_PACKS]; /* in the order of their tensors */
} StageSchedule;

typedef struct {
    const TeProgram *program; /* the task, or a rewrite of it with the same arguments */
    bool is_rewritten;
    StageSchedule **stages; /* by tensor; null for one that is no stage */
} Schedule;

/* Every stage at the root, with no loops yet. */
Schedule *schedule_new(Arena *arena, const TeProgram *program, bool is_rewritten);
Schedule *schedule_copy(Arena *arena, const Schedule *schedule);

static inline bool stage_has_loops(const StageSchedule *stage) {
    return stage && (stage->place == PLACE_ROOT || stage->place == PLACE_INSIDE);
}

/* How many values of the axis one step of its innermost loop covers. */
static inline int stage_step(const StageSchedule *stage, int axis) {
    Dot dot = stage->dot;
    if (dot.size > 0 && axis == dot.axis)
        return dot.rows > 0 ? dot.size * dot.depth : MAX(dot.block, dot.size);
    return dot.rows > 0 && axis == dot.row_axis ? dot.rows : 1;
}

/* The position of the first loop of this kind or of a later one. */
int stage_first_loop(const StageSchedule *stage, LoopKind kind);

/* The position after the last parallel or serial loop over a dimension. The loops from there on compute one
 * register tile. */
int stage_tile_entry(const StageSchedule *stage, int rank);

/* Keeps the stages and packs that sit among the loops where they are. Fails if the stage is full. */
bool schedule_insert_loop(Schedule *schedule, int tensor, int position, Loop loop);
void schedule_remove_loop(Schedule *schedule, int tensor, int position);

/* Makes a stage's loops cover `extents` (by axis) with nothing to spare, changing tiles only where they are
 * too large, and brings them to the one form that equal loop nests share. Each of `open_axes` gets an open
 * loop, and no other axis keeps one. */
bool schedule_fit_loops(Schedule *schedule, int tensor, const int64_t extents[], uint32_t open_axes);
