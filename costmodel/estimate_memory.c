/* The bytes that a nest moves between the caches, and the cycles that this takes.
 *
 * Data that one iteration of a loop leaves is there for the next, if the iteration's footprint fits the
 * cache. So each loop adds the traffic of its repeated reads, times a miss rate that grows with that
 * footprint. */
#include "costmodel/estimate.h"

#include "schedule/loops/cold_blocks.h"

#include <math.h>

/* Prefetchers need a run of about this length to get going. */
#define STARTUP_BYTES 384.0
enum { LEAP_BYTES = 1024, MIN_LEAPS = 16, LEAPING_WEIGHT = 4 };

static double miss_rate(double footprint, double capacity) {
    return CLAMP((footprint / capacity - 0.6) / 0.8, 0, 1);
}

static Footprint packed_footprint(const LoopTree *tree, const NestCost *cost, const PackLayout *layout,
                                  int level) {
    const Storage *storage = &tree->storages[layout->storage];
    double elements = (double)size_typical_extent(storage->elements);
    for (const struct PackLoop *loop = layout->loops; loop < layout->loops + layout->loop_count; loop++) {
        if (loop->position < level)
            elements = (double)loop->stride;
        else if (loop->loop->kind == LOOP_PARALLEL) /* the thread's part */
            elements *= MIN(1, cost->iterations[loop->position + 1] / cost->iterations[loop->position] /
                                   (double)loop->loop->extent);
    }
    double bytes = MAX(elements * dtype_info(storage->type)->bytes, CACHE_LINE_BYTES);
    return (Footprint){bytes, bytes, bytes};
}

/* `outer` are the footprints at the levels before this one. */
static Footprint footprint_at(const LoopTree *tree, const NestCost *cost, int p, int level,
                              const Footprint outer[]) {
    const Nest *nest = cost->nest;
    const PackLayout *layout = p < nest->body.access_count ? nest->body.accesses[p].packed : NULL;
    if (layout && level >= layout->pack->level + (layout->pack->level > 0))
        return packed_footprint(tree, cost, layout, level);
    /* What is read or written once for each tile stays put while the tile's reduction runs. */
    bool is_per_tile = p >= nest->body.access_count || !nest->body.accesses[p].in_host;
    if (is_per_tile && level > nest->tile.entry)
        return (Footprint){.run = INFINITY};
    if (level > 0 && !(cost->patterns[p].axes >> nest->stage->loops[level - 1].axis & 1))
        return outer[level - 1];
    return pattern_footprint(&cost->patterns[p], cost->counts[level]);
}

static double slowdown(Footprint footprint) {
    return 1 + STARTUP_BYTES / MAX(footprint.run, 2 * CACHE_LINE_BYTES);
}

typedef struct {
    Footprint *footprints; /* by pattern, then by level */
    double occupied[SCHEDULE_MAX_LOOPS + 1];
    int levels;
    double whole_bytes; /* of the task's tensors */
} FootprintTable;

/* The traffic of one run beyond its first reading of each element. */
static double repeated_bytes(const NestCost *cost, const Footprint footprints[], const double totals[],
                             int levels, double capacity) {
    double bytes = 0;
    for (int level = 1; level < levels; level++) {
        double more = footprints[level].bytes * cost->iterations[level] -
                      footprints[level - 1].bytes * cost->iterations[level - 1];
        bytes += MAX(more, 0) * miss_rate(totals[level], capacity);
    }
    return bytes;
}

/* Whether each step of the innermost loop lands too far on for the first-level prefetcher to follow. */
static bool leaps(const NestCost *cost, int p) {
    const Nest *nest = cost->nest;
    if (nest->tile.first_unrolled == nest->tile.entry || p >= nest->body.access_count ||
        nest->body.accesses[p].packed)
        return false;
    int axis = nest->stage->loops[nest->tile.first_unrolled - 1].axis;
    return pattern_stride(&cost->patterns[p], axis) * cost->patterns[p].element_bytes >= LEAP_BYTES &&
           nest->stage->loops[nest->tile.first_unrolled - 1].extent * nest->tile.sizes[axis] > MIN_LEAPS;
}

/* Adds the time to read constants from main memory. Without a block prefetch, all of it falls in the first
 * pass over them, where little computing can hide it. */
