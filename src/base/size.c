/* Arithmetic on sizes, with the rules that bring quotients, minima and maxima to one form. */
#include "base/integer.h"
#include "base/size_terms.h"

#include <assert.h>
#include <string.h>

Size size_named(const char *name, int64_t typical) {
    return size_of_symbol((SizeSymbol){name, 0, SHAPE_MAX_ELEMENTS, typical, 0});
}

int64_t size_value(Size size) {
    assert(size_is_fixed(size));
    return size.offset;
}

int64_t size_typical(Size size) {
    return size_is_fixed(size) ? size.offset : saturated_sum(size.offset, size.terms->typical);
}

const SizeSymbol *size_as_symbol(Size size) {
    const SizeAtom *atom = size_as_atom(size);
    return atom && atom->op == SIZE_SYMBOL ? &atom->symbol : NULL;
}

/* Its monomials are numbered from 0, and the constant is the last. */
static int monomial_count(Size size) {
    return 1 + (size_is_fixed(size) ? 0 : size.terms->count);
}

static Monomial monomial_at(Size size, int index) {
    return index + 1 < monomial_count(size) ? size.terms->monomials[index]
                                            : (Monomial){.factor = size.offset};
}

/* The search repeats the same few operations for every candidate, so each thread remembers its latest. */
static Size remembered(Size (*compute)(Size, Size), Size a, Size b) {
    enum { SLOT_BITS = 10 };
    static _Thread_local struct {
        Size (*compute)(Size, Size);
        Size a, b, result;
    } slots[1 << SLOT_BITS];

    uint64_t hash = (uintptr_t)compute;
    const uint64_t parts[] = {(uintptr_t)a.terms, (uint64_t)a.offset, (uintptr_t)b.terms, (uint64_t)b.offset};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        hash = (hash ^ hash >> 32 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);

    size_t at = hash >> (64 - SLOT_BITS);
    if (slots[at].compute == compute && size_equal(slots[at].a, a) && size_equal(slots[at].b, b))
        return slots[at].result;
    Size result = compute(a, b);
    slots[at].compute = compute;
    slots[at].a = a;
    slots[at].b = b;
    return slots[at].result = result;
}

static Size add_polynomials(Size a, Size b) {
    Polynomial sum = {0};
    for (int m = 0; m < monomial_count(a); m++)
        polynomial_add(&sum, monomial_at(a, m));
    for (int m = 0; m < monomial_count(b); m++)
        polynomial_add(&sum, monomial_at(b, m));
    return polynomial_finish(&sum);
}

Size size_add(Size a, Size b) {
    if (!size_is_valid(a) || !size_is_valid(b))
        return size_invalid();
    if (size_is_fixed(a) || size_is_fixed(b)) {
        Size sum = {.terms = size_is_fixed(a) ? b.terms : a.terms};
        return __builtin_add_overflow(a.offset, b.offset, &sum.offset) ? size_invalid() : sum;
    }
    return remembered(add_polynomials, a, b);
}

Size size_sub(Size a, Size b) {
    if (a.terms != b.terms || !size_is_valid(a))
        return size_add(a, size_times(b, -1));
    int64_t difference;
    return __builtin_sub_overflow(a.offset, b.offset, &difference) ? size_invalid() : size_of(difference);
}

static Size multiply_polynomials(Size a, Size b) {
    Polynomial product = {0};
    for (int i = 0; i < monomial_count(a); i++) {
        for (int j = 0; j < monomial_count(b); j++) {
            Monomial left = monomial_at(a, i), right = monomial_at(b, j);
            if (left.factor != 0 && right.factor != 0)
                polynomial_add(&product, monomial_product(&left, &right, &product.has_failed));
        }
    }
    return polynomial_finish(&product);
}

Size size_mul(Size a, Size b) {
    if (size_is_fixed(a) && size_is_fixed(b))
        return __builtin_mul_overflow(a.offset, b.offset, &a.offset) ? size_invalid() : a;
    if (!size_is_valid(a) || !size_is_valid(b))
        return size_invalid();
    if (size_is(a, 1) || size_is(b, 1))
        return size_is(a, 1) ? b : a;
    return remembered(multiply_polynomials, a, b);
}

bool size_divide_exactly(Size a, Size b, Size *quotient) {
    if (!size_is_valid(b) || size_is(b, 0))
        return false;
    Monomial divisor = monomial_at(b, 0);
    *quotient = size_of(0);
    for (int step = 0; step <= SIZE_MAX_MONOMIALS && size_is_valid(a) && !size_is(a, 0); step++) {
        Monomial part = monomial_at(a, 0);
        for (int i = 0; i < monomial_degree(&divisor); i++)
            if (!monomial_remove(&part, divisor.atoms[i]))
                return false;
        if (part.factor == INT64_MIN || part.factor % divisor.factor != 0)
            return false;

        part.factor /= divisor.factor;
        *quotient = size_add(*quotient, size_of_monomial(part));
        a = size_sub(a, size_mul(b, size_of_monomial(part)));
    }
    return size_is(a, 0) && size_is_valid(*quotient);
}

