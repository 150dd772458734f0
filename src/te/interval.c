/* Nearly every operation is monotonic between a few landmarks, such as zero. So its extremes are among its
 * values at the operands' ends and at the landmarks between them. */
#include "te/interval.h"

#include "te/scalar.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { MAX_SAMPLES = 9 };

/* Relative, in rounding units. It allows for a last bit of the argument of erf and tanh too. */
static const double FUNCTION_UNITS = 12;
/* A quotient by a constant may be off in its last place below this; see codegen/quotients.c. */
static const double MIN_EXACT_QUOTIENT = 0x1p-105;
/* What scaled weights can lose by underflow, times data of a usual size. */
static const double FOLDING_UNDERFLOW = 0x1p-120;
/* A value this large is a mask, which is never folded. */
static const double MASK_SIZE = 0x1p100;

static const Interval NO_NUMBER = {.low.real = INFINITY, .high.real = -INFINITY};

static bool is_float(DType type) {
    return dtype_info(type)->is_float;
}

static bool is_less(DType type, Scalar a, Scalar b) {
    return is_float(type) ? a.real < b.real : te_scalar_apply(TE_LT, type, a, b).integer != 0;
}

double interval_unit(DType type) {
    return type == DTYPE_F64 ? DBL_EPSILON / 2 : FLT_EPSILON / 2;
}

Interval interval_of(DType type, Scalar value) {
    if (is_float(type) && isnan(value.real))
        return (Interval){NO_NUMBER.low, NO_NUMBER.high, .may_be_nan = true};
    return (Interval){.low = value, .high = value};
}

Interval interval_anything(DType type) {
    return (Interval){te_scalar_identity(TE_MAX, type), te_scalar_identity(TE_MIN, type),
                      .may_be_nan = is_float(type)};
}

Interval interval_hull(DType type, Interval a, Interval b) {
    return (Interval){is_less(type, b.low, a.low) ? b.low : a.low,
                      is_less(type, a.high, b.high) ? b.high : a.high, a.may_be_nan || b.may_be_nan,
                      a.follows_weights || b.follows_weights};
}

bool interval_is_single(DType type, Interval interval) {
    return is_float(type) ? interval.low.real == interval.high.real && !interval.may_be_nan
                          : interval.low.integer == interval.high.integer;
}

bool interval_is_anything(DType type, Interval interval) {
    Interval all = interval_anything(type);
    return interval.low.integer == all.low.integer && interval.high.integer == all.high.integer;
}

bool interval_holds(DType type, Interval interval, Scalar value) {
    if (is_float(type) && isnan(value.real))
        return interval.may_be_nan;
    return !is_less(type, value, interval.low) && !is_less(type, interval.high, value);
}

const char *interval_text(Arena *arena, DType type, Interval interval) {
    double low = dtype_to_double(type, interval.low), high = dtype_to_double(type, interval.high);
    if (low > high)
        return "NaN";
    const char *numbers = low == high ? arena_printf(arena, "%.9g", low)
                                      : arena_printf(arena, "within [%.9g, %.9g]", low, high);
    return interval.may_be_nan ? arena_printf(arena, "%s, or NaN", numbers) : numbers;
}

Interval interval_widen(Interval interval, double share, double amount) {
    if (isfinite(interval.low.real))
        interval.low.real -= share * fabs(interval.low.real) + amount;
    if (isfinite(interval.high.real))
        interval.high.real += share * fabs(interval.high.real) + amount;
    return interval;
}

Interval interval_widen_for_bf16(Interval interval) {
    return interval_widen(interval, 0x1p-8, FLT_MIN);
}

typedef struct {
    Scalar values[MAX_SAMPLES];
    int count;
} CriticalPoints;

