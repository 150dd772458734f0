/* Transcendental functions. In f32 they are inline vector code, here or in functions64.c, within 4e-7 of the
 * true value relatively. The polynomials are Taylor series, or interpolate at Chebyshev points over the
 * ranges that are named; their coefficients go from the highest power down. f64 calls libm, lane by lane. */
#include "codegen/emitter.h"

#include <math.h>

/* ln 2 in two parts, of which the first has an exact product with any exponent. */
#define LN2_HIGH (355.0 / 512)
#define LN2_LOW (M_LN2 - LN2_HIGH)
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, MAX_MODERATE_ANGLE = 1 << 15 };

typedef struct {
    const Emitter *emitter;
    LLVMBuilderRef builder;
    int lanes;
} Math;

static LLVMValueRef real(const Math *m, double value) {
    return emit_constant(m->emitter, DTYPE_F32, m->lanes, (Scalar){.real = value});
}

static LLVMValueRef integer(const Math *m, int value) {
    return emit_constant(m->emitter, DTYPE_I32, m->lanes, (Scalar){.integer = value});
}

static LLVMValueRef apply(const Math *m, TeOp which, LLVMValueRef a, LLVMValueRef b) {
    return emit_operation(m->emitter, which, DTYPE_F32, a, b);
}

static LLVMValueRef multiply_add(const Math *m, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c) {
    return emit_multiply_add(m->emitter, DTYPE_F32, a, b, c);
}

static LLVMValueRef choose(const Math *m, LLVMValueRef condition, LLVMValueRef yes, LLVMValueRef no) {
    return LLVMBuildSelect(m->builder, condition, yes, no, "");
}

static LLVMValueRef bits_as(const Math *m, DType type, LLVMValueRef value) {
    return LLVMBuildBitCast(m->builder, value, emit_type(m->emitter, type, m->lanes), "");
}

