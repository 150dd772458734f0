/* A kernel's calls to the thread pool, through its tuned_barrier. A lone thread makes none. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

#include <stddef.h>

static LLVMValueRef index_constant(const Emitter *emitter, int64_t value) {
    return emit_constant(emitter, DTYPE_I64, 1, (Scalar){.integer = value});
}

static LLVMValueRef has_other_threads(const Emitter *emitter, LLVMValueRef kernel) {
    return LLVMBuildICmp(emitter->builder, LLVMIntSGT, LLVMGetParam(kernel, PARAMETER_THREADS),
                         emit_ramp(emitter, DTYPE_I32, 1, 1, 0), "");
}

/* Calls a member of the barrier if the condition holds. Returns its result, or else `otherwise`, which is
 * null for a member that has none. */
static LLVMValueRef call_member_if(const Emitter *emitter, LLVMValueRef kernel, LLVMValueRef condition,
                                   size_t offset, LLVMValueRef otherwise) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder),
                      calling = LLVMAppendBasicBlockInContext(emitter->context, kernel, ""),
                      after = LLVMAppendBasicBlockInContext(emitter->context, kernel, "");
    LLVMBuildCondBr(builder, condition, calling, after);

    LLVMPositionBuilderAtEnd(builder, calling);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(emitter->context, 0);
    LLVMTypeRef type = otherwise ? LLVMTypeOf(otherwise) : LLVMVoidTypeInContext(emitter->context);
    LLVMValueRef barrier = LLVMGetParam(kernel, PARAMETER_BARRIER),
                 bytes = index_constant(emitter, (int64_t)offset);
    LLVMValueRef member = LLVMBuildGEP2(builder, emit_type(emitter, DTYPE_U8, 1), barrier, &bytes, 1, "");
    LLVMValueRef called = LLVMBuildCall2(builder, LLVMFunctionType(type, &pointer, 1, false),
                                         LLVMBuildLoad2(builder, pointer, member, ""), &barrier, 1, "");
    LLVMBuildBr(builder, after);

    LLVMPositionBuilderAtEnd(builder, after);
    if (!otherwise)
        return NULL;
    LLVMValueRef result = LLVMBuildPhi(builder, type, "");
    LLVMAddIncoming(result, (LLVMValueRef[]){otherwise, called}, (LLVMBasicBlockRef[]){before, calling}, 2);
    return result;
}

void emit_barrier(const Emitter *emitter, LLVMValueRef kernel) {
    call_member_if(emitter, kernel, has_other_threads(emitter, kernel), offsetof(tuned_barrier, wait), NULL);
}

LLVMValueRef emit_pieces(const Emitter *emitter, LLVMValueRef kernel, LLVMValueRef is_shared, bool is_first) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef unshared = index_constant(emitter, 0);
    if (is_first) {
        LLVMValueRef thread =
            emit_cast(emitter, DTYPE_I32, DTYPE_I64, LLVMGetParam(kernel, PARAMETER_THREAD));
        LLVMValueRef step = index_constant(emitter, tuned_pieces(TUNED_PIECES_PER_THREAD, 0));
        unshared = LLVMBuildAdd(builder, LLVMBuildMul(builder, thread, step, ""),
                                index_constant(emitter, tuned_pieces(0, TUNED_PIECES_PER_THREAD)), "");
    }
    LLVMValueRef takes = LLVMBuildAnd(builder, is_shared, has_other_threads(emitter, kernel), "");
    return call_member_if(emitter, kernel, takes, offsetof(tuned_barrier, take), unshared);
}