static CriticalPoints samples_of(DType type, Interval interval, TeOp op) {
    CriticalPoints samples = {{interval.low, interval.high}, 0};
    if (!is_less(type, interval.high, interval.low))
        samples.count = is_less(type, interval.low, interval.high) ? 2 : 1;
    if (!is_float(type)) {
        if (samples.count == 2 && interval_holds(type, interval, (Scalar){0}))
            samples.values[samples.count++] = (Scalar){0};
        return samples;
    }

    /* The sign of a zero is open, since it depends on the order of a sum or of a maximum. */
    if (interval.low.real <= 0 && interval.high.real >= 0) {
        samples.values[samples.count++].real = 0.0;
        samples.values[samples.count++].real = -0.0;
    }
    double landmark = op == TE_POW     ? 1
                      : op == TE_LOG1P ? -1
                                       : NAN,
           largest = type == DTYPE_F64 ? DBL_MAX : FLT_MAX;
    if (interval.low.real < landmark && interval.high.real > landmark)
        samples.values[samples.count++].real = landmark;
    if (interval.low.real == -INFINITY && interval.high.real > -INFINITY)
        samples.values[samples.count++].real = -largest;
    if (interval.high.real == INFINITY && interval.low.real < INFINITY)
        samples.values[samples.count++].real = largest;
    if (interval.may_be_nan)
        samples.values[samples.count++].real = NAN;
    return samples;
}

static Interval over_samples(TeOp op, DType type, Interval a, Interval b) {
    const TeOpInfo *info = te_op_info(op);
    DType result_type = info->gives_bool ? DTYPE_BOOL : type;
    CriticalPoints left = samples_of(type, a, op),
                   right = info->arity == 2 ? samples_of(type, b, op) : (CriticalPoints){.count = 1};
    Interval result = {0};
    for (int i = 0; i < left.count; i++) {
        for (int k = 0; k < right.count; k++) {
            Interval one =
                interval_of(result_type, te_scalar_apply(op, type, left.values[i], right.values[k]));
            result = i + k == 0 ? one : interval_hull(result_type, result, one);
        }
    }
    return result;
}

static bool overlap(DType type, Interval a, Interval b) {
    return !is_less(type, a.high, b.low) && !is_less(type, b.high, a.low);
}

static Interval as_reals(DType type, Interval interval) {
    return (Interval){.low.real = dtype_to_double(type, interval.low),
                      .high.real = dtype_to_double(type, interval.high)};
}

/* Whether the real numbers in `range` are all values of the integer type, with room for doubles' rounding. */
static bool fits(DType type, Interval range) {
    Interval all = as_reals(type, interval_anything(type));
    return range.low.real >= fmax(all.low.real, -0x1p52) && range.high.real <= fmin(all.high.real, 0x1p52);
}

static Interval apply_to_integers(TeOp op, DType type, Interval a, Interval b) {
    bool may_wrap = op == TE_ADD || op == TE_SUB || op == TE_MUL || op == TE_NEG || op == TE_ABS;
    bool is_monotonic =
        te_op_info(op)->gives_bool || type == DTYPE_BOOL || op == TE_MIN || op == TE_MAX ||
        (may_wrap && fits(type, over_samples(op, DTYPE_F64, as_reals(type, a), as_reals(type, b))));
    return is_monotonic ? over_samples(op, type, a, b) : interval_anything(type);
}

static Interval clamp(Interval interval, double min, double max) {
    if (interval.low.real <= interval.high.real) {
        interval.low.real = fmax(interval.low.real, min);
        interval.high.real = fmin(interval.high.real, max);
    }
    return interval;
}

static double smallest_number(DType type) {
    return type == DTYPE_F64 ? DBL_TRUE_MIN : FLT_TRUE_MIN;
}

