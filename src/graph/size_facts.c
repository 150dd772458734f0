#include "graph/size_facts.h"

#include "base/integer.h"
#include "graph/open_sizes.h"

#include <string.h>

/* A size with the terms of `from`, which has no offset, is written with `to` in their place. */
typedef struct {
    Size from, to;
} SizeRewrite;

/* The dynamic sizes of one origin. */
typedef struct {
    GArray *declared; /* of Size: each as it first was */
    guint met;        /* how many this building has defined */
} Definitions;

static void definitions_free(void *definitions) {
    g_array_unref(((Definitions *)definitions)->declared);
    g_free(definitions);
}

SizeFacts size_facts_start(void) {
    return (SizeFacts){.symbols = g_array_new(false, false, sizeof(Size)),
                       .replaced = g_array_new(false, false, sizeof(Size)),
                       .replacements = g_array_new(false, false, sizeof(Size)),
                       .rewrites = g_array_new(false, false, sizeof(SizeRewrite)),
                       .conditions = g_array_new(false, false, sizeof(SizeCondition)),
                       .definitions =
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, definitions_free),
                       .pending = g_hash_table_new(NULL, NULL),
                       .reasons = g_hash_table_new(NULL, NULL)};
}

void size_facts_clear(SizeFacts *facts) {
    g_array_unref(facts->symbols);
    g_array_unref(facts->replaced);
    g_array_unref(facts->replacements);
    g_array_unref(facts->rewrites);
    g_array_unref(facts->conditions);
    g_hash_table_unref(facts->definitions);
    g_hash_table_unref(facts->pending);
    g_hash_table_unref(facts->reasons);
}

static Size *sizes_in(const GArray *array) {
    return (Size *)array->data;
}

