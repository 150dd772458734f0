/* Windows, mel filters and Fourier transforms. A transform is a matrix product with a table of the roots of
 * unity, so it is tuned like a dense layer. */
#include "onnx/operators/formula.h"
#include "tensor/proto.h"

#include <inttypes.h>
#include <math.h>

/* Holds a one-sided transform of 4,096 real samples. */
static const double MAX_TABLE_ENTRIES = 1 << 25;
static const double MEL_KNEE_HERTZ = 700;

/* These two leave `value` alone if the input is omitted. */
static tn_status known_number(Op *op, int input, const char *name, double *value) {
    const Node *node = op_input(op, input);
    if (!node)
        return TN_OK;
    TRY(op_require_constant(op, input));
    if (shape_elements(&node->shape) != 1)
        return error_set(op->err, "its %s must be one value", name);
    *value = dtype_to_double(node->type, node_element(node, 0));
    return TN_OK;
}

static tn_status known_integer(Op *op, int input, const char *name, int64_t least, int64_t *value) {
    double number = (double)*value;
    TRY(known_number(op, input, name, &number));
    if (!(number >= (double)least && number <= 0x1p53) || number != floor(number))
        return error_set(op->err, "%g is out of range for its %s", number, name);
    *value = (int64_t)number;
    return TN_OK;
}

/* A table in f64, given in the type that the node asks for. */
static tn_status give_table(Op *op, const Shape *shape, const TeExpr *body) {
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
    TRY(known_integer(op, 0, "size", 0, &size));
    double period = (double)(op_int(op, "periodic", 1) ? size : size - 1);
    const TeExpr *sum = te_number(op->arena, DTYPE_F64, weights[0]);
    for (int k = 1; k < count; k++) {
        const TeExpr *angle = formula_number(op, real_axis(op, 0), TE_MUL, 2 * M_PI * k / period);
        sum = te_binary(op->arena, TE_ADD, sum,
                        formula_number(op, te_unary(op->arena, TE_COS, angle), TE_MUL, weights[k]));
    }
    return give_table(op, &(Shape){.rank = 1, .dims = {size}}, sum);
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
    TRY(known_integer(op, 0, "num_mel_bins", 0, &scale.bands));
    TRY(known_integer(op, 1, "dft_length", 0, &scale.length));
    TRY(known_integer(op, 2, "sample_rate", 1, &scale.rate));
    TRY(known_number(op, 3, "lower_edge_hertz", &scale.lowest_hertz));
    TRY(known_number(op, 4, "upper_edge_hertz", &scale.highest_hertz));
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
        op, &(Shape){.rank = 2, .dims = {scale.length / 2 + 1, scale.bands}},
        te_select(arena, te_binary(arena, TE_EQ, bin, peak), te_number(arena, DTYPE_F64, 1), slope));
}

typedef struct {
    int64_t length;
    int64_t input_count, output_count; /* of numbers; the rest of the input is zero, or follows by symmetry */
    int64_t input_parts, output_parts; /* 1 for real numbers, 2 for complex ones */
    bool is_inverse;
} Transform;

static tn_status plan_transform(Op *op, int64_t given_count, bool is_one_sided, Transform *transform) {
    if (transform->input_parts != 1 && transform->input_parts != 2)
        return error_set(op->err,
                         "the last dimension of its input must be 1 for real numbers, or 2 for complex ones");
    if (is_one_sided && transform->input_parts != (transform->is_inverse ? 2 : 1))
        return error_set(op->err, "with onesided=1, its input must be %s",
                         transform->is_inverse ? "complex" : "real");
    int64_t length = transform->length, half = length / 2 + 1;
    bool gives_real = is_one_sided && transform->is_inverse;
    transform->input_count = MIN(given_count, gives_real ? half : length);
    transform->output_count = is_one_sided && !gives_real ? half : length;
    transform->output_parts = gives_real ? 1 : 2;
    double entries = (double)MAX(transform->input_count, 1) * (double)transform->output_count *
                     (double)(transform->input_parts * transform->output_parts);
    if (entries <= MAX_TABLE_ENTRIES)
        return TN_OK;
    error_format(op->err,
                 "a transform of length %" PRId64
                 " needs a table of %.0f values, more than the limit of %.0f",
                 length, entries, MAX_TABLE_ENTRIES);
    return error_hint(op->err,
                      "compute it outside the model, or cut the model before this node with --output");
}

