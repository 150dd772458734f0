/* Exporters compute sizes in i32, through floats, and with comparisons. A float is followed as a fraction, a
 * comparison becomes 0 or 1 by min and max, and a select becomes a product with that. */
#include "graph/closed_size.h"

#include "base/integer.h"

#include <math.h>

enum { MAX_DENOMINATOR = 1 << 12, MAX_LIMITS = 64 };
/* Whole numbers up to the first are exact in f32. Up to the second, rounding cannot carry a quotient to the
 * next whole number. */
enum { MAX_EXACT_F32 = 1 << 24, MAX_ROUNDED_F32 = 1 << 22 };

/* The sizes whose magnitudes must be limited for a conversion to be exact. */
typedef struct {
    Size sizes[MAX_LIMITS];
    int64_t limits[MAX_LIMITS];
    int count;
} Conversion;

typedef enum {
    FRACTION_EXACT,
    FRACTION_ROUNDED, /* exact wherever it is a whole number */
    FRACTION_RAISED,  /* not negative, and may be just above a whole number that it should be */
} FractionError;

typedef struct {
    Size top;       /* invalid if the float is no such fraction */
    int64_t bottom; /* positive */
    FractionError error;
} Fraction;

static Size whole_of(Conversion *conversion, const TeExpr *expr);
static Fraction fraction_of(Conversion *conversion, const TeExpr *expr);

static Size limited(Conversion *conversion, Size size, int64_t limit) {
    SizeBounds bounds = size_bounds(size);
    if (bounds.low >= -limit && bounds.high <= limit)
        return size;
    if (conversion->count == MAX_LIMITS || bounds.low > limit || bounds.high < -limit)
        return size_invalid();
    conversion->sizes[conversion->count] = size;
    conversion->limits[conversion->count++] = limit;
    return size;
}

/* Floats. */

static Fraction no_fraction(void) {
    return (Fraction){size_invalid(), 1, FRACTION_EXACT};
}

static Fraction fraction_of_number(double value) {
    for (int64_t bottom = 1; bottom <= MAX_DENOMINATOR && fabs(value) <= SHAPE_MAX_ELEMENTS; bottom *= 2)
        if (value * (double)bottom == floor(value * (double)bottom))
            return (Fraction){size_of((int64_t)(value * (double)bottom)), bottom, FRACTION_EXACT};
    return no_fraction();
}

/* A factor such as 0.3, which its type can only approximate. A product with it still rounds to each whole
 * number that it should be, if the factor is off by less than a quarter of a unit in the last place. */
static Fraction fraction_near(const TeExpr *factor) {
    double value = factor->value.real, unit = factor->type == DTYPE_F32 ? 0x1p-23 : 0x1p-52;
    for (int64_t bottom = 1; bottom <= MAX_DENOMINATOR && value > 0 && value < MAX_DENOMINATOR; bottom++) {
        double top = round(value * (double)bottom), error = fma(value, (double)bottom, -top);
        if (error > -top * unit / 4 && error <= top * unit / 2)
            return (Fraction){size_of((int64_t)top), bottom,
                              error < top * unit / 4 ? FRACTION_ROUNDED : FRACTION_RAISED};
    }
    return no_fraction();
}

static Fraction product_of(Conversion *conversion, const TeExpr *left, const TeExpr *right) {
    if (left->op == TE_LITERAL && right->op != TE_LITERAL)
        return product_of(conversion, right, left);
    Fraction a = fraction_of(conversion, left), b = fraction_of(conversion, right);
    if (a.error != FRACTION_EXACT || b.error != FRACTION_EXACT)
        return no_fraction();
    if (right->op == TE_LITERAL && !size_is_valid(b.top) && size_at_most(size_of(0), a.top))
        b = fraction_near(right);
    return (Fraction){size_mul(a.top, b.top), a.bottom * b.bottom, b.error};
}

static Fraction quotient_of(Fraction a, Fraction b) {
    if (a.error != FRACTION_EXACT || b.error != FRACTION_EXACT || !size_is_fixed(b.top) ||
        size_is(b.top, 0) || ABS(size_value(b.top)) > MAX_EXACT_F32)
        return no_fraction();
    int64_t divisor = ABS(size_value(b.top));
    return (Fraction){size_times(a.top, size_value(b.top) < 0 ? -b.bottom : b.bottom), a.bottom * divisor,
                      divisor == round_up_to_power_of_two(divisor) ? FRACTION_EXACT : FRACTION_ROUNDED};
}

