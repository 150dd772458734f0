/* Bounds on an index that are themselves sizes, such as n - 1 for an axis of extent n.
 *
 * An index is a sum of atoms times sizes. An atom is an axis, or an operation that is not linear, and has a
 * bound on each side. A guard is a fact "sum >= 0", and a multiple of it may be subtracted from the index so
 * that an atom cancels. Each way of doing that gives a bound, and the best is their maximum or minimum, which
 * is a size too. An invalid size stands for no bound. */
#include "te/range.h"

#include "base/integer.h"

#include <stdlib.h>

enum {
    MAX_TERMS = TE_MAX_AXES,
    MAX_FACTS_COMBINED = 3,
    MAX_MULTIPLE = 1 << 20, /* of a fact or of an index, when they are combined */
    STEP_LIMIT = 20000,     /* of one proof, which may otherwise take exponential time */
};

typedef struct {
    Size low, high;
} OpenRange;

typedef struct {
    const TeExpr *atom;
    Size factor;
    OpenRange range;
} OpenTerm;

typedef struct {
    Size constant;
    int count;
    OpenTerm terms[MAX_TERMS];
} OpenSum;

typedef struct {
    const TeTensor *stage;
    GArray *facts; /* of OpenSum */
    int steps;
} OpenProver;

static OpenRange bound(OpenProver *prover, const TeExpr *expr);
static void learn(OpenProver *prover, const TeExpr *condition, bool holds);

/* The tighter of two bounds from below, or from above. */
static Size tighter(SizeOp op, Size a, Size b) {
    Size both = size_apply(op, a, b);
    return size_is_valid(both) ? both : size_is_valid(a) ? a : b;
}

static OpenRange bound_branch(OpenProver *prover, const TeExpr *select, bool holds) {
    guint known = prover->facts->len;
    learn(prover, select->args[0], holds);
    OpenRange range = bound(prover, select->args[holds ? 1 : 2]);
    g_array_set_size(prover->facts, known);
    return range;
}

static OpenRange bound_by_numbers(const OpenProver *prover, const TeExpr *atom) {
    SizeBounds numbers = te_index_bounds(prover->stage, atom);
    return (OpenRange){numbers.low == INT64_MIN ? size_invalid() : size_of(numbers.low),
                       numbers.high == INT64_MAX ? size_invalid() : size_of(numbers.high)};
}

static OpenRange bound_binary(OpenProver *prover, const TeExpr *atom) {
    OpenRange a = bound(prover, atom->args[0]), b = bound(prover, atom->args[1]);
    if (atom->op == TE_MIN)
        return (OpenRange){size_min(a.low, b.low), tighter(SIZE_MINIMUM, a.high, b.high)};
    if (atom->op == TE_MAX)
        return (OpenRange){tighter(SIZE_MAXIMUM, a.low, b.low), size_max(a.high, b.high)};

    Size zero = size_of(0);
    if (atom->op == TE_MOD && size_is_valid(b.low)) /* a remainder has its divisor's sign */
        return (OpenRange){size_min(size_plus(b.low, 1), zero), size_max(size_plus(b.high, -1), zero)};
    if (!size_at_most(zero, b.low))
        return bound_by_numbers(prover, atom);
    if (atom->op == TE_DIV && size_equal(b.low, b.high))
        return (OpenRange){size_div(a.low, b.low), size_div(a.high, b.low)};
    if (atom->op == TE_MUL && size_at_most(zero, a.low))
        return (OpenRange){size_mul(a.low, b.low), size_mul(a.high, b.high)};
    return bound_by_numbers(prover, atom);
}

static OpenRange bound_atom(OpenProver *prover, const TeExpr *atom) {
    OpenRange a, b;
    switch (atom->op) {
    case TE_AXIS: return (OpenRange){size_of(0), size_plus(te_axis_size(prover->stage, atom->index), -1)};
    case TE_SELECT:
        a = bound_branch(prover, atom, true);
        b = bound_branch(prover, atom, false);
        return (OpenRange){size_min(a.low, b.low), size_max(a.high, b.high)};
    case TE_ABS:
        a = bound(prover, atom->args[0]);
        b = (OpenRange){size_times(a.high, -1), size_times(a.low, -1)};
        return (OpenRange){tighter(SIZE_MAXIMUM, tighter(SIZE_MAXIMUM, size_of(0), a.low), b.low),
                           size_max(a.high, b.high)};
    case TE_MUL:
    case TE_DIV:
    case TE_MOD:
    case TE_MIN:
    case TE_MAX: return bound_binary(prover, atom);
    default: return bound_by_numbers(prover, atom);
    }
}

static const OpenTerm *term_of(const OpenSum *sum, const TeExpr *atom) {
    for (const OpenTerm *term = sum->terms; term < sum->terms + sum->count; term++)
        if (te_equal(term->atom, atom))
            return term;
    return NULL;
}