static LLVMValueRef polynomial(const Math *m, LLVMValueRef x, const double coefficients[], int count) {
    LLVMValueRef sum = real(m, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = multiply_add(m, sum, x, real(m, coefficients[i]));
    return sum;
}

/* Only the low nine bits count. */
static LLVMValueRef power_of_two(const Math *m, LLVMValueRef biased) {
    return bits_as(m, DTYPE_F32, LLVMBuildShl(m->builder, biased, integer(m, MANTISSA_BITS), ""));
}

/* Returns `scale` * exp(x - n ln 2), where n is the whole number nearest to x / ln 2. The low bits of
 * `*exponent` are n + `bias`. For x of moderate size. */
static LLVMValueRef split_exp(const Math *m, LLVMValueRef x, double scale, int bias, LLVMValueRef *exponent) {
    /* exp(r) for |r| <= ln(2) / 2 */
    static const double EXP[] = {0.00139262034, 0.00836319488, 0.0416665545, 0.166665769, 0.5, 1, 1};
    double scaled[G_N_ELEMENTS(EXP)];
    for (size_t i = 0; i < G_N_ELEMENTS(EXP); i++)
        scaled[i] = scale * EXP[i];
    /* Adding this leaves the nearest integer in the low bits. */
    LLVMValueRef rounder = real(m, 0x1.8p23 + bias);
    LLVMValueRef shifted = multiply_add(m, x, real(m, M_LOG2E), rounder);
    LLVMValueRef n = apply(m, TE_SUB, shifted, rounder);
    *exponent = bits_as(m, DTYPE_I32, shifted);
    LLVMValueRef r = multiply_add(m, n, real(m, -LN2_LOW), multiply_add(m, n, real(m, -LN2_HIGH), x));
    return polynomial(m, r, scaled, G_N_ELEMENTS(EXP));
}

/* As split_exp for exp(sign * x), with two multiplications fewer and an error just under the limit. For sign
 * * x from -86 to 89. With half the power of two, the product of the two overflows where it should. */
static LLVMValueRef split_moderate_exp(const Math *m, double sign, LLVMValueRef x, LLVMValueRef *power) {
    /* It minimises the largest relative error of exp(r), and is exact at 0. */
    static const double EXP[] = {0.00829028524, 0.0418980978, 0.166676372, 0.499991477, 0.999999702, 1};
    double scaled[G_N_ELEMENTS(EXP)];
    for (size_t i = 0; i < G_N_ELEMENTS(EXP); i++)
        scaled[i] = 2 * EXP[i] * (i % 2 == 0 ? sign : 1);
    LLVMValueRef rounder = real(m, 0x1.8p23 + EXPONENT_BIAS - 1);
    LLVMValueRef shifted = multiply_add(m, x, real(m, sign * M_LOG2E), rounder);
    *power = power_of_two(m, bits_as(m, DTYPE_I32, shifted));
    LLVMValueRef r = multiply_add(m, apply(m, TE_SUB, shifted, rounder), real(m, -sign * M_LN2), x);
    return polynomial(m, r, scaled, G_N_ELEMENTS(EXP));
}

/* 1 + sign * exp(x), for the same x, and as accurate as split_exp. The product with the power of two is
 * exact, so fusing it changes no bit. */
static LLVMValueRef one_plus_exp(const Math *m, double sign, LLVMValueRef x) {
    LLVMValueRef exponent, fraction = split_exp(m, x, 2 * sign, EXPONENT_BIAS - 1, &exponent);
    return multiply_add(m, fraction, power_of_two(m, exponent), real(m, 1));
}

/* Without a fused multiply-add, ln 2 needs its two parts. */
static LLVMValueRef moderate_exp(const Math *m, double sign, LLVMValueRef x, LLVMValueRef *power) {
    if (m->emitter->dialect.has_fused_multiply_add)
        return split_moderate_exp(m, sign, x, power);
    LLVMValueRef exponent,
        fraction = split_exp(m, sign < 0 ? apply(m, TE_NEG, x, x) : x, 2, EXPONENT_BIAS - 1, &exponent);
    *power = power_of_two(m, exponent);
    return fraction;
}

static LLVMValueRef vector_exp(const Math *m, LLVMValueRef x) {
    /* Masked attention scores land here. An underflow would cost some processors a hundred cycles. */
    LLVMValueRef is_zero = apply(m, TE_LT, x, real(m, -104));
    x = choose(m, is_zero, real(m, 0), apply(m, TE_MIN, x, real(m, 89)));
    /* Two factors reach both infinity and the subnormal numbers. */
    LLVMValueRef exponents, result = split_exp(m, x, 1, 2 * EXPONENT_BIAS, &exponents);
    LLVMValueRef half = LLVMBuildAShr(m->builder, exponents, integer(m, 1), "");
    result = apply(m, TE_MUL, result, power_of_two(m, half));
    result = apply(m, TE_MUL, result, power_of_two(m, LLVMBuildSub(m->builder, exponents, half, "")));
    return choose(m, is_zero, real(m, 0), result);
}

LLVMValueRef emit_exp_plus_one(const Emitter *emitter, double sign, LLVMValueRef x) {
    const Math *m = &(Math){emitter, emitter->builder, value_lanes(x)};
    x = apply(m, TE_MAX, apply(m, TE_MIN, x, real(m, sign > 0 ? 89 : 30)), real(m, sign > 0 ? -30 : -89));
    LLVMValueRef power, fraction = moderate_exp(m, sign, x, &power);
    return multiply_add(m, fraction, power, real(m, 1));
}

LLVMValueRef emit_exp_from(const Emitter *emitter, LLVMValueRef x, LLVMValueRef least) {
    const Math *m = &(Math){emitter, emitter->builder, value_lanes(x)};
    LLVMValueRef power, bounded = apply(m, TE_MAX, apply(m, TE_MIN, x, real(m, 89)), real(m, EXP_MIN_CUTOFF));
    LLVMValueRef fraction = moderate_exp(m, 1, bounded, &power), result = apply(m, TE_MUL, fraction, power);
    return choose(m, apply(m, TE_LT, x, least), real(m, 0), result);
}

static LLVMValueRef vector_log(const Math *m, LLVMValueRef x) {
    /* log(f) / s in s * s, where s = (f - 1) / (f + 1), for f between the roots of 1/2 and 2 */
    static const double LOG[] = {0.295802772, 0.399887733, 0.666666851, 2};
    LLVMValueRef is_subnormal = apply(m, TE_LT, x, real(m, 0x1p-126));
    LLVMValueRef bits =
        bits_as(m, DTYPE_I32, choose(m, is_subnormal, apply(m, TE_MUL, x, real(m, 0x1p24)), x));
    LLVMValueRef above = LLVMBuildSub(m->builder, bits, bits_as(m, DTYPE_I32, real(m, M_SQRT1_2)), "");
    LLVMValueRef exponent = LLVMBuildAShr(m->builder, above, integer(m, MANTISSA_BITS), "");
    LLVMValueRef f =
        bits_as(m, DTYPE_F32,
                LLVMBuildSub(m->builder, bits,
                             LLVMBuildShl(m->builder, exponent, integer(m, MANTISSA_BITS), ""), ""));
    LLVMValueRef n = apply(m, TE_SUB, emit_cast(m->emitter, DTYPE_I32, DTYPE_F32, exponent),
                           choose(m, is_subnormal, real(m, 24), real(m, 0)));
    LLVMValueRef s = apply(m, TE_DIV, apply(m, TE_SUB, f, real(m, 1)), apply(m, TE_ADD, f, real(m, 1)));
    LLVMValueRef series = polynomial(m, apply(m, TE_MUL, s, s), LOG, G_N_ELEMENTS(LOG));
    LLVMValueRef result = multiply_add(m, n, real(m, LN2_HIGH),
                                       multiply_add(m, s, series, apply(m, TE_MUL, n, real(m, LN2_LOW))));
    result = choose(m, apply(m, TE_EQ, x, real(m, INFINITY)), x, result);
    LLVMValueRef outside = choose(m, apply(m, TE_EQ, x, real(m, 0)), real(m, -INFINITY), real(m, NAN));
    return choose(m, apply(m, TE_GT, x, real(m, 0)), result, outside);
}

/* An odd function: x times a polynomial in x * x below `limit`, and `far` with x's sign from there on. */
static LLVMValueRef odd_function(const Math *m, LLVMValueRef x, double limit, const double near[], int count,
                                 LLVMValueRef far) {
    LLVMValueRef series = apply(m, TE_MUL, x, polynomial(m, apply(m, TE_MUL, x, x), near, count));
    far = emit_simple_intrinsic(m->emitter, "llvm.copysign", (LLVMValueRef[]){far, x}, 2);
    return choose(m, apply(m, TE_GE, apply(m, TE_ABS, x, x), real(m, limit)), far, series);
}

static LLVMValueRef vector_tanh(const Math *m, LLVMValueRef x) {
    static const double NEAR[] = {-0.00609671416, 0.020997179, -0.0538509096, 0.133327697, -0.333333289, 1};
    LLVMValueRef size = apply(m, TE_MIN, apply(m, TE_ABS, x, x), real(m, 10));
    LLVMValueRef growth = one_plus_exp(m, 1, apply(m, TE_ADD, size, size));
    LLVMValueRef far = apply(m, TE_SUB, real(m, 1), apply(m, TE_DIV, real(m, 2), growth));
    return odd_function(m, x, 0.625, NEAR, G_N_ELEMENTS(NEAR), far);
}

static LLVMValueRef vector_erf(const Math *m, LLVMValueRef x) {
    static const double NEAR[] = {7.87587543e-05, -0.00080168644, 0.00518908744, -0.026854212,
                                  0.112835947,    -0.376126267,   1.12837917};
    /* log(erfc(1 + t)) for t from 0 to 3 */
    static const double FAR[] = {-1.32723619e-05, 0.00022403049, -0.00180944885, 0.00973253801,
                                 -0.0413113347,   -0.843204155,  -2.63895347,    -1.84960584};
    LLVMValueRef t = apply(m, TE_SUB, apply(m, TE_MIN, apply(m, TE_ABS, x, x), real(m, 4)), real(m, 1));
    LLVMValueRef far = one_plus_exp(m, -1, polynomial(m, t, FAR, G_N_ELEMENTS(FAR)));
    return odd_function(m, x, 1, NEAR, G_N_ELEMENTS(NEAR), far);
}

/* Beside 1, only erf's absolute error counts, so one formula serves on both sides of |x| = 1. Both
 * polynomials minimise the largest error of the result. */
LLVMValueRef emit_erf_plus_one(const Emitter *emitter, LLVMValueRef x) {
    /* log2(erfc(t)) / t for t from 0 to 4, and 2^r for |r| <= 1/2 */
    static const double TAIL[] = {0.000100088048, -0.000460824343, -0.00230381881, 0.0294540844,
                                  -0.148964419,   -0.918328488,    -1.62791374};
    static const double POWER[] = {0.00132647424, 0.00967152224, 0.055507338, 0.240222419, 0.693146978, 1};
    const Math *m = &(Math){emitter, emitter->builder, value_lanes(x)};
    LLVMValueRef t = apply(m, TE_MIN, apply(m, TE_ABS, x, x), real(m, 4));
    LLVMValueRef slope = polynomial(m, t, TAIL, G_N_ELEMENTS(TAIL)),
                 rounder = real(m, 0x1.8p23 + EXPONENT_BIAS);
    LLVMValueRef shifted = multiply_add(m, slope, t, rounder);
    LLVMValueRef r = multiply_add(m, slope, t, apply(m, TE_SUB, rounder, shifted));
    LLVMValueRef fraction = polynomial(m, r, POWER, G_N_ELEMENTS(POWER));
    LLVMValueRef parts[] = {multiply_add(m, apply(m, TE_NEG, fraction, fraction),
                                         power_of_two(m, bits_as(m, DTYPE_I32, shifted)), real(m, 1)),
                            x};
    return apply(m, TE_ADD, emit_simple_intrinsic(emitter, "llvm.copysign", parts, 2), real(m, 1));
}

static LLVMValueRef vector_expm1(const Math *m, LLVMValueRef x) {
    static const double NEAR[] = {
        1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
        1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2,     1};
    LLVMValueRef series = apply(m, TE_MUL, x, polynomial(m, x, NEAR, G_N_ELEMENTS(NEAR)));
    return choose(m, apply(m, TE_LT, apply(m, TE_ABS, x, x), real(m, 1)), series,
                  apply(m, TE_SUB, vector_exp(m, x), real(m, 1)));
}

/* The logarithm of the rounded sum, corrected by what the rounding lost. */
static LLVMValueRef vector_log1p(const Math *m, LLVMValueRef x) {
    LLVMValueRef sum = apply(m, TE_ADD, x, real(m, 1));
    LLVMValueRef lost = apply(m, TE_SUB, x, apply(m, TE_SUB, sum, real(m, 1)));
    LLVMValueRef is_inexact = apply(m, TE_GT, apply(m, TE_ABS, lost, lost), real(m, 0));
    LLVMValueRef correction = choose(m, is_inexact, apply(m, TE_DIV, lost, sum), real(m, 0));
    return choose(m, apply(m, TE_EQ, sum, real(m, 1)), x, apply(m, TE_ADD, vector_log(m, sum), correction));
}

/* The angle from the nearest of 0, pi / 4 and pi / 2 has a tangent below tan(pi / 8). */
static LLVMValueRef vector_atan(const Math *m, LLVMValueRef x) {
    static const double NEAR[] = {-1.0 / 19, 1.0 / 17, -1.0 / 15, 1.0 / 13, -1.0 / 11,
                                  1.0 / 9,   -1.0 / 7, 1.0 / 5,   -1.0 / 3, 1};
    LLVMValueRef size = apply(m, TE_ABS, x, x), one = real(m, 1);
    LLVMValueRef is_flat = apply(m, TE_LT, size, real(m, M_SQRT2 - 1));
    LLVMValueRef is_steep = apply(m, TE_GT, size, real(m, M_SQRT2 + 1));
    LLVMValueRef rise =
        choose(m, is_flat, size, choose(m, is_steep, real(m, -1), apply(m, TE_SUB, size, one)));
    LLVMValueRef run = choose(m, is_flat, one, choose(m, is_steep, size, apply(m, TE_ADD, size, one)));
    LLVMValueRef base = choose(m, is_flat, real(m, 0), choose(m, is_steep, real(m, M_PI_2), real(m, M_PI_4)));
    LLVMValueRef t = apply(m, TE_DIV, rise, run);
    LLVMValueRef angle =
        multiply_add(m, t, polynomial(m, apply(m, TE_MUL, t, t), NEAR, G_N_ELEMENTS(NEAR)), base);
    return emit_simple_intrinsic(m->emitter, "llvm.copysign", (LLVMValueRef[]){angle, x}, 2);
}

/* sin(x + pi * phase), for x up to MAX_MODERATE_ANGLE. Only with a fused multiply-add is the angle from the
 * nearest zero exact enough. */
static LLVMValueRef moderate_sine(const Math *m, LLVMValueRef x, double phase) {
    static const double PI_PARTS[] = {0x1.921fb6p1, -0x1.777a5cp-24, -0x1.ee59dap-49};
    static const double NEAR[] = {-1.0 / 39916800, 1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6};
    LLVMValueRef rounder = real(m, 0x1.8p23);
    LLVMValueRef shifted = apply(m, TE_ADD, multiply_add(m, x, real(m, M_1_PI), real(m, phase)), rounder);
    LLVMValueRef zero = apply(m, TE_SUB, apply(m, TE_SUB, shifted, rounder), real(m, phase)), r = x;
    for (size_t i = 0; i < G_N_ELEMENTS(PI_PARTS); i++)
        r = multiply_add(m, zero, real(m, -PI_PARTS[i]), r);

    LLVMValueRef square = apply(m, TE_MUL, r, r);
    LLVMValueRef sine =
        multiply_add(m, apply(m, TE_MUL, r, square), polynomial(m, square, NEAR, G_N_ELEMENTS(NEAR)), r);
    LLVMValueRef sign = LLVMBuildShl(m->builder, bits_as(m, DTYPE_I32, shifted), integer(m, 31), "");
    sine = bits_as(m, DTYPE_F32, LLVMBuildXor(m->builder, bits_as(m, DTYPE_I32, sine), sign, ""));
    return phase == 0 ? choose(m, apply(m, TE_EQ, x, real(m, 0)), x, sine) : sine;
}

/* The code for large angles is several times as long, and runs only if a lane has one. The other lanes keep
 * their values, so no result depends on its neighbours. */
static LLVMValueRef vector_sine(const Math *m, TeOp op, LLVMValueRef x) {
    LLVMContextRef context = m->emitter->context;
    LLVMValueRef usual = moderate_sine(m, x, op == TE_COS ? 0.5 : 0);
    LLVMValueRef is_large = apply(m, TE_GT, apply(m, TE_ABS, x, x), real(m, MAX_MODERATE_ANGLE));
    LLVMValueRef mask =
        LLVMBuildBitCast(m->builder, is_large, LLVMIntTypeInContext(context, (unsigned)m->lanes), "");

    LLVMBasicBlockRef before = LLVMGetInsertBlock(m->builder);
    LLVMBasicBlockRef large = LLVMAppendBasicBlockInContext(context, LLVMGetBasicBlockParent(before), ""),
                      after = LLVMAppendBasicBlockInContext(context, LLVMGetBasicBlockParent(before), "");
    LLVMBuildCondBr(m->builder, LLVMBuildIsNull(m->builder, mask, ""), after, large);
    LLVMPositionBuilderAtEnd(m->builder, large);
    LLVMValueRef mixed = choose(m, is_large, emit_math_by_f64(m->emitter, op, x, x), usual);
    LLVMBuildBr(m->builder, after);

    LLVMPositionBuilderAtEnd(m->builder, after);
    LLVMValueRef result = LLVMBuildPhi(m->builder, LLVMTypeOf(x), "");
    LLVMAddIncoming(result, (LLVMValueRef[]){usual, mixed}, (LLVMBasicBlockRef[]){before, large}, 2);
    return result;
}

static LLVMValueRef call_libm(const Emitter *emitter, TeOp which, LLVMValueRef a, LLVMValueRef b) {
    int arity = te_op_info(which)->arity, lanes = value_lanes(a);
    const char *name = te_op_info(which)->name;
    LLVMTypeRef scalar = emit_type(emitter, DTYPE_F64, 1);
    LLVMTypeRef signature = LLVMFunctionType(scalar, (LLVMTypeRef[]){scalar, scalar}, arity, false);
    LLVMValueRef callee = LLVMGetNamedFunction(emitter->module, name), result = a;
    if (!callee)
        callee = LLVMAddFunction(emitter->module, name, signature);
    if (lanes == 1)
        return LLVMBuildCall2(emitter->builder, signature, callee, (LLVMValueRef[]){a, b}, arity, "");
    for (int lane = 0; lane < lanes; lane++) {
        LLVMValueRef index = emit_ramp(emitter, DTYPE_I32, 1, lane, 0);
        LLVMValueRef first = LLVMBuildExtractElement(emitter->builder, a, index, "");
        LLVMValueRef second = arity > 1 ? LLVMBuildExtractElement(emitter->builder, b, index, "") : first;
        result = LLVMBuildInsertElement(emitter->builder, result, call_libm(emitter, which, first, second),
                                        index, "");
    }
    return result;
}

LLVMValueRef emit_math(const Emitter *emitter, TeOp op, DType type, LLVMValueRef a, LLVMValueRef b) {
    static LLVMValueRef (*const INLINE[TE_OP_COUNT])(const Math *, LLVMValueRef) = {
        [TE_EXP] = vector_exp,     [TE_LOG] = vector_log,     [TE_TANH] = vector_tanh, [TE_ERF] = vector_erf,
        [TE_EXPM1] = vector_expm1, [TE_LOG1P] = vector_log1p, [TE_ATAN] = vector_atan};
    if (type != DTYPE_F32)
        return call_libm(emitter, op, a, b);

    const Math *m = &(Math){emitter, emitter->builder, value_lanes(a)};
    if (INLINE[op])
        return INLINE[op](m, a);
    if ((op == TE_SIN || op == TE_COS) && emitter->dialect.has_fused_multiply_add)
        return vector_sine(m, op, a);
    return emit_math_by_f64(emitter, op, a, b);
}
