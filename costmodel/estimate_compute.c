/* The cycles that a nest's instructions take when its data is at hand. */
#include "costmodel/estimate.h"

#include <math.h>

/* A typical core, by the cycle. */
#define LOAD_UNITS 1.8
#define ISSUE_WIDTH 4.0
#define LOOP_STEP_CYCLES 0.6 /* its counting competes for the vector units */
enum {
    OPERATION_LATENCY = 4,
    LOOP_ENTRY_CYCLES = 4,
    TILE_CYCLES = 8,
    GUARD_REGISTERS = 3,
    MAX_SAFELY_HELD = 5,
    DIVISION_OPERATIONS = 6,
    TERM_TEST_OPERATIONS = 2,
    JOIN_SUM_CYCLES = 4,  /* to add a chunk of a running softmax: for each accumulator... */
    JOIN_ROW_CYCLES = 24, /* ...and for each of their weights */
};
#define UNSHARED_TERMS 0.6 /* of a table's nonzero entries, once lower_sums has paired them */

/* A tile of a given size: by axis, how many values the unrolled loops make. */
typedef struct {
    const LoopTree *tree;
    const NestCost *cost;
    const Target *target;
    double values[TE_MAX_AXES];
    uint32_t vector_axes; /* the vector's axis as a bit, or 0 */
    double width;         /* registers in a vector */
} TileShape;

/* Points that agree on these axes share the value. */
static double instances(const TileShape *shape, uint32_t axes) {
    double count = axes & shape->vector_axes ? shape->width : 1;
    for (; axes; axes &= axes - 1)
        count *= shape->values[__builtin_ctz(axes)];
    return count;
}

static double count_operations(const TileShape *shape, const TeExpr *expr) {
    bool per_lane = expr->axes & shape->vector_axes;
    if (expr->op == TE_LOAD || expr->count == 0 || (!expr->has_load && !dtype_info(expr->type)->is_float))
        return 0;
    double cost = te_op_info(expr->op)->cost, count = 0;
    if (expr->op == TE_SELECT && !expr->args[0]->has_load)
        cost = 0; /* counted with the guards */
    if (per_lane && expr->type == DTYPE_F64 &&
        (expr->op == TE_POW || expr->op == TE_SIN || expr->op == TE_COS))
        cost *= shape->cost->nest->tile.lanes / shape->width / 4;
    for (int i = 0; i < expr->count; i++)
        count += count_operations(shape, expr->args[i]);
    return count + cost * instances(shape, expr->axes);
}

/* Adds `count` vector accesses, each of which costs more the less its lanes lie together. */
static void add_transfers(const TileShape *shape, const AccessPattern *pattern, bool is_packed, double count,
                          StepCost *step) {
    const Nest *nest = shape->cost->nest;
    double stride = pattern->axes & shape->vector_axes ? pattern_lane_stride(pattern, nest) : 0;
    double lanes = nest->tile.lanes / shape->width, vector_bytes = lanes * pattern->element_bytes;
    if (is_packed || stride == 0 || (stride < 1 && fmod(1 / stride + 0.01, nest->tile.lanes) < 0.02)) {
        step->loads += count;
    } else if (stride == 1) {
        /* Rows that are no whole number of vectors make most loads straddle two cache lines. */
        int row = pattern->rank - 2;
        while (row >= 0 && pattern->dims[row].extent == 1)
            row--;
        bool straddles =
            row >= 0 && fmod(pattern->dims[row].stride * pattern->element_bytes, vector_bytes) != 0;
        step->loads += count * (straddles ? 1 + vector_bytes / CACHE_LINE_BYTES : 1);
    } else if (stride == floor(stride) && stride <= 4) {
        step->loads += count * stride * 1.5;
        step->shuffles += count * (stride - 1);
    } else {
        step->loads += count * lanes * 2;
        step->shuffles += count * (stride == floor(stride) ? 4 : 12);
    }
}

static double count_prefetches(const TileShape *shape, int access, double loads) {
    const PackLayout *layout = shape->cost->nest->body.accesses[access].packed;
    if (!layout)
        return 0;
    double bytes = loads * layout->terms * shape->cost->patterns[access].element_bytes;
    if (shape->cost->patterns[access].axes & shape->vector_axes)
        bytes *= shape->cost->nest->tile.lanes / shape->width;
    return (layout->pack->prefetch_bytes > 0 ? bytes / CACHE_LINE_BYTES : 0) + (layout->block_elements > 0);
}

