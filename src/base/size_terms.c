/* The one copy of each atom and of each polynomial's terms, with its text. The text also orders them, so that
 * a size's form does not depend on addresses, or on which was made first. */
#include "base/size_terms.h"

#include <inttypes.h>
#include <string.h>

static const SizeTerms INVALID_TERMS = {.text = "<too large>", .typical = 1};

Size size_invalid(void) {
    return (Size){.terms = &INVALID_TERMS};
}

bool size_is_valid(Size size) {
    return size.terms != &INVALID_TERMS;
}

int64_t saturated_sum(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

int64_t saturated_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? INT64_MIN : INT64_MAX) : product;
}

typedef struct {
    GMutex lock;
    GHashTable *objects;
} InternTable;

/* The object that was stored under these bytes, or else the one that `make` gives for them. */
static const void *intern(InternTable *table, const void *key, size_t bytes,
                          void *(*make)(const void *key, size_t bytes)) {
    g_mutex_lock(&table->lock);
    if (!table->objects)
        table->objects = g_hash_table_new(g_bytes_hash, g_bytes_equal);

    g_autoptr(GBytes) wanted = g_bytes_new_static(key, bytes);
    void *object = g_hash_table_lookup(table->objects, wanted);
    if (!object) {
        object = make(key, bytes);
        g_hash_table_insert(table->objects, g_bytes_new(key, bytes), object);
    }
    g_mutex_unlock(&table->lock);
    return object;
}

/* Text. */

int monomial_degree(const Monomial *monomial) {
    int degree = 0;
    while (degree < SIZE_MAX_DEGREE && monomial->atoms[degree])
        degree++;
    return degree;
}

