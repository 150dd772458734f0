#include "graph/size_facts.h"

#include "base/integer.h"
#include "graph/open_sizes.h"

#include <string.h>

/* A size with the terms of `from`, which has no offset, is written with `to` in their place. */
typedef struct {
    Size from, to;
} SizeRewrite;

SizeFacts size_facts_start(void) {
    return (SizeFacts){.symbols = g_array_new(false, false, sizeof(Size)),
                       .replaced = g_array_new(false, false, sizeof(Size)),
                       .replacements = g_array_new(false, false, sizeof(Size)),
                       .rewrites = g_array_new(false, false, sizeof(SizeRewrite)),
                       .conditions = g_array_new(false, false, sizeof(SizeCondition))};
}

void size_facts_clear(SizeFacts *facts) {
    g_array_unref(facts->symbols);
    g_array_unref(facts->replaced);
    g_array_unref(facts->replacements);
    g_array_unref(facts->rewrites);
    g_array_unref(facts->conditions);
}

static Size *sizes_in(const GArray *array) {
    return (Size *)array->data;
}

OpenSizes size_facts_open(const SizeFacts *facts) {
    return (OpenSizes){sizes_in(facts->symbols), (const SizeCondition *)facts->conditions->data,
                       .symbol_count = (int)facts->symbols->len,
                       .condition_count = (int)facts->conditions->len};
}

Size size_facts_substitute(const SizeFacts *facts, Size size) {
    if (size_is_fixed(size))
        return size;
    return size_substitute(size, (int)facts->replaced->len, sizes_in(facts->replaced),
                           sizes_in(facts->replacements));
}

/* A rewrite's result was simple when it was added, so only later ones can apply to it. */
Size size_facts_simplify(const SizeFacts *facts, Size size) {
    size = size_facts_substitute(facts, size);
    for (guint r = 0; r < facts->rewrites->len && !size_is_fixed(size); r++) {
        const SizeRewrite *rewrite = &g_array_index(facts->rewrites, SizeRewrite, r);
        if (size.terms == rewrite->from.terms)
            size = size_plus(rewrite->to, size.offset);
    }
    return size;
}

SymShape size_facts_simplify_shape(const SizeFacts *facts, const SymShape *shape) {
    if (sym_shape_is_fixed(shape))
        return *shape;
    SymShape simple = {.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++)
        simple.dims[d] = size_facts_simplify(facts, shape->dims[d]);

    /* Conditions that contradict each other could make a dimension negative. */
    Error ignored;
    return sym_shape_check(&simple, &ignored) == TN_OK ? simple : *shape;
}

/* Replacing symbols. */

static int position_of(const SizeFacts *facts, Size symbol) {
    for (guint s = 0; s < facts->symbols->len; s++)
        if (size_equal(sizes_in(facts->symbols)[s], symbol))
            return (int)s;
    return -1;
}

static void replace(SizeFacts *facts, Size symbol, Size by) {
    int position = position_of(facts, symbol);
    if (size_as_symbol(by) && position_of(facts, by) < 0)
        sizes_in(facts->symbols)[position] = by;
    else
        g_array_remove_index(facts->symbols, (guint)position);

    for (guint r = 0; r < facts->replaced->len; r++) {
        Size *replacement = &sizes_in(facts->replacements)[r];
        *replacement = size_substitute(*replacement, 1, &symbol, &by);
    }
    g_array_append_val(facts->replaced, symbol);
    g_array_append_val(facts->replacements, by);
}

static void learn_replacement(SizeFacts *facts, Size symbol, Size by) {
    replace(facts, symbol, by);
    g_array_set_size(facts->rewrites, 0);
    facts->has_replaced = true;
}

void size_facts_set_typical(SizeFacts *facts, int position, int64_t typical) {
    Size symbol = sizes_in(facts->symbols)[position];
    SizeSymbol changed = *size_as_symbol(symbol);
    changed.typical = typical;
    if (size_equal(size_of_symbol(changed), symbol))
        return;

    replace(facts, symbol, size_of_symbol(changed));
    for (guint r = 0; r < facts->rewrites->len; r++) {
        SizeRewrite *rewrite = &g_array_index(facts->rewrites, SizeRewrite, r);
        *rewrite = (SizeRewrite){size_facts_substitute(facts, rewrite->from),
                                 size_facts_substitute(facts, rewrite->to)};
    }
    for (guint c = 0; c < facts->conditions->len; c++) {
        SizeCondition *condition = &g_array_index(facts->conditions, SizeCondition, c);
        condition->left = size_facts_substitute(facts, condition->left);
        condition->right = size_facts_substitute(facts, condition->right);
    }
}