/* A tile's rows evict each other from the first-level cache if many lie a large power of two apart. */
static double conflict_rate(const TileShape *shape, int access) {
    const Nest *nest = shape->cost->nest;
    if (nest->body.accesses[access].packed || nest->tile.entry == nest->tile.first_unrolled)
        return 0;
    Footprint tile =
        pattern_footprint(&shape->cost->patterns[access], shape->cost->counts[nest->tile.first_unrolled]);
    double crowding = (tile.occupied - tile.bytes) * 2 / shape->target->l1_bytes;
    return CLAMP(crowding - 0.4, 0, 1) / 2;
}

static void add_loads(const TileShape *shape, bool of_host, StepCost *step) {
    const Nest *nest = shape->cost->nest;
    for (int a = 0; a < nest->body.access_count; a++) {
        const NestAccess *access = &nest->body.accesses[a];
        const AccessPattern *pattern = &shape->cost->patterns[a];
        if (!(of_host ? access->in_host : access->in_epilogue))
            continue;
        double count = instances(shape, pattern->axes);
        if (of_host)
            count *= (double)shape->cost->registers.loads[a] / nest_unrolled_instances(nest, pattern->axes);
        add_transfers(shape, pattern, access->packed, count, step);
        if (of_host)
            step->loads += count_prefetches(shape, a, count) + count * conflict_rate(shape, a);
    }
}

/* A guard is free where the tile's class decides it, or where one branch covers the tile. */
static double count_guard(const TileShape *shape, const Guard *guard) {
    const Nest *nest = shape->cost->nest;
    double points = instances(shape, guard->condition->axes), undecided = 1;
    bool varies = guard->condition->axes & shape->vector_axes, has_loop = false;
    for (int i = 0; i < guard->slack.count; i++) {
        if (guard->slack.terms[i].symbol->kind != SYMBOL_AXIS)
            continue;
        int axis = guard->slack.terms[i].symbol->axis;
        const TileClasses *classes = &nest->variants.classes[axis];
        varies |= nest->tile.sizes[axis] > 1;
        if (axis < nest->tensor->shape.rank && nest->region.origin[axis].count == 0 && classes->count > 1)
            undecided = 1 / (double)classes->starts[classes->count];
        else
            has_loop |= nest->tile.sizes[axis] < te_typical_extent(nest->tensor, axis) ||
                        (nest->region.variable_axes >> axis & 1);
    }
    if (!has_loop || (!varies && guard->skips_term))
        return 0;
    bool is_open =
        guard->condition->axes & nest->region.open_axes; /* so that each tile knows that it is inside */
    if ((undecided < 1 || is_open) && !(guard->condition->axes & shape->vector_axes))
        points = points / nest->tile.accumulators + 1; /* only the points at the very edge */
    return undecided * (2 * points + (varies ? points : nest->tile.accumulators / 2.0));
}

static double issue_cycles(const StepCost *step, double stores) {
    double units = (step->arithmetic + step->shuffles) / VECTOR_UNITS,
           loads = (step->loads + step->spills) / LOAD_UNITS;
    double issue =
        (step->arithmetic + step->shuffles + step->loads + step->guards + 2 * step->spills + stores + 2) /
        ISSUE_WIDTH;
    double longest = MAX(MAX(units, loads), MAX(issue, stores + step->spills));
    /* No core keeps all its units busy at once. */
    return longest + 0.25 * (loads + step->spills + step->guards);
}

/* Indices that a tile cannot fold are divided as it runs. */
static double count_divisions(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    double count = 0;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        if (nest->indexing.periods[axis] > 1 && nest->tile.sizes[axis] > 1 &&
            !nest_has_whole_periods(nest, axis) && nest->indexing.periods[axis] % nest->tile.sizes[axis] != 0)
            count += DIVISION_OPERATIONS * shape->values[axis];
    return count;
}