static uint64_t magnitude(int64_t number) {
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

static void append_monomial(GString *out, const Monomial *monomial) {
    int degree = monomial_degree(monomial);
    bool has_number = magnitude(monomial->factor) != 1, is_negated = out->len == 0 && monomial->factor < 0;
    g_string_append(out, is_negated ? "-" : out->len == 0 ? "" : monomial->factor < 0 ? " - " : " + ");
    if (has_number)
        g_string_append_printf(out, "%" PRIu64, magnitude(monomial->factor));

    for (int i = 0; i < degree; i++) {
        bool is_enclosed =
            monomial->atoms[i]->op == SIZE_QUOTIENT && (degree > 1 || has_number || is_negated);
        g_string_append_printf(out, is_enclosed ? "%s(%s)" : "%s%s", i > 0 || has_number ? " * " : "",
                               monomial->atoms[i]->text);
    }
}

static void append_size(GString *out, Size size) {
    if (size_is_fixed(size))
        g_string_append_printf(out, "%" PRId64, size.offset);
    else if (size.offset == 0)
        g_string_append(out, size.terms->text);
    else
        g_string_append_printf(out, "%s %c %" PRIu64, size.terms->text, size.offset < 0 ? '-' : '+',
                               magnitude(size.offset));
}

const char *size_text(Arena *arena, Size size) {
    g_autoptr(GString) text = g_string_new(NULL);
    append_size(text, size);
    return arena_printf(arena, "%s", text->str);
}

static char *operation_text(SizeOp op, const Size operands[2]) {
    GString *text = g_string_new(op == SIZE_MINIMUM ? "min(" : op == SIZE_MAXIMUM ? "max(" : "");
    for (int i = 0; i < 2; i++) {
        bool is_enclosed = op == SIZE_QUOTIENT && !size_is_fixed(operands[i]) && !size_as_symbol(operands[i]);
        g_string_append(text, i == 0 ? "" : op == SIZE_QUOTIENT ? " / " : ", ");
        g_string_append(text, is_enclosed ? "(" : "");
        append_size(text, operands[i]);
        g_string_append(text, is_enclosed ? ")" : "");
    }
    g_string_append(text, op == SIZE_QUOTIENT ? "" : ")");
    return g_string_free(text, false);
}

/* Atoms. */

/* What tells one atom from another. It has no padding. */
typedef struct {
    int64_t op;
    SizeSymbol symbol;
    Size operands[2];
} AtomKey;

static void *make_atom(const void *bytes, size_t count) {
    (void)count;
    const AtomKey *key = bytes;
    SizeAtom *atom = g_new(SizeAtom, 1);
    *atom = (SizeAtom){(SizeOp)key->op,
                       key->symbol,
                       {key->operands[0], key->operands[1]},
                       key->symbol.name,
                       .typical = key->symbol.typical};
    if (atom->op == SIZE_SYMBOL)
        return atom;

    atom->text = operation_text(atom->op, atom->operands);
    Size a = size_of(size_typical(atom->operands[0])), b = size_of(size_typical(atom->operands[1]));
    atom->typical = size_typical(size_apply(atom->op, a, b));
    atom->operations = 1;
    for (int i = 0; i < 2; i++)
        atom->operations += size_is_fixed(atom->operands[i]) ? 0 : atom->operands[i].terms->operations;
    return atom;
}

static Size size_of_atom(AtomKey key) {
    static InternTable atoms;
    return size_of_monomial((Monomial){1, {intern(&atoms, &key, sizeof key, make_atom)}});
}

Size size_of_symbol(SizeSymbol symbol) {
    if (symbol.min == symbol.max)
        return size_of(symbol.min);
    symbol.name = g_intern_string(symbol.name);
    symbol.typical = CLAMP(symbol.typical, symbol.min, symbol.max);
    return size_of_atom((AtomKey){SIZE_SYMBOL, .symbol = symbol});
}

Size size_of_operation(SizeOp op, Size a, Size b) {
    return size_of_atom((AtomKey){op, .operands = {a, b}});
}

const SizeAtom *size_as_atom(Size size) {
    if (size_is_fixed(size) || size.offset != 0 || size.terms->count != 1)
        return NULL;
    const Monomial *only = size.terms->monomials;
    return only->factor == 1 && !only->atoms[1] ? only->atoms[0] : NULL;
}

/* Polynomials. */

static int compare_atoms(const SizeAtom *a, const SizeAtom *b) {
    if (a == b || !a || !b)
        return (a == NULL) - (b == NULL);
    if (a->operations != b->operations)
        return a->operations - b->operations;
    int order = strcmp(a->text, b->text);
    return order ? order : a < b ? -1 : 1;
}

/* A higher degree comes first. Multiplying two monomials by a third keeps their order. */
static int compare_monomials(const Monomial *a, const Monomial *b) {
    int order = monomial_degree(b) - monomial_degree(a);
    for (int i = 0; order == 0 && i < SIZE_MAX_DEGREE; i++)
        order = compare_atoms(a->atoms[i], b->atoms[i]);
    return order;
}

Monomial monomial_product(const Monomial *a, const Monomial *b, bool *has_failed) {
    Monomial product = {0};
    int left = monomial_degree(a), right = monomial_degree(b);
    if (left + right > SIZE_MAX_DEGREE || __builtin_mul_overflow(a->factor, b->factor, &product.factor)) {
        *has_failed = true;
        return (Monomial){0};
    }

    for (int i = 0, j = 0; i + j < left + right;) {
        const SizeAtom **next = &product.atoms[i + j];
        bool takes_left = j == right || (i < left && compare_atoms(a->atoms[i], b->atoms[j]) <= 0);
        *next = takes_left ? a->atoms[i++] : b->atoms[j++];
    }
    return product;
}

bool monomial_remove(Monomial *monomial, const SizeAtom *atom) {
    int at = 0;
    while (at < SIZE_MAX_DEGREE && monomial->atoms[at] != atom)
        at++;
    if (at == SIZE_MAX_DEGREE)
        return false;
    for (; at < SIZE_MAX_DEGREE; at++)
        monomial->atoms[at] = at + 1 < SIZE_MAX_DEGREE ? monomial->atoms[at + 1] : NULL;
    return true;
}

void polynomial_add(Polynomial *sum, Monomial monomial) {
    if (!monomial.atoms[0] || monomial.factor == 0) {
        sum->has_failed |= __builtin_add_overflow(sum->constant, monomial.factor, &sum->constant);
        return;
    }

    Monomial *at = sum->monomials, *end = at + sum->count;
    while (at < end && compare_monomials(at, &monomial) < 0)
        at++;
    if (at < end && compare_monomials(at, &monomial) == 0) {
        sum->has_failed |= __builtin_add_overflow(at->factor, monomial.factor, &at->factor);
        if (at->factor == 0)
            memmove(at, at + 1, (size_t)(--sum->count - (at - sum->monomials)) * sizeof *at);
    } else if (sum->count == SIZE_MAX_MONOMIALS) {
        sum->has_failed = true;
    } else {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        *at = monomial;
        sum->count++;
    }
}

static void *make_terms(const void *monomials, size_t bytes) {
    SizeTerms *terms = g_malloc0(sizeof *terms + bytes);
    memcpy(terms->monomials, monomials, bytes);
    terms->count = (int)(bytes / sizeof(Monomial));

    GString *text = g_string_new(NULL);
    for (int is_negative = 0; is_negative < 2; is_negative++)
        for (int m = 0; m < terms->count; m++)
            if ((terms->monomials[m].factor < 0) == is_negative)
                append_monomial(text, &terms->monomials[m]);
    terms->text = g_string_free(text, false);

    for (const Monomial *monomial = terms->monomials; monomial < terms->monomials + terms->count;
         monomial++) {
        int64_t value = monomial->factor;
        for (int i = 0; i < monomial_degree(monomial); i++) {
            value = saturated_product(value, monomial->atoms[i]->typical);
            terms->operations += monomial->atoms[i]->operations;
        }
        terms->typical = saturated_sum(terms->typical, value);
    }
    return terms;
}

Size polynomial_finish(const Polynomial *polynomial) {
    if (polynomial->has_failed)
        return size_invalid();
    if (polynomial->count == 0)
        return size_of(polynomial->constant);

    static InternTable all_terms;
    const SizeTerms *terms =
        intern(&all_terms, polynomial->monomials, (size_t)polynomial->count * sizeof(Monomial), make_terms);
    return strlen(terms->text) > SIZE_MAX_TEXT_LENGTH ? size_invalid() : (Size){polynomial->constant, terms};
}

Size size_of_monomial(Monomial monomial) {
    Polynomial polynomial = {0};
    polynomial_add(&polynomial, monomial);
    return polynomial_finish(&polynomial);
}
