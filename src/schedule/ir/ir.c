/* The table of the loop IR's operations, which the builder, the verifier and the printer all read. */
#include "schedule/ir/ir.h"

static const IrOpInfo OPS[IR_OP_COUNT] = {
    [IR_CONSTANT] = {"constant", 0, 0, true, IR_HAS_CONSTANT},
    [IR_SIZE] = {"size", 0, 0, true, IR_HAS_SIZE},
    [IR_LANE_INDICES] = {"lane_indices", 0, 0, true, IR_HAS_NOTHING},
    [IR_THREAD] = {"thread", 0, 0, true, IR_HAS_NOTHING},
    [IR_THREAD_COUNT] = {"thread_count", 0, 0, true, IR_HAS_NOTHING},
    [IR_SPLAT] = {"splat", 1, 1, true, IR_HAS_NOTHING},
    [IR_APPLY] = {"apply", 1, 3, true, IR_HAS_APPLY},
    [IR_REDUCE] = {"reduce", 1, 1, true, IR_HAS_APPLY},
    [IR_INTERLEAVE] = {"interleave", 2, 2, true, IR_HAS_INTERLEAVE},
    [IR_MULTIPLY_ADD] = {"multiply_add", 3, 3, true, IR_HAS_NOTHING},
    [IR_ACCUMULATE] = {"accumulate", 3, 3, true, IR_HAS_NOTHING},
    [IR_DOT] = {"dot", 3, 3, true, IR_HAS_DOT},
    [IR_LOAD] = {"load", 1, 2, true, IR_HAS_ACCESS},
    [IR_STORE] = {"store", 2, 3, false, IR_HAS_ACCESS},
    [IR_PREFETCH] = {"prefetch", 1, 1, false, IR_HAS_ACCESS},
    [IR_MATRIX_LOAD] = {"matrix_load", 1, 1, false, IR_HAS_ACCESS},
    [IR_MATRIX_STORE] = {"matrix_store", 1, 1, false, IR_HAS_ACCESS},
    [IR_MATRIX_ZERO] = {"matrix_zero", 0, 0, false, IR_HAS_MATRIX_REGISTER},
    [IR_MATRIX_DOT] = {"matrix_dot", 0, 0, false, IR_HAS_MATRIX_DOT},
    [IR_MATRIX_SHAPES] = {"matrix_shapes", 0, 0, false, IR_HAS_MATRIX_SHAPES},
    [IR_MATRIX_RELEASE] = {"matrix_release", 0, 0, false, IR_HAS_NOTHING},
    [IR_VARIABLE] = {"variable", 0, 0, true, IR_HAS_NOTHING},
    [IR_READ] = {"read", 1, 1, true, IR_HAS_NOTHING},
    [IR_WRITE] = {"write", 2, 2, false, IR_HAS_NOTHING},
    [IR_FENCE] = {"fence", 0, 0, false, IR_HAS_NOTHING},
    [IR_FAIL] = {"fail_if", 1, 1, false, IR_HAS_NOTHING},
    [IR_BARRIER] = {"barrier", 0, 0, false, IR_HAS_NOTHING},
    [IR_LOOP] = {"loop", 2, 2, true, IR_HAS_NOTHING},
    [IR_PIECES] = {"pieces", 1, 1, true, IR_HAS_NOTHING},
    [IR_IF] = {"if", 1, 1, false, IR_HAS_NOTHING},
    [IR_ELSE] = {"else", 0, 0, false, IR_HAS_NOTHING},
    [IR_END] = {"end", 0, 0, false, IR_HAS_NOTHING},
};

const IrOpInfo *ir_op_info(IrOp op) {
    return &OPS[op];
}

_Static_assert(offsetof(IrInstruction, constant) == 6 * sizeof(int) && sizeof(IrDot) == 7 * sizeof(int) &&
                   sizeof(IrAccess) == 2 * sizeof(int64_t) + 4 * sizeof(int) &&
                   sizeof(IrMatrixDot) == 5 * sizeof(int) && sizeof(MatrixShape) == 2,
               "instructions are compared as bytes, so they have no padding");

size_t ir_instruction_bytes(const IrInstruction *in) {
    static const size_t ATTRIBUTE_BYTES[] = {
        [IR_HAS_NOTHING] = 0,
        [IR_HAS_CONSTANT] = sizeof in->constant,
        [IR_HAS_SIZE] = sizeof in->size,
        [IR_HAS_APPLY] = sizeof in->apply,
        [IR_HAS_INTERLEAVE] = sizeof in->interleave,
        [IR_HAS_DOT] = sizeof in->dot,
        [IR_HAS_ACCESS] = sizeof in->access,
        [IR_HAS_MATRIX_REGISTER] = sizeof in->matrix_register,
        [IR_HAS_MATRIX_DOT] = sizeof in->matrix_dot,
        [IR_HAS_MATRIX_SHAPES] = sizeof in->matrix_shapes,
    };
    return offsetof(IrInstruction, constant) + ATTRIBUTE_BYTES[OPS[in->op].attributes];
}