static double share_of_nonzeros(const LoopTree *tree, const TeExpr *entry) {
    enum { MAX_ENTRIES = 512 };
    const TeTensor *table = &tree->program->tensors[entry->index];
    int entries = (int)MIN(te_fixed_elements(table), MAX_ENTRIES), nonzeros = 0;
    for (int i = 0; i < entries; i++)
        nonzeros += dtype_load(table->type, table->table, i).real != 0;
    return (double)nonzeros / entries;
}

/* Each value is loaded once, and the sums share their parts. */
static StepCost estimate_known_sums(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    double repeats = 1, terms = instances(shape, (1U << te_axis_count(nest->tensor)) - 1);
    for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
        if ((nest->indexing.coefficient->axes & nest->indexing.combined->axes) >> axis & 1)
            repeats *= MIN(shape->values[axis], (double)nest->indexing.periods[axis]);
    StepCost step = {.arithmetic =
                         count_operations(shape, nest->indexing.combined) / repeats +
                         UNSHARED_TERMS * terms * share_of_nonzeros(shape->tree, nest->indexing.coefficient),
                     .guards = count_divisions(shape)};
    for (int a = 0; a < nest->body.access_count; a++)
        if (nest->body.accesses[a].in_host &&
            nest->body.accesses[a].load->index != nest->indexing.coefficient->index)
            add_transfers(shape, &shape->cost->patterns[a], nest->body.accesses[a].packed,
                          instances(shape, shape->cost->patterns[a].axes) / repeats, &step);
    for (int g = 0; g < nest->indexing.guard_count; g++)
        step.guards += MIN(count_guard(shape, &nest->indexing.guards[g]),
                           instances(shape, nest->indexing.guards[g].condition->axes) / 2);
    double values = instances(shape, (1U << nest->tensor->shape.rank) - 1) + step.loads;
    step.spills = MAX(values - shape->target->vector_registers, 0) / 2;
    step.cycles = issue_cycles(&step, 0) + LOOP_STEP_CYCLES;
    return step;
}

/* Returns the registers that the instruction needs for itself. */
static int add_dots(const TileShape *shape, StepCost *step) {
    const Nest *nest = shape->cost->nest;
    DotCost dot = estimate_dot(shape->tree, shape->target, shape->cost);
    step->arithmetic = dot.operations * instances(shape, (1U << te_axis_count(nest->tensor)) - 1);
    for (int side = 0; side < 2; side++) {
        const TeExpr *factor = nest->body.factors[side];
        double words = instances(shape, factor->axes), joins = dot.terms[side] - 1;
        bool is_vector = factor->axes & shape->vector_axes;
        step->arithmetic += dot.terms[side] * count_operations(shape, factor);
        step->loads += joins * words;
        if (is_vector) {
            /* Neighbouring words of a window share their widened terms. */
            step->arithmetic += 1.5 * joins * words;
            step->shuffles += (joins > 0 ? 1.5 : dot.is_widened[side]) * words;
        } else {
            step->guards += 2 * joins * words;
            step->shuffles += 2 * ((joins > 0) + dot.is_widened[side]) * words;
        }
    }
    return dot.registers;
}

/* Without a serial loop along its horizon, a tile cannot tell the steps that need no test. */
static bool tests_every_term(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    const Horizon *horizon = shape->tree->tensors[nest->host].terms_horizon;
    for (int position = nest->tile.entry; horizon && position < nest->tile.first_unrolled; position++)
        if (nest->stage->loops[position].axis == horizon->column)
            return false;
    return horizon != NULL;
}

static StepCost estimate_scaled_sums(const TileShape *shape) {
    double chain = 0;
    StepCost step = estimate_block(shape->tree, shape->target, shape->cost, shape->values, &chain);
    step.cycles = MAX(issue_cycles(&step, 0) + LOOP_STEP_CYCLES, chain);
    return step;
}

/* Half of the vectors take two multiplications for a pair of terms, and the others one. Their two additions
 * are taken to have units of their own, since the method is of no use otherwise. */
