/* Takes the zero point out of a scaled sum (te/scaled_sum.h), so that both factors are bytes:
 *
 *     sum a * (w - z) = sum a * w - z * sum a
 *
 * The sums of `a` over each block are a stage of their own, which all columns share. */
#include "base/integer.h"
#include "te/integer_range.h"
#include "te/scaled_sum.h"
#include "tuner/rewrites/rewrite.h"
#include "tuner/rewrites/splice.h"

enum { SIGN_BIT = 0x80 };

typedef struct {
    ScaledSum sum;
    const TeExpr *data;           /* a load of bytes */
    int dimension;                /* its only one that the sum runs along */
    const TeExpr *weights, *zero; /* a byte, and an i32 */
} CentredSum;

static bool find_dimension(const TeProgram *program, const TeTensor *stage, CentredSum *centred) {
    const TeExpr *data = centred->data;
    int found = 0;
    for (int d = 0; d < data->count; d++) {
        if (data->args[d]->axes >> centred->sum.axis & 1) {
            centred->dimension = d;
            found++;
        }
    }
    return found == 1 && data->args[centred->dimension]->op == TE_AXIS &&
           size_equal(program->tensors[data->index].shape.dims[centred->dimension],
                      te_axis_size(stage, centred->sum.axis));
}

static bool find_centred_sum(Arena *arena, const TeProgram *program, const TeTensor *stage,
                             CentredSum *centred) {
    ScaledSum *sum = &centred->sum;
    if (!te_find_scaled_sum(stage, stage->body, sum) || sum->offset)
        return false;
    const TeExpr *data = sum->product->args[0], *difference = sum->product->args[1];
    if (data->op != TE_CAST || data->args[0]->op != TE_LOAD || dtype_info(data->args[0]->type)->bytes != 1 ||
        difference->op != TE_SUB || !te_range_fits(te_integer_range(program, difference->args[0]), DTYPE_U8))
        return false;

    const TeExpr *weights = difference->args[0];
    centred->data = data->args[0];
    centred->weights = te_cast(arena, DTYPE_U8, weights->op == TE_CAST ? weights->args[0] : weights);
    centred->zero = difference->args[1];
    sum->block = (int)common_divisor(sum->block, te_block_length(centred->zero, sum->axis));
    return sum->block >= DOT_WORD_BYTES && find_dimension(program, stage, centred);
}

/* Makes the weights signed, if the target multiplies signed bytes faster. */
static void fit_sign(Arena *arena, const TeProgram *program, const Target *target, CentredSum *centred) {
    DotFactors factors = dot_describe(program, (const TeExpr *[]){centred->data, centred->weights});
    DotFactors flipped = dot_of_types(centred->data->type, DTYPE_I8);
    bool gains_squares = dot_block_method(target->dots, flipped).takes_squares &&
                         !dot_block_method(target->dots, factors).takes_squares;
    if (!gains_squares && dot_widest_size(target->dots, factors) >= dot_widest_size(target->dots, flipped))
        return;
    centred->weights =
        te_cast(arena, DTYPE_I8,
                te_binary(arena, TE_BIT_XOR, centred->weights, te_number(arena, DTYPE_U8, SIGN_BIT)));
    centred->zero = te_binary(arena, TE_SUB, centred->zero, te_number(arena, DTYPE_I32, SIGN_BIT));
}

/* Returns the load of each block's sum, times `factor`. */
static const TeExpr *add_block_sums(Splice *splice, const CentredSum *centred, const TeExpr *factor) {
    Arena *arena = splice->arena;
    const TeExpr *data = centred->data, *block = te_index(arena, centred->sum.block),
                 *indices[SHAPE_MAX_RANK] = {NULL};
    int along = centred->dimension;
    TeTensor sums = {.kind = TE_STAGE,
                     .type = DTYPE_I32,
                     .shape = splice->original->tensors[data->index].shape,
                     .reducer = TE_ADD,
                     .reduce_count = 1,
                     .reduce_extents = {size_of(centred->sum.block)}};
    sums.shape.dims[along] = size_div(sums.shape.dims[along], sums.reduce_extents[0]);
    for (int d = 0; d < data->count; d++)
        indices[d] = te_axis(arena, d);
    indices[along] = te_binary(arena, TE_ADD, te_binary(arena, TE_MUL, indices[along], block),
                               te_axis(arena, data->count));
    sums.body = te_cast(arena, DTYPE_I32, te_with_arguments(arena, data, indices));
    int index = splice_add(splice, sums, "sums");

    indices[along] = te_axis(arena, along);
    sums.reduce_count = 0;
    sums.body = te_binary(arena, TE_MUL, te_load(arena, index, DTYPE_I32, data->count, indices), factor);
    index = splice_add(splice, sums, "offsets");

    for (int d = 0; d < data->count; d++)
        indices[d] = d == along ? te_binary(arena, TE_DIV, data->args[d], block) : data->args[d];
    return te_load(arena, index, DTYPE_I32, data->count, indices);
}

static const TeProgram *take_out_zero(Arena *arena, const TeProgram *program, int t, CentredSum centred) {
    Splice splice = splice_begin(arena, program, t);
    const TeExpr *zero = centred.zero;
    bool is_literal = zero->op == TE_LITERAL;
    if (!is_literal || zero->value.integer != 0) {
        const TeExpr *factor = is_literal ? te_unary(arena, TE_NEG, zero) : te_number(arena, DTYPE_I32, -1);
        const TeExpr *sums = add_block_sums(&splice, &centred, factor);
        centred.sum.offset = is_literal ? sums : te_binary(arena, TE_MUL, sums, zero);
    }

    centred.sum.product = te_binary(arena, TE_MUL, te_cast(arena, DTYPE_I32, centred.data),
                                    te_cast(arena, DTYPE_I32, centred.weights));
    TeTensor stage = program->tensors[t];
    stage.body = te_scaled_term(arena, &centred.sum);
    return splice_finish(&splice, &stage);
}

const TeProgram *rewrite_zero_points(Arena *arena, const TeProgram *program, const Target *target) {
    for (int t = program->count - 1; t >= 0; t--) {
        CentredSum centred;
        if (!find_centred_sum(arena, program, &program->tensors[t], &centred))
            continue;
        fit_sign(arena, program, target, &centred);
        const TeProgram *rewritten = take_out_zero(arena, program, t, centred);
        program = rewritten ? rewritten : program;
    }
    return program;
}
