/* The f32 functions whose hard cases need more than 24 bits on the way: sin, cos, pow and fmod. They work in
 * f64 lanes without a branch, and round once at the end. The polynomials are Taylor series. */
#include "codegen/emitter.h"

#include <math.h>

enum {
    MANTISSA_BITS = 52,
    EXPONENT_BIAS = 1023,
    DIGIT_BITS = 28, /* a number of so many bits has an exact product with an f32 */
};

typedef struct {
    const Emitter *emitter;
    LLVMBuilderRef builder;
    int lanes;
} WideEmitter;

static LLVMValueRef real(const WideEmitter *w, double value) {
    return emit_constant(w->emitter, DTYPE_F64, w->lanes, (Scalar){.real = value});
}

static LLVMValueRef integer(const WideEmitter *w, int64_t value) {
    return emit_constant(w->emitter, DTYPE_I64, w->lanes, (Scalar){.integer = value});
}

static LLVMValueRef apply(const WideEmitter *w, TeOp which, LLVMValueRef a, LLVMValueRef b) {
    return emit_operation(w->emitter, which, DTYPE_F64, a, b);
}

static LLVMValueRef with(const WideEmitter *w, LLVMValueRef a, TeOp which, double b) {
    return apply(w, which, a, real(w, b));
}

static LLVMValueRef choose(const WideEmitter *w, LLVMValueRef condition, LLVMValueRef yes, LLVMValueRef no) {
    return LLVMBuildSelect(w->builder, condition, yes, no, "");
}

static LLVMValueRef both(const WideEmitter *w, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildAnd(w->builder, a, b, "");
}

static LLVMValueRef bits_as(const WideEmitter *w, DType type, LLVMValueRef value) {
    return LLVMBuildBitCast(w->builder, value, emit_type(w->emitter, type, w->lanes), "");
}

static LLVMValueRef with_sign(const WideEmitter *w, LLVMValueRef size, LLVMValueRef sign) {
    return emit_simple_intrinsic(w->emitter, "llvm.copysign", (LLVMValueRef[]){size, sign}, 2);
}

