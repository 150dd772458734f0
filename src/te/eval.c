/* Walks the expression once for a batch of consecutive points, which spreads the cost of interpreting it. A
 * select evaluates both branches, each with the lanes that do not choose it switched off for loads. */
#include "te/eval.h"

#include "te/eval_products.h"
#include "te/scalar.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum { BATCH_POINTS = 128 };

typedef struct {
    Scalar lane[BATCH_POINTS];
} PointBatch;

/* One tensor during an evaluation. */
typedef struct {
    const TeTensor *tensor;
    void *data;
    bool owns_data;
    PointBatch *batches; /* of a stage: one for each axis, the result, then temporaries */
    int lanes;           /* in use in the current batch */
} TensorState;

typedef struct {
    TensorState slots[TE_MAX_TENSORS];
    bool failed;
    Error *err;
} Evaluator;

static void evaluator_free(Evaluator *evaluator) {
    for (int t = 0; t < TE_MAX_TENSORS; t++) {
        g_free(evaluator->slots[t].owns_data ? evaluator->slots[t].data : NULL);
        g_free(evaluator->slots[t].batches);
    }
    g_free(evaluator);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Evaluator, evaluator_free)

/* `active` is null when every lane is. `out[0]` receives the values, and the batches after it are free. */
static void evaluate(Evaluator *evaluator, const TensorState *stage, const TeExpr *expr,
                     const PointBatch *active, PointBatch *out);

/* The batches that `evaluate` needs, `out` included. */
static int batches_needed(const TeExpr *expr) {
    int needed = 1;
    for (int i = 0; i < expr->count; i++) {
        int held = expr->op == TE_LOAD ? 1 : expr->op == TE_SELECT && i > 0 ? i + 1 : i;
        int total = held + batches_needed(expr->args[i]);
        needed = MAX(needed, total);
    }
    return needed;
}

static int64_t place_of(const TensorState *slot, int64_t position) {
    return slot->owns_data || !slot->tensor->pitch ? position : te_place(slot->tensor, position);
}

static void evaluate_load(Evaluator *evaluator, const TensorState *stage, const TeExpr *load,
                          const PointBatch *active, PointBatch *out) {
    TensorState *source = &evaluator->slots[load->index];
    assert(source->tensor);
    int lanes = stage->lanes;
    memset(out, 0, (size_t)lanes * sizeof(Scalar));

    for (int d = 0; d < load->count; d++) {
        const PointBatch *indices = &out[1];
        if (load->args[d]->op == TE_AXIS)
            indices = &stage->batches[load->args[d]->index];
        else
            evaluate(evaluator, stage, load->args[d], active, &out[1]);
        int64_t extent = size_value(source->tensor->shape.dims[d]);
        for (int n = 0; n < lanes; n++) {
            int64_t index = indices->lane[n].integer;
            if ((uint64_t)index < (uint64_t)extent) {
                out->lane[n].integer = out->lane[n].integer * extent + index;
            } else if ((!active || active->lane[n].integer) && !evaluator->failed) {
                evaluator->failed = true;
                error_format(evaluator->err,
                             "index %" PRId64
                             " is out of range for dimension %d of `%s`, whose extent is %" PRId64,
                             index, d, source->tensor->name, extent);
            }
        }
    }

    /* After a failure, even the first element may not exist. */
    for (int n = 0; n < lanes && !evaluator->failed; n++)
        if (!active || active->lane[n].integer)
            out->lane[n] =
                dtype_load(source->tensor->type, source->data, place_of(source, out->lane[n].integer));
}

static void evaluate_select(Evaluator *evaluator, const TensorState *stage, const TeExpr *select,
                            const PointBatch *active, PointBatch *out) {
    PointBatch *chosen = &out[1];
    evaluate(evaluator, stage, select->args[0], active, out);
    for (int branch = 1; branch <= 2; branch++) {
        bool any = false;
        for (int n = 0; n < stage->lanes; n++)
            any |= chosen->lane[n].integer =
                (!active || active->lane[n].integer) && (out->lane[n].integer != 0) == (branch == 1);
        if (any)
            evaluate(evaluator, stage, select->args[branch], chosen, &out[branch + 1]);
    }
    for (int n = 0; n < stage->lanes; n++)
        out->lane[n] = out[out->lane[n].integer ? 2 : 3].lane[n];
}

/* Index arithmetic and multiply-adds are most of the work, and get loops of their own. */
static void apply(TeOp op, DType type, int lanes, Scalar *a, const Scalar *b) {
    if (type == DTYPE_I64 && op == TE_ADD)
        for (int n = 0; n < lanes; n++)
            a[n].integer = (int64_t)((uint64_t)a[n].integer + (uint64_t)b[n].integer);
    else if (type == DTYPE_I64 && op == TE_MUL)
        for (int n = 0; n < lanes; n++)
            a[n].integer = (int64_t)((uint64_t)a[n].integer * (uint64_t)b[n].integer);
    else if (type == DTYPE_F32 && op == TE_MUL)
        for (int n = 0; n < lanes; n++)
            a[n].real = (float)(a[n].real * b[n].real);
    else
        for (int n = 0; n < lanes; n++)
            a[n] = te_scalar_apply(op, type, a[n], b[n]);
}

