/* Window functions and mel filter banks. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/coordinates.h"
#include "onnx/operators/shared/formula.h"
#include "onnx/operators/shared/operands.h"
#include "tensor/proto.h"

#include <math.h>

static const double MEL_KNEE_HERTZ = 700;

/* A table in f64, given in the type that the node asks for. */
static tn_status give_table(Op *op, const SymShape *shape, const TeExpr *body) {
    DType type = DTYPE_F32;
    Node *table = NULL;
    TRY(tensor_proto_type(op_int(op, "output_datatype", 1), &type, op->err));
    TRY(op_compute(op, shape, (Stage){.body = body}, &table));
    op_set_output(op, 0, table, type);
    return TN_OK;
}

static const TeExpr *real_axis(Op *op, int axis) {
    return te_cast(op->arena, DTYPE_F64, te_axis(op->arena, axis));
}

/* A sum of cosines: weights[k] is that of the one with k periods. */
static tn_status cosine_window(Op *op, const double weights[], int count) {
    Size size;
    TRY(compose_size(op, 0, &size));
    if (!op_assume_at_most(op, size_of(0), size))
        return error_set(op->err, "%s is out of range for its size", size_text(op->arena, size));

    const TeExpr *period = op_size_as(op, DTYPE_F64, size_plus(size, op_int(op, "periodic", 1) ? 0 : -1));
    const TeExpr *sum = te_number(op->arena, DTYPE_F64, weights[0]);
    for (int k = 1; k < count; k++) {
        const TeExpr *turn = te_number(op->arena, DTYPE_F64, 2 * M_PI * k);
        const TeExpr *angle = times(op, real_axis(op, 0), expr_binary(op, turn, TE_DIV, period));
        sum = te_binary(op->arena, TE_ADD, sum,
                        formula_number(op, te_unary(op->arena, TE_COS, angle), TE_MUL, weights[k]));
    }
    return give_table(op, &(SymShape){.rank = 1, .dims = {size}}, sum);
}

static tn_status build_hann(Op *op) {
    return cosine_window(op, (double[]){0.5, -0.5}, 2);
}

static tn_status build_hamming(Op *op) {
    if (op->file->opset < 29)
        return cosine_window(op, (double[]){25.0 / 46, -21.0 / 46}, 2);
    return cosine_window(op, (double[]){op_float(op, "alpha", 0.54F), -op_float(op, "beta", 0.46F)}, 2);
}

static tn_status build_blackman(Op *op) {
    return cosine_window(op, (double[]){0.42, -0.5, 0.08}, 3);
}

typedef struct {
    Size bands, length;
    const TeExpr *rate, *lowest_hertz, *highest_hertz; /* of f64 */
} MelScale;

static const TeExpr *pitch_of(Op *op, const TeExpr *hertz) {
    return te_unary(op->arena, TE_LOG1P, by_number(op, hertz, TE_DIV, MEL_KNEE_HERTZ));
}

/* The bin of the spectrum at which the band on axis 1 starts (corner 0), peaks (1) or ends (2). */
static const TeExpr *mel_corner(Op *op, const MelScale *scale, int corner) {
    const TeExpr *low = pitch_of(op, scale->lowest_hertz), *high = pitch_of(op, scale->highest_hertz);
    const TeExpr *steps = formula_number(op, real_axis(op, 1), TE_ADD, corner);
    const TeExpr *pitch =
        times(op, steps, by_size(op, minus(op, high, low), TE_DIV, size_plus(scale->bands, 2)));
    const TeExpr *ratio = te_unary(op->arena, TE_EXPM1, plus(op, pitch, low));
    const TeExpr *knee =
        by_number(op, op_size_as(op, DTYPE_F64, size_plus(scale->length, 1)), TE_MUL, MEL_KNEE_HERTZ);
    return te_unary(op->arena, TE_FLOOR, expr_binary(op, times(op, ratio, knee), TE_DIV, scale->rate));
}

static tn_status read_mel_scale(Op *op, MelScale *scale) {
    TRY(compose_size(op, 0, &scale->bands));
    TRY(compose_size(op, 1, &scale->length));
    TRY(operand_read(op, 2, DTYPE_F64, &scale->rate));
    TRY(operand_read(op, 3, DTYPE_F64, &scale->lowest_hertz));
    TRY(operand_read(op, 4, DTYPE_F64, &scale->highest_hertz));
    if (!op_assume_at_most(op, size_of(0), size_min(scale->bands, scale->length)))
        return error_set(op->err, "its num_mel_bins or dft_length is out of range");

    const TeExpr *are_ordered = both(op, by_number(op, scale->lowest_hertz, TE_GE, 0),
                                     expr_binary(op, scale->lowest_hertz, TE_LE, scale->highest_hertz));
    const TeExpr *are_sampled =
        both(op, by_number(op, scale->rate, TE_GT, 0),
             expr_binary(op, by_number(op, scale->highest_hertz, TE_MUL, 2), TE_LE, scale->rate));
    return operand_require(op, both(op, are_ordered, are_sampled),
                           "its edges must be in order, between 0 and half its sample_rate");
}

static tn_status build_mel_weights(Op *op) {
    Arena *arena = op->arena;
    MelScale scale = {0};
    TRY(read_mel_scale(op, &scale));

    const TeExpr *bin = real_axis(op, 0), *peak = mel_corner(op, &scale, 1);
    const TeExpr *foot = te_select(arena, te_binary(arena, TE_LT, bin, peak), mel_corner(op, &scale, 0),
                                   mel_corner(op, &scale, 2));
    const TeExpr *height =
        te_binary(arena, TE_DIV, te_binary(arena, TE_SUB, bin, foot), te_binary(arena, TE_SUB, peak, foot));
    const TeExpr *has_width = te_binary(arena, TE_NE, foot, peak);
    const TeExpr *slope =
        te_select(arena, has_width, formula_number(op, height, TE_MAX, 0), te_number(arena, DTYPE_F64, 0));
    return give_table(
        op, &(SymShape){.rank = 2, .dims = {size_plus(size_div(scale.length, size_of(2)), 1), scale.bands}},
        te_select(arena, te_binary(arena, TE_EQ, bin, peak), te_number(arena, DTYPE_F64, 1), slope));
}

const Operator SIGNAL_OPERATORS[] = {
    {"BlackmanWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_blackman},
    {"HammingWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hamming},
    {"HannWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hann},
    {"MelWeightMatrix", 5, 5, TE_TAKES_INTEGER, 3, .build = build_mel_weights},
    {0},
};
