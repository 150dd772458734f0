/* Sums of values times known coefficients, in few operations.
 *
 * A pair of values that several sums take in the same ratio is added once, and that sum replaces the pair in
 * all of them. The most frequent pair goes first. That finds the butterflies of a transform without knowing
 * which one it is. */
#include "schedule/lower/lowering.h"

#include <math.h>
#include <stdlib.h>

/* The search for pairs is quadratic in a sum's terms. */
enum { MAX_PAIRED_TERMS = 256 };

typedef struct {
    IrValue first, second;
    double ratio; /* of the first's coefficient to the second's */
    int terms[2];
} Pair;

static int compare_terms(const void *a, const void *b) {
    const SumTerm *x = a, *y = b;
    return x->sum != y->sum ? x->sum - y->sum : x->value - y->value;
}

static int compare_pairs(gconstpointer a, gconstpointer b) {
    const Pair *x = a, *y = b;
    if (x->first != y->first || x->second != y->second)
        return x->first != y->first ? x->first - y->first : x->second - y->second;
    return (x->ratio > y->ratio) - (x->ratio < y->ratio);
}

/* Leaves equal pairs together, and returns the start of the longest run of them. */
static const Pair *commonest_pair(const SumTerm terms[], int count, GArray *pairs, int *length) {
    g_array_set_size(pairs, 0);
    for (int i = 0; i < count; i++) {
        for (int j = i + 1; j < count && terms[j].sum == terms[i].sum; j++) {
            Pair pair = {terms[i].value, terms[j].value, terms[i].coefficient / terms[j].coefficient, {i, j}};
            if (terms[i].coefficient != 0 && terms[j].coefficient != 0 && isfinite(pair.ratio))
                g_array_append_val(pairs, pair);
        }
    }
    g_array_sort(pairs, compare_pairs);
    const Pair *all = (const Pair *)pairs->data, *best = NULL;
    *length = 0;
    for (guint start = 0, end = 0; start < pairs->len; start = end) {
        while (end < pairs->len && compare_pairs(&all[start], &all[end]) == 0)
            end++;
        if ((int)(end - start) > *length) {
            best = &all[start];
            *length = (int)(end - start);
        }
    }
    return best;
}

/* sum + coefficient * value, where `sum` may be IR_NONE. */
static IrValue add_scaled(IrBuilder *ir, IrValue sum, double coefficient, IrValue value) {
    DType type = ir_get(ir, value)->type;
    if (sum != IR_NONE && fabs(coefficient) == 1)
        return ir_binary(ir, coefficient > 0 ? TE_ADD : TE_SUB, sum, value);
    if (fabs(coefficient) == 1)
        return coefficient > 0 ? value : ir_unary(ir, TE_NEG, value);
    IrValue factor = ir_constant(ir, type, dtype_round(type, (Scalar){.real = coefficient}));
    return sum == IR_NONE ? ir_binary(ir, TE_MUL, factor, value) : ir_multiply_add(ir, factor, value, sum);
}

/* Zero coefficients mark the terms that are gone. */
static void share_pairs(IrBuilder *ir, SumTerm terms[], int count) {
    g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(Pair));
    for (;;) {
        int length;
        qsort(terms, (size_t)count, sizeof *terms, compare_terms);
        const Pair *run = commonest_pair(terms, count, pairs, &length);
        if (length < 2 || run->first == run->second)
            return;
        /* The one whose coefficient is 1 keeps it, which may save the product. */
        int kept = fabs(terms[run->terms[0]].coefficient) != 1;
        const SumTerm *base = &terms[run->terms[kept]], *other = &terms[run->terms[!kept]];
        IrValue shared = add_scaled(ir, base->value, other->coefficient / base->coefficient, other->value);
        for (const Pair *pair = run; pair < run + length; pair++) {
            terms[pair->terms[kept]].value = shared;
            terms[pair->terms[!kept]].coefficient = 0;
        }
    }
}

/* Adds up the coefficients of a value that a sum takes twice. */
static void join_repeats(SumTerm terms[], int count) {
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    for (int i = 1; i < count; i++) {
        if (compare_terms(&terms[i - 1], &terms[i]) == 0) {
            terms[i].coefficient += terms[i - 1].coefficient;
            terms[i - 1].coefficient = 0;
        }
    }
}

void lower_sums(IrBuilder *ir, SumTerm terms[], int count, IrValue sums[]) {
    if (count <= MAX_PAIRED_TERMS) {
        join_repeats(terms, count);
        share_pairs(ir, terms, count);
    }
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    for (int start = 0, end = 0; start < count; start = end) {
        IrValue *sum = &sums[terms[start].sum];
        for (end = start; end < count && terms[end].sum == terms[start].sum; end++) {
            if (*sum == IR_NONE && fabs(terms[end].coefficient) == 1) {
                *sum = add_scaled(ir, IR_NONE, terms[end].coefficient, terms[end].value);
                terms[end].coefficient = 0;
            }
        }
        for (int i = start; i < end; i++)
            if (terms[i].coefficient != 0)
                *sum = add_scaled(ir, *sum, terms[i].coefficient, terms[i].value);
    }
}
