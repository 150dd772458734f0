/* The kernel of a Winograd schedule: it tests its data, and calls the code that suits it.
 *
 * The first line of scratch memory holds the test's verdict, which every thread reads after a barrier. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

typedef struct {
    const Emitter *emitter;
    LLVMValueRef function;
} Caller;

static LLVMValueRef element_at(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef array, int position) {
    LLVMValueRef index = emit_ramp(emitter, DTYPE_I64, 1, position, 0);
    return LLVMBuildGEP2(emitter->builder, type, array, &index, 1, "");
}

static LLVMValueRef call(const Caller *caller, LLVMValueRef callee, LLVMValueRef arguments) {
    const Emitter *emitter = caller->emitter;
    LLVMValueRef values[PARAMETER_COUNT];
    LLVMGetParams(caller->function, values);
    values[PARAMETER_ARGS] = arguments;
    values[PARAMETER_SCRATCH] = element_at(emitter, emit_type(emitter, DTYPE_U8, 1),
                                           values[PARAMETER_SCRATCH], TUNED_ALIGNMENT_BYTES);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, values, PARAMETER_COUNT,
                          "");
}

/* Returns whether the data is unsuited. An index that is out of range will fail the later call too. */
static LLVMValueRef run_test(const Caller *caller, const Dispatch *dispatch) {
    const Emitter *emitter = caller->emitter;
    LLVMBuilderRef builder = emitter->builder;
    const Precondition *precondition = dispatch->precondition;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(emitter->context, 0);
    LLVMValueRef all = LLVMGetParam(caller->function, PARAMETER_ARGS),
                 verdict = LLVMGetParam(caller->function, PARAMETER_SCRATCH);
    /* The verdict follows the sources, and a slot for prepared memory follows that. */
    LLVMValueRef own = LLVMBuildAlloca(builder, LLVMArrayType2(pointer, precondition->source_count + 2), "");
    for (int a = 0; a <= precondition->source_count; a++) {
        LLVMValueRef value =
            a < precondition->source_count
                ? LLVMBuildLoad2(builder, pointer,
                                 element_at(emitter, pointer, all, precondition->sources[a]), "")
                : verdict;
        LLVMBuildStore(builder, value, element_at(emitter, pointer, own, a));
    }

    call(caller, dispatch->test, own);
    emit_barrier(emitter, caller->function);
    LLVMValueRef value = LLVMBuildLoad2(builder, emit_type(emitter, DTYPE_I32, 1), verdict, "");
    return LLVMBuildICmp(builder, LLVMIntSGT, value, LLVMConstNull(LLVMTypeOf(value)), "");
}

LLVMValueRef emit_dispatch(const Emitter *emitter, const Dispatch *dispatch, const char *symbol) {
    LLVMBuilderRef builder = emitter->builder;
    Caller caller = {emitter, emit_kernel_declaration(emitter, symbol)};
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(emitter->context, caller.function, ""));
    LLVMValueRef is_unsuited = run_test(&caller, dispatch),
                 arguments = LLVMGetParam(caller.function, PARAMETER_ARGS);

    LLVMBasicBlockRef unsuited = LLVMAppendBasicBlockInContext(emitter->context, caller.function, ""),
                      suited = LLVMAppendBasicBlockInContext(emitter->context, caller.function, "");
    LLVMBuildCondBr(builder, is_unsuited, unsuited, suited);
    LLVMPositionBuilderAtEnd(builder, suited);
    LLVMBuildRet(builder, call(&caller, dispatch->winograd, arguments));

    LLVMPositionBuilderAtEnd(builder, unsuited);
    LLVMValueRef status = call(&caller, dispatch->direct ? dispatch->direct : dispatch->winograd, arguments);
    if (!dispatch->direct)
        status = LLVMBuildOr(builder, status, emit_ramp(emitter, DTYPE_I32, 1, KERNEL_DATA_UNSUITED, 0), "");
    LLVMBuildRet(builder, status);
    return caller.function;
}
