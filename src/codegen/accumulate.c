/* The multiply-adds of a tile that needs every register. Left to itself, LLVM loads operands early, and lets
 * a sum move to the register of a factor that it has no more use for, and then spills. On x86 they are
 * therefore inline assembly, which stays in its order and keeps each sum in its place. */
#include "codegen/emitter.h"

#include <string.h>

enum { MIN_REGISTER_BYTES = 16 };

static LLVMValueRef call_assembly(const Emitter *emitter, LLVMTypeRef result, const char *code,
                                  const char *constraints, LLVMValueRef operands[], unsigned count) {
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    LLVMTypeRef signature =
        LLVMFunctionType(result, (LLVMTypeRef[]){type, type, type, type, type}, count, false);
    LLVMValueRef assembly = LLVMGetInlineAsm(signature, code, strlen(code), constraints, strlen(constraints),
                                             true, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, signature, assembly, operands, count, "");
}

/* sum + (a + b) * (c + d), where the additions overwrite a and c. */
static LLVMValueRef accumulate_sums(const Emitted *e, const IrInstruction *left, const IrInstruction *right,
                                    LLVMValueRef sum) {
    LLVMTypeRef type = LLVMTypeOf(sum);
    LLVMValueRef operands[] = {e->values[left->args[1]], e->values[right->args[1]], sum,
                               e->values[left->args[0]], e->values[right->args[0]]};
    LLVMValueRef results = call_assembly(
        e->emitter, LLVMStructTypeInContext(e->emitter->context, (LLVMTypeRef[]){type, type, type}, 3, false),
        "vaddps $3, $1, $1\n\tvaddps $4, $2, $2\n\tvfmadd231ps $2, $1, $0", "=v,=&v,=&v,v,v,0,1,2,~{memory}",
        operands, G_N_ELEMENTS(operands));
    return LLVMBuildExtractValue(e->emitter->builder, results, 0, "");
}

LLVMValueRef emit_accumulation(const Emitted *e, const IrInstruction *in) {
    LLVMValueRef operands[] = {e->values[in->args[0]], e->values[in->args[1]], e->values[in->args[2]]};
    int bytes = in->lanes * (int)sizeof(float);
    if (in->type != DTYPE_F32 || bytes < MIN_REGISTER_BYTES || bytes > e->emitter->dialect.accumulated_bytes)
        return emit_multiply_add(e->emitter, in->type, operands[0], operands[1], operands[2]);

    const IrInstruction *left = &e->all[in->args[0]], *right = &e->all[in->args[1]];
    if (ir_applies(left, TE_ADD) && ir_applies(right, TE_ADD))
        return accumulate_sums(e, left, right, operands[2]);
    return call_assembly(e->emitter, LLVMTypeOf(operands[2]), "vfmadd231ps $2, $1, $0", "=v,v,v,0,~{memory}",
                         operands, G_N_ELEMENTS(operands));
}

/* The assembly is empty and has no effects, so equal pointers still become one, outside the loops that they
 * do not depend on. */
LLVMValueRef emit_pointer_in_register(const Emitter *emitter, LLVMValueRef pointer) {
    static const char CONSTRAINTS[] = "=r,0";
    static const char *const ATTRIBUTES[] = {"memory", "nounwind", "willreturn"};
    LLVMTypeRef type = LLVMTypeOf(pointer), signature = LLVMFunctionType(type, &type, 1, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, CONSTRAINTS, strlen(CONSTRAINTS), false, false,
                                            LLVMInlineAsmDialectATT, false);
    LLVMValueRef same = LLVMBuildCall2(emitter->builder, signature, nothing, &pointer, 1, "");
    for (size_t a = 0; a < G_N_ELEMENTS(ATTRIBUTES); a++) {
        unsigned kind = LLVMGetEnumAttributeKindForName(ATTRIBUTES[a], strlen(ATTRIBUTES[a]));
        LLVMAddCallSiteAttribute(same, LLVMAttributeFunctionIndex,
                                 LLVMCreateEnumAttribute(emitter->context, kind, 0));
    }
    return same;
}
