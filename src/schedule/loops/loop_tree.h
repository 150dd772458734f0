/* What a schedule implies: its loop nests, the region that each computes, and the memory between them.
 *
 *     schedule --loop_tree_build--> loop tree --lower/--> loop IR
 *                                       +--> the cost model
 *
 * A stage that has loops of its own is the host of a nest. The nest's members are the host and its epilogues:
 * the elementwise stages that are computed from the host's values while those are still in registers.
 *
 * Building a loop tree is the legality check. It takes microseconds, so the search does it for every
 * candidate. */
#pragma once

#include "schedule/data/schedule.h"
#include "schedule/ir/kernel_info.h"
#include "schedule/ir/storage.h"
#include "schedule/loops/affine.h"
#include "schedule/target/dots.h"
#include "schedule/target/target.h"
#include "te/horizon.h"
#include "te/scaled_sum.h"
#include "te/softmax_sum.h"

enum { MAX_TILE_CLASSES = 6, MAX_TAIL_SIZES = 12 };
/* A chunk of a running softmax is summed in one run, which must be short enough for the bound on its error.
 */
enum { MAX_CHUNK_TERMS = 1024 };
/* The partial results of a sum with a running softmax are three arrays of one size. */
typedef enum { RUNNING_NUMERATOR, RUNNING_DENOMINATOR, RUNNING_REFERENCE, RUNNING_PART_COUNT } RunningPart;

/* Where the elements of a packed operand lie. */
typedef struct {
    const Pack *pack;
    int storage;
    int terms; /* the terms of one dot product, which form the innermost dimension; otherwise 1 */
    int depth; /* the rows of one matrix, which form the dimension outside the vector; otherwise 1 */
    /* The loops that index it, outermost first; loops of the nests around it may be among them. */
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
    bool is_in_place;         /* of a constant that may not be copied */
    bool is_indirect;         /* an index holds a load */
    const PackLayout *packed; /* the pack that the host reads it from, or null; set with NestBuffers */
} NestAccess;

/* A comparison of indices in the host's body. */
typedef struct {
    const TeExpr *condition;
    Affine slack;    /* at least 0 where it holds, in the symbols of NestIndexing's `axes` */
    bool skips_term; /* where it fails, the reduction's term changes nothing */
} Guard;

/* An axis's register tiles fall into runs that each get code of their own: a short last tile, and tiles that
 * straddle a guard, such as the edge of padding. Class N runs from tile starts[N] to before starts[N + 1]. */
typedef struct {
    int count;
    int64_t starts[MAX_TILE_CLASSES + 1];
} TileClasses;

/* How the last tile along a variable axis is computed. Code exists for a full tile and for a few sizes, each
 * half of the one before, and a short tile is a sequence of those. What is then left is less than a unit. */
typedef struct {
    int64_t unit;      /* a vector, a matrix's rows, a dot product's terms, a period, or 1 */
    int unrolled_loop; /* the position of the axis's only one, or -1 */
    bool is_masked;    /* the last unit has tests for what is there; otherwise each remainder has its code */
    int count;
    int64_t sizes[MAX_TAIL_SIZES]; /* falling, and multiples of the unit */
} TailLadder;

/* How a long sum of floats is divided. The accumulators take one block at a time, and the nest's partial
 * results hold the totals. */
typedef struct {
    bool exist;
    int loop;      /* the serial loop in the tile whose steps are divided; -1 if the tile has none */
    int64_t steps; /* of that loop, in a block */
    DType type;    /* of the totals */
    /* If this is open, the sum is short while it is negative, and the totals are then left alone. */
    Size excess;
} SumBlocks;

typedef struct Nest Nest;

/* What a nest computes and what it reads (nests.c). */
typedef struct {
    int *members; /* tensors: the host, then its epilogues */
    NestAccess *accesses;
    int member_count, access_count;
    const TeExpr *factors[2]; /* of a sum of narrow products, as dot_find_factors gives them; or null */
    const TeExpr *scaled_factors[2]; /* the bytes of a scaled sum, or null */
    ScaledSum scaled;                /* if there are such */
    SoftmaxSum softmax;              /* if it is running; otherwise nulls */
    int paired_run;                  /* of an inner product's sum (pairs.c): the columns in a run; or 0 */
    int lane_bytes; /* of the host's type; 4 if that is narrower, but the nest handles 32-bit values */
} NestBody;

