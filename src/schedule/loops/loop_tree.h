/* What a schedule implies: its loop nests, the region that each computes, and the memory between them.
 *
 * Building a loop tree is the legality check. It takes microseconds, so the search does it for every
 * candidate; the cost model and lowering both read the result. */
#pragma once

#include "schedule/data/schedule.h"
#include "schedule/ir/kernel_info.h"
#include "schedule/ir/storage.h"
#include "schedule/loops/affine.h"
#include "schedule/target/dots.h"
#include "schedule/target/target.h"

enum { MAX_TILE_CLASSES = 6 };

typedef struct {
    const Pack *pack;
    int storage;
    int terms; /* of a dot product, which lie together inside all the loops; otherwise 1 */
    int depth; /* of a matrix, whose rows lie together just outside the vector; otherwise 1 */
    /* The loops that index it, outermost first; those of the nest's hosts may be among them. */
    int loop_count;
    struct PackLoop {
        const Loop *loop;
        Symbol *symbol;
        int position; /* among the nest's own loops, or -1 */
        int64_t stride;
    } *loops;
    /* The block that is prefetched: the elements that the loops from this position on keep rereading. */
    int block_level;
    int64_t block_elements; /* 0 if there is none */
} PackLayout;

/* A distinct load in a nest, of a tensor that is computed elsewhere. */
typedef struct {
    const TeExpr *load;
    uint32_t hash; /* of the load, since a stage may have a thousand to tell apart */
    bool in_host, in_epilogue;
    bool is_guarded;          /* under a select */
    bool is_indirect;         /* an index holds a load */
    const PackLayout *packed; /* where the host reads it from, or null */
} Access;

/* A comparison of indices in the host's body. */
typedef struct {
    const TeExpr *condition;
    Affine slack;    /* at least 0 where it holds, over symbols whose `binding` is an axis */
    bool skips_term; /* where it fails, the reduction's term changes nothing */
} Guard;

/* An axis's register tiles fall into runs that each get code of their own: a short last tile, and tiles that
 * straddle a guard, such as the edge of padding. Class N runs from tile starts[N] to before starts[N + 1]. */
typedef struct {
    int count;
    int64_t starts[MAX_TILE_CLASSES + 1];
} TileClasses;

/* How a long sum of floats is divided. The accumulators take one block at a time, and the nest's partial
 * results hold the totals. */
typedef struct {
    bool exist;
    int loop;      /* the serial loop in the tile whose steps are divided; -1 if the tile has none */
    int64_t steps; /* of that loop, in a block */
    DType type;    /* of the totals */
} SumBlocks;

/* The loops of one stage, its host, with the epilogues that share them. */
typedef struct Nest Nest;
struct Nest {
    int host;
    const TeTensor *tensor;
    const StageSchedule *stage;
    int *members; /* the host, then its epilogues */
    Access *accesses;
    Guard *guards;
    int member_count, access_count, guard_count;
    Affine axes[TE_MAX_AXES]; /* a symbol for each whole axis, as in a guard's slack */

    int64_t periods[TE_MAX_AXES]; /* after how many values an axis's quotients and remainders repeat */
    /* If the host sums an entry of a table times something, those two; otherwise null. */
    const TeExpr *coefficient, *combined;
    bool is_transform; /* of Winograd's method, whose data is finite and whose terms may be regrouped */
    const TeExpr *factors[2]; /* as dot_find_factors gives them, or null */
    int lane_bytes;           /* of its host's type, or of the 32-bit values that a narrower one comes from */

    const Nest *parent; /* the nest that it runs inside, or null */
    int depth;          /* how many loops of other nests surround it */
    bool in_prepare;

    /* By axis: the region that one run of the nest computes, and the size of a register tile. */
    Affine origin[TE_MAX_AXES];
    int64_t extents[TE_MAX_AXES], tile[TE_MAX_AXES];
    TileClasses classes[TE_MAX_AXES];

    /* By loop. */
    Symbol *symbols[SCHEDULE_MAX_LOOPS];
    int64_t strides[SCHEDULE_MAX_LOOPS];
    Symbol *term; /* of a dot product, or null */
    Symbol *row;  /* of a matrix, or null */

