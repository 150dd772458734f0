/* Types, constants and intrinsics. */
#include "codegen/emitter.h"
#include "runtime/kernel.h"

#include <assert.h>
#include <string.h>

LLVMTypeRef emit_type(const Emitter *emitter, DType type, int lanes) {
    LLVMTypeRef element;
    if (type == DTYPE_F32)
        element = LLVMFloatTypeInContext(emitter->context);
    else if (type == DTYPE_F64)
        element = LLVMDoubleTypeInContext(emitter->context);
    else
        element =
            LLVMIntTypeInContext(emitter->context, type == DTYPE_BOOL ? 1 : 8 * dtype_info(type)->bytes);
    return lanes > 1 ? LLVMVectorType(element, lanes) : element;
}

int value_lanes(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMValueRef scalar_constant(const Emitter *emitter, DType type, Scalar value) {
    if (type == DTYPE_F32 || type == DTYPE_F64)
        return LLVMConstReal(emit_type(emitter, type, 1), value.real);
    if (dtype_info(type)->is_float) {
        uint16_t bits;
        dtype_store(type, &bits, 0, value);
        value.integer = bits;
    }
    return LLVMConstInt(emit_type(emitter, type, 1), (uint64_t)value.integer, dtype_info(type)->is_signed);
}

LLVMValueRef emit_constant(const Emitter *emitter, DType type, int lanes, Scalar value) {
    LLVMValueRef elements[IR_MAX_LANES], element = scalar_constant(emitter, type, value);
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = element;
    return lanes > 1 ? LLVMConstVector(elements, lanes) : element;
}

LLVMValueRef emit_ramp(const Emitter *emitter, DType type, int lanes, int64_t first, int64_t step) {
    LLVMValueRef elements[IR_MAX_LANES] = {NULL};
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = scalar_constant(emitter, type, (Scalar){.integer = first + lane * step});
    return lanes > 1 ? LLVMConstVector(elements, lanes) : elements[0];
}

LLVMValueRef emit_table(const Emitter *emitter, const void *bytes, size_t count) {
    LLVMValueRef data = LLVMConstStringInContext2(emitter->context, bytes, count, true);
    LLVMValueRef global = LLVMAddGlobal(emitter->module, LLVMTypeOf(data), "table");
    LLVMSetInitializer(global, data);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, TUNED_ALIGNMENT_BYTES);
    return global;
}

LLVMValueRef emit_declaration(const Emitter *emitter, const char *name, LLVMTypeRef overloads[],
                              int overload_count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id != 0);
    return LLVMGetIntrinsicDeclaration(emitter->module, id, overloads, overload_count);
}

LLVMValueRef emit_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef overloads[],
                            int overload_count, LLVMValueRef args[], int count) {
    LLVMValueRef callee = emit_declaration(emitter, name, overloads, overload_count);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, args, count, "");
}

LLVMValueRef emit_simple_intrinsic(const Emitter *emitter, const char *name, LLVMValueRef args[], int count) {
    return emit_intrinsic(emitter, name, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 1, args, count);
}

LLVMValueRef emit_lanes(const Emitter *emitter, LLVMValueRef vector, int lanes, int first, int step) {
    LLVMValueRef picks = emit_ramp(emitter, DTYPE_I32, lanes, first, step);
    if (lanes == value_lanes(vector))
        return vector;
    return lanes == 1 ? LLVMBuildExtractElement(emitter->builder, vector, picks, "")
                      : LLVMBuildShuffleVector(emitter->builder, vector, vector, picks, "");
}

LLVMValueRef emit_joined(const Emitter *emitter, LLVMValueRef halves[2]) {
    return LLVMBuildShuffleVector(emitter->builder, halves[0], halves[1],
                                  emit_ramp(emitter, DTYPE_I32, 2 * value_lanes(halves[0]), 0, 1), "");
}

LLVMValueRef emit_interleave(const Emitter *emitter, const IrInstruction *in, LLVMValueRef args[2]) {
    LLVMValueRef picks[IR_MAX_LANES];
    int run = in->interleave.run;
    for (int lane = 0; lane < in->lanes; lane++) {
        int side = lane / run % 2, source = lane + (in->interleave.is_odd - side) * run;
        picks[lane] = scalar_constant(emitter, DTYPE_I32, (Scalar){.integer = side * in->lanes + source});
    }
    return LLVMBuildShuffleVector(emitter->builder, args[0], args[1], LLVMConstVector(picks, in->lanes), "");
}
