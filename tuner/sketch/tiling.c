/* Draws a nest's loops from the inside out. The vector goes where memory is contiguous, the register tile
 * grows along axes that reuse a loaded value, and what is left of each axis is split for the caches. */
#include "base/integer.h"
#include "costmodel/pattern.h"
#include "tuner/sketch/rules.h"

#include <math.h>

enum {
    SHORT_REDUCTION = 11, /* a window's side, worth unrolling whole */
    LONGEST_COPIED_ROW =
        48, /* a periodic axis up to this long is unrolled whole in a stage without a table */
    MAX_PERIODIC_POINTS = 160,
    MAX_DRAWS = 12,
};

typedef struct {
    const Space *space;
    const Nest *nest;
    int rank, axis_count;
    Dot dot;
    int64_t left[TE_MAX_AXES];      /* what the loops so far leave of each axis */
    Loop loops[SCHEDULE_MAX_LOOPS]; /* innermost first */
    int count;
} Tiling;

static void add_loop(Tiling *tiling, int axis, LoopKind kind, int64_t extent) {
    extent = MIN(extent, tiling->left[axis]);
    if (extent <= 1 || tiling->count == SCHEDULE_MAX_LOOPS - tiling->axis_count)
        return;
    tiling->loops[tiling->count++] = (Loop){axis, kind, extent, false};
    tiling->left[axis] = ceil_div(tiling->left[axis], extent);
}

static void shuffle_loops(Tiling *tiling, int first) {
    for (int i = tiling->count - 1; i > first; i--) {
        int j = first + space_pick(tiling->space, i - first + 1);
        Loop loop = tiling->loops[i];
        tiling->loops[i] = tiling->loops[j];
        tiling->loops[j] = loop;
    }
}

static int pick_vector_axis(const Tiling *tiling, LoopTree *tree, int lanes) {
    const Nest *nest = tiling->nest;
    double weights[TE_MAX_AXES + 1];
    for (int axis = 0; axis < tiling->axis_count; axis++) {
        double filled = MIN(1, (double)nest->region.extents[axis] / lanes);
        weights[axis] = nest->region.extents[axis] > 1 ? filled * (axis == tiling->rank - 1 ? 1 : 0.25) : 0;
    }
    for (const NestAccess *access = nest->body.accesses;
         access < nest->body.accesses + nest->body.access_count; access++) {
        AccessPattern pattern;
        pattern_of_load(tree, nest, access->load, &pattern);
        bool can_pack = nest_can_pack(nest, access),
             is_constant = tree->tensors[access->load->index].is_constant;
        for (int axis = 0; access->in_host && axis < tiling->axis_count; axis++)
            if (pattern_stride(&pattern, axis) > 1 && !access->is_in_place && !(can_pack && is_constant))
                weights[axis] *= can_pack || pattern_stride(&pattern, axis) <= 4 ? 0.2 : 0.1;
    }
    for (int axis = 0; axis < tiling->axis_count; axis++) {
        if (nest_coefficient_run(nest, axis) % lanes != 0)
            weights[axis] *= 0.01;
        if (nest->indexing.periods[axis] > 1 && nest->indexing.periods[axis] % lanes != 0)
            weights[axis] *= 0.02;
        if ((tiling->dot.size > 0 && axis >= tiling->rank) ||
            (tiling->dot.rows > 0 && !(nest_column_axes(nest, tiling->dot) >> axis & 1)))
            weights[axis] = 0;
    }
    weights[tiling->axis_count] = 0.002; /* no vector */
    int axis = space_pick_weighted(tiling->space, weights, tiling->axis_count + 1);
    return axis < tiling->axis_count ? axis : -1;
}

/* Returns the registers that the vector fills. */
static int add_vector(Tiling *tiling, int axis, int lanes) {
    int registers = axis >= tiling->rank ? 1 << space_pick(tiling->space, 3) : 1;
    if (axis < 0)
        return 1;
    if (space_chance(tiling->space, tiling->left[axis] % lanes == lanes / 2 ? 0.25 : 0.02))
        lanes = MAX(lanes / 2, 2);
    add_loop(tiling, axis, LOOP_VECTOR, (int64_t)lanes * registers);
    return registers;
}