static void add_open_term(OpenSum *sum, OpenTerm term, Size scale) {
    OpenTerm *known = (OpenTerm *)term_of(sum, term.atom);
    term.factor = size_add(size_mul(term.factor, scale), known ? known->factor : size_of(0));
    if (known)
        *known = sum->terms[--sum->count];
    if (sum->count == MAX_TERMS)
        sum->constant = size_invalid();
    else if (!size_is(term.factor, 0))
        sum->terms[sum->count++] = term;
}

static void add_multiple(OpenSum *sum, const OpenSum *other, int64_t scale) {
    sum->constant = size_add(sum->constant, size_times(other->constant, scale));
    for (int t = 0; t < other->count; t++)
        add_open_term(sum, other->terms[t], size_of(scale));
}

/* Adds scale * expr. */
static void add_expression(OpenProver *prover, OpenSum *sum, const TeExpr *expr, Size scale) {
    const TeExpr *const *args = expr->args;
    Size size = size_invalid();
    if (++prover->steps > STEP_LIMIT || te_is_size(expr, &size)) {
        sum->constant = size_add(sum->constant, size_mul(size, scale));
    } else if (expr->op == TE_NEG) {
        add_expression(prover, sum, args[0], size_times(scale, -1));
    } else if (expr->op == TE_ADD || expr->op == TE_SUB) {
        add_expression(prover, sum, args[0], scale);
        add_expression(prover, sum, args[1], expr->op == TE_ADD ? scale : size_times(scale, -1));
    } else if (expr->op == TE_MUL && te_is_size(args[1], &size)) {
        add_expression(prover, sum, args[0], size_mul(scale, size));
    } else if (expr->op == TE_MUL && te_is_size(args[0], &size)) {
        add_expression(prover, sum, args[1], size_mul(scale, size));
    } else {
        add_open_term(sum, (OpenTerm){expr, size_of(1), bound_atom(prover, expr)}, scale);
    }
}

static Size least_by_ranges(const OpenSum *sum) {
    Size least = sum->constant;
    for (const OpenTerm *term = sum->terms; term < sum->terms + sum->count; term++) {
        Size first = size_mul(term->factor, term->range.low), last = size_mul(term->factor, term->range.high);
        SizeBounds sign = size_bounds(term->factor);
        least = size_add(least, sign.low >= 0 ? first : sign.high <= 0 ? last : size_min(first, last));
    }
    return least;
}

/* Finds the positive numbers for which multiples[0] * sum - multiples[1] * fact lacks one of sum's atoms. */
static bool find_multiples(const OpenSum *sum, const OpenSum *fact, int64_t multiples[2]) {
    for (const OpenTerm *term = fact->terms; term < fact->terms + fact->count; term++) {
        const OpenTerm *own = term_of(sum, term->atom);
        if (!own || !size_is_fixed(own->factor) || !size_is_fixed(term->factor))
            continue;
        int64_t a = size_value(own->factor), b = size_value(term->factor);
        if ((a < 0) != (b < 0) || MAX(a, b) > MAX_MULTIPLE || MIN(a, b) < -MAX_MULTIPLE)
            continue;
        int64_t common = MAX(common_divisor(a, b), 1);
        multiples[0] = llabs(b) / common;
        multiples[1] = llabs(a) / common;
        return true;
    }
    return false;
}

static Size least_of(OpenProver *prover, const OpenSum *sum, guint first_fact, int facts_left) {
    Size least = least_by_ranges(sum);
    for (guint f = first_fact; f < prover->facts->len && facts_left > 0; f++) {
        const OpenSum *fact = &g_array_index(prover->facts, OpenSum, f);
        int64_t multiples[2];
        if (!find_multiples(sum, fact, multiples) || ++prover->steps > STEP_LIMIT)
            continue;
        g_autofree OpenSum *rest = g_new0(OpenSum, 1);
        add_multiple(rest, sum, multiples[0]);
        add_multiple(rest, fact, -multiples[1]);
        Size scaled = least_of(prover, rest, f + 1, facts_left - 1);
        least = tighter(SIZE_MAXIMUM, least, size_ceil_div(scaled, multiples[0]));
    }
    return least;
}

static OpenRange bound_sum(OpenProver *prover, const OpenSum *sum) {
    g_autofree OpenSum *negated = g_new0(OpenSum, 1);
    add_multiple(negated, sum, -1);
    return (OpenRange){least_of(prover, sum, 0, MAX_FACTS_COMBINED),
                       size_times(least_of(prover, negated, 0, MAX_FACTS_COMBINED), -1)};
}

