/* Conversions of the two 16-bit floats. bf16 always takes integer arithmetic, since its instructions on x86
 * flush subnormal numbers. f16 takes it where the processor has no instruction. */
#include "codegen/emitter.h"

enum {
    F32_INFINITY = 0x7f800000,
    F32_QUIET_BIT = 0x400000,
    F16_INFINITY = 0x7c00,
    F16_NAN = 0x7e00,
    F16_MIN_NORMAL = 0x400,
    F16_SIGN = 0x8000,
    F16_DROPPED_BITS = 13,              /* of an f32's mantissa */
    F16_BIAS_CHANGE = (127 - 15) << 23, /* between the exponents, in an f32's bits */
};

typedef struct {
    const Emitter *emitter;
    LLVMBuilderRef builder;
    int lanes;
} HalfEmitter;

static LLVMValueRef word(const HalfEmitter *b, int64_t value) {
    return emit_constant(b->emitter, DTYPE_U32, b->lanes, (Scalar){.integer = value});
}

static LLVMValueRef real(const HalfEmitter *b, double value) {
    return emit_constant(b->emitter, DTYPE_F32, b->lanes, (Scalar){.real = value});
}

static LLVMValueRef with(const HalfEmitter *b, LLVMOpcode op, LLVMValueRef value, int64_t constant) {
    return LLVMBuildBinOp(b->builder, op, value, word(b, constant), "");
}

static LLVMValueRef bits_as(const HalfEmitter *b, DType type, LLVMValueRef value) {
    return LLVMBuildBitCast(b->builder, value, emit_type(b->emitter, type, b->lanes), "");
}

static LLVMValueRef if_below(const HalfEmitter *b, LLVMValueRef value, int64_t limit, LLVMValueRef yes,
                             LLVMValueRef no) {
    return LLVMBuildSelect(b->builder, LLVMBuildICmp(b->builder, LLVMIntULT, value, word(b, limit), ""), yes,
                           no, "");
}

static LLVMTypeRef half_type(const HalfEmitter *b) {
    LLVMTypeRef half = LLVMHalfTypeInContext(b->emitter->context);
    return b->lanes > 1 ? LLVMVectorType(half, b->lanes) : half;
}

/* Shifts right, and rounds. */
static LLVMValueRef drop_bits(const HalfEmitter *b, LLVMValueRef bits, int count) {
    LLVMValueRef is_odd = with(b, LLVMAnd, with(b, LLVMLShr, bits, count), 1);
    LLVMValueRef nearly_half = with(b, LLVMAdd, is_odd, (1 << (count - 1)) - 1);
    return with(b, LLVMLShr, LLVMBuildAdd(b->builder, bits, nearly_half, ""), count);
}

/* This and the next two functions take and give 32-bit integers. */
static LLVMValueRef widen_f16(const HalfEmitter *b, LLVMValueRef bits) {
    LLVMValueRef size = with(b, LLVMAnd, bits, F16_SIGN - 1),
                 shifted = with(b, LLVMShl, size, F16_DROPPED_BITS);
    LLVMValueRef subnormal =
        LLVMBuildFMul(b->builder, emit_cast(b->emitter, DTYPE_I32, DTYPE_F32, size), real(b, 0x1p-24), "");
    LLVMValueRef result = if_below(b, size, F16_INFINITY, with(b, LLVMAdd, shifted, F16_BIAS_CHANGE),
                                   with(b, LLVMOr, shifted, F32_INFINITY));
    result = if_below(b, size, F16_MIN_NORMAL, bits_as(b, DTYPE_U32, subnormal), result);
    return LLVMBuildOr(b->builder, result, with(b, LLVMShl, with(b, LLVMAnd, bits, F16_SIGN), 16), "");
}

static LLVMValueRef narrow_to_f16(const HalfEmitter *b, LLVMValueRef bits) {
    LLVMValueRef size = with(b, LLVMAnd, bits, INT32_MAX), half = real(b, 0.5);
    LLVMValueRef normal = drop_bits(b, with(b, LLVMSub, size, F16_BIAS_CHANGE), F16_DROPPED_BITS);
    /* The last place of 0.5 is that of f16's subnormal numbers, so the sum does the rounding. */
    LLVMValueRef sum = LLVMBuildFAdd(b->builder, bits_as(b, DTYPE_F32, size), half, "");
    LLVMValueRef subnormal =
        LLVMBuildSub(b->builder, bits_as(b, DTYPE_U32, sum), bits_as(b, DTYPE_U32, half), "");
    LLVMValueRef result = if_below(b, size, F16_BIAS_CHANGE + (F16_MIN_NORMAL << F16_DROPPED_BITS), subnormal,
                                   if_below(b, normal, F16_INFINITY, normal, word(b, F16_INFINITY)));
    result = if_below(b, size, F32_INFINITY + 1, result, word(b, F16_NAN));
    return LLVMBuildOr(b->builder, result, with(b, LLVMAnd, with(b, LLVMLShr, bits, 16), F16_SIGN), "");
}

static LLVMValueRef narrow_to_bf16(const HalfEmitter *b, LLVMValueRef bits) {
    LLVMValueRef quiet_nan = with(b, LLVMLShr, with(b, LLVMOr, bits, F32_QUIET_BIT), 16);
    return if_below(b, with(b, LLVMAnd, bits, INT32_MAX), F32_INFINITY + 1, drop_bits(b, bits, 16),
                    quiet_nan);
}

LLVMValueRef emit_widen(const Emitter *emitter, DType from, LLVMValueRef bits) {
    HalfEmitter b = {emitter, emitter->builder, value_lanes(bits)};
    if (from == DTYPE_F16 && emitter->dialect.has_half_conversion)
        return LLVMBuildFPExt(b.builder, LLVMBuildBitCast(b.builder, bits, half_type(&b), ""),
                              emit_type(emitter, DTYPE_F32, b.lanes), "");
    LLVMValueRef wide = LLVMBuildZExt(b.builder, bits, emit_type(emitter, DTYPE_U32, b.lanes), "");
    return bits_as(&b, DTYPE_F32, from == DTYPE_F16 ? widen_f16(&b, wide) : with(&b, LLVMShl, wide, 16));
}

LLVMValueRef emit_narrow(const Emitter *emitter, DType to, LLVMValueRef value) {
    HalfEmitter b = {emitter, emitter->builder, value_lanes(value)};
    if (to == DTYPE_F16 && emitter->dialect.has_half_conversion)
        return bits_as(&b, to, LLVMBuildFPTrunc(b.builder, value, half_type(&b), ""));
    LLVMValueRef bits = bits_as(&b, DTYPE_U32, value);
    return LLVMBuildTrunc(b.builder, to == DTYPE_F16 ? narrow_to_f16(&b, bits) : narrow_to_bf16(&b, bits),
                          emit_type(emitter, to, b.lanes), "");
}