static int pick_unrolled_dimension(const Tiling *tiling, uint32_t taken) {
    const Nest *nest = tiling->nest;
    double weights[SHAPE_MAX_RANK + 1];
    for (int axis = 0; axis < tiling->rank; axis++) {
        bool reuses = false;
        for (int a = 0; a < nest->body.access_count; a++)
            reuses |= nest->body.accesses[a].in_host && !(nest->body.accesses[a].load->axes >> axis & 1);
        weights[axis] =
            tiling->left[axis] == 1 || (taken >> axis & 1) ? 0 : (reuses ? 1 : 0.2) * (axis + 1) * (axis + 1);
    }
    weights[tiling->rank] = 0.02;
    int axis = space_pick_weighted(tiling->space, weights, tiling->rank + 1);
    return axis < tiling->rank ? axis : -1;
}

static void add_register_tile(Tiling *tiling, int vector_axis, int64_t budget) {
    const Space *space = tiling->space;
    uint32_t taken = 0;
    int first = tiling->count;
    if (vector_axis >= 0 && vector_axis < tiling->rank) {
        int64_t others = 1;
        for (int axis = 0; axis < tiling->rank; axis++)
            others *= axis == vector_axis ? 1 : tiling->left[axis];
        int64_t vectors = space_pick_size(space, tiling->left[vector_axis],
                                          MAX((int64_t)sqrt((double)budget) + 1, budget / others));
        int64_t operands = vectors; /* each vector of one takes a register too */
        if (tiling->nest->body.paired_run > 0) {
            vectors = round_up(vectors, 2);
            operands = 2 * vectors + 1;
        }
        add_loop(tiling, vector_axis, LOOP_UNROLLED, vectors);
        budget = MAX((budget - operands) / vectors, 1);
        taken = 1U << vector_axis;
    }
    do {
        int axis = pick_unrolled_dimension(tiling, taken);
        if (axis < 0)
            break;
        int64_t size = space_pick_size(space, tiling->left[axis], budget);
        int64_t other = space_pick_size(space, tiling->left[axis], budget);
        size = MAX(size, other);
        add_loop(tiling, axis, LOOP_UNROLLED, size);
        budget /= size;
        taken |= 1U << axis;
    } while (budget >= 2 && space_chance(space, 0.5));
    if (space_chance(space, 0.15))
        shuffle_loops(tiling, first);
}

/* Roughly, in instructions: what one step of the reduction takes, over all tiles. */
static double tile_cost(const Tiling *tiling) {
    enum { MIN_SUMS = 8 }; /* that keep the units busy */
    const Nest *nest = tiling->nest;
    double sums = 1, loads = 0, tiles = 1;
    for (int a = -1; a < nest->body.access_count; a++) {
        double values = 1;
        for (const Loop *loop = tiling->loops; loop < tiling->loops + tiling->count; loop++)
            if (loop->kind == LOOP_UNROLLED &&
                (a < 0 || (nest->body.accesses[a].load->axes >> loop->axis & 1)))
                values *= (double)loop->extent;
        if (a < 0)
            sums = values;
        else if (nest->body.accesses[a].in_host)
            loads += values;
    }
    for (int axis = 0; axis < tiling->rank; axis++)
        tiles *= (double)tiling->left[axis];
    return tiles * (fmax(sums, MIN_SUMS) + loads / 2);
}

/* Keeps the cheapest of `draws` random tiles. In a program of several nests, one bad tile would otherwise
 * make a good placement of all the others look slow. */
static void add_good_register_tile(Tiling *tiling, int vector_axis, int64_t budget, int draws) {
    Tiling start = *tiling;
    add_register_tile(tiling, vector_axis, budget);
    while (--draws > 0) {
        Tiling other = start;
        add_register_tile(&other, vector_axis, budget);
        if (tile_cost(&other) < tile_cost(tiling))
            *tiling = other;
    }
}

