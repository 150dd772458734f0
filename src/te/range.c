/* An index is a linear form over atoms: axes, and the operations that are not linear, each with an interval.
 * Guards become facts "form >= 0". A fact on one atom narrows its interval. Other facts are subtracted from
 * the index so that atoms cancel: if F >= 0, then L >= L - kF. */
#include "te/range.h"

#include "base/integer.h"

enum {
    MAX_TERMS = TE_MAX_AXES,
    MAX_FACTS_COMBINED = 4, /* one for each padded dimension of a flattened index */
    STEP_LIMIT = 100000,    /* of one proof, which may otherwise take exponential time */
};
/* Keeps a sum of coefficients times 64-bit values far inside 128 bits. */
#define MAX_COEFFICIENT (INT64_C(1) << 40)

typedef __int128 Int128;

typedef struct {
    int64_t min, max; /* empty if min > max: the guards are never met */
} IndexRange;

typedef struct {
    const TeExpr *atom;
    int64_t coefficient;
    IndexRange range;
} LinearTerm;

typedef struct {
    Int128 constant;
    int count;
    LinearTerm terms[MAX_TERMS];
} LinearForm;

typedef struct {
    const TeTensor *stage;
    GArray *facts; /* of LinearForm */
    int steps;
} Prover;

static const IndexRange EVERYTHING = {INT64_MIN, INT64_MAX}, NOTHING = {1, 0};

static IndexRange range_of(Prover *prover, const TeExpr *expr);
static void assume(Prover *prover, const TeExpr *condition, bool holds);

static bool is_empty(IndexRange range) {
    return range.min > range.max;
}

/* Arithmetic that may wrap can give any value. */
static IndexRange narrow(Int128 min, Int128 max) {
    if (min > max)
        return NOTHING;
    return min < INT64_MIN || max > INT64_MAX ? EVERYTHING : (IndexRange){(int64_t)min, (int64_t)max};
}

static IndexRange unite(IndexRange a, IndexRange b) {
    if (is_empty(a) || is_empty(b))
        return is_empty(a) ? b : a;
    return (IndexRange){MIN(a.min, b.min), MAX(a.max, b.max)};
}

static bool is_small(Int128 value) {
    return value >= -MAX_COEFFICIENT && value <= MAX_COEFFICIENT;
}

static int find_term(const LinearForm *form, const TeExpr *atom) {
    for (int t = 0; t < form->count; t++)
        if (te_equal(form->terms[t].atom, atom))
            return t;
    return -1;
}

static bool add_term(LinearForm *form, LinearTerm term, Int128 scale) {
    int t = find_term(form, term.atom);
    Int128 coefficient = term.coefficient * scale + (t < 0 ? 0 : form->terms[t].coefficient);
    if (!is_small(coefficient) || (t < 0 && form->count == MAX_TERMS))
        return false;
    if (t < 0)
        form->terms[t = form->count++] = term;
    form->terms[t].coefficient = (int64_t)coefficient;
    if (coefficient == 0)
        form->terms[t] = form->terms[--form->count];
    return true;
}

static bool add_form(LinearForm *form, const LinearForm *other, Int128 scale) {
    form->constant += other->constant * scale;
    for (int t = 0; t < other->count; t++)
        if (!add_term(form, other->terms[t], scale))
            return false;
    return is_small(form->constant);
}

static IndexRange range_of_branch(Prover *prover, const TeExpr *select, bool holds) {
    guint known = prover->facts->len;
    assume(prover, select->args[0], holds);
    IndexRange range = range_of(prover, select->args[holds ? 1 : 2]);
    g_array_set_size(prover->facts, known);
    return range;
}

static IndexRange range_of_division(TeOp op, IndexRange a, IndexRange b) {
    if (b.min <= 0)
        return EVERYTHING;
    if (op == TE_DIV)
        return (IndexRange){MIN(floor_div(a.min, b.min), floor_div(a.min, b.max)),
                            MAX(floor_div(a.max, b.min), floor_div(a.max, b.max))};
    if (b.min == b.max && is_small(a.min) && floor_div(a.min, b.min) == floor_div(a.max, b.min))
        return (IndexRange){floor_mod(a.min, b.min), floor_mod(a.max, b.min)};
    return (IndexRange){0, b.max - 1};
}

static IndexRange range_of_binary(TeOp op, IndexRange a, IndexRange b) {
    if (is_empty(a) || is_empty(b))
        return NOTHING;
    if (op == TE_MIN)
        return (IndexRange){MIN(a.min, b.min), MIN(a.max, b.max)};
    if (op == TE_MAX)
        return (IndexRange){MAX(a.min, b.min), MAX(a.max, b.max)};
    if (op != TE_MUL)
        return range_of_division(op, a, b);
    Int128 p = (Int128)a.min * b.min, q = (Int128)a.min * b.max, r = (Int128)a.max * b.min,
           s = (Int128)a.max * b.max;
    return unite(narrow(MIN(p, q), MAX(p, q)), narrow(MIN(r, s), MAX(r, s)));
}

