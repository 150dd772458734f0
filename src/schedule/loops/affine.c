#include "schedule/loops/affine.h"

#include "base/integer.h"

#include <stdlib.h>

/* Above any index, and small enough that sums of such values are exact in 64 bits. */
#define LARGEST_VALUE (INT64_C(1) << 44)
/* Each symbol is compared with this many before it. A miss costs only a simplification. */
enum { SEARCHED_SYMBOLS = 64 };

static Symbol *symbol_new(Symbols *symbols, SymbolKind kind, AffineRange range, int depth) {
    Symbol *symbol = ARENA_NEW(symbols->arena, Symbol, 1);
    *symbol = (Symbol){.kind = kind,
                       .serial_number = symbols->count++,
                       .range = range,
                       .depth = depth,
                       .per_lane = kind == SYMBOL_LANE};
    return symbol;
}

Symbol *symbol_new_axis(Symbols *symbols, int axis, Size extent) {
    int64_t most = size_is_fixed(extent) ? size_value(extent) : SHAPE_MAX_ELEMENTS;
    Symbol *symbol = symbol_new(symbols, SYMBOL_AXIS, (AffineRange){0, most - 1}, 0);
    symbol->is_open = !size_is_fixed(extent);
    symbol->axis = axis;
    return symbol;
}

Symbol *symbol_new_counter(Symbols *symbols, AffineRange range, int depth) {
    Symbol *symbol = symbol_new(symbols, SYMBOL_COUNTER, range, depth);
    symbol->value = IR_NONE;
    return symbol;
}

Symbol *symbol_new_lane(Symbols *symbols, int active_lanes) {
    return symbol_new(symbols, SYMBOL_LANE, (AffineRange){0, active_lanes - 1}, 0);
}

Affine affine_symbol(Symbols *symbols, Symbol *symbol) {
    if (symbol->range.low == symbol->range.high)
        return affine_constant(symbol->range.low);
    return (Affine){0, 1, arena_copy(symbols->arena, &(AffineTerm){symbol, 1}, sizeof(AffineTerm))};
}

static Symbol *find_size(const Symbols *symbols, Size size) {
    Symbol *symbol = symbols->latest_size;
    while (symbol && symbol->open.size.terms != size.terms)
        symbol = symbol->open.earlier;
    return symbol;
}

static Affine size_within(Symbols *symbols, Size size, SizeBounds bounds) {
    Symbol *symbol = find_size(symbols, size);
    if (!symbol) {
        AffineRange range = {bounds.low - size.offset, MAX(bounds.high, bounds.low + 1) - size.offset};
        symbol = symbol_new(symbols, SYMBOL_SIZE, range, -1);
        symbol->is_open = true;
        symbol->open = (OpenValue){size_sub(size, size_of(size.offset)), symbols->latest_size};
        symbols->latest_size = symbol;
    }
    return affine_offset(affine_symbol(symbols, symbol), size.offset);
}

Affine affine_extent(Symbols *symbols, Size extent) {
    if (size_is_fixed(extent))
        return affine_constant(size_value(extent));
    SizeBounds bounds = size_bounds(extent);
    return size_within(symbols, extent,
                       (SizeBounds){MAX(bounds.low, 0), MIN(bounds.high, SHAPE_MAX_ELEMENTS)});
}

/* A size that differs from no extent by a constant might be of any magnitude. */
static bool affine_from_size(Symbols *symbols, Size size, Affine *result) {
    SizeBounds bounds = size_bounds(size);
    bool is_small = bounds.low >= -LARGEST_VALUE && bounds.high <= LARGEST_VALUE;
    if (size.offset < -LARGEST_VALUE || size.offset > LARGEST_VALUE ||
        !(is_small || find_size(symbols, size)))
        return false;
    *result = size_within(symbols, size, bounds);
    return true;
}