/* Where a nest runs, and the box of its tensor that one run of it computes (bounds.c). */
typedef struct {
    const Nest *parent;           /* the nest that it runs inside, or null at the root */
    int depth;                    /* how many loops of other nests surround it */
    bool in_prepare;              /* it reads only constants, and runs once, in the `prepare` function */
    Affine origin[TE_MAX_AXES];   /* in the counters of the loops around it */
    int64_t extents[TE_MAX_AXES]; /* that the loops must cover; of an open axis, the typical one */
    /* Along an axis whose size is open, the box is cut off at the tensor's end, so its length is variable. It
     * is either a window of at most `extents`, or open: the whole axis. Both members are sets of axes. */
    uint32_t variable_axes, open_axes;
    int64_t typical[TE_MAX_AXES]; /* the box's lengths at typical sizes, for the cost model */
    bool is_chunk;                /* its reduction covers only a chunk of a running softmax */
} NestRegion;

/* What the host's index expressions look like, whatever its loops are (guards.c, periods.c). */
typedef struct {
    Affine axes[TE_MAX_AXES]; /* a SYMBOL_AXIS for each axis; 0 for one of extent 1 */
    Guard *guards;
    int guard_count;
    int64_t periods[TE_MAX_AXES]; /* after how many values an axis's remainders repeat; 1 if it has none */
    /* If the host is sum(coefficient * combined), and the first is an entry of a table; otherwise null. */
    const TeExpr *coefficient, *combined;
    /* That sum is a guarded method's transform: its data is finite, so terms with a zero entry may be
     * skipped. Only method_mark_transforms sets this. */
    bool is_transform;
} NestIndexing;

/* The counters from which a nest's indices are made (loops.c). */
typedef struct {
    Symbol *symbols[SCHEDULE_MAX_LOOPS]; /* by loop */
    int64_t strides[SCHEDULE_MAX_LOOPS]; /* by loop: how far one step moves along its axis */
    Symbol *term;                        /* counts the terms within one step of a dot product; or null */
    Symbol *row;                         /* counts the rows of a matrix; or null */
} NestCounters;

/* The register tile: the innermost loops, throughout which the sums stay in registers (loops.c). */
typedef struct {
    int64_t sizes[TE_MAX_AXES]; /* by axis: what the unrolled and vector loops cover */
    int entry;                  /* the position of its first loop */
    int first_unrolled;         /* the position of its first unrolled or vector loop */
    int first_outer_reduction;  /* the position of the first reduction loop outside it, or -1 */
    int vector_axis;            /* or -1 */
    int lanes;                  /* the vector loop's extent rounded up to a power of two, or 1 */
    int accumulators;           /* the values that it computes, a vector counting one */
    int unrolled_points;        /* the product of the unrolled extents */
} NestTile;

/* The specialised copies of a tile's code: one for each combination of the axes' classes (guards.c). */
typedef struct {
    TileClasses *classes; /* by axis */
    int count;
} NestVariants;

/* The memory that a nest needs for itself (storage.c). */
typedef struct {
    /* Holds partial sums. It exists if a reduction loop lies outside the tile, if the tile multiplies
     * matrices, or if the sum has blocks. */
    int partial_storage;
    int last_rows_storage; /* for a copy of the rows of matrices that would pass the end of a variable axis */
    PackLayout packs[SCHEDULE_MAX_PACKS];
} NestBuffers;

/* The loops of one stage, the host, with the epilogues that share them. loop_tree_build works out the parts
 * in the order in which they stand here, and a part is all zeros until then. */
struct Nest {
    int host;
    const TeTensor *tensor;     /* the host's */
    const StageSchedule *stage; /* the host's */
    NestBody body;
    NestRegion region;
    NestIndexing indexing;
    NestCounters counters;
    NestTile tile;
    SumBlocks blocks;
    NestVariants variants;
    NestBuffers buffers;
};

/* Valid once the nest has its `counters`. */
static inline bool nest_uses_matrices(const Nest *nest) {
    return nest->counters.row != NULL;
}

/* The part of a tensor that its storage holds. */
typedef struct {
    Affine *origin; /* by dimension, like the next two */
    Size *extents, *strides;
    Size elements; /* from the first to the last, gaps included */
} StoredRegion;