/* Mostly a square, which loads the fewest matrices for its products. */
static void add_matrix_tile(Tiling *tiling, int vector_axis) {
    static const int SIDES[][2] = {{2, 2}, {2, 2}, {2, 2}, {2, 2}, {1, 4},
                                   {4, 1}, {3, 1}, {1, 3}, {1, 2}, {2, 1}};
    const int *sides = SIDES[space_pick(tiling->space, G_N_ELEMENTS(SIDES))];
    add_loop(tiling, vector_axis, LOOP_UNROLLED, sides[0]);
    int axis = pick_unrolled_dimension(tiling, 1U << vector_axis);
    if (axis >= 0)
        add_loop(tiling, axis, LOOP_UNROLLED, sides[1]);
    if (space_chance(tiling->space, 0.5))
        shuffle_loops(tiling, 1);
}

static int64_t covered(const Tiling *tiling, int axis) {
    int64_t values = 1;
    for (int i = 0; i < tiling->count; i++)
        values *= tiling->loops[i].axis == axis ? tiling->loops[i].extent : 1;
    return values;
}

/* Unrolls the axes that index a table, so that its entries become literals; or, in a stage without a
 * reduction, the axes that have remainders, so that those become constants. False if it adds no loops. */
static bool add_periodic_tile(Tiling *tiling, int vector_axis) {
    const Nest *nest = tiling->nest;
    int64_t sizes[TE_MAX_AXES], points = 1;
    for (int axis = 0; axis < tiling->axis_count; axis++) {
        bool is_wanted = nest->indexing.coefficient
                             ? nest->indexing.coefficient->axes >> axis & 1
                             : nest->tensor->reduce_count == 0 && nest->indexing.periods[axis] > 1;
        bool is_whole = nest->indexing.periods[axis] == 1 ||
                        (!nest->indexing.coefficient && tiling->left[axis] <= LONGEST_COPIED_ROW);
        sizes[axis] = !is_wanted ? 1 : is_whole ? tiling->left[axis] : nest->indexing.periods[axis];
        if (axis == vector_axis)
            sizes[axis] =
                nest_coefficient_run(nest, axis) > 1 ? ceil_div(sizes[axis], covered(tiling, axis)) : 1;
        points = MIN(points * MIN(sizes[axis], MAX_PERIODIC_POINTS + 1), MAX_PERIODIC_POINTS + 1);
    }
    if (points == 1 || points > MAX_PERIODIC_POINTS || space_chance(tiling->space, 0.03))
        return false;
    for (int axis = 0; axis < tiling->axis_count; axis++)
        add_loop(tiling, axis, LOOP_UNROLLED, sizes[axis]);
    int another = space_pick(tiling->space, 3 * tiling->rank + 1);
    if (another < tiling->rank)
        add_loop(tiling, another, LOOP_UNROLLED, space_pick_size(tiling->space, tiling->left[another], 4));
    return true;
}

static void add_reduction(Tiling *tiling) {
    const Space *space = tiling->space;
    int first = tiling->count, outer_axis = -1;
    for (int axis = tiling->axis_count - 1; axis >= tiling->rank; axis--) {
        bool meets_guard = false;
        for (int g = 0; g < tiling->nest->indexing.guard_count; g++)
            for (int i = 0; i < first; i++) {
                uint32_t axes = tiling->nest->indexing.guards[g].condition->axes;
                meets_guard |= (axes >> axis & 1) && (axes >> tiling->loops[i].axis & 1);
            }
        if (tiling->left[axis] <= SHORT_REDUCTION && space_chance(space, meets_guard ? 0.9 : 0.4))
            add_loop(tiling, axis, LOOP_UNROLLED, tiling->left[axis]);
        else if (axis == tiling->axis_count - 1 && space_chance(space, 0.3))
            add_loop(tiling, axis, LOOP_UNROLLED, 2 << space_pick(space, 2));
    }
    if (space_chance(space, 0.2))
        outer_axis = tiling->rank + space_pick(space, tiling->axis_count - tiling->rank);
    first = tiling->count;
    for (int axis = tiling->axis_count - 1; axis >= tiling->rank; axis--) {
        int64_t left = tiling->left[axis];
        add_loop(tiling, axis, LOOP_SERIAL,
                 axis == outer_axis ? ceil_div(left, space_pick_size(space, left, 16)) : left);
    }
    if (space_chance(space, 0.2))
        shuffle_loops(tiling, first);
}