Affine affine_add(Symbols *symbols, Affine a, Affine b, int64_t factor) {
    if (b.count == 0 || factor == 0)
        return affine_offset(a, b.constant * factor);
    if (a.count == 0 && factor == 1)
        return affine_offset(b, a.constant);
    AffineTerm *terms = ARENA_NEW(symbols->arena, AffineTerm, a.count + b.count);
    int count = 0, i = 0;
    for (int j = 0; j < b.count; j++) {
        AffineTerm term = {b.terms[j].symbol, b.terms[j].factor * factor};
        while (i < a.count && a.terms[i].symbol->serial_number < term.symbol->serial_number)
            terms[count++] = a.terms[i++];
        if (i < a.count && a.terms[i].symbol == term.symbol)
            term.factor += a.terms[i++].factor;
        if (term.factor != 0)
            terms[count++] = term;
    }
    while (i < a.count)
        terms[count++] = a.terms[i++];
    return (Affine){a.constant + b.constant * factor, count, terms};
}

AffineRange affine_range(Affine a) {
    AffineRange range = {a.constant, a.constant};
    for (const AffineTerm *term = a.terms; a.count > 0; term++, a.count--) {
        int64_t first = term->factor * term->symbol->range.low;
        int64_t last = term->factor * term->symbol->range.high;
        range.low += MIN(first, last);
        range.high += MAX(first, last);
    }
    return range;
}

int64_t affine_least(Affine a) {
    Size sizes = size_of(0);
    int64_t others = a.constant;
    for (int i = 0; i < a.count; i++) {
        if (a.terms[i].symbol->kind == SYMBOL_SIZE)
            sizes = size_add(sizes, size_times(a.terms[i].symbol->open.size, a.terms[i].factor));
        else
            others += affine_range((Affine){0, 1, &a.terms[i]}).low;
    }
    return MAX(affine_range(a).low, size_bounds(size_plus(sizes, others)).low);
}

bool affine_is_open(Affine a, int depth) {
    for (int i = 0; i < a.count; i++)
        if (a.terms[i].symbol->is_open && a.terms[i].symbol->depth >= depth)
            return true;
    return false;
}

bool affine_can_scale(Affine a, int64_t stride) {
    AffineRange range = affine_range(a);
    int64_t largest = MAX(MAX(llabs(range.low), llabs(range.high)), llabs(a.constant));
    return (double)largest * (double)stride <= 0x1p52;
}

int64_t affine_factor(Affine a, const Symbol *symbol) {
    for (int i = 0; i < a.count; i++)
        if (a.terms[i].symbol == symbol)
            return a.terms[i].factor;
    return 0;
}

bool affine_same_terms(Affine a, Affine b) {
    if (a.count != b.count)
        return false;
    for (int i = 0; i < a.count; i++)
        if (a.terms[i].symbol != b.terms[i].symbol || a.terms[i].factor != b.terms[i].factor)
            return false;
    return true;
}

bool affine_is_linear(Affine a) {
    for (int i = 0; i < a.count; i++)
        if (a.terms[i].symbol->kind > SYMBOL_SIZE)
            return false;
    return true;
}

bool affine_depends_on(Affine a, const Symbol *symbol) {
    for (int i = 0; i < a.count; i++) {
        const Symbol *own = a.terms[i].symbol;
        if (own == symbol || (symbol_is_derived(own) && affine_depends_on(own->derived.operand, symbol)))
            return true;
    }
    return false;
}

static Affine derive(Symbols *symbols, SymbolKind kind, Affine operand, int64_t divisor, AffineRange range) {
    Symbol *symbol = symbols->latest_derived;
    for (int tries = 0; symbol && tries < SEARCHED_SYMBOLS; symbol = symbol->derived.earlier, tries++)
        if (symbol->kind == kind && symbol->derived.divisor == divisor && symbol->range.low == range.low &&
            symbol->range.high == range.high && symbol->derived.operand.constant == operand.constant &&
            affine_same_terms(symbol->derived.operand, operand))
            return affine_symbol(symbols, symbol);

    symbol = symbol_new(symbols, kind, range, 0);
    symbol->derived = (Derivation){operand, divisor, symbols->latest_derived};
    for (int i = 0; i < operand.count; i++) {
        symbol->depth = MAX(symbol->depth, operand.terms[i].symbol->depth);
        symbol->per_lane |= operand.terms[i].symbol->per_lane;
        symbol->is_open |= operand.terms[i].symbol->is_open && kind != SYMBOL_REMAINDER;
    }
    symbols->latest_derived = symbol;
    return affine_symbol(symbols, symbol);
}

