/* Chooses the products of a task that are large enough for a method, and puts the method's steps together. */
#include "tuner/rewrites/operands.h"
#include "tuner/rewrites/rewrite.h"

enum {
    MIN_PAIRED_ROWS = 16,    /* with fewer, reading the weights takes longer than multiplying */
    MIN_STRASSEN_ROWS = 40,  /* likewise, for half as many rows */
    MIN_STRASSEN_SIDE = 128, /* of the terms and the columns; below it, the sums cost more than is saved */
};
static const double MIN_POINTS = 1e6;
/* Of the rows, for the one that makes their number even. */
static const double MAX_SURPLUS_SHARE = 0.04;

/* The axis of rows that loses least by being halved, the last of equals; -1 if all lose too much. */
static int row_axis_to_halve(const TeTensor *stage) {
    int best = -1;
    double least = MAX_SURPLUS_SHARE;
    for (int axis = 0; axis + 1 < stage->shape.rank; axis++) {
        int64_t extent = te_typical_extent(stage, axis);
        double surplus = size_is_fixed(stage->shape.dims[axis]) ? (double)(extent % 2) : 0.5;
        if (surplus / (double)extent <= least) {
            least = surplus / (double)extent;
            best = axis;
        }
    }
    return best;
}

static bool suits(const TeTensor *stage, FastProduct method) {
    double terms = te_reduction_length(stage),
           columns = (double)te_typical_extent(stage, stage->shape.rank - 1);
    double rows = te_stage_points(stage) / terms / columns;
    int divisor = 1 << (method.has_strassen + method.has_pairs);
    if (te_stage_points(stage) < MIN_POINTS || te_axis_count(stage) > SHAPE_MAX_RANK ||
        te_typical_extent(stage, te_axis_count(stage) - 1) % divisor != 0)
        return false;
    if (!method.has_strassen)
        return rows >= MIN_PAIRED_ROWS;
    return rows >= MIN_STRASSEN_ROWS && MIN(terms, columns) >= MIN_STRASSEN_SIDE &&
           row_axis_to_halve(stage) >= 0;
}

static const TeProgram *rewrite_one(Arena *arena, const TeProgram *program, const ProductStage *product,
                                    FastProduct method, int lanes) {
    Splice splice = splice_begin(arena, program, product->index);
    Scales scales;
    Halves halves = {row_axis_to_halve(product->stage), lanes};
    Operands operands = balance_operands(&splice, product, &scales);
    if (method.has_strassen)
        operands = strassen_split(&splice, &operands, halves);
    int result = method.has_pairs ? multiply_in_pairs(&splice, &operands, lanes)
                                  : multiply_plainly(&splice, &operands);
    if (method.has_strassen)
        result = strassen_join(&splice, product->stage->shape, halves, result);

    TeTensor last = balance_undo(&splice, product, scales, result);
    return splice_finish(&splice, &last);
}

/* From the last to the first, since a rewrite renumbers the tensors that follow it. */
const TeProgram *rewrite_fast_products(Arena *arena, const TeProgram *program, FastProduct method,
                                       int lanes) {
    const TeProgram *result = program;
    for (int t = program->count - 1; t >= 0 && result; t--) {
        ProductStage product;
        if (product_read(result, t, &product) && suits(product.stage, method))
            result = rewrite_one(arena, result, &product, method, lanes);
    }
    return result == program ? NULL : result;
}
