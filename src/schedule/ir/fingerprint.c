/* A function as bytes, so that equal kernels can be found without compiling them. A storage's index depends
 * on what else the kernel has, so storages are renumbered in the order of first use, and described in
 * place. */
#include "schedule/ir/ir.h"

static void append_storage(GByteArray *bytes, const IrFunction *function, const Storage *storage) {
    bool has_offset = storage->kind != MEMORY_ARGUMENT && storage->kind != MEMORY_TABLE;
    int64_t offset = has_offset ? (int64_t)storage->offset : 0;
    int64_t facts[] = {storage->kind, storage->type, storage->elements, offset, 0, 0};
    int64_t *base = &facts[4]; /* what the start of its kind of memory depends on */
    if (storage->kind == MEMORY_ARGUMENT)
        base[0] = storage->argument.position;
    if (storage->kind == MEMORY_PREPARED)
        base[0] = function->signature.prepared_argument;
    if (storage->kind == MEMORY_THREAD) {
        base[0] = (int64_t)function->signature.info->shared_scratch_bytes;
        base[1] = (int64_t)function->signature.info->thread_scratch_bytes;
    }
    g_byte_array_append(bytes, (const guint8 *)facts, sizeof facts);
    if (storage->kind == MEMORY_TABLE)
        g_byte_array_append(bytes, storage->table,
                            (guint)(storage->elements * dtype_info(storage->type)->bytes));
}

void ir_fingerprint(const IrFunction *function, GByteArray *bytes) {
    g_autofree int *ordinals = g_new0(int, function->signature.storage_count); /* by first access, from 1 */
    int seen = 0;
    for (IrValue value = 0; value < function->count; value++) {
        IrInstruction in = function->instructions[value];
        const Storage *new_storage = NULL;
        if (ir_is_access(in.op)) {
            int storage = in.access.storage;
            if (!ordinals[storage]) {
                ordinals[storage] = ++seen;
                new_storage = &function->signature.storages[storage];
            }
            in.access.storage = ordinals[storage];
        }

        g_byte_array_append(bytes, (const guint8 *)&in, (guint)ir_instruction_bytes(&in));
        if (new_storage)
            append_storage(bytes, function, new_storage);
    }
}
