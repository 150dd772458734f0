/* Operations and casts, with the meanings that te/expr.h gives them. */
#include "codegen/emitter.h"

#include <math.h>

static const struct {
    LLVMOpcode real, integer;
    LLVMRealPredicate real_test;
    LLVMIntPredicate signed_test, unsigned_test;
    const char *real_intrinsic;
} OPS[TE_OP_COUNT] = {
    [TE_ADD] = {.real = LLVMFAdd, .integer = LLVMAdd},
    [TE_SUB] = {.real = LLVMFSub, .integer = LLVMSub},
    [TE_MUL] = {.real = LLVMFMul, .integer = LLVMMul},
    [TE_DIV] = {.real = LLVMFDiv},
    [TE_AND] = {.integer = LLVMAnd},
    [TE_OR] = {.integer = LLVMOr},
    [TE_BIT_AND] = {.integer = LLVMAnd},
    [TE_BIT_OR] = {.integer = LLVMOr},
    [TE_BIT_XOR] = {.integer = LLVMXor},
    [TE_LT] = {.real_test = LLVMRealOLT, .signed_test = LLVMIntSLT, .unsigned_test = LLVMIntULT},
    [TE_LE] = {.real_test = LLVMRealOLE, .signed_test = LLVMIntSLE, .unsigned_test = LLVMIntULE},
    [TE_GT] = {.real_test = LLVMRealOGT, .signed_test = LLVMIntSGT, .unsigned_test = LLVMIntUGT},
    [TE_GE] = {.real_test = LLVMRealOGE, .signed_test = LLVMIntSGE, .unsigned_test = LLVMIntUGE},
    [TE_EQ] = {.real_test = LLVMRealOEQ, .signed_test = LLVMIntEQ, .unsigned_test = LLVMIntEQ},
    [TE_NE] = {.real_test = LLVMRealUNE, .signed_test = LLVMIntNE, .unsigned_test = LLVMIntNE},
    [TE_ABS] = {.real_intrinsic = "llvm.fabs"},
    [TE_FLOOR] = {.real_intrinsic = "llvm.floor"},
    [TE_CEIL] = {.real_intrinsic = "llvm.ceil"},
    [TE_ROUND] = {.real_intrinsic = "llvm.roundeven"},
    [TE_SQRT] = {.real_intrinsic = "llvm.sqrt"},
};

static LLVMValueRef integer_like(const Emitter *emitter, DType type, LLVMValueRef like, int64_t value) {
    return emit_constant(emitter, type, value_lanes(like), (Scalar){.integer = value});
}

static bool is_known_number(LLVMValueRef value) {
    LLVMBool loses;
    for (int lane = 0; lane < value_lanes(value); lane++) {
        LLVMValueRef element = value;
        if (value_lanes(value) > 1)
            element = LLVMIsConstant(value) ? LLVMGetAggregateElement(value, lane) : NULL;
        if (!element || !LLVMIsAConstantFP(element) || isnan(LLVMConstRealGetDouble(element, &loses)))
            return false;
    }
    return true;
}

/* x86's instruction gives its second operand when either is NaN. So a bound such as ReLU's takes
 * one instruction, and only two unknown operands need a test. */
static LLVMValueRef real_extreme(const Emitter *emitter, TeOp op, LLVMValueRef a, LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    if (emitter->dialect.extremes_keep_nan)
        return emit_simple_intrinsic(emitter, op == TE_MAX ? "llvm.maximum" : "llvm.minimum",
                                     (LLVMValueRef[]){a, b}, 2);
    if (is_known_number(b) && !is_known_number(a))
        return real_extreme(emitter, op, b, a);
    LLVMValueRef wins = LLVMBuildFCmp(builder, op == TE_MAX ? LLVMRealOGT : LLVMRealOLT, a, b, "");
    LLVMValueRef result = LLVMBuildSelect(builder, wins, a, b, "");
    if (is_known_number(a))
        return result;
    return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealUNO, a, a, ""), a, result, "");
}

static LLVMValueRef real_operation(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a,
                                   LLVMValueRef b) {
    if (OPS[op].real)
        return LLVMBuildBinOp(emitter->builder, OPS[op].real, a, b, "");
    if (OPS[op].real_test)
        return LLVMBuildFCmp(emitter->builder, OPS[op].real_test, a, b, "");
    if (op == TE_ROUND && !emitter->dialect.has_rounding)
        return emit_simple_intrinsic(emitter, "llvm.rint", &a, 1);
    if (OPS[op].real_intrinsic)
        return emit_simple_intrinsic(emitter, OPS[op].real_intrinsic, &a, 1);
    if (op == TE_MIN || op == TE_MAX)
        return real_extreme(emitter, op, a, b);
    return op == TE_NEG ? LLVMBuildFNeg(emitter->builder, a, "") : emit_math(emitter, op, type, a, b);
}

