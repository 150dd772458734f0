/* DFT and STFT. A short transform is a matrix product with a table of the roots of unity, so it is tuned like
 * a dense layer. Any other is an FFT in a routine. */
#include "onnx/operators/families/table.h"
#include "onnx/operators/shared/formula.h"
#include "onnx/operators/shared/routines.h"

#include <math.h>

/* A product does more arithmetic than an FFT, but in wide vectors. It needs several signals to pay for
 * reading a large table. The larger limit is just below a one-sided transform of 512 real samples. */
static const double MAX_TABLE_ENTRIES = 1 << 18, MAX_TABLE_ENTRIES_PER_SIGNAL = 1 << 13;

typedef struct {
    Size length;
    Size input_count, output_count;    /* of numbers; the rest of the input is zero, or follows by symmetry */
    int64_t input_parts, output_parts; /* 1 for real numbers, 2 for complex ones */
    bool is_inverse;
} FourierTransform;

/* Where the signals lie, as `rows` by `columns` of them. Steps are in numbers. */
typedef struct {
    Size rows, columns;
    Size row_step, column_step, sample_step;
} FourierSignals;

/* Completes a transform that has its length and direction. */
static tn_status describe_transform(Op *op, const Node *x, Size given_count, bool is_one_sided,
                                    FourierTransform *transform) {
    TRY(op_fixed(op, x->shape.dims[x->shape.rank - 1], &transform->input_parts));
    if (transform->input_parts != 1 && transform->input_parts != 2)
        return error_set(op->err,
                         "the last dimension of its input must be 1 for real numbers, or 2 for complex ones");
    if (is_one_sided && transform->input_parts != (transform->is_inverse ? 2 : 1))
        return error_set(op->err, "with onesided=1, its input must be %s",
                         transform->is_inverse ? "complex" : "real");

    Size length = transform->length, half = size_plus(size_div(length, size_of(2)), 1);
    bool gives_real = is_one_sided && transform->is_inverse;
    transform->input_count = size_min(given_count, gives_real ? half : length);
    transform->output_count = is_one_sided && !gives_real ? half : length;
    transform->output_parts = gives_real ? 1 : 2;
    return TN_OK;
}

/* Leaves `*size` as it is if the input is omitted, and checks it in any case. */
static tn_status read_positive(Op *op, int input, const char *name, Size bound, Size *size) {
    if (op_input(op, input)) {
        const TeExpr *value = NULL;
        TRY(routine_integer(op, input, name, &value));
        if (!te_is_size(value, size))
            TRY(op_read_size(op, value, bound, size_of(SIZE_USUAL_VALUE), size));
    }
    if (!op_assume_at_most(op, size_of(1), *size) ||
        !op_assume_at_most(op, *size, size_of(SHAPE_MAX_ELEMENTS)))
        return error_set(op->err, "%s is out of range for its %s", size_text(op->arena, *size), name);
    return TN_OK;
}

/* As a matrix product. */

