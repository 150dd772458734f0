/* Open sizes in a kernel. They are computed once, on entry, from the values of the task's symbols. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

#include <assert.h>

static LLVMValueRef number(const Emitter *emitter, int64_t value) {
    return emit_ramp(emitter, DTYPE_I64, 1, value, 0);
}

static LLVMValueRef load_symbol(const Emitter *emitter, LLVMValueRef kernel, const SizeSymbol *symbol) {
    int position = te_find_symbol(&emitter->symbols, symbol->name);
    assert(position >= 0);
    LLVMTypeRef type = emit_type(emitter, DTYPE_I64, 1);
    LLVMValueRef index = number(emitter, position);
    LLVMValueRef pointer =
        LLVMBuildGEP2(emitter->builder, type, LLVMGetParam(kernel, PARAMETER_SIZES), &index, 1, "");
    return LLVMBuildLoad2(emitter->builder, type, pointer, "");
}

LLVMValueRef emit_size(const Emitter *emitter, LLVMValueRef kernel, Size size) {
    static const TeOp OPERATIONS[] = {[SIZE_SUM] = TE_ADD,
                                      [SIZE_PRODUCT] = TE_MUL,
                                      [SIZE_QUOTIENT] = TE_DIV,
                                      [SIZE_MINIMUM] = TE_MIN,
                                      [SIZE_MAXIMUM] = TE_MAX};
    SizeStep step = size_last_step(size);
    if (step.op == SIZE_CONSTANT)
        return number(emitter, size_value(size));
    if (step.op == SIZE_SYMBOL)
        return load_symbol(emitter, kernel, size_as_symbol(size));

    /* Without a sign, a division by a constant is a shift or a product. */
    bool is_natural = step.op == SIZE_QUOTIENT && size_at_most(size_of(0), step.operands[0]) &&
                      size_at_most(size_of(0), step.operands[1]);
    LLVMValueRef left = emit_size(emitter, kernel, step.operands[0]);
    LLVMValueRef right = emit_size(emitter, kernel, step.operands[1]);
    return emit_operation(emitter, OPERATIONS[step.op], is_natural ? DTYPE_U64 : DTYPE_I64, left, right);
}

void emit_requirements(const Emitter *emitter, LLVMValueRef kernel, const IrSignature *signature) {
    LLVMBuilderRef builder = emitter->builder;
    if (signature->requirement_count == 0)
        return;
    LLVMValueRef signs = number(emitter, 0);
    for (int r = 0; r < signature->requirement_count; r++)
        signs = LLVMBuildOr(builder, signs, emit_size(emitter, kernel, signature->requirements[r]), "");

    LLVMBasicBlockRef broken = LLVMAppendBasicBlockInContext(emitter->context, kernel, ""),
                      met = LLVMAppendBasicBlockInContext(emitter->context, kernel, "");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, signs, number(emitter, 0), ""), broken, met);
    LLVMPositionBuilderAtEnd(builder, broken);
    LLVMBuildRet(builder, emit_ramp(emitter, DTYPE_I32, 1, TUNED_KERNEL_INDEX_OUT_OF_RANGE, 0));
    LLVMPositionBuilderAtEnd(builder, met);
}

LLVMValueRef emit_choice_by_size(const Emitter *emitter, const ScheduleAlternative alternatives[],
                                 const LLVMValueRef functions[], int count, const char *symbol) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef kernel = emit_kernel_declaration(emitter, symbol), chosen = functions[count];
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(emitter->context, kernel, ""));
    for (int a = count - 1; a >= 0; a--) {
        LLVMValueRef slack = emit_size(emitter, kernel, alternatives[a].slack);
        LLVMValueRef applies = LLVMBuildICmp(builder, LLVMIntSGE, slack, number(emitter, 0), "");
        chosen = LLVMBuildSelect(builder, applies, functions[a], chosen, "");
    }

    LLVMValueRef parameters[PARAMETER_COUNT];
    LLVMGetParams(kernel, parameters);
    LLVMBuildRet(builder, LLVMBuildCall2(builder, LLVMGlobalGetValueType(kernel), chosen, parameters,
                                         PARAMETER_COUNT, ""));
    return kernel;
}
