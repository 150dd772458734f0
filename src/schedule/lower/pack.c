/* Packs. A pack is indexed by loop counters, so its reader walks straight through it. It is padded with zeros
 * to whole tiles, so that reader needs no mask. */
#include "base/integer.h"
#include "schedule/lower/lowering.h"

enum { MAX_LINES_PER_STEP = 32 };

/* Where the pack is read, as far as the first `level` loops say. */
static Affine pack_element(Lowering *lowering, const Cursor *cursor, const PackLayout *layout, int level) {
    Affine element = affine_constant(0);
    for (int i = 0; i < layout->loop_count && layout->loops[i].position < level; i++) {
        const struct PackLoop *loop = &layout->loops[i];
        Affine counter = loop->position >= 0 ? cursor->counters[loop->position]
                                             : affine_symbol(lowering->symbols, loop->symbol);
        element = affine_add(lowering->symbols, element, counter, loop->stride);
    }
    return element;
}

/* A block that is read many times waits for memory only the first time. Fetching the next one a little in
 * each step keeps the memory busy throughout. After the last block come the next kernel's weights. */
void lower_block_prefetch(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    const Nest *nest = cursor->nest;
    if (layout->block_elements == 0)
        return;
    Affine step = affine_constant(0);
    int64_t steps = 1;
    for (int position = nest->tile.first_unrolled - 1;
         position >= layout->block_level && steps < layout->block_elements; position--) {
        step = affine_add(lowering->symbols, step, cursor->counters[position], steps);
        steps *= nest->stage->loops[position].extent;
    }
    int64_t share = ceil_div(layout->block_elements, steps);
    int line = CACHE_LINE_BYTES / dtype_info(lowering->tree->storages[layout->storage].type)->bytes;
    Affine element = affine_add(lowering->symbols,
                                pack_element(lowering, cursor, layout, layout->block_level), step, share);
    for (int64_t offset = 0; offset < MIN(share, MAX_LINES_PER_STEP * line); offset += line)
        ir_prefetch(lowering->ir,
                    lower_address(lowering, cursor, layout->storage,
                                  affine_offset(element, layout->block_elements + offset), IR_NONE));
}

IrAddress lower_pack_address(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    Affine element = pack_element(lowering, cursor, layout, SCHEDULE_MAX_LOOPS);
    IrAddress address = lower_address(lowering, cursor, layout->storage, element, IR_NONE);
    address.active = address.lanes;
    return address;
}

IrValue lower_packed_load(Lowering *lowering, const Cursor *cursor, const PackLayout *layout, int terms) {
    IrAddress address = lower_pack_address(lowering, cursor, layout);
    address.offset += layout->terms > 1 ? cursor->term : 0;
    address.terms = terms;
    int bytes = dtype_info(lowering->tree->storages[layout->storage].type)->bytes;
    for (int lane = 0; layout->pack->prefetch_bytes > 0 && lane < address.lanes; lane++) {
        int64_t element = address.offset + (int64_t)lane * layout->terms;
        if (element * bytes % CACHE_LINE_BYTES != 0)
            continue;
        int64_t ahead = element + layout->pack->prefetch_bytes / bytes;
        ir_prefetch(lowering->ir, (IrAddress){address.storage, address.index, ahead, 0, 1, 1, 1});
    }
    return ir_load(lowering->ir, address, IR_NONE);
}

/* One vector, or those of one matrix. */
static void copy_vectors(Lowering *lowering, const Cursor *outer, const PackLayout *layout,
                         const TeExpr *load) {
    IrBuilder *ir = lowering->ir;
    Cursor cursor = *outer;
    IrAddress address = lower_pack_address(lowering, outer, layout);
    address.terms = layout->terms;
    if (layout->depth > 1) {
        Symbol *word = symbol_new_counter(lowering->symbols, (AffineRange){0, layout->depth - 1},
                                          cursor.nest->counters.row->depth);
        word->value = ir_loop(ir, ir_index(ir, 0), ir_index(ir, layout->depth));
        Affine *offset = &cursor.offsets[cursor.nest->stage->dot.axis];
        *offset =
            affine_add(lowering->symbols, *offset, affine_symbol(lowering->symbols, word), layout->terms);
        IrValue stride = ir_index(ir, (int64_t)cursor.lanes * layout->terms);
        address.index = ir_binary(ir, TE_ADD, address.index, ir_binary(ir, TE_MUL, word->value, stride));
    }
    IrValue value = (layout->terms > 1 ? lower_bounded_word : lower_bounded_load)(lowering, &cursor, load);
    if (cursor.lanes > 1)
        value = ir_select(ir, lower_active_lanes(lowering, &cursor), value,
                          ir_constant(ir, ir_get(ir, value)->type, (Scalar){0}));
    ir_store(ir, address, value);
    if (layout->depth > 1)
        ir_end(ir);
}

static void copy_loops(Lowering *lowering, const Cursor *outer, const PackLayout *layout, const TeExpr *load,
                       int index) {
    IrBuilder *ir = lowering->ir;
    if (index == layout->loop_count) {
        copy_vectors(lowering, outer, layout, load);
        return;
    }
    const struct PackLoop *entry = &layout->loops[index];
    Cursor cursor = *outer;
    if (entry->loop->kind == LOOP_VECTOR) {
        int active = (int)entry->loop->extent;
        cursor_enter_vector(lowering, &cursor, active, cursor.nest->tile.lanes);
        copy_loops(lowering, &cursor, layout, load, index + 1);
    } else if (entry->loop->kind == LOOP_UNROLLED && layout->pack->level != PACK_IN_PREPARE) {
        for (int64_t counter = 0; counter < entry->loop->extent; counter++) {
            cursor = *outer;
            cursor_advance(lowering, &cursor, entry->position, affine_constant(counter));
            copy_loops(lowering, &cursor, layout, load, index + 1);
        }
    } else {
        bool is_variable = entry->position >= 0 && entry->loop->kind <= LOOP_SERIAL &&
                           (cursor.nest->region.variable_axes >> entry->loop->axis & 1);
        IrValue begin = ir_index(ir, 0);
        IrValue end = is_variable ? lower_loop_end(lowering, &cursor, entry->position)
                                  : ir_index(ir, entry->loop->extent);
        entry->symbol->value = ir_loop(ir, begin, end);
        if (entry->position >= 0)
            cursor_advance(lowering, &cursor, entry->position,
                           affine_symbol(lowering->symbols, entry->symbol));
        copy_loops(lowering, &cursor, layout, load, index + 1);
        ir_end(ir);
    }
}

void lower_pack(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    copy_loops(lowering, cursor, layout, nest_access_to(cursor->nest, layout->pack->tensor)->load, 0);
}
