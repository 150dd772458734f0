/* The matrix instructions of the loop IR, as x86's AMX. Lowering has chosen their registers. */
#include "codegen/emitter.h"

/* What ldtilecfg reads. */
enum { CONFIG_BYTES = 64, PALETTE = 1, WIDTHS_OFFSET = 16, HEIGHTS_OFFSET = 48 };

static LLVMValueRef register_number(const Emitter *emitter, const IrInstruction *in, int operand) {
    return emit_constant(emitter, DTYPE_U8, 1, (Scalar){.integer = in->registers[operand]});
}

static void set_shapes(const Emitter *emitter, const IrInstruction *in) {
    char config[CONFIG_BYTES] = {PALETTE};
    for (int r = 0; r < MATRIX_REGISTERS; r++) {
        MatrixShape shape = ir_matrix_shape(in, r);
        config[WIDTHS_OFFSET + 2 * r] = (char)(shape.words * DOT_WORD_BYTES);
        config[HEIGHTS_OFFSET + r] = (char)shape.rows;
    }
    LLVMValueRef table = emit_table(emitter, config, sizeof config);
    emit_intrinsic(emitter, "llvm.x86.ldtilecfg", NULL, 0, &table, 1);
}

void emit_matrix_instruction(const Emitter *emitter, const MemoryAccess *access) {
    const IrInstruction *in = access->instruction;
    LLVMValueRef args[3] = {register_number(emitter, in, 0), register_number(emitter, in, 1),
                            register_number(emitter, in, 2)};
    if (in->op == IR_MATRIX_SHAPES) {
        set_shapes(emitter, in);
    } else if (in->op == IR_MATRIX_RELEASE) {
        emit_intrinsic(emitter, "llvm.x86.tilerelease", NULL, 0, NULL, 0);
    } else if (in->op == IR_MATRIX_ZERO) {
        emit_intrinsic(emitter, "llvm.x86.tilezero", NULL, 0, args, 1);
    } else if (in->op == IR_MATRIX_DOT) {
        DotKind kind =
            dot_find_matrix(emitter->dialect.dots, (DType[]){ir_dot_factor(in, 0), ir_dot_factor(in, 1)});
        g_autofree char *name = g_strconcat("llvm.x86.", dot_info(kind)->name, NULL);
        emit_intrinsic(emitter, name, NULL, 0, args, 3);
    } else {
        args[1] = emit_first_address(emitter, access);
        args[2] = emit_constant(emitter, DTYPE_I64, 1,
                                (Scalar){.integer = in->stride * dtype_info(access->element)->bytes});
        emit_intrinsic(emitter, in->op == IR_MATRIX_LOAD ? "llvm.x86.tileloadd64" : "llvm.x86.tilestored64",
                       NULL, 0, args, 3);
    }
}