static StepCost estimate_pairs(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    const TeExpr *plain = shape->tree->tensors[nest->host].body->args[2];
    uint32_t dimensions = (1U << nest->tensor->shape.rank) - 1;
    double points = instances(shape, (1U << te_axis_count(nest->tensor)) - 1),
           sums = instances(shape, dimensions);
    StepCost step = {.arithmetic =
                         1.5 * points + count_operations(shape, plain) - 3 * instances(shape, plain->axes)};
    add_loads(shape, true, &step);

    /* With one paired vector in a row, its additions overwrite the row's two broadcasts. */
    double vectors = instances(shape, shape->vector_axes);
    double held = shape->cost->registers.registers - nest->tile.accumulators;
    double excess = sums + held + (vectors > 2 ? 2 : 0) - shape->target->vector_registers;
    step.spills = excess > 0 ? points / sums * (2 * excess + 4) : 0;
    step.cycles = MAX(issue_cycles(&step, 0) + LOOP_STEP_CYCLES, 1.5 * OPERATION_LATENCY * points / sums);
    return step;
}

static StepCost estimate_step(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    if (nest->stage->dot.block > 0)
        return estimate_scaled_sums(shape);
    if (nest_uses_matrices(nest))
        return estimate_matrices(shape->target, shape->cost, shape->values);
    if (nest_knows_pairs(nest))
        return estimate_pairs(shape);
    if (nest_knows_coefficients(nest))
        return estimate_known_sums(shape);
    const TeExpr *body = shape->tree->tensors[nest->host].body;
    uint32_t all = (1U << te_axis_count(nest->tensor)) - 1, dimensions = (1U << nest->tensor->shape.rank) - 1;
    StepCost step = {.arithmetic = count_operations(shape, body), .guards = count_divisions(shape)};
    add_loads(shape, true, &step);
    for (int g = 0; g < nest->indexing.guard_count; g++)
        step.guards += count_guard(shape, &nest->indexing.guards[g]);
    step.arithmetic += tests_every_term(shape) ? TERM_TEST_OPERATIONS * instances(shape, all) : 0;
    double chain = 0;
    if (nest->tensor->reduce_count > 0) {
        bool is_fused = body->op == TE_MUL && nest->tensor->reducer == TE_ADD;
        double cost = nest->tensor->reducer == TE_MAX || nest->tensor->reducer == TE_MIN ? 3 : 1;
        step.arithmetic += cost * instances(shape, all) - (is_fused ? instances(shape, body->axes) : 0);
        int temporaries = nest->counters.term ? add_dots(shape, &step) : 0;
        double depth =
            instances(shape, all & ~dimensions) / (shape->vector_axes & ~dimensions ? shape->width : 1);
        double needed = shape->cost->registers.registers * instances(shape, dimensions) /
                        nest_unrolled_instances(nest, dimensions);
        needed /= shape->vector_axes & dimensions ? shape->width : 1;
        double excess =
            needed + temporaries + (step.guards > 1 ? GUARD_REGISTERS : 0) - shape->target->vector_registers;
        /* Among the many tiles of a variable axis, LLVM spills every sum if it has loaded operands early and
         * the file runs out. That happens to tiles that hold many operands at once. */
        int held = shape->cost->registers.registers - nest->tile.accumulators * shape->cost->registers.width;
        excess += nest->region.variable_axes && held > MAX_SAFELY_HELD ? held - MAX_SAFELY_HELD : 0;
        /* Even one spilled sum makes every step wait for memory, and a full file often spills. */
        step.spills = depth * (excess > 0 ? 2 * excess + 4 : MAX(excess + 1, 0));
        /* Without a reduction loop the next tile starts while this one's sums finish. */
        chain = depth * OPERATION_LATENCY * sqrt(cost) *
                (nest->tile.entry < nest->tile.first_unrolled ? 1.15 : 0.4);
    }
    step.cycles = MAX(issue_cycles(&step, 0) + LOOP_STEP_CYCLES, chain);

    return step;
}

/* Into how many groups the sums along the last dimension fall, as schedule/lower/fold.c folds them. */
static double count_fold_groups(const TileShape *shape) {
    const Nest *nest = shape->cost->nest;
    int rank = nest->tensor->shape.rank, groups = 0, loop = nest_folding_loop(nest);
    if (loop < 0)
        return rank > 0 ? shape->values[rank - 1] : 1;
    int extent = (int)MIN((double)nest->stage->loops[loop].extent, shape->values[rank - 1]);
    for (int left = extent; left > 0; left -= fold_group_size(left, nest->tile.lanes))
        groups++;
    return groups * shape->values[rank - 1] / MAX(extent, 1);
}