/* A sum, a minimum or a maximum. What is rounded may meet only whole numbers. */
static Fraction combination_of(SizeOp op, Fraction a, Fraction b) {
    FractionError error = MAX(a.error, b.error);
    if (error == FRACTION_RAISED || (error == FRACTION_ROUNDED && MIN(a.bottom, b.bottom) > 1))
        return no_fraction();
    int64_t bottom = a.bottom / common_divisor(a.bottom, b.bottom) * b.bottom;
    return (Fraction){
        size_apply(op, size_times(a.top, bottom / a.bottom), size_times(b.top, bottom / b.bottom)), bottom,
        error};
}

static Fraction negated(Fraction value) {
    return (Fraction){value.error == FRACTION_RAISED ? size_invalid() : size_times(value.top, -1),
                      value.bottom, value.error};
}

static Size floor_of(Fraction value) {
    return size_div(value.top, size_of(value.bottom));
}

static Size ceiling_of(Fraction value) {
    return value.error == FRACTION_RAISED ? size_invalid() : size_ceil_div(value.top, value.bottom);
}

static Fraction unlimited_fraction_of(Conversion *conversion, const TeExpr *expr) {
    const TeExpr *const *args = expr->args;
    if (expr->op == TE_LITERAL)
        return fraction_of_number(expr->value.real);
    if (expr->op == TE_MUL)
        return product_of(conversion, args[0], args[1]);
    if (expr->op == TE_CAST && !dtype_info(args[0]->type)->is_float)
        return (Fraction){whole_of(conversion, args[0]), 1, FRACTION_EXACT};
    if (expr->op == TE_SELECT || expr->op == TE_BITCAST)
        return no_fraction();

    Fraction a = fraction_of(conversion, args[0]),
             b = expr->count == 2 ? fraction_of(conversion, args[1]) : a;
    switch (expr->op) {
    case TE_CAST: return a;
    case TE_NEG: return negated(a);
    case TE_ADD: return combination_of(SIZE_SUM, a, b);
    case TE_SUB: return combination_of(SIZE_SUM, a, negated(b));
    case TE_MIN: return combination_of(SIZE_MINIMUM, a, b);
    case TE_MAX: return combination_of(SIZE_MAXIMUM, a, b);
    case TE_DIV: return quotient_of(a, b);
    case TE_FLOOR: return (Fraction){floor_of(a), 1, FRACTION_EXACT};
    case TE_CEIL: return (Fraction){ceiling_of(a), 1, FRACTION_EXACT};
    case TE_ROUND: return a.bottom == 1 ? a : no_fraction();
    default: return no_fraction();
    }
}

static Fraction fraction_of(Conversion *conversion, const TeExpr *expr) {
    Fraction value = dtype_is_half(expr->type) ? no_fraction() : unlimited_fraction_of(conversion, expr);
    if (value.bottom > MAX_EXACT_F32)
        return no_fraction();
    if (expr->type == DTYPE_F32 && expr->op != TE_LITERAL)
        value.top =
            limited(conversion, value.top, value.error == FRACTION_EXACT ? MAX_EXACT_F32 : MAX_ROUNDED_F32);
    return value;
}

/* Integers and bools. */

/* 1 if the size is positive, and else 0. */
static Size is_positive(Size size) {
    return size_min(size_max(size, size_of(0)), size_of(1));
}

static Size is_nonzero(Size size) {
    return is_positive(size_max(size, size_times(size, -1)));
}

static Size opposite(Size truth) {
    return size_sub(size_of(1), truth);
}

/* A size with the sign of a comparison's left side less its right side. */
static Size difference_of(Conversion *conversion, const TeExpr *comparison) {
    const TeExpr *left = comparison->args[0], *right = comparison->args[1];
    if (!dtype_info(left->type)->is_float)
        return size_sub(whole_of(conversion, left), whole_of(conversion, right));
    return combination_of(SIZE_SUM, fraction_of(conversion, left), negated(fraction_of(conversion, right)))
        .top;
}

static Size truth_of(TeOp op, Size difference) {
    switch (op) {
    case TE_GT: return is_positive(difference);
    case TE_LT: return is_positive(size_times(difference, -1));
    case TE_GE: return is_positive(size_plus(difference, 1));
    case TE_LE: return is_positive(opposite(difference));
    case TE_NE: return is_nonzero(difference);
    default: return opposite(is_nonzero(difference));
    }
}

