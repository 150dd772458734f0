/* LLVM fuses a product into a sum or not, as suits each place. Where the result is then rounded to a whole
 * number, a last bit becomes a whole step, and two copies of one expression could disagree: an index and its
 * weight, say. So arithmetic on the way to a step is done as written. A running sum is not followed: its last
 * bit is never promised. */
#include "codegen/emitter.h"

static bool is_step(const IrFunction *function, const IrInstruction *in) {
    if (in->op != IR_APPLY || !dtype_info(function->instructions[in->args[0]].type)->is_float)
        return false;
    return in->apply == TE_FLOOR || in->apply == TE_CEIL || in->apply == TE_ROUND || in->apply == TE_FMOD ||
           in->apply == TE_BITCAST || (in->apply == TE_CAST && !dtype_info(in->type)->is_float);
}

const bool *steps_find_causes(Arena *arena, const IrFunction *function) {
    bool *is_cause = ARENA_NEW(arena, bool, function->count),
         *holds_cause = ARENA_NEW(arena, bool, function->storage_count);
    for (IrValue value = function->count - 1; value >= 0; value--) {
        const IrInstruction *in = &function->instructions[value];
        if (in->op == IR_LOAD && is_cause[value])
            holds_cause[in->storage] = true;
        if (in->op == IR_STORE && holds_cause[in->storage])
            is_cause[in->args[1]] = true;
        bool passes_on =
            (in->op == IR_APPLY || in->op == IR_SPLAT) && (is_cause[value] || is_step(function, in));
        for (size_t a = 0; passes_on && a < G_N_ELEMENTS(in->args); a++)
            if (in->args[a] != IR_NONE)
                is_cause[in->args[a]] = true;
    }
    return is_cause;
}
