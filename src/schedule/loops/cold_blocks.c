#include "schedule/loops/cold_blocks.h"

enum { MAX_BLOCK_BYTES = 1 << 16 };

/* The values of an index that the loops from `level` on cover; 0 if that is not known. */
static int64_t span_of(const Nest *nest, const TeExpr *index, int level) {
    if (index->op != TE_AXIS)
        return index->axes ? 0 : 1;
    int64_t span = stage_step(nest->stage, index->index);
    for (const Loop *loop = nest->stage->loops + level; loop < nest->stage->loops + nest->stage->loop_count;
         loop++)
        span *= loop->axis == index->index ? loop->extent : 1;
    return nest->region.open_axes >> index->index & 1 ? span : MIN(span, nest->region.extents[index->index]);
}

static bool block_at(const TeTensor *tensor, const Nest *nest, const TeExpr *load, int level,
                     ColdBlock *block) {
    *block = (ColdBlock){level, span_of(nest, load->args[0], level), 1, .is_dense = !tensor->pitch};
    bool is_whole = true;
    for (int d = load->count - 1; d > 0; d--) {
        int64_t span = span_of(nest, load->args[d], level);
        if (span == 0 || (!is_whole && span > 1))
            return false;
        block->run *= span;
        is_whole &= size_is(tensor->shape.dims[d], span) && !tensor->pitch;
    }
    block->is_dense = is_whole;
    return block->run * block->rows * dtype_info(tensor->type)->bytes <= MAX_BLOCK_BYTES;
}

bool nest_cold_block(const LoopTree *tree, const Nest *nest, const NestAccess *access, ColdBlock *block) {
    const TeExpr *load = access->load;
    const TeTensor *tensor = &tree->program->tensors[load->index];
    if (!tensor->is_cold || !access->in_host || access->packed || access->is_indirect || load->count < 2 ||
        load->args[0]->op != TE_AXIS)
        return false;

    bool is_found = false;
    for (int position = nest->tile.first_unrolled - 1; position >= 0; position--) {
        const Loop *loop = &nest->stage->loops[position];
        ColdBlock own;
        if (loop->axis == load->args[0]->index && block_at(tensor, nest, load, position + 1, &own)) {
            *block = own;
            is_found = true;
        }
        if (loop->is_open || loop->kind == LOOP_PARALLEL)
            break;
    }
    return is_found;
}
