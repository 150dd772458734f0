/* Prefetches outside packs: of operands that are read from main memory where they lie, and of what the end of
 * a tile reads and writes, before its reduction starts.
 *
 * With open sizes, a tensor can be far larger than the caches. A residual and an output are touched only
 * between two reductions, too briefly for the processor's own prefetchers to run ahead, so the tile would
 * wait for memory and compute in turns. */
#include "base/integer.h"
#include "schedule/lower/tile.h"

/* With fewer steps for each sum, the prefetches take a notable share of the tile's time, and hide nothing. */
enum { MIN_REDUCTION_STEPS = 32 };
/* Enough for the latency of memory, even if a pass reads only one cache line of each row. */
enum { COLD_ROWS_AHEAD = 16 };

static bool is_open_argument(const LoopTree *tree, int tensor) {
    int storage = tree->tensors[tensor].storage;
    return storage >= 0 && tree->storages[storage].kind == MEMORY_ARGUMENT &&
           !size_is_fixed(tree->storages[storage].elements);
}

/* Only a vector whose lanes lie together, and only once for a cache line. */
static void prefetch_vector(Lowering *lowering, IrAddress address) {
    int bytes = dtype_info(lowering->tree->storages[address.storage].type)->bytes;
    if (address.stride != 1 || ir_get(lowering->ir, address.index)->lanes > 1)
        return;
    for (int lane = 0; lane < address.active; lane++)
        if ((address.offset + lane) * bytes % CACHE_LINE_BYTES == 0)
            ir_prefetch(lowering->ir,
                        (IrAddress){address.storage, address.index, address.offset + lane, 0, 1, 1, 1});
}

/* How far ahead to look: the next tile along the vector of weights, or some rows on in a cold input. */
static bool look_ahead(const TeTensor *tensor, const TeExpr *load, Cursor *cursor) {
    const Nest *nest = cursor->nest;
    int axis = nest->tile.vector_axis;
    if (tensor->is_cold && load->count > 1 && load->args[0]->op == TE_AXIS) {
        axis = load->args[0]->index;
        cursor->offsets[axis] = affine_offset(cursor->offsets[axis], COLD_ROWS_AHEAD);
        return true;
    }
    if (!tensor->is_in_place || axis < 0 || axis >= nest->tensor->shape.rank || !(load->axes >> axis & 1) ||
        nest->tensor->reduce_count == 0)
        return false;
    cursor->offsets[axis] =
        affine_offset(cursor->offsets[axis], round_up(nest->tile.sizes[axis], nest->indexing.periods[axis]));
    return true;
}

void lower_prefetch_ahead(Lowering *lowering, const Cursor *cursor, const TeExpr *load) {
    const TeTensor *tensor = &lowering->tree->program->tensors[load->index];
    if ((!tensor->is_cold && !tensor->is_in_place) || load_is_indirect(load))
        return;
    Cursor ahead = *cursor;
    if (look_ahead(tensor, load, &ahead))
        prefetch_vector(lowering, lower_load_address(lowering, &ahead, load));
}

/* It goes by fixed sizes alone, so that a schedule's code is the same whatever sizes are typical. */
static bool is_worth_it(const Nest *nest) {
    int rank = nest->tensor->shape.rank;
    double steps = nest->region.open_axes >> rank
                       ? 0
                       : te_reduction_length(nest->tensor) / MAX(nest->stage->dot.size, 1);
    return nest->region.variable_axes && nest->tile.vector_axis >= 0 && nest->tile.vector_axis < rank &&
           nest->tile.first_outer_reduction < 0 && steps >= MIN_REDUCTION_STEPS;
}

void tile_prefetch_results(const Tile *tile, const Cursor *outer) {
    Lowering *lowering = tile->lowering;
    const Nest *nest = tile->nest;
    if (!is_worth_it(nest))
        return;

    for (int point = 0; point < nest->tile.accumulators; point++) {
        Cursor cursor = *outer;
        if (tile_enter_point(tile, &cursor, point, false) < 0)
            continue;
        for (const NestAccess *access = nest->body.accesses;
             access < nest->body.accesses + nest->body.access_count; access++)
            if (access->in_epilogue && !access->is_indirect && !access->is_guarded &&
                is_open_argument(lowering->tree, access->load->index))
                prefetch_vector(lowering, lower_load_address(lowering, &cursor, access->load));
        for (int m = 0; m < nest->body.member_count; m++)
            if (is_open_argument(lowering->tree, nest->body.members[m]))
                prefetch_vector(lowering, tile_store_address(tile, &cursor, nest->body.members[m]));
    }
}