static double estimate_finish(TileShape shape, double visits) {
    const Nest *nest = shape.cost->nest;
    int rank = nest->tensor->shape.rank;
    StepCost step = {0}, stores = {0};
    for (int axis = rank; axis < TE_MAX_AXES; axis++)
        shape.values[axis] = 1;
    double moving = nest_uses_matrices(nest)
                        ? estimate_matrix_sums(nest, instances(&shape, (1U << rank) - 1), visits)
                        : 0;
    if (nest_uses_matrices(nest))
        shape.values[nest->stage->dot.row_axis] *= nest->stage->dot.rows;
    double values = instances(&shape, ((1U << rank) - 1) | shape.vector_axes);
    if (nest->tile.vector_axis >= rank) {
        double sums = values / shape.width, groups = count_fold_groups(&shape), lanes = nest->tile.lanes;
        double share = rank > 0 ? groups / shape.values[rank - 1] : 1;
        step.shuffles = values + 3 * sums * (share * log2(lanes * share) + (1 - share) * shape.width);
        shape.vector_axes = 0;
        if (rank > 0)
            shape.values[rank - 1] = groups;
    }
    for (int m = 1; m < nest->body.member_count; m++)
        step.arithmetic += count_operations(&shape, shape.tree->tensors[nest->body.members[m]].body);
    add_loads(&shape, false, &step);
    for (int p = nest->body.access_count; p < shape.cost->pattern_count; p++)
        add_transfers(&shape, &shape.cost->patterns[p], false, instances(&shape, (1U << rank) - 1), &stores);
    if (nest_uses_matrices(nest))
        return issue_cycles(&step, stores.loads) + moving;
    bool has_sums = nest->tensor->reduce_count > 0 && !nest_knows_coefficients(nest);
    double overhead = has_sums ? TILE_CYCLES + values / ISSUE_WIDTH : 0;
    overhead +=
        nest->body.softmax.total
            ? JOIN_SUM_CYCLES * values + JOIN_ROW_CYCLES * instances(&shape, nest->body.softmax.total->axes)
            : 0;
    return issue_cycles(&step, stores.loads) + overhead * visits + (visits - 1) * values * 2;
}

/* The sizes in which an axis is computed, with how often each occurs. The last is the full tile. */
typedef struct {
    int count;
    double sizes[MAX_TAIL_SIZES + 2], occurrences[MAX_TAIL_SIZES + 2];
} TileMix;

/* An open axis has other lengths than the typical one, so this averages over those around it. A tile that
 * happens to divide the typical length gains nothing. */
static TileMix mix_along_variable_axis(const Nest *nest, int axis) {
    TailLadder ladder = nest_tail_ladder(nest, axis);
    int64_t tile = nest->tile.sizes[axis], typical = nest->region.typical[axis];
    int64_t spread = nest->region.open_axes >> axis & 1 ? MIN(tile / 2, typical / 4) : 0;
    TileMix mix = {.count = ladder.count + 2};
    for (int s = 0; s < mix.count; s++)
        mix.sizes[s] = (double)(s < ladder.count ? ladder.sizes[s] : s == ladder.count ? ladder.unit : tile);

    double share = 1 / (double)(2 * spread + 1);
    for (int64_t length = typical - spread; length <= typical + spread; length++) {
        int64_t full = length / tile, left = length % tile;
        mix.occurrences[mix.count - 1] += share * (double)full;
        for (int s = 0; s < ladder.count; s++) {
            mix.occurrences[s] += left >= ladder.sizes[s] ? share : 0;
            left -= left >= ladder.sizes[s] ? ladder.sizes[s] : 0;
        }
        mix.occurrences[ladder.count] += left > 0 ? share : 0;
    }
    return mix;
}

