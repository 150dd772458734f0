/* Methods that add factors before they multiply them are accurate only if those are of like size. So
 *
 *     y[i, j] = row[i] * column[j] * sum(k) (x[i, k] * term[k] / row[i]) * (w[k, j] / term[k] / column[j])
 *
 * with scales that are powers of two, and change no significant bit. `term` and `column` follow from the
 * weights, at compile time. `row` follows from the row's largest value, and is 0 for a row of zeros.
 *
 * `term` has pseudo-random signs, so that data of one sign does not make the partial sums drift. They go by
 * the square of the term's number, which leaves the product of two neighbours' signs without a bias too. */
#include "te/accuracy.h"
#include "tuner/rewrites/operands.h"

#include <float.h>
#include <math.h>

enum {
    EXPONENT_BITS = 0x7f800000,
    SIGN_MULTIPLIER = 40503, /* 2^16 over the golden ratio */
    SIGN_PERIOD = 1 << 16,
    SIGN_BIT = SIGN_PERIOD / 2,
};
/* A row's largest value becomes 2 to 4, as that of a column's weights does. */
static const double ROW_SCALE = 0.5;
/* Lifts a subnormal number into the range where it has an exponent. */
static const double LIFT = 0x1p32;

typedef struct {
    Splice *splice;
    Arena *arena;
    const ProductStage *product;
    int rows, terms; /* counts of axes */
    double term_count, column_count;
} Balance;

/* Where a new stage has each group of the product's axes: the position of the group's first. */
typedef struct {
    int rows, terms, column;
} AxisPlaces;

static const TeExpr *number(const Balance *b, double value) {
    return te_number(b->arena, DTYPE_F32, value);
}

static const TeExpr *apply(const Balance *b, const TeExpr *left, TeOp op, const TeExpr *right) {
    return te_binary(b->arena, op, left, right);
}

static const TeExpr *with(const Balance *b, const TeExpr *left, TeOp op, double right) {
    return apply(b, left, op, te_number(b->arena, left->type, right));
}

/* One of the product's two loads, in a stage that has its axes at these places. */
static const TeExpr *moved(const Balance *b, const TeExpr *load, AxisPlaces places) {
    const TeExpr *axes[TE_MAX_AXES];
    for (int r = 0; r < b->rows; r++)
        axes[r] = te_axis(b->arena, places.rows + r);
    axes[b->rows] = te_axis(b->arena, places.column);
    for (int k = 0; k < b->terms; k++)
        axes[b->rows + 1 + k] = te_axis(b->arena, places.terms + k);
    return te_substitute(b->arena, load, axes);
}

static const TeExpr *weight_size(const Balance *b, AxisPlaces places) {
    return te_unary(b->arena, TE_ABS, moved(b, b->product->weights, places));
}

/* Appends `count` of the product's axes, from `first` on, as dimensions. */
static void add_dimensions(const Balance *b, TeTensor *stage, int first, int count) {
    for (int axis = first; axis < first + count; axis++)
        stage->shape.dims[stage->shape.rank++] = te_axis_size(b->product->stage, axis);
}

static TeTensor stage_over(const Balance *b, int first, int count) {
    TeTensor stage = {.kind = TE_STAGE, .type = DTYPE_F32, .reducer = TE_ADD};
    add_dimensions(b, &stage, first, count);
    return stage;
}

static void reduce_over(const Balance *b, TeTensor *stage, int first, int count) {
    for (int axis = first; axis < first + count; axis++)
        stage->reduce_extents[stage->reduce_count++] = te_axis_size(b->product->stage, axis);
}

/* The greatest power of two that is no more than the magnitude with these bits; 0 for a subnormal one. */
static const TeExpr *power_of_bits(const Balance *b, const TeExpr *bits) {
    return te_bitcast(b->arena, DTYPE_F32, with(b, bits, TE_BIT_AND, EXPONENT_BITS));
}

/* The power of two that is nearest to factor * value. */
static const TeExpr *nearest_power(const Balance *b, const TeExpr *value, double factor) {
    return power_of_bits(b, te_bitcast(b->arena, DTYPE_I32, with(b, value, TE_MUL, M_SQRT2 * factor)));
}

static const TeExpr *divide_unless_zero(const Balance *b, const TeExpr *value, const TeExpr *divisor) {
    return te_select(b->arena, with(b, divisor, TE_GT, 0), apply(b, value, TE_DIV, divisor), number(b, 0));
}

static int add_column_sums(Balance *b, const TeExpr *term, const char *role) {
    TeTensor sums = stage_over(b, b->rows, 1);
    reduce_over(b, &sums, b->rows + 1, b->terms);
    sums.body = term;
    return splice_add(b->splice, sums, role);
}

/* Each term's mean magnitude, relative to the columns' sums of magnitudes. */
static int add_term_scales(Balance *b, int columns) {
    TeTensor sums = stage_over(b, b->rows + 1, b->terms), scales = sums;
    reduce_over(b, &sums, b->rows, 1);
    sums.body = divide_unless_zero(b, weight_size(b, (AxisPlaces){.column = b->terms}),
                                   splice_load(b->splice, columns, b->terms));

    const TeExpr *sum = splice_load(b->splice, splice_add(b->splice, sums, "term_sum"), 0);
    const TeExpr *size = with(b, nearest_power(b, sum, b->term_count / b->column_count), TE_MAX,
                              ldexp(1, LEAST_TERM_EXPONENT));
    const TeExpr *term = with(b, te_axis(b->arena, b->terms - 1), TE_BIT_AND, SIGN_PERIOD - 1);
    const TeExpr *phase =
        with(b, with(b, apply(b, term, TE_MUL, term), TE_MUL, SIGN_MULTIPLIER), TE_BIT_AND, SIGN_BIT);
    scales.body = te_select(b->arena, with(b, phase, TE_EQ, 0), size, te_unary(b->arena, TE_NEG, size));
    return splice_add(b->splice, scales, "term_scale");
}