/* LLVM leaves a divisor of 0 undefined, and one of -1 with the least dividend, so these never reach it. */
static LLVMValueRef integer_division(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a,
                                     LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef zero = integer_like(emitter, type, a, 0), one = integer_like(emitter, type, a, 1);
    LLVMValueRef by_zero = LLVMBuildICmp(builder, LLVMIntEQ, b, zero, "");
    if (!dtype_info(type)->is_signed) {
        LLVMValueRef divisor = LLVMBuildSelect(builder, by_zero, one, b, "");
        LLVMValueRef result = LLVMBuildBinOp(builder, op == TE_DIV ? LLVMUDiv : LLVMURem, a, divisor, "");
        return LLVMBuildSelect(builder, by_zero, zero, result, "");
    }
    LLVMValueRef by_minus_one = LLVMBuildICmp(builder, LLVMIntEQ, b, integer_like(emitter, type, a, -1), "");
    LLVMValueRef is_special = LLVMBuildOr(builder, by_zero, by_minus_one, "");
    LLVMValueRef divisor = LLVMBuildSelect(builder, is_special, one, b, "");
    LLVMValueRef rest = LLVMBuildSRem(builder, a, divisor, "");
    LLVMValueRef signs_differ =
        LLVMBuildICmp(builder, LLVMIntSLT, LLVMBuildXor(builder, rest, divisor, ""), zero, "");
    LLVMValueRef rounded_up =
        LLVMBuildAnd(builder, signs_differ, LLVMBuildICmp(builder, LLVMIntNE, rest, zero, ""), "");
    if (op == TE_MOD)
        return LLVMBuildAdd(builder, rest, LLVMBuildSelect(builder, rounded_up, divisor, zero, ""), "");
    LLVMValueRef quotient = LLVMBuildSub(builder, LLVMBuildSDiv(builder, a, divisor, ""),
                                         LLVMBuildSelect(builder, rounded_up, one, zero, ""), "");
    return LLVMBuildSelect(builder, is_special, LLVMBuildMul(builder, a, b, ""), quotient, "");
}

/* LLVM leaves a count beyond the last bit undefined. */
static LLVMValueRef shift(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a, LLVMValueRef count) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef last = integer_like(emitter, type, a, 8 * dtype_info(type)->bytes - 1);
    LLVMValueRef fits = LLVMBuildICmp(builder, LLVMIntULE, count, last, "");
    if (op == TE_SHIFT_RIGHT && dtype_info(type)->is_signed)
        return LLVMBuildAShr(builder, a, LLVMBuildSelect(builder, fits, count, last, ""), "");
    LLVMValueRef shifted = LLVMBuildBinOp(builder, op == TE_SHIFT_LEFT ? LLVMShl : LLVMLShr, a, count, "");
    return LLVMBuildSelect(builder, fits, shifted, integer_like(emitter, type, a, 0), "");
}

static LLVMValueRef integer_operation(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a,
                                      LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    bool is_signed = dtype_info(type)->is_signed;
    if (OPS[op].integer)
        return LLVMBuildBinOp(builder, OPS[op].integer, a, b, "");
    if (OPS[op].signed_test)
        return LLVMBuildICmp(builder, is_signed ? OPS[op].signed_test : OPS[op].unsigned_test, a, b, "");
    switch (op) {
    case TE_NOT: return LLVMBuildNot(builder, a, "");
    case TE_NEG: return LLVMBuildNeg(builder, a, "");
    case TE_ABS:
        return is_signed ? integer_operation(emitter, TE_MAX, type, a, LLVMBuildNeg(builder, a, "")) : a;
    case TE_MIN:
        return emit_simple_intrinsic(emitter, is_signed ? "llvm.smin" : "llvm.umin", (LLVMValueRef[]){a, b},
                                     2);
    case TE_MAX:
        return emit_simple_intrinsic(emitter, is_signed ? "llvm.smax" : "llvm.umax", (LLVMValueRef[]){a, b},
                                     2);
    case TE_SHIFT_LEFT:
    case TE_SHIFT_RIGHT: return shift(emitter, op, type, a, b);
    default: return integer_division(emitter, op, type, a, b);
    }
}

