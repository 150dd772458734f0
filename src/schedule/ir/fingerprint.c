/* A storage's number depends on what else the loop tree holds, so an access is described by what it reaches.
 */
#include "schedule/ir/ir.h"

static void append_storage(GByteArray *bytes, const IrFunction *function, const Storage *storage) {
    int64_t facts[] = {storage->kind, storage->type, storage->elements, (int64_t)storage->offset, 0, 0};
    int64_t *base = &facts[4];
    if (storage->kind == MEMORY_ARGUMENT || storage->kind == MEMORY_PREPARED)
        base[0] = storage->kind == MEMORY_ARGUMENT ? storage->argument : function->prepared_argument;
    if (storage->kind == MEMORY_THREAD) {
        base[0] = (int64_t)function->info->shared_scratch_bytes;
        base[1] = (int64_t)function->info->thread_scratch_bytes;
    }
    g_byte_array_append(bytes, (const guint8 *)facts, sizeof facts);
    if (storage->kind == MEMORY_TABLE)
        g_byte_array_append(bytes, storage->table,
                            (guint)(storage->elements * dtype_info(storage->type)->bytes));
}

void ir_fingerprint(const IrFunction *function, GByteArray *bytes) {
    g_autofree int *ordinals = g_new0(int, function->storage_count); /* by first access, from 1 */
    int seen = 0;
    for (IrValue value = 0; value < function->count; value++) {
        IrInstruction in = function->instructions[value];
        int storage = in.storage;
        bool is_first = ir_is_access(in.op) && !ordinals[storage];
        if (is_first)
            ordinals[storage] = ++seen;
        if (ir_is_access(in.op))
            in.storage = ordinals[storage];
        g_byte_array_append(bytes, (const guint8 *)&in, sizeof in);
        if (is_first)
            append_storage(bytes, function, &function->storages[storage]);
    }
}