/* An operand that is not negative bounds the result. */
static IndexRange range_of_mask(IndexRange a, IndexRange b) {
    if (a.min < 0 && b.min < 0)
        return EVERYTHING;
    return (IndexRange){0, MIN(a.min < 0 ? INT64_MAX : a.max, b.min < 0 ? INT64_MAX : b.max)};
}

static IndexRange range_of_shift(IndexRange a, IndexRange count) {
    if (is_empty(count) || count.min < 0 || count.max > 62)
        return EVERYTHING;
    return range_of_binary(TE_DIV, a, (IndexRange){INT64_C(1) << count.min, INT64_C(1) << count.max});
}

static IndexRange range_of_atom(Prover *prover, const TeExpr *atom) {
    switch (atom->op) {
    case TE_AXIS: return (IndexRange){0, size_bounds(te_axis_size(prover->stage, atom->index)).high - 1};
    case TE_SIZE: return narrow(size_bounds(atom->open).low, size_bounds(atom->open).high);
    case TE_CAST: return atom->args[0]->type == DTYPE_BOOL ? (IndexRange){0, 1} : EVERYTHING;
    case TE_SELECT: return unite(range_of_branch(prover, atom, true), range_of_branch(prover, atom, false));
    case TE_ABS: {
        IndexRange a = range_of(prover, atom->args[0]);
        return narrow(MAX(0, MAX(a.min, -(Int128)a.max)), MAX(a.max, -(Int128)a.min));
    }
    case TE_BIT_AND: return range_of_mask(range_of(prover, atom->args[0]), range_of(prover, atom->args[1]));
    case TE_SHIFT_RIGHT:
        return range_of_shift(range_of(prover, atom->args[0]), range_of(prover, atom->args[1]));
    case TE_MUL:
    case TE_DIV:
    case TE_MOD:
    case TE_MIN:
    case TE_MAX:
        return range_of_binary(atom->op, range_of(prover, atom->args[0]), range_of(prover, atom->args[1]));
    default: return EVERYTHING;
    }
}

/* Adds scale * expr to `form`. Fails on a form too large to reason about. */
static bool linearize(Prover *prover, const TeExpr *expr, Int128 scale, LinearForm *form) {
    if (++prover->steps > STEP_LIMIT || !is_small(scale))
        return false;
    const TeExpr *const *args = expr->args;
    if (expr->op == TE_LITERAL)
        return is_small(form->constant += scale * expr->value.integer);
    if (expr->op == TE_NEG)
        return linearize(prover, args[0], -scale, form);
    if (expr->op == TE_ADD || expr->op == TE_SUB)
        return linearize(prover, args[0], scale, form) &&
               linearize(prover, args[1], expr->op == TE_ADD ? scale : -scale, form);
    for (int side = 0; side < 2 && expr->op == TE_MUL; side++)
        if (args[side]->op == TE_LITERAL)
            return linearize(prover, args[!side], scale * args[side]->value.integer, form);
    return add_term(form, (LinearTerm){expr, 1, range_of_atom(prover, expr)}, scale);
}

/* A term's least value, by its interval and the facts on its atom alone. */
static Int128 min_of_term(const Prover *prover, const LinearTerm *term) {
    int64_t sign = term->coefficient > 0 ? 1 : -1;
    Int128 min = sign > 0 ? term->range.min : -(Int128)term->range.max; /* of sign * atom */
    for (guint f = 0; f < prover->facts->len; f++) {
        const LinearForm *fact = &g_array_index(prover->facts, LinearForm, f);
        if (fact->count == 1 && fact->terms[0].coefficient * sign > 0 &&
            te_equal(fact->terms[0].atom, term->atom))
            min = MAX(min, ceil_div((int64_t)-fact->constant, fact->terms[0].coefficient * sign));
    }
    return min * term->coefficient * sign;
}

/* The positive multiple of `fact` that cancels a term of `form`, or 0. */
static int64_t cancelling_multiple(const LinearForm *form, const LinearForm *fact) {
    for (int t = 0; t < fact->count; t++) {
        int match = find_term(form, fact->terms[t].atom);
        int64_t coefficient = match < 0 ? 0 : form->terms[match].coefficient;
        if (coefficient % fact->terms[t].coefficient == 0 && coefficient / fact->terms[t].coefficient > 0)
            return coefficient / fact->terms[t].coefficient;
    }
    return 0;
}