static bool suits_a_table(const FourierTransform *t, const FourierSignals *signals) {
    if (!size_is_fixed(t->length) || !size_is_fixed(t->input_count) || !size_is_fixed(signals->column_step))
        return false;
    double entries = (double)size_value(t->length) * (double)size_value(t->output_count) *
                     (double)(t->input_parts * t->output_parts);
    double count = (double)size_typical(signals->rows) * (double)size_typical(signals->columns);
    return entries <= MIN(MAX_TABLE_ENTRIES, MAX_TABLE_ENTRIES_PER_SIGNAL * MAX(count, 1));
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
    int64_t length = size_value(t->length);
    g_autofree Complex *roots = roots_of_unity(length, t->is_inverse ? 1 : -1);
    SymShape shape = {
        .rank = 3,
        .dims = {t->input_count, size_of(t->input_parts), size_times(t->output_count, t->output_parts)}};
    size_t bytes = (size_t)size_value(sym_shape_bytes(&shape, type));
    void *table = g_malloc(bytes);
    for (int64_t row = 0, at = 0; row < size_value(t->input_count) * t->input_parts; row++) {
        int64_t n = row / t->input_parts;
        bool has_mirror = t->output_parts == 1 && 2 * n % length != 0;
        double weight = (has_mirror ? 2 : 1) / (t->is_inverse ? (double)length : 1);
        for (int64_t k = 0; k < size_value(t->output_count); k++) {
            Complex root = roots[n * k % length];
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

/* As an FFT. */

/* Sets the output, in this shape. If it `interleaves`, the columns come after the frequencies. */
static tn_status apply_fft(Op *op, Node *window, const FourierTransform *t, const FourierSignals *signals,
                           bool interleaves, const SymShape *shape) {
    static const Routine FOURIER = ROUTINE(fourier);
    Node *x = op->inputs[0];
    Size room = size_round_up(t->length, TUNED_ALIGNMENT_BYTES);
    const Size sizes[] = {t->length,
                          t->input_count,
                          t->output_count,
                          size_of(t->input_parts),
                          size_of(t->output_parts),
                          size_of(t->is_inverse),
                          size_of(window != NULL),
                          size_of(x->type == DTYPE_F64),
                          signals->rows,
                          signals->columns,
                          signals->row_step,
                          signals->column_step,
                          signals->sample_step,
                          size_of(interleaves),
                          room};
    RoutineCall call = {&FOURIER, sizes, G_N_ELEMENTS(sizes), size_times(room, TUNED_FOURIER_SHARED_BYTES),
                        size_times(room, TUNED_FOURIER_THREAD_BYTES)};
    Node *operands[] = {x, window ? window : compose_zeros(op, x->type, &(SymShape){0})};
    TRY(op_check_shape(op, shape));
    graph_call_routine(op->graph, &call, operands, G_N_ELEMENTS(operands), &(TensorType){x->type, *shape}, 1,
                       &op->outputs[0]);
    return TN_OK;
}

/* DFT. */

/* The axis of a DFT, and the input's size around it. */
typedef struct {
    const TeExpr *index; /* from 0; a literal if it is known */
    Size outer, count, inner;
} FourierAxis;

/* choices[axis], of which there is one for each of the input's dimensions but the last. */
static tn_status choose_by_axis(Op *op, const TeExpr *axis, const Size choices[], Size *size) {
    const TeExpr *chosen = te_index(op->arena, -1); /* which fails the run */
    Size bound = choices[0];
    for (int d = 0; d < op->inputs[0]->shape.rank - 1; d++) {
        chosen = te_select(op->arena, expr_with(op, axis, TE_EQ, d), te_size(op->arena, choices[d]), chosen);
        bound = size_max(bound, choices[d]);
    }
    return te_is_size(chosen, size) ? TN_OK : op_read_size(op, chosen, bound, bound, size);
}

static tn_status read_axis(Op *op, FourierAxis *axis) {
    const SymShape *shape = &op->inputs[0]->shape;
    const TeExpr *given = te_index(op->arena, op->file->opset < 20 ? op_int(op, "axis", 1) : -2);
    int last = shape->rank - 1, known = 0;
    if (op_input(op, 2))
        TRY(routine_integer(op, 2, "axis", &given));
    TRY(op_axis(op, given->op == TE_LITERAL ? given->value.integer : 0, shape->rank, &known));
    if (known == last)
        return error_set(op->err, "its axis must not be the last, which holds the parts of a number");

    Size before[SHAPE_MAX_RANK] = {size_of(1)}, after[SHAPE_MAX_RANK] = {0};
    after[last - 1] = size_of(1);
    for (int d = 1; d < last; d++) {
        before[d] = size_mul(before[d - 1], shape->dims[d - 1]);
        after[last - 1 - d] = size_mul(after[last - d], shape->dims[last - d]);
    }
    axis->index = expr_wrap(op, given, size_of(shape->rank));
    TRY(choose_by_axis(op, axis->index, before, &axis->outer));
    TRY(choose_by_axis(op, axis->index, shape->dims, &axis->count));
    return choose_by_axis(op, axis->index, after, &axis->inner);
}

static tn_status transformed_shape(Op *op, const FourierAxis *axis, const FourierTransform *transform,
                                   SymShape *shape) {
    *shape = op->inputs[0]->shape;
    int last = shape->rank - 1;
    shape->dims[last] = size_of(transform->output_parts);
    for (int d = 0; d < last && !size_equal(transform->output_count, axis->count); d++) {
        Size choices[SHAPE_MAX_RANK] = {0};
        for (int other = 0; other < last; other++)
            choices[other] = other == d ? transform->output_count : shape->dims[d];
        TRY(choose_by_axis(op, axis->index, choices, &shape->dims[d]));
    }
    return op_check_shape(op, shape);
}

static tn_status dft_by_table(Op *op, const FourierAxis *axis, const FourierTransform *transform,
                              const SymShape *shape) {
    Node *x = graph_reshape(
        op->graph, op->inputs[0],
        &(SymShape){4, {axis->outer, axis->count, axis->inner, size_of(transform->input_parts)}});
    const TeExpr *sample =
        EXPR_AT(op, x, expr_axis(op, 0), expr_axis(op, 3), expr_axis(op, 1), expr_axis(op, 4));
    Node *result = NULL;
    TRY(apply_table(op, axis->outer, axis->inner, sample, transform_table(op, transform, x->type), &result));

    SymShape split = {4,
                      {axis->outer, axis->inner, transform->output_count, size_of(transform->output_parts)}};
    result = access_transpose(op->graph, graph_reshape(op->graph, result, &split), (int[]){0, 2, 1, 3});
    op->outputs[0] = graph_reshape(op->graph, result, shape);
    return TN_OK;
}

static tn_status build_dft(Op *op) {
    const Node *x = op->inputs[0];
    bool is_one_sided = op_int(op, "onesided", 0);
    FourierTransform transform = {.is_inverse = op_int(op, "inverse", 0)};
    FourierAxis axis = {0};
    SymShape shape;
    TRY(read_axis(op, &axis));
    transform.length =
        is_one_sided && transform.is_inverse ? size_times(size_plus(axis.count, -1), 2) : axis.count;
    TRY(read_positive(op, 1, "dft_length", size_invalid(), &transform.length));
    TRY(describe_transform(op, x, axis.count, is_one_sided, &transform));
    TRY(transformed_shape(op, &axis, &transform, &shape));
    if (sym_shape_is_empty(&x->shape))
        return op_compute(op, &shape, (Stage){.body = te_number(op->arena, x->type, 0)}, &op->outputs[0]);

    FourierSignals signals = {axis.outer, axis.inner, size_mul(axis.count, axis.inner), size_of(1),
                              axis.inner};
    if (axis.index->op == TE_LITERAL && suits_a_table(&transform, &signals))
        return dft_by_table(op, &axis, &transform, &shape);
    return apply_fft(op, NULL, &transform, &signals, true, &shape);
}

/* STFT. */

static tn_status describe_frames(Op *op, const Node *signal, FourierTransform *transform,
                                 FourierSignals *frames) {
    const Node *window = op_input(op, 2);
    if (window && (window->shape.rank != 1 || window->type != signal->type))
        return error_set(op->err, "its window must be a vector of the signal's type");
    Size samples = signal->shape.dims[1], length = window ? window->shape.dims[0] : samples,
         step = size_of(0);
    TRY(read_positive(op, 1, "frame_step", size_invalid(), &step));
    TRY(read_positive(op, 3, "frame_length", samples, &length));
    if (window && !op_assume_equal(op, window->shape.dims[0], length))
        return error_set(op->err, "its window and its frame_length differ");
    if (!op_assume_at_most(op, length, samples))
        return error_set(op->err, "its frames are longer than its signal");

    *frames = (FourierSignals){signal->shape.dims[0], size_plus(size_div(size_sub(samples, length), step), 1),
                               samples, step, size_of(1)};
    *transform = (FourierTransform){.length = length};
    return describe_transform(op, signal, length, op_int(op, "onesided", 1), transform);
}

/* The frames are read where they lie. In a matrix product, the window goes into the table. */
static tn_status build_stft(Op *op) {
    Node *signal = op->inputs[0], *window = op_input(op, 2), *result = NULL;
    const Size *dims = signal->shape.dims;
    if (signal->shape.rank == 2) /* as PyTorch exports a real signal */
        signal = graph_reshape(op->graph, signal, &(SymShape){3, {dims[0], dims[1], size_of(1)}});
    if (signal->shape.rank != 3)
        return error_set(op->err, "its signal must have the dimensions batch, time and parts");

    FourierTransform transform = {0};
    FourierSignals frames = {0};
    TRY(describe_frames(op, signal, &transform, &frames));
    SymShape shape = {4, {frames.rows, frames.columns, transform.output_count, size_of(2)}};
    if (!suits_a_table(&transform, &frames))
        return apply_fft(op, window, &transform, &frames, false, &shape);

    Node *table = transform_table(op, &transform, signal->type);
    if (window)
        table = op_combine(
            op, table, TE_MUL,
            graph_reshape(op->graph, window, &(SymShape){3, {transform.length, size_of(1), size_of(1)}}));
    const TeExpr *start = op_affine(op, expr_axis(op, 1), size_value(frames.column_step), 0);
    const TeExpr *sample = EXPR_AT(op, signal, expr_axis(op, 0),
                                   expr_binary(op, start, TE_ADD, expr_axis(op, 3)), expr_axis(op, 4));
    TRY(apply_table(op, frames.rows, frames.columns, sample, table, &result));
    op->outputs[0] = graph_reshape(op->graph, result, &shape);
    return TN_OK;
}

const Operator FOURIER_OPERATORS[] = {
    {"DFT", 1, 3, TE_TAKES_FLOAT, 1, .build = build_dft, .needs_fixed = "the last dimension"},
    {"STFT", 2, 4, TE_TAKES_FLOAT, 1, .build = build_stft, .needs_fixed = "the signal's last dimension"},
    {0},
};
