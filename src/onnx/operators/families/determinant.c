/* Det, by Gaussian elimination with partial pivoting. Each step is a few stages, and leaves matrices that are
 * one row and one column smaller. */
#include "onnx/operators/families/reduction.h"
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"

#include <inttypes.h>

/* Every step has tasks of its own, so the time to compile grows with the size. */
enum { MAX_ROWS = 32 };

/* In a stage whose axis 0 is the batch. */
static const TeExpr *element(Op *op, const Node *matrices, const TeExpr *row, const TeExpr *column) {
    return access_at(op->graph, matrices, (const TeExpr *[]){te_axis(op->arena, 0), row, column});
}

static Node *matrices_of(Op *op, const Node *like, int64_t rows, int64_t columns, const TeExpr *body) {
    return op_map(op, &(SymShape){.rank = 3, .dims = {like->shape.dims[0], size_of(rows), size_of(columns)}},
                  body);
}

/* Returns what is left of `a`, and sets the factor by which its determinant is greater. */
static Node *eliminate(Op *op, const Node *a, Node **factor) {
    Arena *arena = op->arena;
    int64_t size = size_value(a->shape.dims[1]);
    const TeExpr *first = te_index(arena, 0), *i = te_axis(arena, 1), *j = te_axis(arena, 2);
    Node *sizes = matrices_of(op, a, size, 1, te_unary(arena, TE_ABS, element(op, a, i, first)));
    const TeExpr *chosen = op_load(op, reduction_position(op, sizes, TE_MAX, 1, false));
    Node *pivot_row = matrices_of(op, a, 1, size, element(op, a, chosen, j));
    const TeExpr *pivot = element(op, pivot_row, first, first);
    *factor = matrices_of(
        op, a, 1, 1,
        te_select(arena, te_binary(arena, TE_EQ, chosen, first), pivot, te_unary(arena, TE_NEG, pivot)));

    /* The first row takes the place of the chosen one. */
    const TeExpr *row = op_affine(op, i, 1, 1), *column = op_affine(op, j, 1, 1);
    const TeExpr *is_swapped = te_binary(arena, TE_EQ, chosen, row);
    const TeExpr *leading =
        te_select(arena, is_swapped, element(op, a, first, first), element(op, a, row, first));
    const TeExpr *value =
        te_select(arena, is_swapped, element(op, a, first, column), element(op, a, row, column));
    const TeExpr *ratio = te_select(arena, formula_number(op, pivot, TE_EQ, 0), te_number(arena, a->type, 0),
                                    te_binary(arena, TE_DIV, leading, pivot));
    const TeExpr *removed = formula_product(op, ratio, element(op, pivot_row, first, column));
    return matrices_of(op, a, size - 1, size - 1, te_binary(arena, TE_SUB, value, removed));
}

static tn_status build_determinant(Op *op) {
    Node *x = op->inputs[0];
    int rank = x->shape.rank;
    if (rank < 2 || !op_assume_equal(op, x->shape.dims[rank - 1], x->shape.dims[rank - 2]))
        return error_set(op->err, "its last two dimensions must be a square matrix");
    int64_t size = 0;
    TRY(op_fixed(op, x->shape.dims[rank - 1], &size));
    if (size > MAX_ROWS) {
        error_format(op->err, "its matrices have %" PRId64 " rows, more than the limit of %d", size,
                     MAX_ROWS);
        return error_hint(op->err, "hand it to a function of your own, with --call Det=C_FUNCTION");
    }

    SymShape batch = {.rank = rank - 2};
    for (int d = 0; d < batch.rank; d++)
        batch.dims[d] = x->shape.dims[d];
    if (sym_shape_is_empty(&x->shape))
        return op_compute(op, &batch, (Stage){.body = te_number(op->arena, x->type, 1)}, &op->outputs[0]);

    Node *rest = graph_reshape(
        op->graph, x,
        &(SymShape){.rank = 3, .dims = {sym_shape_elements(&batch), size_of(size), size_of(size)}});
    Node *factors[MAX_ROWS] = {NULL};
    for (int step = 0; step < size - 1; step++)
        rest = eliminate(op, rest, &factors[step]);
    for (int step = 0; step < size - 1; step++)
        rest = op_combine(op, rest, TE_MUL, factors[step]);
    op->outputs[0] = graph_reshape(op->graph, rest, &batch);
    return TN_OK;
}

const Operator DETERMINANT_OPERATORS[] = {
    {"Det", 1, 1, TE_TAKES_FLOAT, 1, .build = build_determinant,
     .needs_fixed = "the matrices' rows and columns"},
    {0},
};
