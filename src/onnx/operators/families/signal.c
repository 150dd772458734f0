/* Window functions and mel filter banks. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/formula.h"
#include "tensor/proto.h"

#include <inttypes.h>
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
    int64_t size = 0;
    TRY(compose_optional_integer(op, 0, "size", 0, &size));
    double period = (double)(op_int(op, "periodic", 1) ? size : size - 1);
    const TeExpr *sum = te_number(op->arena, DTYPE_F64, weights[0]);
    for (int k = 1; k < count; k++) {
        const TeExpr *angle = formula_number(op, real_axis(op, 0), TE_MUL, 2 * M_PI * k / period);
        sum = te_binary(op->arena, TE_ADD, sum,
                        formula_number(op, te_unary(op->arena, TE_COS, angle), TE_MUL, weights[k]));
    }
    return give_table(op, &(SymShape){.rank = 1, .dims = {size_of(size)}}, sum);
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
    int64_t bands, length, rate;
    double lowest_hertz, highest_hertz;
} MelScale;

/* The bin of the spectrum at which the band on axis 1 starts (corner 0), peaks (1) or ends (2). */
static const TeExpr *mel_corner(Op *op, const MelScale *scale, int corner) {
    double low = log1p(scale->lowest_hertz / MEL_KNEE_HERTZ),
           high = log1p(scale->highest_hertz / MEL_KNEE_HERTZ);
    const TeExpr *steps = formula_number(op, real_axis(op, 1), TE_ADD, corner);
    const TeExpr *pitch = formula_number(op, steps, TE_MUL, (high - low) / (double)(scale->bands + 2));
    const TeExpr *ratio = te_unary(op->arena, TE_EXPM1, formula_number(op, pitch, TE_ADD, low));
    const TeExpr *scaled = formula_number(op, ratio, TE_MUL, MEL_KNEE_HERTZ * (double)(scale->length + 1));
    return te_unary(op->arena, TE_FLOOR, formula_number(op, scaled, TE_DIV, (double)scale->rate));
}

static tn_status build_mel_weights(Op *op) {
    Arena *arena = op->arena;
    MelScale scale = {0};
    TRY(compose_optional_integer(op, 0, "num_mel_bins", 0, &scale.bands));
    TRY(compose_optional_integer(op, 1, "dft_length", 0, &scale.length));
    TRY(compose_optional_integer(op, 2, "sample_rate", 1, &scale.rate));
    TRY(compose_optional_number(op, 3, "lower_edge_hertz", &scale.lowest_hertz));
    TRY(compose_optional_number(op, 4, "upper_edge_hertz", &scale.highest_hertz));
    if (!(scale.lowest_hertz >= 0 && scale.lowest_hertz <= scale.highest_hertz &&
          2 * scale.highest_hertz <= (double)scale.rate))
        return error_set(op->err, "its edges must be in order, between 0 and half its sample_rate");

    const TeExpr *bin = real_axis(op, 0), *peak = mel_corner(op, &scale, 1);
    const TeExpr *foot = te_select(arena, te_binary(arena, TE_LT, bin, peak), mel_corner(op, &scale, 0),
                                   mel_corner(op, &scale, 2));
    const TeExpr *height =
        te_binary(arena, TE_DIV, te_binary(arena, TE_SUB, bin, foot), te_binary(arena, TE_SUB, peak, foot));
    const TeExpr *has_width = te_binary(arena, TE_NE, foot, peak);
    const TeExpr *slope =
        te_select(arena, has_width, formula_number(op, height, TE_MAX, 0), te_number(arena, DTYPE_F64, 0));
    return give_table(
        op, &(SymShape){.rank = 2, .dims = {size_of(scale.length / 2 + 1), size_of(scale.bands)}},
        te_select(arena, te_binary(arena, TE_EQ, bin, peak), te_number(arena, DTYPE_F64, 1), slope));
}

const Operator SIGNAL_OPERATORS[] = {
    {"BlackmanWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_blackman, .needs_fixed = "its size"},
    {"HammingWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hamming, .needs_fixed = "its size"},
    {"HannWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hann, .needs_fixed = "its size"},
    {"MelWeightMatrix", 5, 5, TE_TAKES_INTEGER, 3, .build = build_mel_weights,
     .needs_fixed = "num_mel_bins and dft_length"},
    {0},
};