static void add_cold_reading(const LoopTree *tree, NestCost *cost, int p, double bytes, double factor) {
    const Nest *nest = cost->nest;
    const PackLayout *layout = nest->body.accesses[p].packed;
    double passes = cost->runs, cycles = factor * bytes / MEMORY_BYTES_PER_CYCLE;
    for (int position = 0; position < nest->tile.first_unrolled; position++)
        if (!(cost->patterns[p].axes >> nest->stage->loops[position].axis & 1))
            passes *= cost->iterations[position + 1] / cost->iterations[position];
    const TeTensor *tensor = &tree->program->tensors[cost->patterns[p].tensor];
    bool is_prefetched = layout ? layout->pack->prefetch_bytes > 0 : tensor->is_in_place || tensor->is_cold;
    double hidden = is_prefetched ? MIN(0.2 + 0.7 / passes, 0.9) : 0.5 / passes;
    if (layout && layout->block_elements > 0) {
        double block_bytes =
            (double)layout->block_elements * dtype_info(tree->storages[layout->storage].type)->bytes;
        hidden = MAX(hidden, 0.9 - 0.5 * MIN(block_bytes / bytes, 1));
    }
    cost->demand.streamed += (float)(hidden * cycles);
    cost->demand.stalled += (float)((1 - hidden) * cycles);
    if (bytes > cost->cold_bytes)
        cost->cold_passes = passes;
    cost->cold_bytes += bytes;
}

/* Whether this nest divides the tensor among threads along its first dimension. The kernels before and after
 * it are assumed to do so, and each part then stays in one core's cache. */
static bool stays_on_core(const LoopTree *tree, const Nest *nest, const AccessPattern *pattern) {
    const Nest *root = nest;
    while (root->region.parent)
        root = root->region.parent;
    int leading = 0;
    while (leading + 1 < pattern->rank &&
           te_typical_extent(&tree->program->tensors[pattern->tensor], leading) == 1)
        leading++;
    if (pattern->rank == 0 || stage_first_loop(root->stage, LOOP_SERIAL) == 0)
        return false;
    for (int axis = 0; axis < te_axis_count(nest->tensor); axis++)
        if ((pattern->dims[leading].axes >> axis & 1) &&
            (nest == root ? axis == root->stage->loops[0].axis
                          : affine_depends_on(nest->region.origin[axis], root->counters.symbols[0])))
            return true;
    return false;
}

/* Memory is fastest with a few panels read side by side. A tile that is narrower than one reads each line
 * twice. */
static double panel_factor(const Nest *nest) {
    int axis = nest->tile.vector_axis;
    double panels = axis < 0 ? 0 : (double)nest->tile.sizes[axis] / (double)nest->indexing.periods[axis];
    if (panels < 2)
        return panels < 1 ? 1.4 : 1.1;
    return (panels == floor(panels) ? 1 : 1.1) + 0.01 * (panels - 2);
}

/* The kernel prefetches a cold input, but memory still needs long runs to reach its speed. */
static double cold_factor(const LoopTree *tree, const Nest *nest, int p) {
    const NestAccess *access = &nest->body.accesses[p];
    ColdBlock block;
    if (!nest_cold_block(tree, nest, access, &block))
        return 2.5;
    double run = (double)block.run * dtype_info(access->load->type)->bytes;
    return block.is_dense ? 1 : 1 + MIN(1.5 * STARTUP_BYTES / run, 1);
}

/* How many runs in a row read the same part of a tensor, as the blocks of queries do with a chunk's keys. */
static double runs_sharing_chunk(const Nest *nest, const AccessPattern *pattern) {
    const Nest *sum = nest->region.parent;
    double runs = 1;
    if (!sum || !sum->body.softmax.total)
        return 1;
    for (int position = nest->stage->level - 1; position > sum->tile.first_outer_reduction; position--) {
        for (int axis = 0; axis < nest->tensor->shape.rank; axis++)
            if ((pattern->axes >> axis & 1) &&
                affine_depends_on(nest->region.origin[axis], sum->counters.symbols[position]))
                return runs;
        runs *= (double)sum->stage->loops[position].extent;
    }
    return runs;
}