static Interval apply_function(TeOp op, DType type, Interval a, Interval b) {
    bool is_wave = op == TE_SIN || op == TE_COS;
    if (op == TE_POW && a.low.real < 0 && !interval_is_single(type, b))
        return interval_anything(type);

    /* These change by no more than their argument does, and between any two zeros of theirs lies a peak. */
    Interval result = over_samples(op, type, a, b);
    if (is_wave && a.low.real < a.high.real)
        result = interval_widen(result, 0, fmin(a.high.real - a.low.real, 2));
    Interval wide = interval_widen(result, FUNCTION_UNITS * interval_unit(type), 2 * smallest_number(type));
    double largest = type == DTYPE_F64 ? DBL_MAX : FLT_MAX;
    if (wide.low.real <= wide.high.real && isfinite(wide.high.real) && wide.high.real > largest)
        wide.high.real = INFINITY;
    wide = clamp(wide, result.low.real >= 0 ? 0 : -INFINITY,
                 result.high.real <= 0 && op != TE_EXP && op != TE_POW ? 0 : INFINITY);
    return is_wave || op == TE_TANH || op == TE_ERF ? clamp(wide, -1, 1) : wide;
}

static double largest_size(Interval interval) {
    return fmax(fabs(interval.low.real), fabs(interval.high.real));
}

static Interval apply_to_floats(TeOp op, DType type, Interval a, Interval b) {
    if (op == TE_POW || (op >= TE_EXP && op <= TE_ATAN))
        return apply_function(op, type, a, b);
    if (op == TE_FMOD && !(interval_is_single(type, a) && interval_is_single(type, b)))
        return interval_anything(type);

    bool has_one_result =
        interval_is_single(type, a) && interval_is_single(type, b) && (op != TE_DIV || b.low.real != 0);
    bool gives_bool = te_op_info(op)->gives_bool;
    Interval result =
        has_one_result ? interval_of(gives_bool ? DTYPE_BOOL : type, te_scalar_apply(op, type, a.low, b.low))
                       : over_samples(op, type, a, b);
    if (gives_bool)
        return result;
    double size = largest_size(result);
    bool is_arithmetic = op == TE_ADD || op == TE_SUB || op == TE_MUL || op == TE_DIV;
    if (is_arithmetic && (a.follows_weights || b.follows_weights)) {
        result.follows_weights = true;
        bool is_zero = size == 0 && op == TE_MUL;
        return size < MASK_SIZE && !is_zero
                   ? interval_widen(result, 2 * interval_unit(type), FOLDING_UNDERFLOW)
                   : result;
    }
    if (op == TE_DIV && type == DTYPE_F32 && size < MIN_EXACT_QUOTIENT && largest_size(a) > 0)
        return interval_widen(result, FLT_EPSILON, FLT_TRUE_MIN);
    return result;
}

Interval interval_apply(TeOp op, DType type, Interval a, Interval b) {
    if (te_op_info(op)->arity == 1)
        b = a;
    bool are_single = interval_is_single(type, a) && interval_is_single(type, b);
    if (are_single && !is_float(type))
        return interval_of(DTYPE_I64, te_scalar_apply(op, type, a.low, b.low));
    if (!are_single && (op == TE_EQ || op == TE_NE) && overlap(type, a, b))
        return interval_anything(DTYPE_BOOL);
    return is_float(type) ? apply_to_floats(op, type, a, b) : apply_to_integers(op, type, a, b);
}

Interval interval_cast(DType from, DType to, Interval value) {
    bool may_wrap = !is_float(from) && !is_float(to) && to != DTYPE_BOOL;
    if (may_wrap && !interval_is_single(from, value) && !fits(to, as_reals(from, value)))
        return interval_anything(to);

    CriticalPoints samples = samples_of(from, value, TE_CAST);
    Interval result = {0};
    for (int i = 0; i < samples.count; i++) {
        Interval one = interval_of(to, te_scalar_cast(from, to, samples.values[i]));
        result = i == 0 ? one : interval_hull(to, result, one);
    }
    return result;
}

Interval interval_bitcast(DType from, DType to, Interval value) {
    bool has_known_bits = interval_is_single(from, value) && !(is_float(from) && value.low.real == 0);
    return has_known_bits ? interval_of(to, te_scalar_bitcast(from, to, value.low)) : interval_anything(to);
}