static void add_outer_loops(Tiling *tiling) {
    const Space *space = tiling->space;
    /* The rest of a period comes first, so that a producer can be computed for one quotient at a time. */
    for (int axis = tiling->rank - 1; axis >= 0; axis--) {
        int64_t period = tiling->nest->indexing.periods[axis];
        if (period < tiling->nest->region.extents[axis] && space_chance(space, 0.9))
            add_loop(tiling, axis, LOOP_SERIAL, period / common_divisor(period, covered(tiling, axis)));
    }
    int first = tiling->count;
    if (space_chance(space, 0.5)) {
        for (int axis = tiling->rank - 1; axis >= 0; axis--)
            if (space_chance(space, 0.6))
                add_loop(tiling, axis, LOOP_SERIAL,
                         space_pick_size(space, tiling->left[axis], tiling->left[axis]));
        shuffle_loops(tiling, first);
    }
    /* What a split reduction leaves goes here, and its tiles keep their partial results in a buffer. */
    first = tiling->count;
    for (int axis = tiling->axis_count - 1; axis >= 0; axis--)
        add_loop(tiling, axis, LOOP_SERIAL, tiling->left[axis]);
    if (space_chance(space, tiling->axis_count > tiling->rank ? 0.6 : 0.1))
        shuffle_loops(tiling, first);
}

/* What runs once, at compile time, only has to be quick to compile and go through memory in order. */
static void add_plain_loops(Tiling *tiling, int lanes) {
    if (tiling->rank > 0)
        add_loop(tiling, tiling->rank - 1, LOOP_VECTOR, lanes);
    for (int axis = tiling->axis_count - 1; axis >= 0; axis--)
        add_loop(tiling, axis, LOOP_SERIAL, tiling->left[axis]);
}

static void add_loops(Tiling *tiling, LoopTree *tree, int lanes) {
    int vector_axis = pick_vector_axis(tiling, tree, lanes), width = add_vector(tiling, vector_axis, lanes);
    bool reduces = tiling->axis_count > tiling->rank;
    if (tiling->dot.rows > 0 && vector_axis >= 0)
        add_matrix_tile(tiling, vector_axis);
    else if (!add_periodic_tile(tiling, vector_axis))
        add_good_register_tile(
            tiling, vector_axis, reduces ? (tiling->space->target.vector_registers - 1) / width : 5,
            reduces && tree->nest_count > 2 ? 1 + space_pick(tiling->space, MAX_DRAWS) : 1);
    if (reduces)
        add_reduction(tiling);
    add_outer_loops(tiling);
}

bool rule_tiling(const RuleContext *context) {
    if (!context->redraw)
        return true;

    const Space *space = context->space;
    const Nest *nest = context->nest;
    StageSchedule *stage = context->stage;
    Tiling tiling = {.space = space,
                     .nest = nest,
                     .rank = nest->tensor->shape.rank,
                     .axis_count = te_axis_count(nest->tensor),
                     .dot = stage->dot};
    for (int axis = 0; axis < tiling.axis_count; axis++)
        tiling.left[axis] = ceil_div(nest->region.extents[axis], stage_step(stage, axis));

    int lanes = space->target.vector_bytes / nest->body.lane_bytes;
    if (nest->region.in_prepare)
        add_plain_loops(&tiling, lanes);
    else
        add_loops(&tiling, context->tree, lanes);

    stage->pack_count = 0;
    stage->loop_count = tiling.count;
    for (int i = 0; i < tiling.count; i++)
        stage->loops[i] = tiling.loops[tiling.count - 1 - i];
    return true;
}