    int tile_entry, first_unrolled;
    int vector_axis;           /* or -1 */
    int lanes;                 /* the vector loop's extent rounded up to a power of two, or 1 */
    int accumulators;          /* values in a tile, a vector counting one */
    int unrolled_points;       /* the product of the unrolled extents */
    int variants;              /* the product of the class counts */
    int first_outer_reduction; /* the position of the first reduction loop outside the tile, or -1 */
    SumBlocks blocks;
    int partial_storage; /* for the tiles' partial results, if it has such a loop, a matrix or blocks */
    PackLayout packs[SCHEDULE_MAX_PACKS];
};

typedef struct {
    const TeExpr *body; /* of a stage, with what is inlined substituted */
    Nest *nest;         /* that computes it, or null */
    bool is_constant;   /* can be known before the run */
    int storage;        /* or -1, if it never reaches memory */
} PlacedTensor;

typedef struct {
    Arena *arena;
    const Schedule *schedule;
    const TeProgram *program;
    Symbols symbols;
    PlacedTensor *tensors;
    Nest **nests; /* each after all that it reads */
    Storage *storages;
    int nest_count, storage_count;
    KernelInfo info;
} LoopTree;

/* Fails, with the reason, on an illegal schedule. The loop tree borrows the schedule. */
MUST_USE tn_status loop_tree_build(Arena *arena, const Schedule *schedule, LoopTree **tree, Error *err);

/* A loop tree skips the products of padding's zeros with constants. This keeps them, for constants that are
 * not finite. */
void loop_tree_keep_padding_products(LoopTree *tree);

/* Lets the search complete a schedule as its loop tree takes shape. Each nest gets both calls, readers first.
 */
typedef struct LoopChooser LoopChooser;
struct LoopChooser {
    /* May move the nest between the root and the loops of later nests. */
    void (*place)(LoopChooser *chooser, LoopTree *tree, const Nest *nest);
    /* May change the nest's loops and packs, now that its region is known. False gives up. */
    bool (*tile)(LoopChooser *chooser, LoopTree *tree, const Nest *nest);
};

/* loop_tree_build, asking `chooser` on the way. */
MUST_USE tn_status loop_tree_choose(Arena *arena, const Schedule *schedule, LoopChooser *chooser,
                                    LoopTree **result, Error *err);

/* The part of a tensor that its storage holds. */
typedef struct {
    Affine origin[SHAPE_MAX_RANK];
    int64_t extents[SHAPE_MAX_RANK], strides[SHAPE_MAX_RANK];
    int64_t elements; /* from the first to the last, gaps included */
} Window;

/* A region that is not known yet counts as the whole tensor. */
Window tensor_window(const LoopTree *tree, int tensor);

/* Whether `reader` loads any member of `nest` from memory. */
bool nest_reads(const LoopTree *tree, const Nest *reader, const Nest *nest);

/* How many loops of `host` surround `nest`; -1 if it does not run inside them. */
int nest_level_in(const Nest *nest, const Nest *host);

/* How many instances a full tile has of a value that depends on these axes, a vector counting one. */
int nest_unrolled_instances(const Nest *nest, uint32_t axes);
/* Whether a tile's code knows the remainders of this axis. */
bool nest_has_whole_periods(const Nest *nest, int axis);

/* Whether the nest has a `coefficient`, and a tile's code knows its values. */
bool nest_knows_coefficients(const Nest *nest);

/* Whether the host may make these dot products. It must have no vector over a reduction axis, too. */
bool nest_can_dot(const Nest *nest, Dot dot);

/* Whether the factors allow matrices with these axes. The three after it are for a `dot` that they allow. */
bool nest_can_use_matrices(LoopTree *tree, const Nest *nest, Dot dot);
const TeExpr *nest_row_factor(const Nest *nest, Dot dot);
const TeExpr *nest_column_factor(const Nest *nest, Dot dot);
/* The dimensions that the vector may run over, as bits. */
uint32_t nest_column_axes(const Nest *nest, Dot dot);

/* The target's instruction for the nest's matrices; DOT_KIND_COUNT if it has none, or the nest has none. */
DotKind nest_matrix_kind(const Nest *nest, const Target *target);

/* The pack that the host reads `expr` from, or null. */
const PackLayout *nest_pack_of(const Nest *nest, const TeExpr *expr);

/* The nest's first access to the tensor, or null. */
Access *nest_access_to(const Nest *nest, int tensor);
/* Whether the host may read this operand from a pack. */
bool nest_can_pack(const Nest *nest, const Access *access);

/* Whether a load's indices are the axes of its stage, in order. */
bool load_is_identity(const TeExpr *load);
/* Whether any of them holds a load. */
bool load_is_indirect(const TeExpr *load);
