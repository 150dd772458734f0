/* Sizes that may be open: an integer, or an expression in symbols whose values come when a model runs.
 *
 * A size is kept as a polynomial over symbols, quotients, minima and maxima, in one simplified form. So sizes
 * that are equal as polynomials compare equal, and `(h - 1) / 2 + 1` is `(h + 1) / 2`. Sizes that differ may
 * still have equal values.
 *
 * A Size is passed by value, and belongs to no arena: each distinct expression is stored once for the life of
 * the process, like a GQuark. Any thread may use any size. */
#pragma once

#include "base/shape.h"

typedef struct SizeTerms SizeTerms;

/* Read it with the functions below. All zeros is the size 0. */
typedef struct {
    int64_t offset;
    const SizeTerms *terms; /* null if it is fixed; two sizes with the same terms differ by their offsets */
} Size;

/* Two symbols are the same only if all their members are. */
typedef struct {
    const char *name;
    int64_t min, max; /* within 0 to SHAPE_MAX_ELEMENTS */
    int64_t typical;  /* steers choices of speed, and never what is computed */
    /* 0 if the inputs' shapes give it. Otherwise it is dynamic: a run gives it, and this tells the graph in
     * which it does so from the others. */
    int64_t scope;
} SizeSymbol;

/* The typical value of a symbol about which nothing is known. */
enum { SIZE_USUAL_VALUE = 64 };

static inline Size size_of(int64_t value) {
    return (Size){.offset = value};
}

/* A symbol with one value is that value. */
Size size_of_symbol(SizeSymbol symbol);
/* A symbol with the widest range. */
Size size_named(const char *name, int64_t typical);

static inline bool size_is_fixed(Size size) {
    return size.terms == NULL;
}

static inline bool size_is(Size size, int64_t value) {
    return size_is_fixed(size) && size.offset == value;
}

static inline bool size_equal(Size a, Size b) {
    return a.terms == b.terms && a.offset == b.offset;
}

/* Of a size that is known to be fixed; that is asserted. */
int64_t size_value(Size size);
/* The value with each symbol at its typical one. For heuristics only. */
int64_t size_typical(Size size);
/* Whether it has a dynamic symbol. */
bool size_is_dynamic(Size size);
/* The symbol that the size is, or null. */
const SizeSymbol *size_as_symbol(Size size);

/* Arithmetic. A result that overflows, or whose expression is too long, is invalid, and so is all that is
 * computed from it. An invalid size is not fixed, and nothing can be proved of it. */

Size size_invalid(void);
bool size_is_valid(Size size);

Size size_add(Size a, Size b);
Size size_sub(Size a, Size b);
Size size_mul(Size a, Size b);
/* As in the tensor language, these round down, and give 0 for a divisor of 0. */
Size size_div(Size a, Size b);
Size size_mod(Size a, Size b);
Size size_min(Size a, Size b);
Size size_max(Size a, Size b);

static inline Size size_plus(Size size, int64_t number) {
    return size_add(size, size_of(number));
}

static inline Size size_times(Size size, int64_t number) {
    return size_mul(size, size_of(number));
}

/* The divisor is positive. */
static inline Size size_ceil_div(Size size, int64_t divisor) {
    return size_div(size_plus(size, divisor - 1), size_of(divisor));
}

static inline Size size_round_up(Size size, int64_t multiple) {
    return size_times(size_ceil_div(size, multiple), multiple);
}

/* Finds the size that gives `a` when it is multiplied by `b`, if polynomial division does. */
bool size_divide_exactly(Size a, Size b, Size *quotient);

/* Proofs. */

/* Both included. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t low, high;
} SizeBounds;

/* They hold for all values of the symbols, and need not be the tightest. */
SizeBounds size_bounds(Size size);
/* Whether a <= b is proved for all values of the symbols. False does not mean that a > b. */
bool size_at_most(Size a, Size b);
/* The highest power of `symbol` with which the size grows. */
int size_degree(Size size, const SizeSymbol *symbol);

/* Taking sizes apart. */

typedef enum {
    SIZE_CONSTANT,
    SIZE_SYMBOL,
    SIZE_SUM,
    SIZE_PRODUCT,
    SIZE_QUOTIENT,
    SIZE_MINIMUM,
    SIZE_MAXIMUM,
} SizeOp;

/* The last operation in computing a valid size. The first two kinds have no operands. */
typedef struct {
    SizeOp op;
    Size operands[2];
} SizeStep;

SizeStep size_last_step(Size size);
/* Of the kinds that have operands. */
Size size_apply(SizeOp op, Size a, Size b);

/* Replaces symbols[N] by values[N], all at once. */
Size size_substitute(Size size, int count, const Size symbols[], const Size values[]);
/* Appends those of the size's symbols that `symbols`, an array of Size, lacks, in the order of their names.
 */
void size_collect_symbols(Size size, GArray *symbols);
/* For sorting an array of symbols by their names, with n2 before n10. */
int size_compare_symbols(const void *left, const void *right);

/* Such as "2 * ((h + 1) / 2) - 1", in the syntax of the tensor language if the names are. */
const char *size_text(Arena *arena, Size size);
