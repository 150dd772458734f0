/* One level of Strassen's method: a product of 2 x 2 blocks takes seven products of blocks, in place of
 * eight.
 *
 *     data[a, T, c]    = sum(p, h) U[a, p, h] * x[2 * T + p, h * C + c]
 *     weights[a, c, n] = sum(h, g) V[a, h, g] * w[h * C + c, column n of half g]      # at compile time
 *     parts[a, T, n]   = sum(c) data[a, T, c] * weights[a, c, n]
 *     y[i, j]          = sum(a) W[i % 2, half of j, a] * parts[a, i / 2, place of j in its half]
 *
 * The halves of the rows and of the columns are interleaved, so that a small tile of y needs few parts. */
#include "base/integer.h"
#include "tuner/rewrites/operands.h"

#include <string.h>

enum { PARTS = 7 };
static const float OF_DATA[PARTS][2][2] = {{{1, 0}, {0, 1}}, {{0, 0}, {1, 1}}, {{1, 0}, {0, 0}},
                                           {{0, 0}, {0, 1}}, {{1, 1}, {0, 0}}, {{-1, 0}, {1, 0}},
                                           {{0, 1}, {0, -1}}};
static const float OF_WEIGHTS[PARTS][2][2] = {{{1, 0}, {0, 1}},  {{1, 0}, {0, 0}}, {{0, 1}, {0, -1}},
                                              {{-1, 0}, {1, 0}}, {{0, 0}, {0, 1}}, {{1, 1}, {0, 0}},
                                              {{0, 0}, {1, 1}}};
static const float OF_PARTS[2][2][PARTS] = {{{1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}},
                                            {{0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}}};

static const TeExpr *by_number(Arena *arena, const TeExpr *index, TeOp op, int64_t number) {
    return te_binary(arena, op, index, te_index(arena, number));
}

static const TeExpr *digits(Arena *arena, const TeExpr *high, int64_t base, const TeExpr *low) {
    return te_binary(arena, TE_ADD, by_number(arena, high, TE_MUL, base), low);
}

/* `source`, lengthened with zeros along a dimension. */
static int add_padded(Splice *splice, int source, int dimension, Size length) {
    Arena *arena = splice->arena;
    TeTensor padded = {.kind = TE_STAGE, .type = DTYPE_F32, .shape = splice->result->tensors[source].shape};
    Size end = padded.shape.dims[dimension];
    if (size_equal(end, length))
        return source;
    padded.shape.dims[dimension] = length;
    padded.body = te_select(arena, te_binary(arena, TE_LT, te_axis(arena, dimension), te_size(arena, end)),
                            splice_load(splice, source, 0), te_number(arena, DTYPE_F32, 0));
    return splice_add(splice, padded, "even");
}

/* The seven sums of blocks of `source`, without their last factor's indices. `indices` receives the
 * dimensions that follow the part's, and then the two axes that choose a block. */
static TeTensor begin_sums(Splice *splice, int source, const float *values, const TeExpr *indices[]) {
    Arena *arena = splice->arena;
    SymShape shape = splice->result->tensors[source].shape;
    for (int d = 0; d < shape.rank + 2; d++)
        indices[d] = te_axis(arena, d + 1);
    TeTensor table = {.kind = TE_TABLE,
                      .type = DTYPE_F32,
                      .shape = {3, {size_of(PARTS), size_of(2), size_of(2)}},
                      .table = values};
    const TeExpr *entry[] = {te_axis(arena, 0), indices[shape.rank], indices[shape.rank + 1]};

    TeTensor sums = {.kind = TE_STAGE,
                     .type = DTYPE_F32,
                     .shape = {shape.rank + 1, {size_of(PARTS)}},
                     .reduce_count = 2,
                     .reduce_extents = {size_of(2), size_of(2)},
                     .reducer = TE_ADD,
                     .body = te_load(arena, splice_add(splice, table, "signs"), DTYPE_F32, 3, entry)};
    memcpy(&sums.shape.dims[1], shape.dims, (size_t)shape.rank * sizeof shape.dims[0]);
    return sums;
}

static void end_sums(Arena *arena, TeTensor *sums, int source, const TeExpr *const indices[]) {
    sums->body = te_binary(arena, TE_MUL, sums->body,
                           te_load(arena, source, DTYPE_F32, sums->shape.rank - 1, indices));
}