static Size divide_by_number(Size a, int64_t divisor);

/* Of an open size in which no factor is a multiple of the divisor, and whose offset is below it. */
static Size divide_remainder(Size rest, int64_t divisor) {
    if (monomial_at(rest, 0).factor < 0)
        return size_times(divide_by_number(size_sub(size_of(divisor - 1), rest), divisor), -1);

    /* (p / c + q) / d is (p + c * q) / (c * d). */
    for (int m = 0; m < rest.terms->count; m++) {
        Size term = size_of_monomial(monomial_at(rest, m));
        const SizeAtom *inner = size_as_atom(term);
        if (inner && inner->op == SIZE_QUOTIENT && size_is_fixed(inner->operands[1]))
            return size_div(size_add(inner->operands[0], size_mul(size_sub(rest, term), inner->operands[1])),
                            size_times(inner->operands[1], divisor));
    }

    int64_t common = divisor;
    for (int m = 0; m < rest.terms->count; m++)
        common = common_divisor(common, monomial_at(rest, m).factor % common);
    if (common > 1)
        return divide_by_number(divide_by_number(rest, common), divisor / common);

    SizeBounds bounds = size_bounds(rest);
    if (bounds.low > INT64_MIN && bounds.high < INT64_MAX &&
        floor_div(bounds.low, divisor) == floor_div(bounds.high, divisor))
        return size_of(floor_div(bounds.low, divisor));
    return size_of_operation(SIZE_QUOTIENT, rest, size_of(divisor));
}

/* The divisor is positive. */
static Size divide_by_number(Size a, int64_t divisor) {
    if (!size_is_valid(a))
        return a;
    int64_t remainder = a.offset % divisor;
    Polynomial whole = {.constant = floor_div(a.offset, divisor)},
               rest = {.constant = remainder < 0 ? remainder + divisor : remainder};
    for (int m = 0; m + 1 < monomial_count(a); m++) {
        Monomial monomial = monomial_at(a, m);
        bool is_multiple = monomial.factor % divisor == 0;
        monomial.factor /= is_multiple ? divisor : 1;
        polynomial_add(is_multiple ? &whole : &rest, monomial);
    }

    Size quotient = polynomial_finish(&whole), left = polynomial_finish(&rest);
    if (size_is_fixed(left) || !size_is_valid(left))
        return size_is_fixed(left) ? quotient : left;
    return size_add(quotient, divide_remainder(left, divisor));
}

/* One of the two is open, and neither is 0. */
static Size divide_polynomials(Size a, Size b) {
    if (size_is_fixed(b))
        return divide_by_number(a, b.offset);
    Size quotient;
    if (size_bounds(b).low > 0 && size_divide_exactly(a, b, &quotient))
        return quotient;
    return size_of_operation(SIZE_QUOTIENT, a, b);
}

Size size_div(Size a, Size b) {
    if (!size_is_valid(a) || !size_is_valid(b))
        return size_invalid();
    if (size_is(a, 0) || size_is(b, 0))
        return size_of(0);
    if (size_is_fixed(b) && b.offset < 0)
        return size_div(size_times(a, -1), size_times(b, -1));
    if (size_is_fixed(a) && size_is_fixed(b))
        return size_of(floor_div(a.offset, b.offset));
    return remembered(divide_polynomials, a, b);
}

Size size_mod(Size a, Size b) {
    /* The first factor is 0 for a divisor of 0, and otherwise 1. */
    Size has_divisor = size_min(size_max(b, size_times(b, -1)), size_of(1));
    return size_mul(has_divisor, size_sub(a, size_mul(b, size_div(a, b))));
}

/* The first operand is open and has no offset, so that min(n + 1, 9) is min(n, 8) + 1. */
static Size extreme(SizeOp op, Size a, Size b) {
    if (!size_is_valid(a) || !size_is_valid(b))
        return size_invalid();
    if (size_at_most(a, b))
        return op == SIZE_MINIMUM ? a : b;
    if (size_at_most(b, a))
        return op == SIZE_MINIMUM ? b : a;

    bool swaps = size_is_fixed(a) || (!size_is_fixed(b) && strcmp(b.terms->text, a.terms->text) < 0);
    Size first = swaps ? b : a, shift = size_of(first.offset), second = size_sub(swaps ? a : b, shift);
    return size_is_valid(second) ? size_add(size_of_operation(op, size_sub(first, shift), second), shift)
                                 : second;
}