LLVMValueRef emit_multiply_add(const Emitter *emitter, DType type, LLVMValueRef a, LLVMValueRef b,
                               LLVMValueRef c) {
    if (dtype_info(type)->is_float && emitter->dialect.has_fused_multiply_add)
        return emit_simple_intrinsic(emitter, "llvm.fma", (LLVMValueRef[]){a, b, c}, 3);
    return emit_operation(emitter, TE_ADD, type, emit_operation(emitter, TE_MUL, type, a, b), c);
}

LLVMValueRef emit_operation(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a, LLVMValueRef b) {
    if (dtype_is_half(type)) /* a test for equality */
        return real_operation(emitter, op, DTYPE_F32, emit_cast(emitter, type, DTYPE_F32, a),
                              emit_cast(emitter, type, DTYPE_F32, b));
    return dtype_info(type)->is_float ? real_operation(emitter, op, type, a, b)
                                      : integer_operation(emitter, op, type, a, b);
}

LLVMValueRef emit_reduction(const Emitter *emitter, TeOp reducer, DType type, LLVMValueRef vector, int left) {
    for (int lanes = value_lanes(vector) / 2; lanes >= left; lanes /= 2) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = emit_lanes(emitter, vector, lanes, i * lanes, 1);
        vector = emit_operation(emitter, reducer, type, halves[0], halves[1]);
    }
    return vector;
}

bool is_short_integer(DType type) {
    return type != DTYPE_BOOL && !dtype_info(type)->is_float && dtype_info(type)->bytes <= 2;
}

/* LLVM's own saturating cast goes through the lanes one by one on x86. */
LLVMValueRef emit_saturation(const Emitter *emitter, DType type, LLVMValueRef value, LLVMValueRef zero) {
    LLVMBuilderRef builder = emitter->builder;
    const DTypeInfo *info = dtype_info(type);
    double count = 1 << 8 * info->bytes, least = info->is_signed ? -count / 2 : 0;
    LLVMValueRef bounds[3];
    for (int b = 0; b < 3; b++) {
        Scalar bound = {.real = (double[]){least, least + count - 1, 0}[b]};
        bounds[b] =
            LLVMBuildFSub(builder, emit_constant(emitter, DTYPE_F32, value_lanes(value), bound), zero, "");
    }
    if (info->is_signed)
        value = LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealORD, value, value, ""), value,
                                bounds[2], "");
    for (int b = 0; b < 2; b++) {
        LLVMValueRef is_inside = LLVMBuildFCmp(builder, b ? LLVMRealOLT : LLVMRealOGT, value, bounds[b], "");
        value = LLVMBuildSelect(builder, is_inside, value, bounds[b], "");
    }
    return value;
}

LLVMValueRef emit_cast(const Emitter *emitter, DType from, DType to, LLVMValueRef value) {
    const DTypeInfo *source = dtype_info(from), *result = dtype_info(to);
    LLVMTypeRef type = emit_type(emitter, to, value_lanes(value));
    if (from == to)
        return value;
    if (dtype_is_half(from))
        return emit_cast(emitter, DTYPE_F32, to, emit_widen(emitter, from, value));
    if (dtype_is_half(to))
        return emit_narrow(emitter, to, emit_cast(emitter, from, DTYPE_F32, value));
    if (to == DTYPE_BOOL)
        return emit_operation(emitter, TE_NE, from, value, LLVMConstNull(LLVMTypeOf(value)));
    if (source->is_float && result->is_float)
        return LLVMBuildFPCast(emitter->builder, value, type, "");
    if (from == DTYPE_F32 && is_short_integer(to))
        return emit_cast(
            emitter, DTYPE_I32, to,
            LLVMBuildFPToSI(emitter->builder,
                            emit_saturation(emitter, to, value, LLVMConstNull(LLVMTypeOf(value))),
                            emit_type(emitter, DTYPE_I32, value_lanes(value)), ""));
    if (source->is_float)
        return emit_intrinsic(emitter, result->is_signed ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                              (LLVMTypeRef[]){type, LLVMTypeOf(value)}, 2, &value, 1);
    if (result->is_float)
        return LLVMBuildCast(emitter->builder, source->is_signed ? LLVMSIToFP : LLVMUIToFP, value, type, "");
    return LLVMBuildIntCast2(emitter->builder, value, type, source->is_signed, "");
}
