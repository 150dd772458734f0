#include "cli/commands/verify/comparison.h"

#include "cli/commands/verify/captures.h"
#include "graph/evaluate.h"

#include <math.h>
#include <string.h>

/* The second is for a model that rounds to a 16-bit float or to 8 bits: a few last places are that large. The
 * third is for bf16 contractions, which the model itself does not have. */
static const double TOLERANCE = 1e-4, NARROW_TOLERANCE = 2e-2, BF16_TOLERANCE = 5e-2;
enum { BYTE_STEPS = 255 };

typedef struct {
    Arena *arena;
    const tuned_inspector *inspector;
    const Model *model;
    CapturedTensors *captures;
    GArray *findings;
    double tolerance;
    bool is_quantised;
} Comparison;

static bool is_byte(DType type) {
    return type == DTYPE_U8 || type == DTYPE_I8;
}

/* Integers must be equal unless they are quantised values. An infinity or a NaN agrees only with its like. */
static double distance(DType type, bool is_quantised, Scalar actual, Scalar expected) {
    if (is_quantised)
        return fabs((double)(actual.integer - expected.integer));
    if (!dtype_info(type)->is_float)
        return actual.integer == expected.integer ? 0 : INFINITY;
    if (actual.real == expected.real || (isnan(actual.real) && isnan(expected.real)))
        return 0;
    return isfinite(actual.real) && isfinite(expected.real) ? fabs(actual.real - expected.real) : INFINITY;
}

static void compare(Comparison *comparison, Finding finding, const Tensor *actual, const void *expected) {
    DType type = actual->type;
    bool is_quantised = comparison->is_quantised && is_byte(type);
    double largest = is_quantised ? BYTE_STEPS : 0, farthest = 0;
    int64_t worst = 0;
    for (int64_t e = 0, count = shape_elements(&actual->shape); e < count; e++) {
        Scalar wanted = dtype_load(type, expected, e);
        double size = fabs(dtype_to_double(type, wanted)),
               off = distance(type, is_quantised, dtype_load(type, actual->data, e), wanted);
        largest = isfinite(size) ? fmax(largest, size) : largest;
        worst = off > farthest ? e : worst;
        farthest = fmax(farthest, off);
    }
    finding.error = farthest > 0 ? farthest / largest : 0;
    finding.agrees = finding.error <= comparison->tolerance;
    if (!finding.agrees)
        finding.detail = arena_printf(comparison->arena, "element %s is %.9g, and should be %.9g",
                                      captures_position_text(comparison->arena, &actual->shape, worst),
                                      dtype_to_double(type, dtype_load(type, actual->data, worst)),
                                      dtype_to_double(type, dtype_load(type, expected, worst)));
    g_array_append_val(comparison->findings, finding);
}

static void compare_buffer(void *context, const Buffer *buffer, const Shape *shape, void *values) {
    Comparison *comparison = context;
    Capture capture = captures_find(comparison->captures, comparison->model, buffer);
    bool is_output = buffer->kind == BUFFER_OUTPUT;
    if (!capture.tensor.data && !is_output)
        return;

    const char *name = arena_printf(comparison->arena, "%s", is_output ? buffer->name : buffer->tensor.name);
    Finding finding = {name, capture.nodes, .is_output = is_output};
    if (!shape_equal(shape, &capture.tensor.shape)) {
        finding.error = INFINITY;
        finding.detail = arena_printf(comparison->arena, "its shape is %s, and should be %s",
                                      shape_text(comparison->arena, &capture.tensor.shape),
                                      shape_text(comparison->arena, shape));
        g_array_append_val(comparison->findings, finding);
        return;
    }

    compare(comparison, finding, &capture.tensor, values);
    if (comparison->is_quantised && !is_output)
        memcpy(values, capture.tensor.data, shape_bytes(shape, buffer->type));
}

static bool has_rounding(const TeExpr *expr) {
    bool has = expr->op == TE_ROUND;
    for (int i = 0; i < expr->count; i++)
        has |= has_rounding(expr->args[i]);
    return has;
}

bool comparison_is_quantised(const Model *model) {
    for (const Task *task = model->tasks; task < model->tasks + model->task_count; task++)
        for (const TeTensor *t = task->program->tensors; t < task->program->tensors + task->program->count;
             t++)
            if (t->kind == TE_STAGE && is_byte(t->type) && has_rounding(t->body))
                return true;
    return false;
}

static double default_tolerance(const Comparison *comparison) {
    const Model *model = comparison->model;
    if (g_str_equal(comparison->inspector->precision, "bf16"))
        return BF16_TOLERANCE;
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++)
        if (buffer->kind != BUFFER_CONSTANT && buffer->kind != BUFFER_INPUT && dtype_is_half(buffer->type))
            return NARROW_TOLERANCE;
    return comparison->is_quantised ? NARROW_TOLERANCE : TOLERANCE;
}

tn_status comparison_run(Arena *arena, LoadedLibrary *library, const Model *plain, double tolerance,
                         Findings *findings, Error *err) {
    g_autoptr(CapturedTensors) captures = NULL;
    TRY(captures_take(library, &captures, err));
    g_autoptr(GArray) list = g_array_new(TRUE, FALSE, sizeof(Finding));
    Comparison comparison = {arena, NULL, plain, captures, list, tolerance, comparison_is_quantised(plain)};
    TRY(library_inspector(library, &comparison.inspector, err));
    comparison.tolerance = tolerance < 0 ? default_tolerance(&comparison) : tolerance;

    const NamedTensors *inputs = library_inputs(library);
    void **values = ARENA_NEW(arena, void *, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        values[i] = inputs->tensors[i].data;
    TRY(model_evaluate(plain, NULL, values, compare_buffer, &comparison, err));
    *findings = (Findings){arena_copy(arena, list->data, (list->len + 1) * sizeof(Finding)), (int)list->len,
                           comparison.tolerance, comparison.inspector->precision, comparison.is_quantised};
    return TN_OK;
}