static void add_traffic(const LoopTree *tree, const Target *target, const FootprintTable *table,
                        NestCost *cost, int p) {
    const Footprint *footprints = &table->footprints[p * table->levels];
    const PlacedTensor *source = &tree->tensors[cost->patterns[p].tensor];
    const TeTensor *tensor = &tree->program->tensors[cost->patterns[p].tensor];
    double first = cost->runs * footprints[0].bytes, weight = p >= cost->nest->body.access_count ? 1.5 : 1;
    double near =
        cost->runs * repeated_bytes(cost, footprints, table->occupied, table->levels, target->l1_bytes);
    double far =
        cost->runs * repeated_bytes(cost, footprints, cost->footprints, table->levels, target->l2_bytes);
    double cold = 0;
    if (source->nest && source->nest->region.parent) {
        /* A buffer that is filled again and again is as near as its size allows. */
        const Storage *storage = &tree->storages[source->storage];
        double size = (double)size_typical_extent(storage->elements) * cost->patterns[p].element_bytes;
        first = cost->nest == source->nest
                    ? first
                    : cost->runs * size *
                          cost->iterations[MAX(source->nest->region.depth - cost->nest->region.depth, 0)];
        near += first * miss_rate(2 * size, target->l1_bytes);
        far += first * miss_rate(2 * size, target->l2_bytes);
    } else {
        double size = sym_shape_typical_elements(&tensor->shape) * dtype_info(tensor->type)->bytes;
        const PackLayout *layout =
            p < cost->nest->body.access_count ? cost->nest->body.accesses[p].packed : NULL;
        if (layout && layout->pack->level == PACK_IN_PREPARE)
            size = (double)size_typical_extent(tree->storages[layout->storage].elements) *
                   cost->patterns[p].element_bytes;
        double once = cost->nest->region.parent ? MIN(first, size) : first;
        near += first;
        far += MAX(first / runs_sharing_chunk(cost->nest, &cost->patterns[p]) - once, 0) *
               miss_rate(size, target->l2_bytes);
        bool is_cold = source->is_constant || tensor->is_cold;
        cold = is_cold && p < cost->nest->body.access_count ? once : 0;
        if (cost->threads > 1 && !is_cold && !stays_on_core(tree, cost->nest, &cost->patterns[p]))
            cost->demand.crossing += (float)(once * (1 - 1.0 / cost->threads) / CROSSING_BYTES_PER_CYCLE *
                                             (1 - miss_rate(size / cost->threads, target->l2_bytes)));
        far += (once - cold) * MAX(miss_rate(table->whole_bytes, target->l2_bytes), 0.25);
    }
    /* What counts for prefetching is how the innermost loops move, on the way through new memory. */
    Footprint inner = footprints[MAX(cost->nest->tile.entry - 1, 0)];
    double factor = weight * (tensor->is_cold ? cold_factor(tree, cost->nest, p) : slowdown(inner));
    factor *= tensor->is_in_place ? panel_factor(cost->nest) : 1;
    near *= cost->needed;
    far *= cost->needed;
    cost->shortest_run_bytes = MIN(cost->shortest_run_bytes, inner.run);
    cost->l1_miss_bytes += near;
    cost->l2_miss_bytes += far;
    cost->demand.near += (float)((leaps(cost, p) ? LEAPING_WEIGHT : weight) * near / L2_BYTES_PER_CYCLE / 2);
    cost->demand.far += (float)((tensor->is_cold ? 1 + (factor - 1) / 4 : factor) * far / L3_BYTES_PER_CYCLE);
    if (cold > 0)
        add_cold_reading(tree, cost, p, cold, factor);
}

void estimate_memory(const LoopTree *tree, const Target *target, NestCost *cost) {
    const Nest *nest = cost->nest;
    FootprintTable table = {.levels = nest->tile.first_unrolled + 1};
    table.footprints = ARENA_NEW(tree->arena, Footprint, cost->pattern_count * table.levels);
    for (int s = 0; s < tree->storage_count; s++)
        if (tree->storages[s].kind == MEMORY_ARGUMENT || tree->storages[s].kind == MEMORY_SHARED)
            table.whole_bytes += (double)size_typical_extent(tree->storages[s].elements) *
                                 dtype_info(tree->storages[s].type)->bytes;
    for (int p = 0; p < cost->pattern_count; p++) {
        Footprint *own = &table.footprints[p * table.levels];
        for (int level = 0; level < table.levels; level++) {
            Footprint footprint = own[level] = footprint_at(tree, cost, p, level, own);
            cost->footprints[level] += footprint.bytes;
            table.occupied[level] += footprint.occupied;
        }
    }
    cost->shortest_run_bytes = target->l2_bytes;
    for (int p = 0; p < cost->pattern_count; p++)
        add_traffic(tree, target, &table, cost, p);
    cost->demand.least_near = (float)(cost->l1_miss_bytes / L2_BYTES_PER_CYCLE);
}