static int add_data_sums(Splice *splice, const Operands *whole, int row_axis) {
    Arena *arena = splice->arena;
    SymShape shape = splice->result->tensors[whole->data].shape;
    int rank = shape.rank, last = rank - 1;
    Size rows = size_ceil_div(shape.dims[row_axis], 2);
    int64_t terms = size_value(shape.dims[last]) / 2;
    int source = add_padded(splice, whole->data, row_axis, size_times(rows, 2));

    const TeExpr *indices[TE_MAX_AXES];
    TeTensor sums = begin_sums(splice, source, OF_DATA[0][0], indices);
    sums.shape.dims[1 + row_axis] = rows;
    sums.shape.dims[1 + last] = size_of(terms);
    indices[row_axis] = digits(arena, indices[row_axis], 2, indices[rank]);
    indices[last] = digits(arena, indices[rank + 1], terms, indices[last]);
    end_sums(arena, &sums, source, indices);
    return splice_add(splice, sums, "data");
}

static TeTensor weight_sums(Splice *splice, const Operands *whole, int run) {
    Arena *arena = splice->arena;
    int rank = whole->weights.shape.rank, column = rank - 1, last = rank - 2;
    int64_t columns = round_up(ceil_div(size_value(whole->weights.shape.dims[column]), 2), run);
    int64_t terms = size_value(whole->weights.shape.dims[last]) / 2;
    int source =
        add_padded(splice, splice_add(splice, whole->weights, "weights"), column, size_of(2 * columns));

    const TeExpr *indices[TE_MAX_AXES];
    TeTensor sums = begin_sums(splice, source, OF_WEIGHTS[0][0], indices);
    sums.shape.dims[1 + last] = size_of(terms);
    sums.shape.dims[1 + column] = size_of(columns);
    indices[last] = digits(arena, indices[rank], terms, indices[last]);
    const TeExpr *runs = digits(arena, by_number(arena, indices[column], TE_DIV, run), 2, indices[rank + 1]);
    indices[column] = digits(arena, runs, run, by_number(arena, indices[column], TE_MOD, run));
    end_sums(arena, &sums, source, indices);
    return sums;
}

Operands strassen_split(Splice *splice, const Operands *whole, Halves halves) {
    Operands parts = *whole;
    parts.batch++;
    parts.weights = weight_sums(splice, whole, halves.run);
    parts.data = add_data_sums(splice, whole, halves.row_axis);
    return parts;
}

int strassen_join(Splice *splice, SymShape shape, Halves halves, int parts) {
    Arena *arena = splice->arena;
    const TeExpr *indices[SHAPE_MAX_RANK] = {te_axis(arena, shape.rank)};
    for (int d = 0; d < shape.rank; d++)
        indices[1 + d] = te_axis(arena, d);
    const TeExpr *row = indices[1 + halves.row_axis], *column = indices[shape.rank];
    indices[1 + halves.row_axis] = by_number(arena, row, TE_DIV, 2);
    indices[shape.rank] = digits(arena, by_number(arena, column, TE_DIV, 2 * (int64_t)halves.run), halves.run,
                                 by_number(arena, column, TE_MOD, halves.run));

    TeTensor table = {.kind = TE_TABLE,
                      .type = DTYPE_F32,
                      .shape = {3, {size_of(2), size_of(2), size_of(PARTS)}},
                      .table = OF_PARTS};
    const TeExpr *entry[] = {by_number(arena, row, TE_MOD, 2),
                             by_number(arena, by_number(arena, column, TE_DIV, halves.run), TE_MOD, 2),
                             indices[0]};
    const TeExpr *sign = te_load(arena, splice_add(splice, table, "signs"), DTYPE_F32, 3, entry);
    TeTensor joined = {
        .kind = TE_STAGE,
        .type = DTYPE_F32,
        .shape = shape,
        .reduce_count = 1,
        .reduce_extents = {size_of(PARTS)},
        .reducer = TE_ADD,
        .body = te_binary(arena, TE_MUL, sign, te_load(arena, parts, DTYPE_F32, shape.rank + 1, indices))};
    return splice_add(splice, joined, "joined");
}
