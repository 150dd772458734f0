/* Packs. A pack is indexed by loop counters, so its reader walks straight through it. It is padded with zeros
 * to whole tiles, so that reader needs no mask. */
#include "schedule/lowering.h"

enum { CACHE_LINE_BYTES = 64 };

static IrAddress pack_address(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    Affine element = affine_constant(0);
    for (const struct PackLoop *loop = layout->loops; loop < layout->loops + layout->loop_count; loop++) {
        Affine counter = loop->position >= 0 ? cursor->counters[loop->position]
                                             : affine_symbol(lowering->symbols, loop->symbol);
        element = affine_add(lowering->symbols, element, counter, loop->stride);
    }
    IrAddress address = lower_address(lowering, cursor, layout->storage, element, IR_NONE);
    address.active = address.lanes;
    return address;
}

IrValue lower_packed_load(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    IrAddress address = pack_address(lowering, cursor, layout);
    int bytes = dtype_info(lowering->plan->storages[layout->storage].type)->bytes;
    for (int lane = 0; layout->pack->prefetch_bytes > 0 && lane < address.lanes; lane++) {
        if ((address.offset + lane) * bytes % CACHE_LINE_BYTES != 0)
            continue;
        int64_t ahead = address.offset + lane + layout->pack->prefetch_bytes / bytes;
        ir_prefetch(lowering->ir, (IrAddress){address.storage, address.index, ahead, 0, 1, 1});
    }
    return ir_load(lowering->ir, address, IR_NONE);
}

static void copy_loops(Lowering *lowering, const Cursor *outer, const PackLayout *layout, const TeExpr *load,
                       int index) {
    IrBuilder *ir = lowering->ir;
    if (index == layout->loop_count) {
        IrValue value = lower_bounded_load(lowering, outer, load);
        if (outer->lanes > 1)
            value = ir_select(ir, lower_active_lanes(lowering, outer), value,
                              ir_constant(ir, load->type, (Scalar){0}));
        ir_store(ir, pack_address(lowering, outer, layout), value);
        return;
    }
    const struct PackLoop *entry = &layout->loops[index];
    Cursor cursor = *outer;
    if (entry->loop->kind == LOOP_VECTOR) {
        int active = (int)entry->loop->extent;
        cursor_enter_vector(lowering, &cursor, active, cursor.nest->lanes);
        copy_loops(lowering, &cursor, layout, load, index + 1);
    } else if (entry->loop->kind == LOOP_UNROLLED && layout->pack->level != PACK_IN_PREPARE) {
        for (int64_t counter = 0; counter < entry->loop->extent; counter++) {
            cursor = *outer;
            cursor_advance(lowering, &cursor, entry->position, affine_constant(counter));
            copy_loops(lowering, &cursor, layout, load, index + 1);
        }
    } else {
        entry->symbol->binding = ir_loop(ir, ir_index(ir, 0), ir_index(ir, entry->loop->extent));
        if (entry->position >= 0)
            cursor_advance(lowering, &cursor, entry->position,
                           affine_symbol(lowering->symbols, entry->symbol));
        copy_loops(lowering, &cursor, layout, load, index + 1);
        ir_end(ir);
    }
}

void lower_pack(Lowering *lowering, const Cursor *cursor, const PackLayout *layout) {
    const Access *access = cursor->nest->accesses;
    while (access->packed != layout)
        access++;
    copy_loops(lowering, cursor, layout, access->load, 0);
}
