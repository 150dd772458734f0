#include "te/scalar.h"

#include "base/integer.h"

#include <assert.h>
#include <math.h>

static double apply_real(TeOp op, double a, double b) {
    switch (op) {
    case TE_ADD: return a + b;
    case TE_SUB: return a - b;
    case TE_MUL: return a * b;
    case TE_DIV: return a / b;
    case TE_MIN: return isnan(a) || a < b ? a : b;
    case TE_MAX: return isnan(a) || a > b ? a : b;
    case TE_POW: return pow(a, b);
    case TE_NEG: return -a;
    case TE_ABS: return fabs(a);
    case TE_FLOOR: return floor(a);
    case TE_CEIL: return ceil(a);
    case TE_ROUND: return nearbyint(a);
    case TE_SQRT: return sqrt(a);
    case TE_EXP: return exp(a);
    case TE_LOG: return log(a);
    case TE_TANH: return tanh(a);
    case TE_ERF: return erf(a);
    case TE_SIN: return sin(a);
    case TE_EXPM1: return expm1(a);
    case TE_LOG1P: return log1p(a);
    case TE_ATAN: return atan(a);
    case TE_FMOD: return fmod(a, b);
    default: assert(op == TE_COS); return cos(a);
    }
}

static uint64_t divide(TeOp op, bool is_signed, int64_t a, int64_t b) {
    if (b == 0)
        return 0;
    if (!is_signed)
        return op == TE_DIV ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    uint64_t quotient = b == -1 ? -(uint64_t)a : (uint64_t)floor_div(a, b);
    return op == TE_DIV ? quotient : (uint64_t)a - quotient * (uint64_t)b;
}

static bool is_less(DType type, Scalar a, Scalar b) {
    const DTypeInfo *info = dtype_info(type);
    if (info->is_float)
        return a.real < b.real;
    return info->is_signed ? a.integer < b.integer : (uint64_t)a.integer < (uint64_t)b.integer;
}

static uint64_t shift(TeOp op, DType type, int64_t value, uint64_t count) {
    bool is_all = count >= 8 * (uint64_t)dtype_info(type)->bytes;
    if (op == TE_SHIFT_RIGHT && dtype_info(type)->is_signed)
        return (uint64_t)(value >> (is_all ? 63 : count));
    if (is_all)
        return 0;
    return op == TE_SHIFT_LEFT ? (uint64_t)value << count : (uint64_t)value >> count;
}

static uint64_t apply_integer(TeOp op, DType type, Scalar a, Scalar b) {
    uint64_t x = (uint64_t)a.integer, y = (uint64_t)b.integer;
    switch (op) {
    case TE_ADD: return x + y;
    case TE_SUB: return x - y;
    case TE_MUL: return x * y;
    case TE_DIV:
    case TE_MOD: return divide(op, dtype_info(type)->is_signed, a.integer, b.integer);
    case TE_MIN: return is_less(type, a, b) ? x : y;
    case TE_MAX: return is_less(type, a, b) ? y : x;
    case TE_AND: return x && y;
    case TE_OR: return x || y;
    case TE_NOT: return !x;
    case TE_BIT_AND: return x & y;
    case TE_BIT_OR: return x | y;
    case TE_BIT_XOR: return x ^ y;
    case TE_SHIFT_LEFT:
    case TE_SHIFT_RIGHT: return shift(op, type, a.integer, y);
    case TE_NEG: return -x;
    default: assert(op == TE_ABS); return is_less(type, a, (Scalar){.integer = 0}) ? -x : x;
    }
}

static bool compare(TeOp op, DType type, Scalar a, Scalar b) {
    bool equal = dtype_info(type)->is_float ? a.real == b.real : a.integer == b.integer;
    switch (op) {
    case TE_LT: return is_less(type, a, b);
    case TE_LE: return is_less(type, a, b) || equal;
    case TE_GT: return is_less(type, b, a);
    case TE_GE: return is_less(type, b, a) || equal;
    case TE_EQ: return equal;
    default: return !equal;
    }
}

Scalar te_scalar_apply(TeOp op, DType type, Scalar a, Scalar b) {
    if (op >= TE_LT && op <= TE_NE)
        return (Scalar){.integer = compare(op, type, a, b)};
    if (type == DTYPE_F32)
        return (Scalar){.real = (float)apply_real(op, a.real, b.real)};
    if (dtype_info(type)->is_float)
        return (Scalar){.real = apply_real(op, a.real, b.real)};
    Scalar result = {.integer = (int64_t)apply_integer(op, type, a, b)};
    return type == DTYPE_I64 ? result : dtype_round(type, result);
}

static Scalar integer_limit(DType type, bool greatest) {
    const DTypeInfo *info = dtype_info(type);
    uint64_t max = type == DTYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * info->bytes + info->is_signed);
    return (Scalar){.integer = (int64_t)(greatest ? max : info->is_signed ? ~max : 0)};
}

static Scalar saturate(DType type, double value) {
    Scalar min = integer_limit(type, false), max = integer_limit(type, true);
    if (isnan(value))
        return (Scalar){.integer = 0};
    if (value <= dtype_to_double(type, min))
        return min;
    if (value >= dtype_to_double(type, max))
        return max;
    return (Scalar){.integer = value < 0 ? (int64_t)value : (int64_t)(uint64_t)value};
}

Scalar te_scalar_cast(DType from, DType to, Scalar value) {
    if (to == DTYPE_BOOL)
        return (Scalar){.integer = dtype_to_double(from, value) != 0};
    if (dtype_info(to)->is_float)
        return dtype_round(to, (Scalar){.real = dtype_to_double(from, value)});
    return dtype_info(from)->is_float ? saturate(to, value.real) : dtype_round(to, value);
}

Scalar te_scalar_bitcast(DType from, DType to, Scalar value) {
    uint64_t bits = 0;
    dtype_store(from, &bits, 0, value);
    return dtype_load(to, &bits, 0);
}

Scalar te_scalar_identity(TeOp reducer, DType type) {
    bool is_float = dtype_info(type)->is_float;
    if (reducer == TE_ADD || reducer == TE_MUL)
        return te_scalar_cast(DTYPE_I64, type, (Scalar){.integer = reducer == TE_MUL});
    if (is_float)
        return (Scalar){.real = reducer == TE_MIN ? INFINITY : -INFINITY};
    return integer_limit(type, reducer == TE_MIN);
}