typedef struct {
    double real, imaginary;
} Complex;

/* Those on the axes are exact, so that what must be real has no imaginary part. */
static Complex *roots_of_unity(int64_t count, double direction) {
    Complex *roots = g_new0(Complex, count);
    for (int64_t i = 0; i < count; i++) {
        double angle = direction * 2 * M_PI * (double)i / (double)count;
        roots[i] = (Complex){cos(angle), sin(angle)};
        if (4 * i % count == 0)
            roots[i] = (Complex){round(roots[i].real), round(roots[i].imaginary)};
    }
    return roots;
}

/* What each part of each input adds to the outputs, whose parts alternate along the last dimension. */
static Node *transform_table(Op *op, const Transform *t, DType type) {
    g_autofree Complex *roots = roots_of_unity(t->length, t->is_inverse ? 1 : -1);
    Shape shape = {.rank = 3, .dims = {t->input_count, t->input_parts, t->output_count * t->output_parts}};
    size_t bytes = shape_bytes(&shape, type);
    void *table = g_malloc(bytes);
    for (int64_t row = 0, at = 0; row < t->input_count * t->input_parts; row++) {
        int64_t n = row / t->input_parts;
        bool has_mirror = t->output_parts == 1 && 2 * n % t->length != 0;
        double weight = (has_mirror ? 2 : 1) / (t->is_inverse ? (double)t->length : 1);
        for (int64_t k = 0; k < t->output_count; k++) {
            Complex root = roots[n * k % t->length];
            if (row % t->input_parts)
                root = (Complex){-root.imaginary, root.real};
            for (int part = 0; part < t->output_parts; part++)
                dtype_store(type, table, at++,
                            (Scalar){.real = weight * (part ? root.imaginary : root.real)});
        }
    }
    return graph_constant(op->graph, type, &shape, g_bytes_new_take(table, bytes));
}

/* Gives [rows, columns, outputs]. `sample` reads number `axis 3`, part `axis 4`, of the signal at axes 0
 * and 1. */
static tn_status apply_table(Op *op, int64_t rows, int64_t columns, const TeExpr *sample, const Node *table,
                             Node **result) {
    Arena *arena = op->arena;
    const TeExpr *entry = access_at(
        op->graph, table, (const TeExpr *[]){te_axis(arena, 3), te_axis(arena, 4), te_axis(arena, 2)});
    Stage stage = {
        .body = formula_product(op, sample, entry),
        .reducer = TE_ADD,
        .reduce_count = 2,
        .reduce_extents = {table->shape.dims[0], table->shape.dims[1]},
        .layout = LAYOUT_ROW_MAJOR,
    };
    return op_compute(op, &(Shape){.rank = 3, .dims = {rows, columns, table->shape.dims[2]}}, stage, result);
}

static tn_status transform_axis(Op *op, Node *x, int axis, const Transform *transform) {
    Arena *arena = op->arena;
    Shape shape = x->shape;
    shape.dims[axis] = transform->output_count;
    shape.dims[shape.rank - 1] = transform->output_parts;
    TRY(shape_check(&shape, op->err));
    if (shape_elements(&x->shape) == 0)
        return op_compute(op, &shape, (Stage){.body = te_number(arena, x->type, 0)}, &op->outputs[0]);
    int64_t outer = 1, inner = 1;
    for (int d = 0; d < shape.rank - 1; d++) {
        outer *= d < axis ? shape.dims[d] : 1;
        inner *= d > axis ? shape.dims[d] : 1;
    }
    x = graph_reshape(
        op->graph, x,
        &(Shape){.rank = 4, .dims = {outer, x->shape.dims[axis], inner, transform->input_parts}});
    const TeExpr *indices[] = {te_axis(arena, 0), te_axis(arena, 3), te_axis(arena, 1), te_axis(arena, 4)};
    Node *result = NULL;
    TRY(apply_table(op, outer, inner, access_at(op->graph, x, indices),
                    transform_table(op, transform, x->type), &result));
    Shape split = {.rank = 4, .dims = {outer, inner, transform->output_count, transform->output_parts}};
    result = access_transpose(op->graph, graph_reshape(op->graph, result, &split), (int[]){0, 2, 1, 3});
    op->outputs[0] = graph_reshape(op->graph, result, &shape);
    return TN_OK;
}