static Size with_range(Size symbol, int64_t a, int64_t b) {
    const SizeSymbol *own = size_as_symbol(symbol);
    return size_of_symbol((SizeSymbol){own->name, MIN(a, b), MAX(a, b), own->typical});
}

static bool is_negative_between(Size slack, Size symbol, int64_t a, int64_t b) {
    return size_bounds(size_substitute(slack, 1, &symbol, (Size[]){with_range(symbol, a, b)})).high < 0;
}

/* The value nearest to `end`, on the way to `other`, at which the slack may be at least 0. */
static int64_t narrowed_end(Size slack, Size symbol, int64_t end, int64_t other) {
    if (!is_negative_between(slack, symbol, end, end))
        return end;
    for (int64_t refused = end; ABS(other - refused) > 1;) {
        int64_t middle = (refused + other) / 2;
        *(is_negative_between(slack, symbol, end, middle) ? &refused : &other) = middle;
    }
    return other;
}

/* If a slack that must be at least 0 has one symbol, cuts the values that fail off the ends of its range. */
static void narrow(SizeFacts *facts, Size slack) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    slack = size_facts_substitute(facts, slack);
    size_collect_symbols(slack, symbols);
    if (!facts->is_learning || symbols->len != 1)
        return;

    Size symbol = sizes_in(symbols)[0];
    SizeBounds range = size_bounds(symbol);
    int64_t min = narrowed_end(slack, symbol, range.low, range.high);
    int64_t max = narrowed_end(slack, symbol, range.high, min);
    if (min != range.low || max != range.high)
        learn_replacement(facts, symbol, with_range(symbol, min, max));
}

/* Conditions. */

static void add_condition(SizeFacts *facts, SizeCondition condition) {
    for (guint c = 0; c < facts->conditions->len; c++) {
        const SizeCondition *known = &g_array_index(facts->conditions, SizeCondition, c);
        if (size_equal(known->left, condition.left) && size_equal(known->right, condition.right) &&
            known->is_equality == condition.is_equality)
            return;
    }
    g_array_append_val(facts->conditions, condition);
}

static bool can_be_at_most(Size a, Size b) {
    return size_is_valid(a) && size_is_valid(b) && !size_at_most(size_plus(b, 1), a);
}

bool size_facts_require_at_most(SizeFacts *facts, Size a, Size b, const char *reason) {
    if (size_is_fixed(a) && size_is_fixed(b))
        return size_value(a) <= size_value(b);
    for (bool is_narrowed = false;; is_narrowed = true) {
        a = size_facts_simplify(facts, a);
        b = size_facts_simplify(facts, b);
        if (size_at_most(a, b) || !can_be_at_most(a, b))
            return size_at_most(a, b);
        if (is_narrowed)
            break;
        narrow(facts, size_sub(b, a));
    }
    add_condition(facts, (SizeCondition){a, b, false, reason});
    return true;
}

static bool require_range(SizeFacts *facts, Size symbol, Size value) {
    static const char REASON[] = "a dimension of an input must stay in its range";
    SizeBounds range = size_bounds(symbol);
    return size_facts_require_at_most(facts, size_of(range.low), value, REASON) &&
           (range.high == SHAPE_MAX_ELEMENTS ||
            size_facts_require_at_most(facts, value, size_of(range.high), REASON));
}

/* Equalities. */

static bool has_extreme(Size size) {
    SizeStep step = size_last_step(size);
    if (step.op == SIZE_CONSTANT || step.op == SIZE_SYMBOL)
        return false;
    return step.op == SIZE_MINIMUM || step.op == SIZE_MAXIMUM || has_extreme(step.operands[0]) ||
           has_extreme(step.operands[1]);
}

/* A number that divides each of its terms, and its offset. */
static int64_t common_factor(Size size) {
    SizeStep step = size_last_step(size);
    if (step.op == SIZE_SUM)
        return common_divisor(common_factor(step.operands[0]), common_factor(step.operands[1]));
    if (step.op == SIZE_PRODUCT) /* whose number comes last */
        return common_factor(step.operands[1]);
    return step.op == SIZE_CONSTANT && size.offset != INT64_MIN ? ABS(size.offset) : 1;
}

