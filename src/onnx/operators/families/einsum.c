/* Einsum, as a chain of products of two operands each. The cheapest pair goes first. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"

#include <math.h>
#include <string.h>

/* Labels are numbered in the order of an implicit output: the ellipsis's dimensions, A to Z, a to z. */
enum { LETTER_COUNT = 26, LABEL_COUNT = SHAPE_MAX_RANK + 2 * LETTER_COUNT };
/* Choosing the pairs takes cubic time. */
enum { MAX_OPERANDS = 64 };

typedef uint64_t LabelSet;
G_STATIC_ASSERT(LABEL_COUNT <= 64);

typedef struct {
    Node *node;
    int rank, labels[SHAPE_MAX_RANK];
} EinsumTerm;

typedef struct {
    Op *op;
    EinsumTerm terms[MAX_OPERANDS], output;
    int count;
    Size lengths[LABEL_COUNT];
} Einsum;

static LabelSet set_of(int label) {
    return UINT64_C(1) << label;
}

/* An operand's dimension of length 1 is broadcast, so it does not count. */
static LabelSet labels_of(const EinsumTerm *term) {
    LabelSet set = 0;
    for (int d = 0; d < term->rank; d++)
        if (!term->node || !size_is(term->node->shape.dims[d], 1))
            set |= set_of(term->labels[d]);
    return set;
}

static tn_status add_label(Op *op, EinsumTerm *term, int label) {
    if (term->rank == SHAPE_MAX_RANK)
        return error_set(op->err, "it needs a tensor whose rank is above the limit of %d", SHAPE_MAX_RANK);
    term->labels[term->rank++] = label;
    return TN_OK;
}

static tn_status parse_term(Op *op, const char *text, int ellipsis_rank, EinsumTerm *term) {
    const char *ellipsis = strstr(text, "...");
    for (const char *c = text; *c; c++) {
        if (c == ellipsis) {
            for (int back = ellipsis_rank; back > 0; back--)
                TRY(add_label(op, term, SHAPE_MAX_RANK - back));
            c += 2;
        } else if (g_ascii_isalpha(*c)) {
            TRY(add_label(op, term,
                          SHAPE_MAX_RANK + (g_ascii_isupper(*c) ? *c - 'A' : LETTER_COUNT + *c - 'a')));
        } else {
            return error_set(op->err, "the term \"%.40s\" must be letters with at most one ellipsis", text);
        }
    }
    return TN_OK;
}

/* Reads an operand's term, and counts the uses of its labels. */
static tn_status add_operand(Einsum *einsum, const char *text, int uses[LABEL_COUNT]) {
    Op *op = einsum->op;
    EinsumTerm *term = &einsum->terms[einsum->count];
    term->node = op->inputs[einsum->count++];
    const SymShape *shape = &term->node->shape;
    TRY(parse_term(op, text, shape->rank + 3 - (int)MIN(strlen(text), G_MAXINT), term));
    if (term->rank != shape->rank)
        return error_set(op->err, "the term \"%.40s\" does not fit an operand of rank %d", text, shape->rank);
    for (int d = 0; d < term->rank; d++) {
        Size *length = &einsum->lengths[term->labels[d]];
        if (uses[term->labels[d]]++ == 0)
            *length = shape->dims[d];
        else if (!op_assume_broadcast(op, shape->dims[d], length))
            return error_set(op->err, "dimension %d of the term \"%.40s\" has another length elsewhere", d,
                             text);
    }
    return TN_OK;
}

/* `text` is null if the output is implicit. */
static tn_status add_output(Einsum *einsum, const char *text, const int uses[LABEL_COUNT]) {
    EinsumTerm *output = &einsum->output;
    int ellipsis_rank = 0;
    for (int label = 0; label < LABEL_COUNT; label++) {
        bool is_ellipsis = label < SHAPE_MAX_RANK && uses[label];
        ellipsis_rank += is_ellipsis;
        if (!text && (is_ellipsis || uses[label] == 1))
            TRY(add_label(einsum->op, output, label));
    }
    TRY(parse_term(einsum->op, text ? text : "", ellipsis_rank, output));
    for (int d = 0; d < output->rank; d++)
        if (!uses[output->labels[d]] || __builtin_popcountll(labels_of(output)) != output->rank)
            return error_set(einsum->op->err, "its output repeats a letter, or has one that no operand has");
    return TN_OK;
}

static tn_status parse_equation(Einsum *einsum) {
    Op *op = einsum->op;
    g_autoptr(GString) equation = g_string_new(op_string(op, "equation", ""));
    g_string_replace(equation, " ", "", 0);
    char *arrow = strstr(equation->str, "->");
    if (arrow)
        *arrow = '\0';
    g_auto(GStrv) texts = g_strsplit(equation->str, ",", -1); /* none for the empty term of one scalar */
    if (MAX(g_strv_length(texts), 1) != (guint)op->input_count || op->input_count > MAX_OPERANDS)
        return error_set(op->err, "its equation must have a term for each input, and at most %d",
                         MAX_OPERANDS);
    int uses[LABEL_COUNT] = {0};
    for (int i = 0; i < op->input_count; i++)
        TRY(add_operand(einsum, texts[i] ? texts[i] : "", uses));
    return add_output(einsum, arrow ? arrow + 2 : NULL, uses);
}