/* The coefficients go from the lowest power up. */
static LLVMValueRef polynomial(const WideEmitter *w, LLVMValueRef x, const double coefficients[], int count) {
    LLVMValueRef sum = real(w, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = emit_multiply_add(w->emitter, DTYPE_F64, sum, x, real(w, coefficients[i]));
    return sum;
}

/* The distance from the nearest even number, from -1 to 1. It is exact. */
static LLVMValueRef from_even(const WideEmitter *w, LLVMValueRef x) {
    LLVMValueRef half = with(w, x, TE_MUL, 0.5);
    return apply(w, TE_SUB, x, with(w, apply(w, TE_ROUND, half, half), TE_MUL, 2));
}

static LLVMValueRef is_odd(const WideEmitter *w, LLVMValueRef x) {
    LLVMValueRef distance = from_even(w, x);
    return with(w, apply(w, TE_ABS, distance, distance), TE_EQ, 1);
}

/* sin(x + pi * phase). Multiplies x by one digit of 1 / pi at a time and drops whole turns from each exact
 * product, which keeps the angle's precision up to the largest f32. */
static LLVMValueRef sine(const WideEmitter *w, LLVMValueRef x, double phase) {
    static const double INVERSE_PI[] = {0x517cc1b, 0x727220a, 0x94fe13a, 0xbe8fa9a,
                                        0x6ee06db, 0x14acc9e, 0x21c820f};
    static const double SINE[] = {
        1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800};
    LLVMValueRef fraction = real(w, phase), half_turns = real(w, 0);
    for (int i = 0; i < (int)G_N_ELEMENTS(INVERSE_PI); i++) {
        LLVMValueRef product = with(w, x, TE_MUL, ldexp(INVERSE_PI[i], -DIGIT_BITS * (i + 1)));
        fraction = apply(w, TE_ADD, fraction, from_even(w, product));
        LLVMValueRef whole = apply(w, TE_ROUND, fraction, fraction);
        fraction = apply(w, TE_SUB, fraction, whole);
        half_turns = apply(w, TE_ADD, half_turns, whole);
    }
    LLVMValueRef angle = with(w, fraction, TE_MUL, M_PI);
    LLVMValueRef result =
        apply(w, TE_MUL, angle, polynomial(w, apply(w, TE_MUL, angle, angle), SINE, G_N_ELEMENTS(SINE)));
    return choose(w, is_odd(w, half_turns), apply(w, TE_NEG, result, result), result);
}

/* For x that is not negative. */
static LLVMValueRef binary_log(const WideEmitter *w, LLVMValueRef x) {
    /* log(f) / s in s * s, where s = (f - 1) / (f + 1) */
    static const double LOG[] = {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13};
    LLVMValueRef bits = bits_as(w, DTYPE_I64, x), shift = integer(w, MANTISSA_BITS);
    LLVMValueRef above = LLVMBuildSub(w->builder, bits, bits_as(w, DTYPE_I64, real(w, M_SQRT1_2)), "");
    LLVMValueRef exponent = LLVMBuildAShr(w->builder, above, shift, "");
    LLVMValueRef f = bits_as(
        w, DTYPE_F64, LLVMBuildSub(w->builder, bits, LLVMBuildShl(w->builder, exponent, shift, ""), ""));
    LLVMValueRef s = apply(w, TE_DIV, with(w, f, TE_SUB, 1), with(w, f, TE_ADD, 1));
    LLVMValueRef series = polynomial(w, apply(w, TE_MUL, s, s), LOG, G_N_ELEMENTS(LOG));
    /* By way of i32, which more processors convert in vectors. */
    LLVMValueRef whole =
        emit_cast(w->emitter, DTYPE_I32, DTYPE_F64, emit_cast(w->emitter, DTYPE_I64, DTYPE_I32, exponent));
    LLVMValueRef result = apply(w, TE_ADD, apply(w, TE_MUL, with(w, s, TE_MUL, M_LOG2E), series), whole);
    result = choose(w, with(w, x, TE_EQ, 0), real(w, -INFINITY), result);
    return choose(w, with(w, x, TE_LT, INFINITY), result, x);
}

static LLVMValueRef binary_exp(const WideEmitter *w, LLVMValueRef x) {
    static const double EXP[] = {1,         1,         1.0 / 2,    1.0 / 6,    1.0 / 24,
                                 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320};
    static const double BEYOND_F32 = 200;
    /* Adding this leaves the nearest integer, biased as an exponent, in the low bits. */
    static const double ROUNDER = 0x1.8p52 + EXPONENT_BIAS;
    x = with(w, with(w, x, TE_MAX, -BEYOND_F32), TE_MIN, BEYOND_F32);
    LLVMValueRef shifted = with(w, x, TE_ADD, ROUNDER);
    LLVMValueRef rest = with(w, apply(w, TE_SUB, x, with(w, shifted, TE_SUB, ROUNDER)), TE_MUL, M_LN2);
    LLVMValueRef scale =
        LLVMBuildShl(w->builder, bits_as(w, DTYPE_I64, shifted), integer(w, MANTISSA_BITS), "");
    return apply(w, TE_MUL, polynomial(w, rest, EXP, G_N_ELEMENTS(EXP)), bits_as(w, DTYPE_F64, scale));
}

/* With C's rules for zeros, infinities and negative bases. */
static LLVMValueRef power(const WideEmitter *w, LLVMValueRef x, LLVMValueRef y) {
    LLVMValueRef size = apply(w, TE_ABS, x, x), one = real(w, 1);
    LLVMValueRef result = binary_exp(w, apply(w, TE_MUL, y, binary_log(w, size)));
    result = choose(w, both(w, with(w, size, TE_EQ, 1), apply(w, TE_EQ, y, y)), one, result);
    result = choose(w, is_odd(w, y), with_sign(w, result, x), result);
    LLVMValueRef is_negative = both(w, with(w, x, TE_LT, 0), with(w, x, TE_GT, -INFINITY));
    LLVMValueRef is_fraction = apply(w, TE_NE, apply(w, TE_ROUND, y, y), y);
    result = choose(w, both(w, is_negative, is_fraction), real(w, NAN), result);
    return choose(w, LLVMBuildOr(w->builder, with(w, x, TE_EQ, 1), with(w, y, TE_EQ, 0), ""), one, result);
}

/* Long division, which is exact. */
static LLVMValueRef truncated_remainder(const WideEmitter *w, LLVMValueRef x, LLVMValueRef y) {
    enum { QUOTIENT_BITS = 128 + 149 }; /* of the largest f32 and the smallest */
    LLVMValueRef rest = apply(w, TE_ABS, x, x), unit = apply(w, TE_ABS, y, y);
    LLVMValueRef is_smaller = apply(w, TE_LT, rest, unit);
    for (int place = QUOTIENT_BITS / DIGIT_BITS; place >= 0; place--) {
        LLVMValueRef divisor = with(w, unit, TE_MUL, ldexp(1, DIGIT_BITS * place));
        LLVMValueRef quotient = apply(w, TE_DIV, rest, divisor);
        rest = apply(w, TE_SUB, rest, apply(w, TE_MUL, apply(w, TE_FLOOR, quotient, quotient), divisor));
    }
    return choose(w, is_smaller, x, with_sign(w, rest, x));
}

static LLVMValueRef compute(const WideEmitter *w, TeOp op, LLVMValueRef x, LLVMValueRef y) {
    switch (op) {
    case TE_SIN: return choose(w, with(w, x, TE_EQ, 0), x, sine(w, x, 0));
    case TE_COS: return sine(w, x, 0.5);
    case TE_POW: return power(w, x, y);
    default: return truncated_remainder(w, x, y);
    }
}

LLVMValueRef emit_math_by_f64(const Emitter *emitter, TeOp op, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef x = emit_cast(emitter, DTYPE_F32, DTYPE_F64, a);
    LLVMValueRef y = te_op_info(op)->arity > 1 ? emit_cast(emitter, DTYPE_F32, DTYPE_F64, b) : x;
    return emit_cast(emitter, DTYPE_F64, DTYPE_F32,
                     compute(&(WideEmitter){emitter, emitter->builder, value_lanes(a)}, op, x, y));
}