typedef struct {
    const TeExpr *inlined_body; /* of a stage, with what is inlined substituted */
    const TeExpr *body;         /* the same, simplified by its horizon */
    Nest *nest;                 /* that computes it, or null */
    bool is_constant;           /* can be known before the run */
    int storage;                /* or -1, if it never reaches memory */
    const StoredRegion *stored; /* once it has its storage */
    /* Each is null, or says where its reduction ends, and beyond where nothing reads it (horizons.c). */
    const Horizon *terms_horizon, *horizon;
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

/* By default, a term that multiplies a zero of padding by a constant is skipped. That is wrong if the
 * constant is infinite or NaN, and this call keeps such terms. */
void loop_tree_keep_padding_products(LoopTree *tree);

/* Lets the search complete a schedule while its loop tree is built, since a nest's region is known only when
 * its consumers have their loops. Each nest gets both calls, consumers before their producers. */
typedef struct LoopChooser LoopChooser;
struct LoopChooser {
    /* May move the nest between the root and the loops of later nests. The nest has only its `body`. */
    void (*place)(LoopChooser *chooser, LoopTree *tree, const Nest *nest);
    /* May change the nest's loops and packs. The nest also has its `region` and `indexing`. False gives
     * up. */
    bool (*tile)(LoopChooser *chooser, LoopTree *tree, const Nest *nest);
    /* Null, or a tree of the same program. The new one borrows from it what the two have in common. */
    const LoopTree *parent;
};

/* loop_tree_build, asking `chooser` on the way. */
MUST_USE tn_status loop_tree_choose(Arena *arena, const Schedule *schedule, LoopChooser *chooser,
                                    LoopTree **result, Error *err);

/* A region that is not known yet counts as the whole tensor. */
StoredRegion tensor_stored_region(const LoopTree *tree, int tensor);

/* The steps of a loop: its extent, unless it is open. */
Size nest_trip_count(const Nest *nest, int position);
/* Of a variable axis, once the nest has its `tile`. */
TailLadder nest_tail_ladder(const Nest *nest, int axis);

/* Beyond which no member of the nest is read, or null. */
const Horizon *nest_horizon(const LoopTree *tree, const Nest *nest);
/* The part of its steps that either kind of horizon leaves, at typical sizes. */
double nest_share_before_horizon(const LoopTree *tree, const Nest *nest);

/* Whether `reader` loads any member of `nest` from memory. */
bool nest_reads(const LoopTree *tree, const Nest *reader, const Nest *nest);

/* How many loops of `host` surround `nest`; -1 if it does not run inside them. */
int nest_level_in(const Nest *nest, const Nest *host);

/* How many instances a full tile has of a value that depends on these axes, a vector counting one. */
int nest_unrolled_instances(const Nest *nest, uint32_t axes);
/* With a vector along the reduction: the unrolled loop whose neighbouring sums are folded together, or -1;
 * and how many of `left` such sums the next group takes. */
int nest_folding_loop(const Nest *nest);
int fold_group_size(int left, int lanes);
/* Whether each tile starts at the same point of the axis's period, so that remainders become constants. */
bool nest_has_whole_periods(const Nest *nest, int axis);

/* How many neighbouring values of the axis give the expression one value, as the channels of a group do; 0 if
 * it does not use the axis. The second is that of the nest's `coefficient`. */
int64_t index_common_run(const TeExpr *expr, int axis);
int64_t nest_coefficient_run(const Nest *nest, int axis);
/* Whether the nest has a `coefficient` whose indices are constants in a tile, so that it becomes a
 * literal. */
bool nest_knows_coefficients(const Nest *nest);

/* Whether the nest has a `paired_run`, and each vector of a tile is known to be paired or plain. */
bool nest_knows_pairs(const Nest *nest);

/* Whether the host may make these dot products. It must have no vector over a reduction axis, too. */
bool nest_can_dot(const Nest *nest, Dot dot);

/* Of a nest whose `dot` has a block. */
BlockMethod nest_block_method(const LoopTree *tree, const Nest *nest, const Target *target);

/* Of a scaled sum: the factor that all lanes share, if the other differs between them; or -1. */
int nest_row_side(const Nest *nest);

/* Whether the factors allow matrices with these axes. The next three functions need a `dot` for which this
 * holds. */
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
NestAccess *nest_access_to(const Nest *nest, int tensor);
/* Whether the host may read this operand from a pack. */
bool nest_can_pack(const Nest *nest, const NestAccess *access);

/* Whether a load's indices are the axes of its stage, in order. */
bool load_is_identity(const TeExpr *load);
/* Whether any of a load's indices holds another load. */
bool load_is_indirect(const TeExpr *load);