Affine affine_clamp(Symbols *symbols, Affine a, AffineRange limits) {
    AffineRange range = affine_range(a);
    if (range.low >= limits.low && range.high <= limits.high)
        return a;
    range =
        (AffineRange){CLAMP(range.low, limits.low, limits.high), CLAMP(range.high, limits.low, limits.high)};
    return derive(symbols, SYMBOL_CLAMP, a, 1, range);
}

typedef struct {
    Affine quotient, remainder;
} Division;

/* Splits `a` into unit * quotient + remainder by its terms' factors. The remainder may have any range. */
static Division split_terms(Symbols *symbols, Affine a, int64_t unit) {
    AffineTerm *whole = ARENA_NEW(symbols->arena, AffineTerm, a.count),
               *rest = ARENA_NEW(symbols->arena, AffineTerm, a.count);
    Division parts = {{0, 0, whole}, {a.constant, 0, rest}};
    for (int i = 0; i < a.count; i++) {
        if (a.terms[i].factor % unit == 0)
            whole[parts.quotient.count++] = (AffineTerm){a.terms[i].symbol, a.terms[i].factor / unit};
        else
            rest[parts.remainder.count++] = a.terms[i];
    }
    int64_t carry = floor_div(affine_range(parts.remainder).low, unit);
    parts.quotient.constant = carry;
    parts.remainder.constant -= carry * unit;
    return parts;
}

static Division divide(Symbols *symbols, Affine a, int64_t divisor) {
    Division parts = split_terms(symbols, a, divisor);
    Affine rest = parts.remainder;
    int64_t largest = affine_range(rest).high;
    if (largest < divisor)
        return parts;
    /* (4 * x + y) / 12 is x / 3 when y is below 4. This keeps a vector's lanes inside one group. */
    for (int i = 0; i < rest.count; i++) {
        int64_t unit = common_divisor(divisor, rest.terms[i].factor);
        Division inner = split_terms(symbols, rest, unit);
        if (unit == 1 || affine_range(inner.remainder).high >= unit)
            continue;
        Division outer = divide(symbols, inner.quotient, divisor / unit);
        return (Division){affine_add(symbols, parts.quotient, outer.quotient, 1),
                          affine_add(symbols, inner.remainder, outer.remainder, unit)};
    }
    Affine quotient = derive(symbols, SYMBOL_QUOTIENT, rest, divisor, (AffineRange){0, largest / divisor});
    return (Division){affine_add(symbols, parts.quotient, quotient, 1),
                      derive(symbols, SYMBOL_REMAINDER, rest, divisor, (AffineRange){0, divisor - 1})};
}

/* An upper bound on the size of each of its parts. */
static double magnitude(Affine a) {
    double sum = (double)llabs(a.constant);
    for (int i = 0; i < a.count; i++) {
        AffineRange range = a.terms[i].symbol->range;
        sum += (double)llabs(a.terms[i].factor) * (double)MAX(llabs(range.low), llabs(range.high));
    }
    return sum;
}

static bool combine(Symbols *symbols, TeOp op, Affine a, Affine b, Affine *result) {
    if (op == TE_ADD || op == TE_SUB) {
        *result = affine_add(symbols, a, b, op == TE_ADD ? 1 : -1);
        return magnitude(*result) <= (double)LARGEST_VALUE;
    }
    if (b.count > 0)
        return a.count == 0 && op != TE_DIV && op != TE_MOD && combine(symbols, op, b, a, result);
    if (op == TE_MUL) {
        if (magnitude(a) * magnitude(b) > (double)LARGEST_VALUE)
            return false;
        *result = affine_add(symbols, affine_constant(0), a, b.constant);
    } else if (op == TE_MIN || op == TE_MAX) {
        AffineRange limits =
            op == TE_MIN ? (AffineRange){INT64_MIN, b.constant} : (AffineRange){b.constant, INT64_MAX};
        *result = affine_clamp(symbols, a, limits);
    } else {
        if (b.constant <= 0)
            return false;
        Division parts = divide(symbols, a, b.constant);
        *result = op == TE_DIV ? parts.quotient : parts.remainder;
    }
    return true;
}

