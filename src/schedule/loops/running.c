/* A running softmax. The sum that the softmax weights has one reduction loop outside its tile, and each step
 * of it covers a chunk of the axis. The softmax's maximum and total are computed inside that loop, over the
 * chunk alone, so no more than a chunk's scores exist at a time. schedule/lower/running.c joins the chunks.
 */
#include "schedule/loops/steps.h"

tn_status loop_tree_check_running(const Nest *nest, Error *err) {
    int loop = nest->tile.first_outer_reduction, axis = nest->tensor->shape.rank;
    bool is_legal = loop >= 0 && nest->counters.strides[loop] <= MAX_CHUNK_TERMS &&
                    nest->tile.vector_axis != axis && nest->stage->dot.size == 0;
    for (int position = loop + 1; is_legal && position < nest->tile.entry; position++)
        is_legal = nest->stage->loops[position].axis != axis;
    if (!is_legal)
        return error_set(err,
                         "a running softmax needs one reduction loop outside the tile, with at most %d terms "
                         "in a step, and no vector along the reduction",
                         MAX_CHUNK_TERMS);
    return TN_OK;
}

static const Nest *find_running_sum(const LoopTree *tree, int tensor) {
    for (int n = 0; n < tree->nest_count; n++) {
        const SoftmaxSum *softmax = &tree->nests[n]->body.softmax;
        if (softmax->total && (softmax->total->index == tensor || softmax->maximum->index == tensor))
            return tree->nests[n];
    }
    return NULL;
}

tn_status loop_tree_cut_to_chunk(LoopTree *tree, Nest *nest, Error *err) {
    const Nest *sum = find_running_sum(tree, nest->host);
    if (!sum)
        return TN_OK;
    int loop = sum->tile.first_outer_reduction, axis = nest->tensor->shape.rank;
    if (nest->region.parent != sum || nest->stage->level <= loop)
        return error_set(err, "it must be inside the outer reduction loop of %s, whose softmax is running",
                         sum->tensor->name);

    /* The last chunk is cut off also where the size is fixed: one that shifted would count terms twice. */
    NestRegion *region = &nest->region;
    region->is_chunk = true;
    region->extents[axis] = sum->counters.strides[loop];
    region->typical[axis] = MIN(region->typical[axis], region->extents[axis]);
    region->origin[axis] =
        affine_add(&tree->symbols, affine_constant(0),
                   affine_symbol(&tree->symbols, sum->counters.symbols[loop]), region->extents[axis]);
    region->open_axes &= ~(1U << axis);
    region->variable_axes |= 1U << axis;
    return TN_OK;
}