OpenSizes size_facts_open(Arena *arena, const SizeFacts *facts) {
    SizeCondition *conditions = ARENA_NEW(arena, SizeCondition, facts->conditions->len);
    OpenSizes open = {.symbols = sizes_in(facts->symbols), .conditions = conditions};
    while (open.symbol_count < (int)facts->symbols->len && !size_is_dynamic(open.symbols[open.symbol_count]))
        open.symbol_count++;
    for (guint c = 0; c < facts->conditions->len; c++) {
        SizeCondition own = g_array_index(facts->conditions, SizeCondition, c);
        if (!size_is_dynamic(own.left) && !size_is_dynamic(own.right))
            conditions[open.condition_count++] = own;
    }
    return open;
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

/* The position of its last dynamic symbol, or -1. Those are in the order in which a run defines them. */
static int latest_position(const SizeFacts *facts, Size size) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    if (size_is_dynamic(size))
        size_collect_symbols(size, symbols);
    int latest = -1;
    for (guint s = 0; s < symbols->len; s++) {
        int own = size_is_dynamic(sizes_in(symbols)[s]) ? position_of(facts, sizes_in(symbols)[s]) : -1;
        latest = MAX(latest, own);
    }
    return latest;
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
    g_hash_table_insert(facts->reasons, (void *)size_as_symbol(symbol)->name, (void *)facts->reason);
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

static Size with_range(Size symbol, int64_t a, int64_t b, int64_t scope) {
    const SizeSymbol *own = size_as_symbol(symbol);
    return size_of_symbol((SizeSymbol){own->name, MIN(a, b), MAX(a, b), own->typical, scope});
}

static bool is_negative_between(Size slack, Size symbol, int64_t a, int64_t b) {
    return size_bounds(size_substitute(slack, 1, &symbol, (Size[]){with_range(symbol, a, b, 0)})).high < 0;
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
    if (!facts->is_learning || symbols->len != 1 || position_of(facts, sizes_in(symbols)[0]) < 0)
        return;

    Size symbol = sizes_in(symbols)[0];
    SizeBounds range = size_bounds(symbol);
    int64_t min = narrowed_end(slack, symbol, range.low, range.high);
    int64_t max = narrowed_end(slack, symbol, range.high, min);
    if (min != range.low || max != range.high)
        learn_replacement(
            facts, symbol,
            with_range(symbol, min, max, facts->is_inner ? facts->scope : size_as_symbol(symbol)->scope));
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
    facts->reason = reason;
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
    if (latest_position(facts, a) != latest_position(facts, b))
        keeps_a = latest_position(facts, a) < latest_position(facts, b);
    Size from = keeps_a ? b : a, to = keeps_a ? a : b;
    g_array_append_vals(facts->rewrites, &(SizeRewrite){terms_of(from), size_sub(to, size_of(from.offset))},
                        1);
    facts->has_rewritten = true;
}

/* How much it is to be preferred that the equality replaces the symbol that `side` is, but for an offset.
 * Negative if it cannot. */
static int replacement_rank(const SizeFacts *facts, Size side, Size other) {
    int position = position_of(facts, terms_of(side));
    if (position < 0 || !facts->is_learning || size_has_symbol(other, terms_of(side)) ||
        latest_position(facts, other) > position)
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
    facts->reason = reason;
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

/* Dynamic sizes. */

const char *size_facts_reason(const SizeFacts *facts, Size symbol) {
    return g_hash_table_lookup(facts->reasons, size_as_symbol(symbol)->name);
}

static bool is_own_form(Size declared, Size form) {
    return size_as_symbol(form) && size_as_symbol(form)->name == size_as_symbol(declared)->name;
}

/* What was learned of it, and in terms of it, is of no more use. */
static void forget(SizeFacts *facts, Size declared) {
    Size form = size_facts_substitute(facts, declared);
    if (is_own_form(declared, form))
        g_array_remove_index(facts->symbols, (guint)position_of(facts, form));
    g_array_set_size(facts->rewrites, 0);
    facts->has_replaced = true;
}

/* What the graph learns may change which sizes it defines, and in which order. */
static bool is_known_by_now(const SizeFacts *facts, Size form) {
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(Size));
    size_collect_symbols(form, symbols);
    for (guint s = 0; s < symbols->len; s++) {
        const SizeSymbol *symbol = size_as_symbol(sizes_in(symbols)[s]);
        if (g_hash_table_contains(facts->pending, symbol->name) ||
            position_of(facts, sizes_in(symbols)[s]) < 0)
            return false;
    }
    return true;
}

static Size declare(SizeFacts *facts, SizeSymbol wanted) {
    g_autofree char *name = g_strdup_printf("%s#%d", wanted.name, ++facts->serial);
    Size declared = size_of_symbol((SizeSymbol){name, wanted.min, wanted.max, wanted.typical, facts->scope});
    g_array_append_val(facts->symbols, declared);
    return declared;
}

static Size next_declared(SizeFacts *facts, const char *origin, SizeSymbol wanted) {
    Definitions *own = g_hash_table_lookup(facts->definitions, origin);
    if (!own) {
        own = g_memdup2(&(Definitions){g_array_new(false, false, sizeof(Size)), 0}, sizeof *own);
        g_hash_table_insert(facts->definitions, g_strdup(origin), own);
    }
    if (own->met == own->declared->len)
        g_array_append_vals(own->declared, (Size[]){declare(facts, wanted)}, 1);

    Size *declared = &sizes_in(own->declared)[own->met++];
    g_hash_table_remove(facts->pending, size_as_symbol(*declared)->name);
    if (!is_known_by_now(facts, size_facts_substitute(facts, *declared)) ||
        wanted.max > size_as_symbol(*declared)->max) {
        forget(facts, *declared);
        *declared = declare(facts, wanted);
    }
    return *declared;
}

DynamicSize size_facts_define(SizeFacts *facts, const char *origin, SizeSymbol wanted) {
    Size declared = next_declared(facts, origin, wanted), form = size_facts_substitute(facts, declared);
    bool is_replaced = !is_own_form(declared, form);
    if (!is_replaced) {
        g_array_remove_index(facts->symbols, (guint)position_of(facts, form));
        g_array_append_val(facts->symbols, form);
        size_facts_set_typical(facts, (int)facts->symbols->len - 1, wanted.typical);
        form = size_facts_substitute(facts, declared);
    }
    return (DynamicSize){is_replaced ? declared : form, form, .reason = size_facts_reason(facts, declared)};
}

static void expect_definitions(void *origin, void *definitions, void *facts) {
    (void)origin;
    Definitions *own = definitions;
    own->met = 0;
    for (guint d = 0; d < own->declared->len; d++)
        g_hash_table_add(((SizeFacts *)facts)->pending,
                         (void *)size_as_symbol(sizes_in(own->declared)[d])->name);
}

static void forget_unmet(void *origin, void *definitions, void *facts) {
    (void)origin;
    Definitions *own = definitions;
    for (guint d = own->met; d < own->declared->len; d++)
        forget(facts, sizes_in(own->declared)[d]);
    g_array_set_size(own->declared, own->met);
}

bool size_facts_have_changed(SizeFacts *facts) {
    if (facts->has_replaced || facts->has_rewritten)
        return true; /* the walk may have ended early, for lack of what it has learned */
    g_hash_table_foreach(facts->definitions, forget_unmet, facts);
    return facts->has_replaced;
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
    g_hash_table_foreach(facts->definitions, expect_definitions, facts);

    /* A dynamic size is checked where it is defined, and an inherited one where its body is entered. */
    for (guint r = 0; r < facts->replaced->len && !facts->is_inner; r++)
        if (!size_is_dynamic(sizes_in(facts->replaced)[r]) &&
            !require_range(facts, sizes_in(facts->replaced)[r], sizes_in(facts->replacements)[r]))
            add_condition(facts, (SizeCondition){size_of(1), size_of(0), false,
                                                 "the ranges of its dimensions contradict each other"});
}
