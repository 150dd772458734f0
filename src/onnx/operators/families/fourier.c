/* DFT and STFT. A transform is a matrix product with a table of the roots of unity, so it is tuned like a
 * dense layer. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/compose.h"
#include "onnx/operators/shared/formula.h"

#include <inttypes.h>
#include <math.h>

/* Holds a one-sided transform of 4,096 real samples. */
static const double MAX_TABLE_ENTRIES = 1 << 25;

typedef struct {
    int64_t length;
    int64_t input_count, output_count; /* of numbers; the rest of the input is zero, or follows by symmetry */
    int64_t input_parts, output_parts; /* 1 for real numbers, 2 for complex ones */
    bool is_inverse;
} FourierTransform;

static tn_status describe_transform(Op *op, int64_t given_count, bool is_one_sided,
                                    FourierTransform *transform) {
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
static Node *transform_table(Op *op, const FourierTransform *t, DType type) {
    g_autofree Complex *roots = roots_of_unity(t->length, t->is_inverse ? 1 : -1);
    SymShape shape = {.rank = 3,
                      .dims = {size_of(t->input_count), size_of(t->input_parts),
                               size_of(t->output_count * t->output_parts)}};
    size_t bytes = (size_t)size_value(sym_shape_bytes(&shape, type));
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
static tn_status apply_table(Op *op, Size rows, Size columns, const TeExpr *sample, const Node *table,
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
    return op_compute(op, &(SymShape){.rank = 3, .dims = {rows, columns, table->shape.dims[2]}}, stage,
                      result);
}

static tn_status transform_axis(Op *op, Node *x, int axis, const FourierTransform *transform) {
    Arena *arena = op->arena;
    SymShape shape = x->shape;
    shape.dims[axis] = size_of(transform->output_count);
    shape.dims[shape.rank - 1] = size_of(transform->output_parts);
    TRY(op_check_shape(op, &shape));
    if (sym_shape_is_empty(&x->shape))
        return op_compute(op, &shape, (Stage){.body = te_number(arena, x->type, 0)}, &op->outputs[0]);

    Size outer = size_of(1), inner = size_of(1);
    for (int d = 0; d < shape.rank - 1; d++) {
        outer = d < axis ? size_mul(outer, shape.dims[d]) : outer;
        inner = d > axis ? size_mul(inner, shape.dims[d]) : inner;
    }
    x = graph_reshape(
        op->graph, x,
        &(SymShape){.rank = 4, .dims = {outer, x->shape.dims[axis], inner, size_of(transform->input_parts)}});

    const TeExpr *indices[] = {te_axis(arena, 0), te_axis(arena, 3), te_axis(arena, 1), te_axis(arena, 4)};
    Node *result = NULL;
    TRY(apply_table(op, outer, inner, access_at(op->graph, x, indices),
                    transform_table(op, transform, x->type), &result));

    SymShape split = {
        .rank = 4,
        .dims = {outer, inner, size_of(transform->output_count), size_of(transform->output_parts)}};
    result = access_transpose(op->graph, graph_reshape(op->graph, result, &split), (int[]){0, 2, 1, 3});
    op->outputs[0] = graph_reshape(op->graph, result, &shape);
    return TN_OK;
}

static tn_status build_dft(Op *op) {
    Node *x = op->inputs[0];
    int rank = x->shape.rank, axis = 0;
    int64_t given_axis = op->file->opset < 20 ? op_int(op, "axis", 1) : -2;
    TRY(compose_optional_integer(op, 2, "axis", -SHAPE_MAX_RANK, &given_axis));
    TRY(op_axis(op, given_axis, rank, &axis));
    if (axis == rank - 1)
        return error_set(op->err, "its axis must not be the last, which holds the parts of a number");
    bool is_one_sided = op_int(op, "onesided", 0);
    TRY(op_require_fixed(op, &x->shape, 1U << axis | 1U << (rank - 1)));
    FourierTransform transform = {.input_parts = size_value(x->shape.dims[rank - 1]),
                                  .is_inverse = op_int(op, "inverse", 0)};
    int64_t count = size_value(x->shape.dims[axis]);
    transform.length = is_one_sided && transform.is_inverse ? 2 * (count - 1) : count;
    TRY(compose_optional_integer(op, 1, "dft_length", 1, &transform.length));
    TRY(describe_transform(op, count, is_one_sided, &transform));
    return transform_axis(op, x, axis, &transform);
}

static tn_status describe_frames(Op *op, const Node *signal, FourierTransform *transform) {
    const Node *window = op_input(op, 2);
    if (window && (window->shape.rank != 1 || window->type != signal->type))
        return error_set(op->err, "its window must be a vector of the signal's type");
    int64_t length = 0, parts = 0;
    TRY(op_fixed(op, signal->shape.dims[2], &parts));
    if (!op_input(op, 3))
        TRY(op_fixed(op, window ? window->shape.dims[0] : signal->shape.dims[1], &length));
    TRY(compose_optional_integer(op, 3, "frame_length", 1, &length));
    if (window && !op_assume_equal(op, window->shape.dims[0], size_of(length)))
        return error_set(op->err, "its window and its frame_length differ");
    if (!op_assume_at_most(op, size_of(length), signal->shape.dims[1]))
        return error_set(op->err, "its frames are longer than its signal");
    *transform = (FourierTransform){.length = length, .input_parts = parts};
    return describe_transform(op, length, op_int(op, "onesided", 1), transform);
}

/* The window goes into the table, and the frames are read where they lie. */
static tn_status build_stft(Op *op) {
    Arena *arena = op->arena;
    Node *signal = op->inputs[0], *window = op_input(op, 2), *result = NULL;
    const Size *dims = signal->shape.dims;
    if (signal->shape.rank == 2) /* as PyTorch exports a real signal */
        signal =
            graph_reshape(op->graph, signal, &(SymShape){.rank = 3, .dims = {dims[0], dims[1], size_of(1)}});
    if (signal->shape.rank != 3)
        return error_set(op->err, "its signal must have the dimensions batch, time and parts");

    FourierTransform transform = {0};
    int64_t step = 0;
    TRY(compose_optional_integer(op, 1, "frame_step", 1, &step));
    TRY(describe_frames(op, signal, &transform));

    Node *table = transform_table(op, &transform, signal->type);
    if (window)
        table = op_combine(
            op, table, TE_MUL,
            graph_reshape(
                op->graph, window,
                &(SymShape){.rank = 3, .dims = {size_of(transform.length), size_of(1), size_of(1)}}));

    Size frames = size_plus(size_div(size_plus(dims[1], -transform.length), size_of(step)), 1);
    const TeExpr *time =
        te_binary(arena, TE_ADD, op_affine(op, te_axis(arena, 1), step, 0), te_axis(arena, 3));
    const TeExpr *sample =
        access_at(op->graph, signal, (const TeExpr *[]){te_axis(arena, 0), time, te_axis(arena, 4)});
    TRY(apply_table(op, dims[0], frames, sample, table, &result));
    op->outputs[0] = graph_reshape(
        op->graph, result,
        &(SymShape){.rank = 4, .dims = {dims[0], frames, size_of(transform.output_count), size_of(2)}});
    return TN_OK;
}

const Operator FOURIER_OPERATORS[] = {
    {"DFT", 1, 3, TE_TAKES_FLOAT, 1, .build = build_dft,
     .needs_fixed = "the transformed axis, dft_length and the last dimension"},
    {"STFT", 2, 4, TE_TAKES_FLOAT, 1, .build = build_stft,
     .needs_fixed = "a frame's length and step, and the signal's last dimension"},
    {0},
};
