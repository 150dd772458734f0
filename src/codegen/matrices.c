/* The matrix instructions of the loop IR, as x86's AMX. Lowering has chosen their registers. */
#include "codegen/emitter.h"

/* What ldtilecfg reads. */
enum { CONFIG_BYTES = 64, PALETTE = 1, WIDTHS_OFFSET = 16, HEIGHTS_OFFSET = 48 };

static LLVMValueRef register_number(const Emitter *emitter, int number) {
    return emit_constant(emitter, DTYPE_U8, 1, (Scalar){.integer = number});
}

static void set_shapes(const Emitter *emitter, const IrInstruction *in) {
    char config[CONFIG_BYTES] = {PALETTE};
    for (int r = 0; r < MATRIX_REGISTERS; r++) {
        MatrixShape shape = in->matrix_shapes[r];
        config[WIDTHS_OFFSET + 2 * r] = (char)(shape.words * DOT_WORD_BYTES);
        config[HEIGHTS_OFFSET + r] = (char)shape.rows;
    }
    LLVMValueRef table = emit_table(emitter, config, sizeof config);
    emit_intrinsic(emitter, "llvm.x86.ldtilecfg", NULL, 0, &table, 1);
}

static void multiply(const Emitter *emitter, const IrMatrixDot *dot) {
    LLVMValueRef args[3];
    for (int r = 0; r < 3; r++)
        args[r] = register_number(emitter, dot->registers[r]);

    DotKind kind = dot_find_matrix(emitter->dialect.dots, dot->factors);
    g_autofree char *name = g_strconcat("llvm.x86.", dot_info(kind)->name, NULL);
    emit_intrinsic(emitter, name, NULL, 0, args, 3);
}

void emit_matrix_access(const Emitter *emitter, const MemoryAccess *access) {
    const IrInstruction *in = access->instruction;
    Scalar stride_bytes = {.integer = in->access.stride * dtype_info(access->element)->bytes};
    LLVMValueRef args[] = {register_number(emitter, in->access.matrix_register),
                           emit_first_address(emitter, access),
                           emit_constant(emitter, DTYPE_I64, 1, stride_bytes)};
    emit_intrinsic(emitter, in->op == IR_MATRIX_LOAD ? "llvm.x86.tileloadd64" : "llvm.x86.tilestored64", NULL,
                   0, args, 3);
}

void emit_matrix_instruction(const Emitter *emitter, const IrInstruction *in) {
    if (in->op == IR_MATRIX_SHAPES) {
        set_shapes(emitter, in);
    } else if (in->op == IR_MATRIX_DOT) {
        multiply(emitter, &in->matrix_dot);
    } else if (in->op == IR_MATRIX_ZERO) {
        LLVMValueRef number = register_number(emitter, in->matrix_register);
        emit_intrinsic(emitter, "llvm.x86.tilezero", NULL, 0, &number, 1);
    } else {
        emit_intrinsic(emitter, "llvm.x86.tilerelease", NULL, 0, NULL, 0);
    }
}
