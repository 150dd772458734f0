/* How sizes are stored; private to the files of size.h. */
#pragma once

#include "base/size.h"

#include <stdatomic.h>

/* Beyond these, a size is invalid. They bound the time of every operation. */
enum { SIZE_MAX_DEGREE = 8, SIZE_MAX_MONOMIALS = 32, SIZE_MAX_TEXT_LENGTH = 2048 };

/* What a polynomial multiplies. Equal atoms have one address. */
typedef struct {
    SizeOp op; /* a symbol, a quotient, a minimum or a maximum */
    SizeSymbol symbol;
    Size operands[2];
    const char *text;
    int64_t typical;
    int operations; /* the quotients, minima and maxima in it, itself included */
} SizeAtom;

typedef struct {
    int64_t factor;                         /* never 0 */
    const SizeAtom *atoms[SIZE_MAX_DEGREE]; /* in order; the unused ones are null */
} Monomial;

/* The terms of a polynomial but its constant. Equal terms have one address. */
struct SizeTerms {
    const char *text;
    int64_t typical;
    int operations;
    _Atomic int64_t low, high; /* size_bounds keeps them here */
    atomic_bool has_bounds;
    int count;
    Monomial monomials[]; /* in order */
};

/* A size while it is being computed. Start it as zeros. */
typedef struct {
    int64_t constant;
    bool has_failed;
    int count;
    Monomial monomials[SIZE_MAX_MONOMIALS];
} Polynomial;

int monomial_degree(const Monomial *monomial);
Monomial monomial_product(const Monomial *a, const Monomial *b, bool *has_failed);
/* Takes one power of the atom out. False if it has none. */
bool monomial_remove(Monomial *monomial, const SizeAtom *atom);

/* A monomial without atoms is a constant. */
void polynomial_add(Polynomial *sum, Monomial monomial);
Size polynomial_finish(const Polynomial *polynomial);

Size size_of_monomial(Monomial monomial);
/* A quotient, a minimum or a maximum as it is, with no simplification. */
Size size_of_operation(SizeOp op, Size a, Size b);
/* The atom that the size is, or null. */
const SizeAtom *size_as_atom(Size size);

/* Sums and products that stop at the ends of the type. */
int64_t saturated_sum(int64_t a, int64_t b);
int64_t saturated_product(int64_t a, int64_t b);