static TileMix mix_along(const Nest *nest, int axis) {
    if (nest->region.variable_axes >> axis & 1)
        return mix_along_variable_axis(nest, axis);
    int64_t extent = nest->region.typical[axis], size = MIN(nest->tile.sizes[axis], extent),
            full = extent / size;
    TileMix mix; /* clearing the rest would take longer than all else here */
    mix.count = 2;
    mix.sizes[0] = (double)(extent % size);
    mix.occurrences[0] = extent % size > 0;
    mix.sizes[1] = (double)size;
    mix.occurrences[1] = (double)full;
    return mix;
}

/* Goes through each axis's full tile and its short ones. `tiles` counts those of the shape so far. */
static void add_tiles(NestCost *cost, TileShape *shape, int axis, double tiles, double steps, bool is_full) {
    const Nest *nest = cost->nest;
    if (axis == te_axis_count(nest->tensor)) {
        StepCost step = estimate_step(shape);
        cost->step_cycles += tiles * steps * step.cycles;
        cost->step = is_full ? step : cost->step;
        return;
    }
    double lanes = axis == nest->tile.vector_axis
                       ? (double)nest->stage->loops[nest->stage->loop_count - 1].extent
                       : stage_step(nest->stage, axis);
    bool is_dimension = axis < nest->tensor->shape.rank;
    TileMix mix = mix_along(nest, axis);
    for (int s = 0; s < mix.count; s++) {
        double times = mix.occurrences[s];
        bool is_last = s + 1 == mix.count;
        shape->values[axis] = ceil(mix.sizes[s] / lanes);
        if (times > 0 || (is_last && is_full))
            add_tiles(cost, shape, axis + 1, is_dimension ? tiles * times : tiles,
                      is_dimension ? steps : steps * times, is_full && is_last);
    }
}

static double estimate_pack(const TileShape *shape, int access) {
    const NestCost *cost = shape->cost;
    const PackLayout *layout = cost->nest->body.accesses[access].packed;
    if (!layout || layout->pack->level == PACK_IN_PREPARE)
        return 0;
    double count = (double)size_typical_extent(shape->tree->storages[layout->storage].elements);
    if (cost->patterns[access].axes & shape->vector_axes)
        count *= shape->width / cost->nest->tile.lanes;
    if (layout->terms > 1 && pattern_stride(&cost->patterns[access], cost->nest->stage->dot.axis) == 1)
        count /= layout->terms;
    StepCost step = {0};
    add_transfers(shape, &cost->patterns[access], false, count, &step);
    return fmax(ceil(cost->iterations[layout->pack->level]),
                estimate_iterations_entered(cost, layout->pack->level)) *
           (2 * issue_cycles(&step, count) + LOOP_ENTRY_CYCLES);
}

void estimate_compute(const LoopTree *tree, const Target *target, NestCost *cost) {
    const Nest *nest = cost->nest;
    TileShape shape = {tree,
                       cost,
                       target,
                       {0},
                       nest->tile.vector_axis < 0 ? 0 : 1U << nest->tile.vector_axis,
                       cost->registers.width};
    for (int axis = 0; axis < TE_MAX_AXES; axis++)
        shape.values[axis] = 1;
    add_tiles(cost, &shape, 0, 1, 1, true);
    cost->step_cycles *= cost->runs * cost->share * cost->needed;

    double visits = 1, tiles = cost->share;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        if (axis < nest->tensor->shape.rank)
            tiles *= (ceil((double)nest->region.typical[axis] / (double)nest->tile.sizes[axis]) +
                      (double)nest->region.typical[axis] / (double)nest->tile.sizes[axis]) /
                     2;
        else
            visits *= ceil((double)nest->region.typical[axis] / cost->counts[nest->tile.entry][axis]);
    double finish = estimate_finish(shape, visits);
    cost->finish_cycles = cost->runs * tiles * finish * (nest_horizon(tree, nest) ? cost->needed : 1);
    cost->instructions = nest->variants.count *
                         (cost->step.arithmetic + cost->step.loads + 2 * finish / visits) /
                         MAX(nest->stage->dot.rows, 1);

    for (int level = 0; level < nest->tile.first_unrolled; level++)
        cost->loop_cycles += cost->runs * cost->iterations[level] * LOOP_ENTRY_CYCLES;
    for (int a = 0; a < nest->body.access_count; a++)
        cost->pack_cycles += cost->runs * estimate_pack(&shape, a);
}