bool affine_from_expr(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result) {
    Affine a, b;
    if (expr->type != DTYPE_I64 || expr->has_load)
        return false;
    switch (expr->op) {
    case TE_LITERAL:
        *result = affine_constant(expr->value.integer);
        return result->constant >= -LARGEST_VALUE && result->constant <= LARGEST_VALUE;
    case TE_AXIS: *result = axes[expr->index]; return true;
    case TE_SIZE: return affine_from_size(symbols, expr->open, result);
    case TE_NEG:
        return affine_from_expr(symbols, expr->args[0], axes, &a) &&
               combine(symbols, TE_SUB, affine_constant(0), a, result);
    case TE_ADD:
    case TE_SUB:
    case TE_MUL:
    case TE_DIV:
    case TE_MOD:
    case TE_MIN:
    case TE_MAX:
        return affine_from_expr(symbols, expr->args[0], axes, &a) &&
               affine_from_expr(symbols, expr->args[1], axes, &b) && combine(symbols, expr->op, a, b, result);
    default: return false;
    }
}

bool affine_from_comparison(Symbols *symbols, const TeExpr *expr, const Affine axes[], Affine *result) {
    bool is_less = expr->op == TE_LT || expr->op == TE_LE;
    Affine smaller, larger;
    if ((!is_less && expr->op != TE_GT && expr->op != TE_GE) ||
        !affine_from_expr(symbols, expr->args[is_less ? 0 : 1], axes, &smaller) ||
        !affine_from_expr(symbols, expr->args[is_less ? 1 : 0], axes, &larger))
        return false;
    *result = affine_add(symbols, larger, smaller, -1);
    result->constant -= expr->op == TE_LT || expr->op == TE_GT;
    return true;
}

static int64_t relax_symbol(Symbols *symbols, const Symbol *symbol, int depth, Affine *low) {
    int64_t width = symbol->range.high - symbol->range.low, span = width;
    Affine operand;
    if (symbol->kind == SYMBOL_CLAMP) {
        span = affine_relax(symbols, symbol->derived.operand, depth, &operand);
        *low = affine_clamp(symbols, operand, symbol->range);
    } else if (symbol->kind == SYMBOL_QUOTIENT) {
        span = affine_relax(symbols, symbol->derived.operand, depth, &operand);
        int64_t step = symbol->derived.divisor;
        for (int i = 0; i < operand.count; i++)
            step = common_divisor(step, operand.terms[i].factor);
        int64_t largest_remainder = symbol->derived.divisor - step + floor_mod(operand.constant, step);
        span = (largest_remainder + span) / symbol->derived.divisor;
        *low = divide(symbols, operand, symbol->derived.divisor).quotient;
    }
    if (span < width)
        return span;
    *low = affine_constant(symbol->range.low);
    return width;
}

int64_t affine_relax(Symbols *symbols, Affine a, int depth, Affine *low) {
    int64_t span = 0;
    Affine sum = affine_constant(a.constant);
    for (int i = 0; i < a.count; i++) {
        AffineTerm term = a.terms[i];
        Affine part = affine_constant(0);
        if (term.symbol->depth < depth) {
            part = affine_symbol(symbols, term.symbol);
        } else {
            int64_t width = relax_symbol(symbols, term.symbol, depth, &part);
            part.constant += term.factor < 0 ? width : 0;
            span += width * llabs(term.factor);
        }
        sum = affine_add(symbols, sum, part, term.factor);
    }
    *low = sum;
    return span;
}