Size size_min(Size a, Size b) {
    return extreme(SIZE_MINIMUM, a, b);
}

Size size_max(Size a, Size b) {
    return extreme(SIZE_MAXIMUM, a, b);
}

Size size_apply(SizeOp op, Size a, Size b) {
    switch (op) {
    case SIZE_SUM: return size_add(a, b);
    case SIZE_PRODUCT: return size_mul(a, b);
    case SIZE_QUOTIENT: return size_div(a, b);
    default: assert(op == SIZE_MINIMUM || op == SIZE_MAXIMUM); return extreme(op, a, b);
    }
}

SizeStep size_last_step(Size size) {
    assert(size_is_valid(size));
    if (size_is_fixed(size))
        return (SizeStep){.op = SIZE_CONSTANT};
    const SizeAtom *atom = size_as_atom(size);
    if (atom)
        return (SizeStep){atom->op, {atom->operands[0], atom->operands[1]}};

    if (size.offset != 0 || size.terms->count > 1) {
        Size last = size_of_monomial(monomial_at(size, size.terms->count - (size.offset == 0)));
        return (SizeStep){SIZE_SUM, {size_sub(size, last), last}};
    }

    Monomial first = monomial_at(size, 0), last = {.factor = first.factor};
    first.factor = 1;
    if (last.factor == 1) {
        last.atoms[0] = first.atoms[monomial_degree(&first) - 1];
        monomial_remove(&first, last.atoms[0]);
    }
    return (SizeStep){SIZE_PRODUCT, {size_of_monomial(first), size_of_monomial(last)}};
}

static Size substitute_atom(const SizeAtom *atom, int count, const Size symbols[], const Size values[]) {
    if (atom->op != SIZE_SYMBOL)
        return size_apply(atom->op, size_substitute(atom->operands[0], count, symbols, values),
                          size_substitute(atom->operands[1], count, symbols, values));
    for (int s = 0; s < count; s++)
        if (size_as_atom(symbols[s]) == atom)
            return values[s];
    return size_of_monomial((Monomial){1, {atom}});
}

Size size_substitute(Size size, int count, const Size symbols[], const Size values[]) {
    if (!size_is_valid(size))
        return size;
    Size sum = size_of(size.offset);
    for (int m = 0; m + 1 < monomial_count(size); m++) {
        Monomial monomial = monomial_at(size, m);
        Size product = size_of(monomial.factor);
        for (int i = 0; i < SIZE_MAX_DEGREE && monomial.atoms[i]; i++)
            product = size_mul(product, substitute_atom(monomial.atoms[i], count, symbols, values));
        sum = size_add(sum, product);
    }
    return sum;
}

bool size_is_dynamic(Size size) {
    for (int m = 0; size_is_valid(size) && m + 1 < monomial_count(size); m++) {
        const Monomial *monomial = &size.terms->monomials[m];
        for (int i = 0; i < monomial_degree(monomial); i++) {
            const SizeAtom *atom = monomial->atoms[i];
            if (atom->symbol.scope || size_is_dynamic(atom->operands[0]) ||
                size_is_dynamic(atom->operands[1]))
                return true;
        }
    }
    return false;
}

int size_compare_symbols(const void *left, const void *right) {
    const char *a = size_as_symbol(*(const Size *)left)->name,
               *b = size_as_symbol(*(const Size *)right)->name;
    return strlen(a) != strlen(b) ? (int)strlen(a) - (int)strlen(b) : strcmp(a, b);
}

static void collect_in_any_order(Size size, GArray *symbols) {
    for (int m = 0; m + 1 < monomial_count(size); m++) {
        const Monomial *monomial = &size.terms->monomials[m];
        for (int i = 0; i < monomial_degree(monomial); i++) {
            const SizeAtom *atom = monomial->atoms[i];
            collect_in_any_order(atom->operands[0], symbols);
            collect_in_any_order(atom->operands[1], symbols);

            bool is_new = atom->op == SIZE_SYMBOL;
            for (guint s = 0; is_new && s < symbols->len; s++)
                is_new = size_as_atom(g_array_index(symbols, Size, s)) != atom;
            if (is_new)
                g_array_append_vals(symbols, (Size[]){size_of_monomial((Monomial){1, {atom}})}, 1);
        }
    }
}

void size_collect_symbols(Size size, GArray *symbols) {
    guint known = symbols->len;
    collect_in_any_order(size, symbols);
    if (symbols->len > known)
        qsort(&g_array_index(symbols, Size, known), symbols->len - known, sizeof(Size), size_compare_symbols);
}