/* Each column's root mean square. The sum of its magnitudes keeps the squares in range. */
static int add_column_scales(Balance *b, int columns, int term_scales) {
    const TeExpr *sum = splice_load(b->splice, columns, 0);
    const TeExpr *share =
        apply(b, divide_unless_zero(b, moved(b, b->product->weights, (AxisPlaces){.terms = 1}), sum), TE_DIV,
              splice_load(b->splice, term_scales, 1));
    const TeExpr *squares =
        splice_load(b->splice, add_column_sums(b, apply(b, share, TE_MUL, share), "square_sum"), 0);
    const TeExpr *norm = apply(b, with(b, sum, TE_MUL, LIFT), TE_MUL, te_unary(b->arena, TE_SQRT, squares));
    const TeExpr *power = with(b, nearest_power(b, norm, 1 / sqrt(b->term_count)), TE_MUL, 1 / LIFT);
    TeTensor scales = stage_over(b, b->rows, 1);
    scales.body =
        te_select(b->arena, with(b, sum, TE_GT, 0), with(b, power, TE_MAX, FLT_TRUE_MIN), number(b, 0));
    return splice_add(b->splice, scales, "column_scale");
}

static const TeExpr *scaled_data(const Balance *b, int term_scales) {
    return apply(b, moved(b, b->product->data, (AxisPlaces){.terms = b->rows}), TE_MUL,
                 splice_load(b->splice, term_scales, b->rows));
}

/* 1, from a table of one entry. The index is out of range, and the kernel fails, if the magnitude with these
 * bits is not finite or is too far from 1. As integers, such bits are in the order of the magnitudes. */
static const TeExpr *one_if_scalable(Balance *b, const TeExpr *bits) {
    static const float ONE = 1;
    TeTensor table = {.kind = TE_TABLE, .type = DTYPE_F32, .shape = {1, {size_of(1)}}, .table = &ONE};
    const TeExpr *is_tiny = apply(b, with(b, bits, TE_GT, 0), TE_AND,
                                  with(b, bits, TE_LT, te_bits_of_power(LEAST_DATA_EXPONENT)));
    const TeExpr *is_huge = with(b, bits, TE_GT, te_bits_of_power(GREATEST_DATA_EXPONENT));
    const TeExpr *index = te_cast(b->arena, DTYPE_I64, apply(b, is_tiny, TE_OR, is_huge));
    return te_load(b->arena, splice_add(b->splice, table, "scalable"), DTYPE_F32, 1, &index);
}

static int add_row_scales(Balance *b, int term_scales) {
    TeTensor largest = stage_over(b, 0, b->rows), scales = largest;
    largest.type = DTYPE_I32;
    largest.reducer = TE_MAX;
    reduce_over(b, &largest, b->rows + 1, b->terms);
    largest.body =
        with(b, te_bitcast(b->arena, DTYPE_I32, scaled_data(b, term_scales)), TE_BIT_AND, INT32_MAX);

    const TeExpr *bits = splice_load(b->splice, splice_add(b->splice, largest, "row_bits"), 0);
    scales.body =
        apply(b, with(b, power_of_bits(b, bits), TE_MUL, ROW_SCALE), TE_MUL, one_if_scalable(b, bits));
    return splice_add(b->splice, scales, "row_scale");
}

Operands balance_operands(Splice *splice, const ProductStage *product, Scales *scales) {
    const TeTensor *stage = product->stage;
    int rows = stage->shape.rank - 1, terms = stage->reduce_count;
    Balance *b = &(Balance){splice,
                            splice->arena,
                            product,
                            rows,
                            terms,
                            te_reduction_length(stage),
                            (double)te_typical_extent(stage, rows)};
    int columns = add_column_sums(b, weight_size(b, (AxisPlaces){.terms = 1}), "column_sum");
    int term_scales = add_term_scales(b, columns);
    scales->of_columns = add_column_scales(b, columns, term_scales);
    scales->of_rows = add_row_scales(b, term_scales);

    TeTensor inverses = stage_over(b, 0, rows), data = inverses;
    inverses.body = divide_unless_zero(b, number(b, 1), splice_load(splice, scales->of_rows, 0));
    add_dimensions(b, &data, rows + 1, terms);
    data.body = apply(b, scaled_data(b, term_scales), TE_MUL,
                      splice_load(splice, splice_add(splice, inverses, "row_inverse"), 0));

    TeTensor weights = stage_over(b, rows + 1, terms);
    add_dimensions(b, &weights, rows, 1);
    const TeExpr *weight = moved(b, product->weights, (AxisPlaces){.column = terms});
    const TeExpr *divisor = splice_load(splice, scales->of_columns, terms);
    weights.body = apply(b, apply(b, weight, TE_DIV, splice_load(splice, term_scales, 0)), TE_DIV,
                         with(b, divisor, TE_MAX, FLT_TRUE_MIN));
    return (Operands){splice_add(splice, data, "balanced"), weights, .rows = rows, .terms = terms};
}

/* The row's scale comes first, since the column's may be subnormal. */
TeTensor balance_undo(const Splice *splice, const ProductStage *product, Scales scales, int result) {
    TeTensor stage = *product->stage;
    const TeExpr *by_row = te_binary(splice->arena, TE_MUL, splice_load(splice, result, 0),
                                     splice_load(splice, scales.of_rows, 0));
    stage.reduce_count = 0;
    stage.body = te_binary(splice->arena, TE_MUL, by_row,
                           splice_load(splice, scales.of_columns, stage.shape.rank - 1));
    return stage;
}