static Size terms_of(Size size) {
    return (Size){.terms = size.terms};
}

/* Of two equal sizes, the one that is higher here gives its form to both. A multiple stays, since the reshape
 * after an upsampling needs its factors. */
static int form_rank(Size size) {
    if (size_is_fixed(size))
        return 3;
    return has_extreme(size) ? 0 : common_factor(terms_of(size)) == 1 ? 1 : 2;
}

static void learn_rewrite(SizeFacts *facts, Size a, Size b) {
    g_autoptr(Arena) arena = arena_new();
    a = size_facts_simplify(facts, a);
    b = size_facts_simplify(facts, b);
    if (!facts->is_learning || a.terms == b.terms || !size_is_valid(size_sub(a, b)))
        return;

    bool keeps_a = form_rank(a) != form_rank(b) ? form_rank(a) > form_rank(b)
                                                : strlen(size_text(arena, a)) <= strlen(size_text(arena, b));
    Size from = keeps_a ? b : a, to = keeps_a ? a : b;
    g_array_append_vals(facts->rewrites, &(SizeRewrite){terms_of(from), size_sub(to, size_of(from.offset))},
                        1);
    facts->has_rewritten = true;
}

/* How much it is to be preferred that the equality replaces the symbol that `side` is, but for an offset.
 * Negative if it cannot. */
static int replacement_rank(const SizeFacts *facts, Size side, Size other) {
    int position = position_of(facts, terms_of(side));
    if (position < 0 || !facts->is_learning || size_has_symbol(other, terms_of(side)))
        return -1;
    return position + (side.offset <= other.offset ? (int)facts->symbols->len : 0);
}

static bool can_be_equal(Size a, Size b) {
    return can_be_at_most(a, b) && can_be_at_most(b, a);
}

/* Of sizes without a common factor. */
static bool require_equal_reduced(SizeFacts *facts, Size a, Size b, const char *reason) {
    int ranks[] = {replacement_rank(facts, a, b), replacement_rank(facts, b, a)};
    if (MAX(ranks[0], ranks[1]) >= 0) {
        Size side = ranks[0] > ranks[1] ? a : b,
             value = size_sub(ranks[0] > ranks[1] ? b : a, size_of(side.offset));
        learn_replacement(facts, terms_of(side), value);
        return require_range(facts, terms_of(side), value);
    }

    narrow(facts, size_sub(a, b));
    narrow(facts, size_sub(b, a));
    a = size_facts_simplify(facts, a);
    b = size_facts_simplify(facts, b);
    if (size_equal(a, b) || !can_be_equal(a, b))
        return size_equal(a, b);

    if (!size_at_most(a, b) || !size_at_most(b, a))
        add_condition(facts, (SizeCondition){a, b, true, reason});
    learn_rewrite(facts, a, b);
    return true;
}

bool size_facts_require_equal(SizeFacts *facts, Size a, Size b, const char *reason) {
    if (size_is_fixed(a) && size_is_fixed(b))
        return size_equal(a, b);
    a = size_facts_simplify(facts, a);
    b = size_facts_simplify(facts, b);
    if (!can_be_equal(a, b) || size_equal(a, b))
        return can_be_equal(a, b);

    Size factor = size_of(common_divisor(common_factor(a), common_factor(b)));
    if (!require_equal_reduced(facts, size_div(a, factor), size_div(b, factor), reason))
        return false;
    learn_rewrite(facts, a, b);
    return true;
}

/* A rewrite hides its equality from the operator that required it, so equalities last as long as rewrites. */
void size_facts_restart(SizeFacts *facts, bool is_learning) {
    if (facts->has_replaced)
        g_array_set_size(facts->rewrites, 0);
    for (guint c = facts->conditions->len; c-- > 0;)
        if (facts->has_replaced || !g_array_index(facts->conditions, SizeCondition, c).is_equality)
            g_array_remove_index(facts->conditions, c);
    facts->has_replaced = facts->has_rewritten = false;
    facts->is_learning = is_learning;

    for (guint r = 0; r < facts->replaced->len; r++)
        if (!require_range(facts, sizes_in(facts->replaced)[r], sizes_in(facts->replacements)[r]))
            add_condition(facts, (SizeCondition){size_of(1), size_of(0), false,
                                                 "the ranges of its dimensions contradict each other"});
}
