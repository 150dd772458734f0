/* Bounds on a size. Intervals alone cannot show that 2 * (n / 2) is at most n, so the most deeply nested atom
 * is also replaced by what bounds it, which lets the terms inside it cancel against those outside. */
#include "base/integer.h"
#include "base/size_terms.h"

/* Each replacement may double the work, so a size with more operations gets intervals alone. */
enum { MAX_REPLACED_OPERATIONS = 10 };

static const SizeBounds UNBOUNDED = {INT64_MIN, INT64_MAX};

static int64_t add_bound(int64_t a, int64_t b, int64_t infinity) {
    return a == infinity || b == infinity ? infinity : saturated_sum(a, b);
}

static SizeBounds interval_sum(SizeBounds a, SizeBounds b) {
    /* A lower bound that has stopped at the top of the type would be wrong once something is subtracted. */
    return (SizeBounds){MIN(add_bound(a.low, b.low, INT64_MIN), INT64_MAX - 1),
                        MAX(add_bound(a.high, b.high, INT64_MAX), INT64_MIN + 1)};
}

static int64_t multiply_bounds(int64_t a, int64_t b) {
    int64_t product = saturated_product(a, b);
    return product == -INT64_MAX ? INT64_MIN : product;
}

static SizeBounds interval_product(SizeBounds a, SizeBounds b) {
    int64_t p = multiply_bounds(a.low, b.low), q = multiply_bounds(a.low, b.high),
            r = multiply_bounds(a.high, b.low), s = multiply_bounds(a.high, b.high);
    return (SizeBounds){MIN(MIN(p, q), MIN(r, s)), MAX(MAX(p, q), MAX(r, s))};
}

static SizeBounds interval_quotient(SizeBounds a, SizeBounds b) {
    if (b.low < 0)
        return UNBOUNDED;
    int64_t least = MAX(b.low, 1), most = MAX(b.high, 1);
    SizeBounds result = {a.low == INT64_MIN ? a.low : floor_div(a.low, a.low < 0 ? least : most),
                         a.high == INT64_MAX ? a.high : floor_div(a.high, a.high < 0 ? most : least)};
    return b.low == 0 ? (SizeBounds){MIN(result.low, 0), MAX(result.high, 0)} : result;
}

static SizeBounds atom_interval(const SizeAtom *atom) {
    SizeBounds a = size_bounds(atom->operands[0]), b = size_bounds(atom->operands[1]);
    switch (atom->op) {
    case SIZE_SYMBOL: return (SizeBounds){atom->symbol.min, atom->symbol.max};
    case SIZE_QUOTIENT: return interval_quotient(a, b);
    case SIZE_MINIMUM: return (SizeBounds){MIN(a.low, b.low), MIN(a.high, b.high)};
    default: return (SizeBounds){MAX(a.low, b.low), MAX(a.high, b.high)};
    }
}

static SizeBounds terms_interval(const SizeTerms *terms) {
    SizeBounds sum = {0, 0};
    for (const Monomial *monomial = terms->monomials; monomial < terms->monomials + terms->count;
         monomial++) {
        SizeBounds product = {monomial->factor, monomial->factor};
        for (int i = 0; i < monomial_degree(monomial); i++)
            product = interval_product(product, atom_interval(monomial->atoms[i]));
        sum = interval_sum(sum, product);
    }
    return sum;
}

/* A size as slope * atom + rest. */
typedef struct {
    const SizeAtom *atom;
    Size slope, rest;
} SizeLine;

/* False if the deepest atom has a higher power. */
static bool find_line(const SizeTerms *terms, SizeLine *line) {
    line->atom = terms->monomials[0].atoms[0];
    for (const Monomial *monomial = terms->monomials; monomial < terms->monomials + terms->count; monomial++)
        for (int i = 0; i < monomial_degree(monomial); i++)
            if (monomial->atoms[i]->operations > line->atom->operations)
                line->atom = monomial->atoms[i];

    Polynomial slope = {0}, rest = {0};
    for (int m = 0; m < terms->count; m++) {
        Monomial monomial = terms->monomials[m];
        Polynomial *part = monomial_remove(&monomial, line->atom) ? &slope : &rest;
        polynomial_add(part, monomial);
        if (monomial_remove(&monomial, line->atom))
            return false;
    }
    line->slope = polynomial_finish(&slope);
    line->rest = polynomial_finish(&rest);
    return true;
}

