/* Index arithmetic: sums of symbols with constant factors, and their ranges.
 *
 * A quotient, a remainder or a clamp that does not simplify becomes a symbol of its own. Bounds inference and
 * lowering share these forms, so a region's origin cancels against the indices that read it. */
#pragma once

#include "schedule/ir/ir.h"
#include "te/expr.h"

typedef struct {
    int64_t low, high; /* both included */
} AffineRange;

typedef struct Symbol Symbol;

typedef struct {
    Symbol *symbol;
    int64_t factor; /* never 0 */
} AffineTerm;

/* Immutable, and passed by value. */
typedef struct {
    int64_t constant;
    int count;
    const AffineTerm *terms; /* in the order in which their symbols were made */
} Affine;

typedef enum {
    SYMBOL_AXIS,    /* a whole axis of a stage; for the analysis of its indices, and never lowered */
    SYMBOL_COUNTER, /* a number that the kernel has as it runs, such as a loop's counter */
    SYMBOL_SIZE,    /* an open size, without its constant part */
    SYMBOL_LANE,    /* a lane's position in its vector */
    /* The others are derived from an operand. */
    SYMBOL_QUOTIENT,
    SYMBOL_REMAINDER,
    SYMBOL_CLAMP, /* the operand, limited to the symbol's range */
} SymbolKind;

typedef struct {
    Affine operand;
    int64_t divisor; /* positive; 1 for a clamp */
    Symbol *earlier; /* the derived symbol that was made before this one */
} Derivation;

typedef struct {
    Size size;
    Symbol *earlier; /* of this kind */
} OpenValue;

struct Symbol {
    SymbolKind kind;
    int serial_number;
    AffineRange range;
    int depth;     /* the number of loops around the deepest loop that it depends on */
    bool is_open;  /* its range is only as narrow as open sizes are */
    bool per_lane; /* whether it differs between the lanes of a vector */
    union {
        int axis;           /* SYMBOL_AXIS */
        IrValue value;      /* SYMBOL_COUNTER; IR_NONE until lowering opens its loop */
        OpenValue open;     /* SYMBOL_SIZE */
        Derivation derived; /* SYMBOL_QUOTIENT, SYMBOL_REMAINDER, SYMBOL_CLAMP */
    };
};

typedef struct {
    Arena *arena;
    int count;
    Symbol *latest_derived, *latest_size;
} Symbols;

Symbol *symbol_new_axis(Symbols *symbols, int axis, Size extent);
Symbol *symbol_new_counter(Symbols *symbols, AffineRange range, int depth);
Symbol *symbol_new_lane(Symbols *symbols, int active_lanes);

static inline bool symbol_is_derived(const Symbol *symbol) {
    return symbol->kind >= SYMBOL_QUOTIENT;
}

static inline Affine affine_constant(int64_t value) {
    return (Affine){.constant = value};
}

static inline Affine affine_offset(Affine a, int64_t offset) {
    a.constant += offset;
    return a;
}

/* A constant, if the symbol has one value only. */
Affine affine_symbol(Symbols *symbols, Symbol *symbol);
/* The extent of an axis. One symbol serves all the sizes that differ by a constant. */
Affine affine_extent(Symbols *symbols, Size extent);
/* a + factor * b */
Affine affine_add(Symbols *symbols, Affine a, Affine b, int64_t factor);
Affine affine_clamp(Symbols *symbols, Affine a, AffineRange limits);
AffineRange affine_range(Affine a);
/* The low end of the range, made tighter by what is known of the sizes in it together. */
int64_t affine_least(Affine a);
/* Whether it has an open symbol of this depth or deeper. Sizes count as outside all loops, at depth -1. */
bool affine_is_open(Affine a, int depth);
/* Whether its range stays exact when it is multiplied by a stride and added to a few like it. */
bool affine_can_scale(Affine a, int64_t stride);
int64_t affine_factor(Affine a, const Symbol *symbol);
/* Whether the two differ by a constant. */
bool affine_same_terms(Affine a, Affine b);
/* Whether all its symbols are axes, counters or sizes. */
bool affine_is_linear(Affine a);
bool affine_depends_on(Affine a, const Symbol *symbol);

/* The form of an integer expression in which axis N is `axes[N]`. False if it has none, or if its values are
 * so large that they might wrap. */
bool affine_from_expr(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result);

/* For a comparison by order of such expressions, the form that is at least 0 exactly where it holds. */
bool affine_from_comparison(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result);

/* While the loops at `depth` and deeper run, `a` stays within [*low, *low + span]. Returns the span. */
int64_t affine_relax(Symbols *symbols, Affine a, int depth, Affine *low);