static Size choice_of(Conversion *conversion, const TeExpr *select) {
    const TeExpr *test = select->args[0];
    Size yes = whole_of(conversion, select->args[1]), no = whole_of(conversion, select->args[2]);
    if (test->op >= TE_LT && test->op <= TE_GE) {
        Size difference = difference_of(conversion, test);
        bool is_greater = test->op == TE_GT || test->op == TE_GE;
        if (size_equal(difference, size_sub(yes, no)) && size_is_valid(difference))
            return is_greater ? size_max(yes, no) : size_min(yes, no);
        if (size_equal(difference, size_sub(no, yes)) && size_is_valid(difference))
            return is_greater ? size_min(yes, no) : size_max(yes, no);
    }
    return size_add(no, size_mul(whole_of(conversion, test), size_sub(yes, no)));
}

static Size cast_of(Conversion *conversion, const TeExpr *cast) {
    if (!dtype_info(cast->args[0]->type)->is_float) {
        Size value = whole_of(conversion, cast->args[0]);
        return cast->type == DTYPE_BOOL ? is_nonzero(value) : value;
    }
    Fraction value = fraction_of(conversion, cast->args[0]);
    if (cast->type == DTYPE_BOOL)
        return is_nonzero(value.top);
    if (value.bottom == 1 || size_at_most(size_of(0), value.top))
        return floor_of(value);
    return size_add(size_max(floor_of(value), size_of(0)), size_min(ceiling_of(value), size_of(0)));
}

static Size unlimited_whole_of(Conversion *conversion, const TeExpr *expr) {
    if (expr->count == 0)
        return expr->op == TE_SIZE ? expr->open : size_of(expr->value.integer);
    if (expr->op == TE_CAST || expr->op == TE_SELECT)
        return (expr->op == TE_CAST ? cast_of : choice_of)(conversion, expr);
    if (expr->op >= TE_LT && expr->op <= TE_NE)
        return truth_of(expr->op, difference_of(conversion, expr));

    Size a = whole_of(conversion, expr->args[0]),
         b = expr->count == 2 ? whole_of(conversion, expr->args[1]) : a;
    switch (expr->op) {
    case TE_ADD: return size_add(a, b);
    case TE_SUB: return size_sub(a, b);
    case TE_MUL: return size_mul(a, b);
    case TE_DIV: return size_div(a, b);
    case TE_MOD: return size_mod(a, b);
    case TE_AND:
    case TE_MIN: return size_min(a, b);
    case TE_OR:
    case TE_MAX: return size_max(a, b);
    case TE_NOT: return opposite(a);
    case TE_NEG: return size_times(a, -1);
    case TE_ABS: return size_max(a, size_times(a, -1));
    default: return size_invalid();
    }
}

static Size whole_of(Conversion *conversion, const TeExpr *expr) {
    if (expr->type != DTYPE_I64 && expr->type != DTYPE_I32 && expr->type != DTYPE_BOOL)
        return size_invalid();
    Size value = unlimited_whole_of(conversion, expr);
    return expr->type == DTYPE_I32 && expr->op != TE_LITERAL ? limited(conversion, value, INT32_MAX) : value;
}

static bool require_limits(Graph *graph, const Conversion *conversion) {
    bool are_met = true;
    for (int i = 0; i < conversion->count; i++)
        are_met &= graph_require_at_most(graph, conversion->sizes[i], size_of(conversion->limits[i])) &&
                   graph_require_at_most(graph, size_of(-conversion->limits[i]), conversion->sizes[i]);
    return are_met;
}

Size closed_size(Graph *graph, const TeExpr *expr) {
    if (expr->op == TE_LITERAL)
        return size_of(expr->value.integer);
    Conversion conversion = {0};
    Size size = whole_of(&conversion, expr);
    return size_is_valid(size) && require_limits(graph, &conversion)
               ? size_facts_simplify(&graph->sizes, size)
               : size_invalid();
}

const TeExpr *closed_simplify(Graph *graph, const TeExpr *expr) {
    Conversion conversion = {0};
    Size size = whole_of(&conversion, expr);
    if (!size_is_valid(size) || (expr->type == DTYPE_BOOL && !size_is_fixed(size)) ||
        !require_limits(graph, &conversion))
        return expr;
    return te_cast(graph->arena, expr->type, te_size(graph->arena, size));
}