static SizeBounds bounds_at(const SizeLine *line, Size value) {
    return size_bounds(size_add(size_mul(line->slope, value), line->rest));
}

/* For p / c, which is at least (p - c + 1) / c and at most p / c before rounding. */
static SizeBounds bounds_over_quotient(const SizeLine *line, bool rises) {
    Size dividend = line->atom->operands[0];
    int64_t divisor = size_value(line->atom->operands[1]);
    SizeLine scaled = {line->atom, line->slope, size_times(line->rest, divisor)};
    SizeBounds least = bounds_at(&scaled, size_plus(dividend, 1 - divisor)),
               most = bounds_at(&scaled, dividend);
    int64_t low = rises ? least.low : most.low, high = rises ? most.high : least.high;
    return (SizeBounds){low == INT64_MIN ? low : ceil_div(low, divisor),
                        high == INT64_MAX ? high : floor_div(high, divisor)};
}

static SizeBounds bounds_by_replacing(const SizeTerms *terms) {
    SizeLine line;
    if (terms->count == 1 || terms->operations > MAX_REPLACED_OPERATIONS || !find_line(terms, &line))
        return UNBOUNDED;
    SizeBounds slope = size_bounds(line.slope);
    const SizeAtom *atom = line.atom;
    bool rises = slope.low >= 0;
    if (!rises && slope.high > 0)
        return UNBOUNDED;

    if (atom->op == SIZE_QUOTIENT)
        return size_is_fixed(atom->operands[1]) ? bounds_over_quotient(&line, rises) : UNBOUNDED;
    if (atom->op == SIZE_SYMBOL) {
        bool is_linear = monomial_degree(&terms->monomials[0]) == 1; /* so the intervals are exact */
        SizeBounds least = is_linear ? UNBOUNDED : bounds_at(&line, size_of(atom->symbol.min));
        return rises ? (SizeBounds){least.low, INT64_MAX} : (SizeBounds){INT64_MIN, least.high};
    }

    SizeBounds a = bounds_at(&line, atom->operands[0]), b = bounds_at(&line, atom->operands[1]);
    if ((atom->op == SIZE_MINIMUM) == rises)
        return (SizeBounds){MIN(a.low, b.low), MIN(a.high, b.high)};
    return (SizeBounds){MAX(a.low, b.low), MAX(a.high, b.high)};
}

SizeBounds size_bounds(Size size) {
    SizeBounds offset = {size.offset, size.offset};
    if (size_is_fixed(size) || !size_is_valid(size))
        return size_is_fixed(size) ? offset : UNBOUNDED;

    /* Threads that meet here store the same numbers. */
    SizeTerms *terms = (SizeTerms *)size.terms;
    if (!terms->has_bounds) {
        SizeBounds wide = terms_interval(terms), narrow = bounds_by_replacing(terms);
        terms->low = MAX(wide.low, narrow.low);
        terms->high = MIN(wide.high, narrow.high);
        terms->has_bounds = true;
    }
    return interval_sum((SizeBounds){terms->low, terms->high}, offset);
}

bool size_at_most(Size a, Size b) {
    if (!size_is_valid(a) || !size_is_valid(b))
        return false;
    if (a.terms == b.terms)
        return a.offset <= b.offset;
    return size_bounds(a).high <= size_bounds(b).low || size_bounds(size_sub(b, a)).low >= 0;
}

static int atom_degree(const SizeAtom *atom, const SizeSymbol *symbol) {
    int a = size_degree(atom->operands[0], symbol), b = size_degree(atom->operands[1], symbol);
    switch (atom->op) {
    case SIZE_SYMBOL: return &atom->symbol == symbol;
    case SIZE_QUOTIENT: return MAX(a - b, 0);
    default: return MAX(a, b);
    }
}

int size_degree(Size size, const SizeSymbol *symbol) {
    int highest = 0;
    for (int m = 0; !size_is_fixed(size) && m < size.terms->count; m++) {
        int degree = 0;
        for (int i = 0; i < monomial_degree(&size.terms->monomials[m]); i++)
            degree += atom_degree(size.terms->monomials[m].atoms[i], symbol);
        highest = MAX(highest, degree);
    }
    return highest;
}