static void evaluate(Evaluator *evaluator, const TensorState *stage, const TeExpr *expr,
                     const PointBatch *active, PointBatch *out) {
    switch (expr->op) {
    case TE_LITERAL:
        for (int n = 0; n < stage->lanes; n++)
            out->lane[n] = expr->value;
        break;
    case TE_AXIS: memcpy(out, &stage->batches[expr->index], (size_t)stage->lanes * sizeof(Scalar)); break;
    case TE_LOAD: evaluate_load(evaluator, stage, expr, active, out); break;
    case TE_SELECT: evaluate_select(evaluator, stage, expr, active, out); break;
    case TE_CAST:
        evaluate(evaluator, stage, expr->args[0], active, out);
        for (int n = 0; n < stage->lanes; n++)
            out->lane[n] = te_scalar_cast(expr->args[0]->type, expr->type, out->lane[n]);
        break;
    case TE_BITCAST:
        evaluate(evaluator, stage, expr->args[0], active, out);
        for (int n = 0; n < stage->lanes; n++)
            out->lane[n] = te_scalar_bitcast(expr->args[0]->type, expr->type, out->lane[n]);
        break;
    default:
        for (int i = 0; i < expr->count; i++)
            evaluate(evaluator, stage, expr->args[i], active, &out[i]);
        apply(expr->op, expr->args[0]->type, stage->lanes, out->lane, out[expr->count - 1].lane);
    }
}

/* Fills the axes' batches with the points from `first` on, in row-major order. */
static void set_points(TensorState *stage, int64_t first) {
    int64_t period = 1; /* the points for which an axis keeps its value */
    for (int axis = te_axis_count(stage->tensor) - 1; axis >= 0; axis--) {
        int64_t extent = size_value(te_axis_size(stage->tensor, axis));
        int64_t value = first / period % extent, left = period - first % period;
        for (int n = 0, lanes = stage->lanes; n < lanes; n++) {
            stage->batches[axis].lane[n].integer = value;
            if (--left == 0) {
                left = period;
                value = value + 1 == extent ? 0 : value + 1;
            }
        }
        period *= extent;
    }
}

static void compute(Evaluator *evaluator, TensorState *stage) {
    const TeTensor *tensor = stage->tensor;
    DType accumulator_type = dtype_info(tensor->type)->is_float ? DTYPE_F64 : tensor->type;
    int64_t terms = 1, folded = 0, position = 0;
    for (int r = 0; r < tensor->reduce_count; r++)
        terms *= size_value(tensor->reduce_extents[r]);
    for (int64_t i = 0; terms == 0 && i < te_fixed_elements(tensor); i++)
        dtype_store(tensor->type, stage->data, place_of(stage, i),
                    te_scalar_identity(tensor->reducer, tensor->type));

    PointBatch *values = &stage->batches[te_axis_count(tensor)];
    Scalar total = {0};
    for (int64_t point = 0, end = te_fixed_elements(tensor) * terms; point < end && !evaluator->failed;
         point += BATCH_POINTS) {
        stage->lanes = (int)MIN(BATCH_POINTS, end - point);
        set_points(stage, point);
        evaluate(evaluator, stage, tensor->body, NULL, values);
        for (int n = 0; n < stage->lanes; n++) {
            if (folded == 0 && tensor->reduce_count > 0)
                total = te_scalar_identity(tensor->reducer, tensor->type);
            total = tensor->reduce_count > 0
                        ? te_scalar_apply(tensor->reducer, accumulator_type, total, values->lane[n])
                        : values->lane[n];
            if (++folded == terms) {
                dtype_store(tensor->type, stage->data, place_of(stage, position++), total);
                folded = 0;
            }
        }
    }
}

static tn_status evaluator_init(Evaluator *evaluator, const TeProgram *program, void *const arguments[],
                                Error *err) {
    evaluator->err = err;
    for (int t = 0, argument = 0; t < program->count; t++) {
        const TeTensor *tensor = &program->tensors[t];
        TensorState *slot = &evaluator->slots[t];
        slot->tensor = tensor;
        slot->owns_data = tensor->kind == TE_STAGE && !tensor->is_output;
        size_t bytes = te_fixed_bytes(tensor);
        if (slot->owns_data)
            slot->data = g_try_malloc0(bytes);
        else
            slot->data = tensor->kind == TE_TABLE ? (void *)tensor->table : arguments[argument];
        argument += te_is_argument(tensor);
        if (tensor->kind != TE_STAGE)
            continue;
        slot->batches = g_new0(PointBatch, te_axis_count(tensor) + batches_needed(tensor->body));
        if (!slot->data && bytes > 0)
            return error_set(err, "not enough memory for the %zu bytes of `%s`", bytes, tensor->name);
    }
    return TN_OK;
}

tn_status te_evaluate(const TeProgram *program, void *const arguments[], Error *err) {
    g_autoptr(Evaluator) evaluator = g_new0(Evaluator, 1);
    TRY(evaluator_init(evaluator, program, arguments, err));
    void *data[TE_MAX_TENSORS];
    for (int t = 0; t < program->count; t++)
        data[t] = evaluator->slots[t].data;
    for (int t = 0; t < program->count && !evaluator->failed; t++)
        if (program->tensors[t].kind == TE_STAGE && !eval_sum_of_products(program, t, data))
            compute(evaluator, &evaluator->slots[t]);
    return evaluator->failed ? TN_FAILED : TN_OK;
}
