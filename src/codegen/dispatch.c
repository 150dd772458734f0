/* The kernel of a guarded schedule, which turns to the direct one for data that does not suit it. Scratch
 * memory starts with verdicts on the data, which every thread reads after a barrier.
 *
 * - Winograd's method has a test, which runs first and writes one verdict.
 * - A balanced program runs first, and each thread's status is a verdict, in a cache line of its own. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

typedef struct {
    const Emitter *emitter;
    LLVMValueRef function;
    LLVMValueRef scratch; /* what follows the verdicts */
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
    values[PARAMETER_SCRATCH] = caller->scratch;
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

static LLVMValueRef verdict_at(const Caller *caller, LLVMValueRef number) {
    const Emitter *emitter = caller->emitter;
    LLVMTypeRef line = LLVMArrayType2(emit_type(emitter, DTYPE_U8, 1), TUNED_ALIGNMENT_BYTES);
    return LLVMBuildGEP2(emitter->builder, line, LLVMGetParam(caller->function, PARAMETER_SCRATCH), &number,
                         1, "");
}

static LLVMBasicBlockRef new_block(const Caller *caller) {
    return LLVMAppendBasicBlockInContext(caller->emitter->context, caller->function, "");
}

/* Returns whether it failed in any thread. If an index is out of range, the direct schedule will say so. */
static LLVMValueRef run_balanced(const Caller *caller, const Dispatch *dispatch) {
    const Emitter *emitter = caller->emitter;
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef status = call(caller, dispatch->guarded, LLVMGetParam(caller->function, PARAMETER_ARGS));
    LLVMBuildStore(builder, status, verdict_at(caller, LLVMGetParam(caller->function, PARAMETER_THREAD)));
    emit_barrier(emitter, caller->function);

    LLVMTypeRef type = LLVMTypeOf(status);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), loop = new_block(caller),
                      after = new_block(caller);
    LLVMBuildBr(builder, loop);
    LLVMPositionBuilderAtEnd(builder, loop);
    LLVMValueRef thread = LLVMBuildPhi(builder, type, ""), earlier = LLVMBuildPhi(builder, type, "");
    LLVMValueRef all =
        LLVMBuildOr(builder, earlier, LLVMBuildLoad2(builder, type, verdict_at(caller, thread), ""), "");
    LLVMValueRef next = LLVMBuildAdd(builder, thread, LLVMConstInt(type, 1, false), ""),
                 zero = LLVMConstNull(type);
    LLVMAddIncoming(thread, (LLVMValueRef[]){zero, next}, (LLVMBasicBlockRef[]){before, loop}, 2);
    LLVMAddIncoming(earlier, (LLVMValueRef[]){zero, all}, (LLVMBasicBlockRef[]){before, loop}, 2);
    LLVMValueRef threads = LLVMGetParam(caller->function, PARAMETER_THREADS);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, threads, ""), loop, after);

    LLVMPositionBuilderAtEnd(builder, after);
    return LLVMBuildICmp(builder, LLVMIntNE, all, zero, "");
}

/* A candidate has no direct schedule, and only reports the data. */
static LLVMValueRef run_unsuited(const Caller *caller, const Dispatch *dispatch) {
    const Emitter *emitter = caller->emitter;
    LLVMValueRef arguments = LLVMGetParam(caller->function, PARAMETER_ARGS);
    LLVMValueRef unsuited = emit_ramp(emitter, DTYPE_I32, 1, KERNEL_DATA_UNSUITED, 0);
    if (dispatch->direct)
        return call(caller, dispatch->direct, arguments);
    return dispatch->precondition
               ? LLVMBuildOr(emitter->builder, call(caller, dispatch->guarded, arguments), unsuited, "")
               : unsuited;
}

LLVMValueRef emit_dispatch(const Emitter *emitter, const Dispatch *dispatch, const char *symbol) {
    LLVMBuilderRef builder = emitter->builder;
    Caller caller = {emitter, emit_kernel_declaration(emitter, symbol), NULL};
    LLVMPositionBuilderAtEnd(builder, new_block(&caller));
    caller.scratch =
        verdict_at(&caller, dispatch->precondition ? emit_ramp(emitter, DTYPE_I32, 1, 1, 0)
                                                   : LLVMGetParam(caller.function, PARAMETER_THREADS));
    LLVMValueRef is_unsuited = (dispatch->precondition ? run_test : run_balanced)(&caller, dispatch);

    LLVMBasicBlockRef unsuited = new_block(&caller), suited = new_block(&caller);
    LLVMBuildCondBr(builder, is_unsuited, unsuited, suited);
    LLVMPositionBuilderAtEnd(builder, suited);
    LLVMBuildRet(builder, dispatch->precondition ? call(&caller, dispatch->guarded,
                                                        LLVMGetParam(caller.function, PARAMETER_ARGS))
                                                 : emit_ramp(emitter, DTYPE_I32, 1, TUNED_KERNEL_OK, 0));

    LLVMPositionBuilderAtEnd(builder, unsuited);
    LLVMBuildRet(builder, run_unsuited(&caller, dispatch));
    return caller.function;
}
