/* Winograd's inner product takes two terms in one multiplication and two additions:
 *
 *     x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1
 *
 * The last two products are summed once for each row and once for each column. It pays where a core has
 * adders beside its multipliers. Only every other vector of columns is computed so, which keeps both busy,
 * and lets the additions overwrite the broadcasts of x that the plain vector has finished with. */
#include "base/integer.h"
#include "tuner/rewrites/operands.h"

static SymShape data_shape(const Splice *splice, const Operands *operands) {
    return splice->result->tensors[operands->data].shape;
}

/* A sum over the terms, with the first dimensions of the data and perhaps the columns. It has no body yet. */
static TeTensor sum_over_terms(const Splice *splice, const Operands *operands, int dimensions,
                               bool has_columns) {
    const SymShape *weights = &operands->weights.shape;
    TeTensor sum = {
        .kind = TE_STAGE, .type = DTYPE_F32, .shape = data_shape(splice, operands), .reducer = TE_ADD};
    sum.shape.rank = dimensions;
    if (has_columns)
        sum.shape.dims[sum.shape.rank++] = weights->dims[weights->rank - 1];
    for (int k = 0; k < operands->terms; k++)
        sum.reduce_extents[sum.reduce_count++] = weights->dims[operands->batch + k];
    return sum;
}

/* The first or the second term of a pair. The two lie a few terms apart, so that whole vectors of each can be
 * loaded for the rows' surplus. */
static const TeExpr *half_of(Arena *arena, const Operands *paired, const TeExpr *pair, int half) {
    enum { MAX_DISTANCE = 8 };
    const SymShape *weights = &paired->weights.shape;
    int64_t distance = common_divisor(size_value(weights->dims[weights->rank - 2]), MAX_DISTANCE);
    const TeExpr *group = te_binary(arena, TE_DIV, pair, te_index(arena, distance));
    const TeExpr *first =
        te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, group, te_index(arena, 2 * distance)),
                  te_binary(arena, TE_MOD, pair, te_index(arena, distance)));
    return te_binary(arena, TE_ADD, first, te_index(arena, half * distance));
}

/* For such a sum. `half` is 0 or 1 if its last axis counts pairs of terms, and -1 if it counts terms. */
static const TeExpr *load_data(const Splice *splice, const Operands *operands, const TeTensor *sum,
                               int half) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    int outer = operands->batch + operands->rows, rank = outer + operands->terms;
    for (int d = 0; d < rank; d++) {
        indices[d] = te_axis(splice->arena, d < outer ? d : d - outer + sum->shape.rank);
        indices[d] =
            d + 1 == rank && half >= 0 ? half_of(splice->arena, operands, indices[d], half) : indices[d];
    }
    return te_load(splice->arena, operands->data, DTYPE_F32, rank, indices);
}

static const TeExpr *load_weights(const Splice *splice, const Operands *operands, const TeTensor *sum,
                                  int weights) {
    const TeExpr *indices[SHAPE_MAX_RANK];
    int column = operands->batch + operands->terms;
    for (int d = 0; d < column; d++)
        indices[d] = te_axis(splice->arena, d < operands->batch ? d : d - operands->batch + sum->shape.rank);
    indices[column] = te_axis(splice->arena, sum->shape.rank - 1);
    return te_load(splice->arena, weights, DTYPE_F32, column + 1, indices);
}

int multiply_plainly(Splice *splice, const Operands *operands) {
    int weights = splice_add(splice, operands->weights, "weights");
    TeTensor sum = sum_over_terms(splice, operands, operands->batch + operands->rows, true);
    sum.body = te_binary(splice->arena, TE_MUL, load_data(splice, operands, &sum, -1),
                         load_weights(splice, operands, &sum, weights));
    return splice_add(splice, sum, "product");
}

/* The first or the second terms' weights are a tensor of their own, since a pack serves one load. */
static int add_half_of_weights(Splice *splice, const Operands *paired, int half) {
    TeTensor weights = paired->weights;
    const TeExpr *axes[TE_MAX_AXES];
    for (int axis = 0; axis < te_axis_count(&weights); axis++) {
        axes[axis] = te_axis(splice->arena, axis);
        axes[axis] =
            axis == weights.shape.rank - 2 ? half_of(splice->arena, paired, axes[axis], half) : axes[axis];
    }
    weights.body = te_substitute(splice->arena, weights.body, axes);
    return splice_add(splice, weights, half ? "second" : "first");
}

/* The sums of x0 * x1 and of w0 * w1, at a point of the product. */
static const TeExpr *add_surplus(Splice *splice, const Operands *paired, const int weights[2]) {
    Arena *arena = splice->arena;
    int column = paired->batch + paired->rows;
    TeTensor of_rows = sum_over_terms(splice, paired, column, false);
    of_rows.body = te_binary(arena, TE_MUL, load_data(splice, paired, &of_rows, 0),
                             load_data(splice, paired, &of_rows, 1));
    const TeExpr *row_surplus = splice_load(splice, splice_add(splice, of_rows, "row_surplus"), 0);

    TeTensor of_columns = sum_over_terms(splice, paired, paired->batch, true);
    of_columns.body = te_binary(arena, TE_MUL, load_weights(splice, paired, &of_columns, weights[0]),
                                load_weights(splice, paired, &of_columns, weights[1]));
    const TeExpr *indices[SHAPE_MAX_RANK];
    for (int d = 0; d <= paired->batch; d++)
        indices[d] = te_axis(arena, d < paired->batch ? d : column);
    int columns = splice_add(splice, of_columns, "column_surplus");
    return te_binary(arena, TE_ADD, row_surplus,
                     te_load(arena, columns, DTYPE_F32, paired->batch + 1, indices));
}

int multiply_in_pairs(Splice *splice, const Operands *operands, int run) {
    Arena *arena = splice->arena;
    Operands paired = *operands;
    Size *terms = &paired.weights.shape.dims[paired.weights.shape.rank - 2];
    *terms = size_of(size_value(*terms) / 2);
    int weights[2], column = paired.batch + paired.rows;
    for (int half = 0; half < 2; half++)
        weights[half] = add_half_of_weights(splice, &paired, half);
    const TeExpr *surplus = add_surplus(splice, &paired, weights);

    TeTensor sum = sum_over_terms(splice, &paired, column, true);
    const TeExpr *x[2], *w[2];
    for (int half = 0; half < 2; half++) {
        x[half] = load_data(splice, &paired, &sum, half);
        w[half] = load_weights(splice, &paired, &sum, weights[half]);
    }
    const TeExpr *place = te_binary(arena, TE_MOD, te_axis(arena, column), te_index(arena, 2 * (int64_t)run));
    const TeExpr *is_paired = te_binary(arena, TE_GE, place, te_index(arena, run));
    sum.body = te_select(
        arena, is_paired,
        te_binary(arena, TE_MUL, te_binary(arena, TE_ADD, x[0], w[1]), te_binary(arena, TE_ADD, x[1], w[0])),
        te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, x[0], w[0]), te_binary(arena, TE_MUL, x[1], w[1])));

    const TeExpr *total = splice_load(splice, splice_add(splice, sum, "pairs"), 0);
    TeTensor product = {.kind = TE_STAGE, .type = DTYPE_F32, .shape = sum.shape};
    product.body = te_select(arena, is_paired, te_binary(arena, TE_SUB, total, surplus), total);
    return splice_add(splice, product, "product");
}
