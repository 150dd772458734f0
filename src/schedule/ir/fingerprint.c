/* A function as bytes, so that equal kernels can be found without compiling them. A storage's index depends
 * on what else the kernel has, so storages are renumbered in the order of first use, and described in
 * place. */
#include "schedule/ir/ir.h"

#include <string.h>

/* By its text, since its address differs from process to process. */
static void append_size(GByteArray *bytes, Size size) {
    g_autoptr(Arena) arena = arena_new();
    const char *text = size_text(arena, size);
    g_byte_array_append(bytes, (const guint8 *)text, (guint)strlen(text) + 1);
}

static void append_storage(GByteArray *bytes, const IrFunction *function, const Storage *storage) {
    int argument = storage->kind == MEMORY_ARGUMENT   ? storage->argument.position
                   : storage->kind == MEMORY_PREPARED ? function->signature.prepared_argument
                                                      : 0;
    int64_t facts[] = {storage->kind, storage->type, argument};
    g_byte_array_append(bytes, (const guint8 *)facts, sizeof facts);
    append_size(bytes, storage->elements);

    if (storage->kind == MEMORY_TABLE)
        g_byte_array_append(bytes, storage->table,
                            (guint)(size_value(storage->elements) * dtype_info(storage->type)->bytes));
    else if (storage->kind != MEMORY_ARGUMENT)
        append_size(bytes, storage->offset);
    if (storage->kind == MEMORY_THREAD) {
        append_size(bytes, function->signature.info->shared_scratch_bytes);
        append_size(bytes, function->signature.info->thread_scratch_bytes);
    }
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

        if (in.op == IR_SIZE) {
            append_size(bytes, in.size);
            in.size = size_of(0);
        }

        g_byte_array_append(bytes, (const guint8 *)&in, (guint)ir_instruction_bytes(&in));
        if (new_storage)
            append_storage(bytes, function, new_storage);
    }
}
