/* Index arithmetic: sums of symbols with constant factors, and their ranges.
 *
 * A quotient, a remainder or a clamp that does not simplify becomes a symbol of its own. Bounds inference and
 * lowering share these forms, so a region's origin cancels against the indices that read it. */
#pragma once

#include "te/expr.h"

typedef struct {
    int64_t low, high; /* both included */
} Range;

typedef struct Symbol Symbol;

typedef struct {
    Symbol *symbol;
    int64_t factor; /* never 0 */
} Term;

/* Immutable, and passed by value. */
typedef struct {
    int64_t constant;
    int count;
    const Term *terms; /* in the order in which their symbols were made */
} Affine;

typedef enum { SYMBOL_FREE, SYMBOL_LANE, SYMBOL_QUOTIENT, SYMBOL_REMAINDER, SYMBOL_CLAMP } SymbolKind;

struct Symbol {
    SymbolKind kind;
    int serial_number;
    Range range;
    int depth;       /* the number of loops around the deepest loop that it depends on */
    bool per_lane;   /* whether it differs between the lanes of a vector */
    Affine operand;  /* of a quotient, a remainder or a clamp */
    int64_t divisor; /* positive */
    int binding;     /* SYMBOL_FREE: what it stands for; its maker decides how to read this */
    Symbol *earlier; /* the derived symbol that was made before this one */
};

typedef struct {
    Arena *arena;
    int count;
    Symbol *latest_derived;
} Symbols;

Symbol *symbol_new(Symbols *symbols, SymbolKind kind, Range range, int depth);

static inline Affine affine_constant(int64_t value) {
    return (Affine){.constant = value};
}

static inline Affine affine_offset(Affine a, int64_t offset) {
    a.constant += offset;
    return a;
}

/* A constant, if the symbol has one value only. */
Affine affine_symbol(Symbols *symbols, Symbol *symbol);
/* a + factor * b */
Affine affine_add(Symbols *symbols, Affine a, Affine b, int64_t factor);
Affine affine_clamp(Symbols *symbols, Affine a, Range limits);
Range affine_range(Affine a);
/* Whether the two differ by a constant. */
bool affine_same_terms(Affine a, Affine b);
/* Whether all its symbols are free. */
bool affine_is_linear(Affine a);
bool affine_depends_on(Affine a, const Symbol *symbol);

/* The form of an integer expression in which axis N is `axes[N]`. False if it has none, or if its values are
 * so large that they might wrap. */
bool affine_from_expr(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result);

/* For a comparison by order of such expressions, the form that is at least 0 exactly where it holds. */
bool affine_from_comparison(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result);

/* While the loops at `depth` and deeper run, `a` stays within [*low, *low + span]. Returns the span. */
int64_t affine_relax(Symbols *symbols, Affine a, int depth, Affine *low);