static OpenRange bound(OpenProver *prover, const TeExpr *expr) {
    g_autofree OpenSum *sum = g_new0(OpenSum, 1);
    add_expression(prover, sum, expr, size_of(1));
    return bound_sum(prover, sum);
}

/* Records greater - lesser >= gap, unless a side is unbounded and so might wrap. */
static void learn_order(OpenProver *prover, const TeExpr *greater, const TeExpr *lesser, int gap) {
    g_autofree OpenSum *fact = g_new0(OpenSum, 1);
    fact->constant = size_of(-gap);
    add_expression(prover, fact, greater, size_of(1));
    add_expression(prover, fact, lesser, size_of(-1));

    bool is_bounded = size_is_valid(fact->constant);
    for (const OpenTerm *term = fact->terms; term < fact->terms + fact->count; term++)
        is_bounded &= size_is_valid(term->range.low) && size_is_valid(term->range.high) &&
                      (!size_is_fixed(term->factor) || (size_value(term->factor) <= MAX_MULTIPLE &&
                                                        size_value(term->factor) >= -MAX_MULTIPLE));
    if (is_bounded)
        g_array_append_vals(prover->facts, fact, 1);
}

static void learn(OpenProver *prover, const TeExpr *condition, bool holds) {
    TeOp op = condition->op;
    if (op == TE_NOT || op == (holds ? TE_AND : TE_OR)) {
        for (int i = 0; i < condition->count; i++)
            learn(prover, condition->args[i], holds != (op == TE_NOT));
        return;
    }
    if (op < TE_LT || op > TE_NE || condition->has_load || condition->args[0]->type != DTYPE_I64)
        return;

    const TeExpr *left = condition->args[0], *right = condition->args[1];
    if (op != TE_EQ && op != TE_NE) {
        bool is_falling = (op == TE_GT || op == TE_GE) == holds;
        learn_order(prover, is_falling ? left : right, is_falling ? right : left,
                    (op == TE_GT || op == TE_LT) == holds);
        return;
    }

    /* Two values that differ are in order if one is never below the other. */
    OpenRange a = bound(prover, left), b = bound(prover, right);
    bool are_equal = (op == TE_EQ) == holds;
    if (are_equal || size_at_most(b.high, a.low))
        learn_order(prover, left, right, !are_equal);
    if (are_equal || size_at_most(a.high, b.low))
        learn_order(prover, right, left, !are_equal);
}

static void learn_guards(OpenProver *prover, const TeGuard *guard) {
    if (!guard)
        return;
    learn_guards(prover, guard->outer);
    learn(prover, guard->condition, guard->holds);
}

/* Sizes that are at least 1 wherever the load happens: the stage's extents, and for each fact, one more than
 * its greatest value. */
static GArray *list_positives(OpenProver *prover) {
    GArray *positives = g_array_new(false, false, sizeof(Size));
    for (int axis = 0; axis < te_axis_count(prover->stage); axis++)
        g_array_append_vals(positives, (Size[]){te_axis_size(prover->stage, axis)}, 1);
    for (guint f = 0; f < prover->facts->len; f++) {
        Size most = bound_sum(prover, &g_array_index(prover->facts, OpenSum, f)).high;
        g_array_append_vals(positives, (Size[]){size_plus(most, 1)}, 1);
    }
    return positives;
}

static TeReach judge(Size reach, Size margin, const GArray *positives) {
    TeReach result = {TE_SOMETIMES_INSIDE, reach, margin, margin};
    bool is_proved = size_at_most(size_of(0), margin);
    for (guint p = 0; p < positives->len && !is_proved; p++) {
        Size positive = g_array_index(positives, Size, p);
        is_proved = size_at_most(positive, size_of(0)) || size_at_most(size_plus(positive, -1), margin);
        if (size_is_valid(positive) && !size_at_most(size_of(1), positive))
            result.slack = tighter(SIZE_MAXIMUM, result.slack, size_times(positive, -1));
    }

    if (is_proved || size_at_most(size_of(0), result.slack))
        result.verdict = TE_ALWAYS_INSIDE;
    else if (!size_is_valid(margin))
        result.verdict = TE_UNBOUNDED;
    else if (size_at_most(margin, size_of(-1)))
        result.verdict = TE_NEVER_INSIDE;
    return result;
}

void te_find_reaches(const TeTensor *stage, const TeGuard *guards, const TeExpr *index, Size extent,
                     TeReach reaches[2]) {
    g_autoptr(GArray) facts = g_array_new(false, false, sizeof(OpenSum));
    OpenProver prover = {stage, facts, 0};
    learn_guards(&prover, guards);
    OpenRange range = bound(&prover, index);

    g_autoptr(GArray) positives = list_positives(&prover);
    reaches[0] = judge(range.low, range.low, positives);
    reaches[1] = judge(range.high, size_sub(size_plus(extent, -1), range.high), positives);
}