static Int128 min_of_form(Prover *prover, const LinearForm *form, guint first_fact, int facts_left) {
    Int128 min = form->constant;
    for (int t = 0; t < form->count; t++)
        min += min_of_term(prover, &form->terms[t]);
    for (guint f = first_fact; f < prover->facts->len && facts_left > 0; f++) {
        const LinearForm *fact = &g_array_index(prover->facts, LinearForm, f);
        int64_t multiple = fact->count > 1 ? cancelling_multiple(form, fact) : 0;
        if (multiple == 0 || ++prover->steps > STEP_LIMIT)
            continue;
        LinearForm rest = *form;
        Int128 bound =
            add_form(&rest, fact, -multiple) ? min_of_form(prover, &rest, f + 1, facts_left - 1) : min;
        min = MAX(min, bound);
    }
    return min;
}

static IndexRange range_of_form(Prover *prover, const LinearForm *form) {
    LinearForm negated = {0};
    if (!add_form(&negated, form, -1))
        return EVERYTHING;
    return narrow(min_of_form(prover, form, 0, MAX_FACTS_COMBINED),
                  -min_of_form(prover, &negated, 0, MAX_FACTS_COMBINED));
}

/* Forms are on the heap wherever the recursion follows the depth of an expression. */
static IndexRange range_of(Prover *prover, const TeExpr *expr) {
    g_autofree LinearForm *form = g_new0(LinearForm, 1);
    return linearize(prover, expr, 1, form) ? range_of_form(prover, form) : EVERYTHING;
}

static bool may_wrap(Prover *prover, const TeExpr *expr) {
    IndexRange range = range_of(prover, expr);
    return range.min == EVERYTHING.min && range.max == EVERYTHING.max;
}

/* Records greater - lesser >= gap. */
static void assume_ordered(Prover *prover, const TeExpr *greater, const TeExpr *lesser, int gap) {
    g_autofree LinearForm *fact = g_new0(LinearForm, 1);
    fact->constant = -gap;
    if (linearize(prover, greater, 1, fact) && linearize(prover, lesser, -1, fact))
        g_array_append_vals(prover->facts, fact, 1);
}

/* Inequality says something only where one side is already at the edge of the other. */
static void assume_different(Prover *prover, const TeExpr *left, const TeExpr *right) {
    IndexRange a = range_of(prover, left), b = range_of(prover, right);
    if (a.min >= b.max)
        assume_ordered(prover, left, right, 1);
    else if (b.min >= a.max)
        assume_ordered(prover, right, left, 1);
}

static void assume_comparison(Prover *prover, const TeExpr *comparison, bool holds) {
    const TeExpr *left = comparison->args[0], *right = comparison->args[1];
    TeOp op = comparison->op;
    if (left->type != DTYPE_I64 || comparison->has_load || may_wrap(prover, left) || may_wrap(prover, right))
        return;
    if (op != TE_EQ && op != TE_NE) {
        bool left_is_greater = (op == TE_GT || op == TE_GE) == holds;
        bool is_strict = (op == TE_GT || op == TE_LT) == holds;
        assume_ordered(prover, left_is_greater ? left : right, left_is_greater ? right : left, is_strict);
    } else if ((op == TE_EQ) == holds) {
        assume_ordered(prover, left, right, 0);
        assume_ordered(prover, right, left, 0);
    } else {
        assume_different(prover, left, right);
    }
}

static void assume(Prover *prover, const TeExpr *condition, bool holds) {
    if (condition->op == TE_NOT) {
        assume(prover, condition->args[0], !holds);
    } else if (condition->op == (holds ? TE_AND : TE_OR)) {
        assume(prover, condition->args[0], holds);
        assume(prover, condition->args[1], holds);
    } else if (condition->op >= TE_LT && condition->op <= TE_NE) {
        assume_comparison(prover, condition, holds);
    }
}

static void assume_guards(Prover *prover, const TeGuard *guard) {
    if (!guard)
        return;
    assume_guards(prover, guard->outer);
    assume(prover, guard->condition, guard->holds);
}

static bool is_inside(IndexRange range, int64_t extent) {
    return is_empty(range) || (range.min >= 0 && range.max < extent);
}

static bool is_contradictory(Prover *prover) {
    for (guint f = 0; f < prover->facts->len; f++) {
        IndexRange range = range_of_form(prover, &g_array_index(prover->facts, LinearForm, f));
        if (range.max < 0 || is_empty(range))
            return true;
    }
    return false;
}

SizeBounds te_index_bounds(const TeTensor *stage, const TeExpr *index) {
    g_autoptr(GArray) facts = g_array_new(false, false, sizeof(LinearForm));
    IndexRange range = range_of(&(Prover){stage, facts, 0}, index);
    return (SizeBounds){range.min, range.max};
}

bool te_prove_in_range(const TeTensor *stage, const TeGuard *guards, const TeExpr *index, int64_t extent) {
    g_autoptr(GArray) facts = g_array_new(false, false, sizeof(LinearForm));
    Prover prover = {stage, facts, 0};
    if (is_inside(range_of(&prover, index), extent))
        return true;
    assume_guards(&prover, guards);
    return is_inside(range_of(&prover, index), extent) || is_contradictory(&prover);
}