/* The labels of the output and of all terms but two. */
static LabelSet needed_beyond(const Einsum *einsum, int a, int b) {
    LabelSet set = labels_of(&einsum->output);
    for (int i = 0; i < einsum->count; i++)
        set |= i == a || i == b ? 0 : labels_of(&einsum->terms[i]);
    return set;
}

static const TeExpr *load_term(Op *op, const EinsumTerm *term, const int axes[LABEL_COUNT]) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d < term->rank; d++)
        indices[d] = size_is(term->node->shape.dims[d], 1) ? te_index(op->arena, 0)
                                                           : expr_axis(op, axes[term->labels[d]]);
    return access_at(op->graph, term->node, indices);
}

/* Fills the node of `result`: the product of one or two terms, summed over the labels that it lacks. */
static tn_status contract(const Einsum *einsum, const EinsumTerm *a, const EinsumTerm *b,
                          EinsumTerm *result) {
    Op *op = einsum->op;
    int axes[LABEL_COUNT] = {0};
    SymShape shape = {.rank = result->rank};
    LabelSet summed = labels_of(a) | (b ? labels_of(b) : 0);
    for (int d = 0; d < result->rank; d++) {
        axes[result->labels[d]] = d;
        shape.dims[d] = einsum->lengths[result->labels[d]];
        summed &= ~set_of(result->labels[d]);
    }

    Stage stage = {.reducer = TE_ADD, .layout = b && summed ? LAYOUT_ROW_MAJOR : LAYOUT_OF_INPUT};
    for (int d = 0; d < a->rank; d++) { /* `a` has them all, since each term first sums what only it has */
        int label = a->labels[d];
        if (!(summed & set_of(label)))
            continue;
        summed &= ~set_of(label);
        axes[label] = shape.rank + stage.reduce_count;
        stage.reduce_extents[stage.reduce_count++] = einsum->lengths[label];
    }

    stage.body = load_term(op, a, axes);
    if (b)
        stage.body = expr_binary(op, stage.body, TE_MUL, load_term(op, b, axes));
    return op_compute(op, &shape, stage, &result->node);
}

/* Replaces term `a` by its product with term `b`, or by itself if they are one, without the labels that
 * nothing else needs. */
static tn_status reduce_terms(Einsum *einsum, int a, int b) {
    EinsumTerm *terms = einsum->terms, result = {0};
    LabelSet kept = needed_beyond(einsum, a, b) & (labels_of(&terms[a]) | labels_of(&terms[b]));
    if (a == b && kept == labels_of(&terms[a]))
        return TN_OK;
    for (int side = 0; side < 2; side++) {
        const EinsumTerm *term = &terms[side ? b : a];
        for (int d = 0; d < term->rank; d++) {
            if (kept & set_of(term->labels[d]))
                TRY(add_label(einsum->op, &result, term->labels[d]));
            kept &= ~set_of(term->labels[d]);
        }
    }
    TRY(contract(einsum, &terms[a], a == b ? NULL : &terms[b], &result));
    terms[a] = result;
    if (a != b)
        terms[b] = terms[--einsum->count];
    return TN_OK;
}

/* The multiplications in the product of two terms. An outer product only makes work, so it comes last. */
static double pair_cost(const Einsum *einsum, int a, int b) {
    LabelSet left = labels_of(&einsum->terms[a]), right = labels_of(&einsum->terms[b]);
    double cost = left && right && !(left & right) ? 0x1p100 : 1;
    for (int label = 0; label < LABEL_COUNT; label++)
        cost *= (left | right) & set_of(label) ? (double)size_typical_extent(einsum->lengths[label]) : 1;
    return cost;
}

static tn_status multiply_cheapest_pair(Einsum *einsum) {
    int first = 0, second = 1;
    double min = INFINITY;
    for (int b = 1; b < einsum->count; b++) {
        for (int a = 0; a < b; a++) {
            double cost = pair_cost(einsum, a, b);
            if (cost < min) {
                min = cost;
                first = a;
                second = b;
            }
        }
    }
    return reduce_terms(einsum, first, second);
}

static tn_status build_einsum(Op *op) {
    Einsum einsum = {.op = op};
    TRY(parse_equation(&einsum));
    for (int i = 0; i < einsum.count; i++)
        TRY(reduce_terms(&einsum, i, i));
    while (einsum.count > 2)
        TRY(multiply_cheapest_pair(&einsum));
    TRY(contract(&einsum, &einsum.terms[0], einsum.count > 1 ? &einsum.terms[1] : NULL, &einsum.output));
    op->outputs[0] = einsum.output.node;
    return TN_OK;
}

const Operator EINSUM_OPERATORS[] = {
    {"Einsum", 1, ANY_COUNT, TE_TAKES_NUMBER, ANY_COUNT, .build = build_einsum},
    {0},
};