static tn_status build_dft(Op *op) {
    Node *x = op->inputs[0];
    int rank = x->shape.rank, axis = 0;
    int64_t given_axis = op->file->opset < 20 ? op_int(op, "axis", 1) : -2;
    TRY(known_integer(op, 2, "axis", -SHAPE_MAX_RANK, &given_axis));
    TRY(op_axis(op, given_axis, rank, &axis));
    if (axis == rank - 1)
        return error_set(op->err, "its axis must not be the last, which holds the parts of a number");
    bool is_one_sided = op_int(op, "onesided", 0);
    Transform transform = {.input_parts = x->shape.dims[rank - 1], .is_inverse = op_int(op, "inverse", 0)};
    int64_t count = x->shape.dims[axis];
    transform.length = is_one_sided && transform.is_inverse ? 2 * (count - 1) : count;
    TRY(known_integer(op, 1, "dft_length", 1, &transform.length));
    TRY(plan_transform(op, count, is_one_sided, &transform));
    return transform_axis(op, x, axis, &transform);
}

static tn_status plan_frames(Op *op, const Node *signal, Transform *transform) {
    const Node *window = op_input(op, 2);
    if (window && (window->shape.rank != 1 || window->type != signal->type))
        return error_set(op->err, "its window must be a vector of the signal's type");
    int64_t length = window ? window->shape.dims[0] : signal->shape.dims[1];
    TRY(known_integer(op, 3, "frame_length", 1, &length));
    if (window && window->shape.dims[0] != length)
        return error_set(op->err, "its window and its frame_length differ");
    if (length > signal->shape.dims[1])
        return error_set(op->err, "its frames are longer than its signal");
    *transform = (Transform){.length = length, .input_parts = signal->shape.dims[2]};
    return plan_transform(op, length, op_int(op, "onesided", 1), transform);
}

/* The window goes into the table, and the frames are read where they lie. */
static tn_status build_stft(Op *op) {
    Arena *arena = op->arena;
    Node *signal = op->inputs[0], *window = op_input(op, 2), *result = NULL;
    const int64_t *dims = signal->shape.dims;
    if (signal->shape.rank == 2) /* as PyTorch exports a real signal */
        signal = graph_reshape(op->graph, signal, &(Shape){.rank = 3, .dims = {dims[0], dims[1], 1}});
    if (signal->shape.rank != 3)
        return error_set(op->err, "its signal must have the dimensions batch, time and parts");
    Transform transform = {0};
    int64_t step = 0;
    TRY(known_integer(op, 1, "frame_step", 1, &step));
    TRY(plan_frames(op, signal, &transform));
    Node *table = transform_table(op, &transform, signal->type);
    if (window)
        table = op_combine(
            op, table, TE_MUL,
            graph_reshape(op->graph, window, &(Shape){.rank = 3, .dims = {transform.length, 1, 1}}));
    int64_t frames = (dims[1] - transform.length) / step + 1;
    const TeExpr *time =
        te_binary(arena, TE_ADD, op_affine(op, te_axis(arena, 1), step, 0), te_axis(arena, 3));
    const TeExpr *sample =
        access_at(op->graph, signal, (const TeExpr *[]){te_axis(arena, 0), time, te_axis(arena, 4)});
    TRY(apply_table(op, dims[0], frames, sample, table, &result));
    op->outputs[0] = graph_reshape(op->graph, result,
                                   &(Shape){.rank = 4, .dims = {dims[0], frames, transform.output_count, 2}});
    return TN_OK;
}

const Operator SIGNAL_OPERATORS[] = {
    {"BlackmanWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_blackman},
    {"DFT", 1, 3, TE_TAKES_FLOAT, 1, .build = build_dft},
    {"HammingWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hamming},
    {"HannWindow", 1, 1, TE_TAKES_INTEGER, 1, .build = build_hann},
    {"MelWeightMatrix", 5, 5, TE_TAKES_INTEGER, 3, .build = build_mel_weights},
    {"STFT", 2, 4, TE_TAKES_FLOAT, 1, .build = build_stft},
    {0},
};
