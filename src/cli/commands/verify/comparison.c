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

Finding comparison_of_tensors(Arena *arena, const Tensor *actual, const Tensor *expected,
                              bool has_quantised_bytes, double tolerance) {
    if (!shape_equal(&actual->shape, &expected->shape))
        return (Finding){.error = INFINITY,
                         .detail = arena_printf(arena, "its shape is %s, and should be %s",
                                                shape_text(arena, &actual->shape),
                                                shape_text(arena, &expected->shape))};

    DType type = actual->type;
    bool is_quantised = has_quantised_bytes && is_byte(type);
    double largest = is_quantised ? BYTE_STEPS : 0, farthest = 0;
    int64_t worst = 0;
    for (int64_t e = 0, count = shape_elements(&actual->shape); e < count; e++) {
        Scalar wanted = dtype_load(expected->type, expected->data, e);
        double size = fabs(dtype_to_double(type, wanted)),
               off = distance(type, is_quantised, dtype_load(type, actual->data, e), wanted);
        largest = isfinite(size) ? fmax(largest, size) : largest;
        worst = off > farthest ? e : worst;
        farthest = fmax(farthest, off);
    }
    Finding finding = {.error = farthest > 0 ? farthest / largest : 0};
    finding.agrees = finding.error <= tolerance;
    if (!finding.agrees)
        finding.detail =
            arena_printf(arena, "element %s is %.9g, and should be %.9g",
                         captures_position_text(arena, &actual->shape, worst),
                         dtype_to_double(type, dtype_load(type, actual->data, worst)),
                         dtype_to_double(type, dtype_load(expected->type, expected->data, worst)));
    return finding;
}

static void compare_buffer(void *context, const Buffer *buffer, const Shape *shape, void *values) {
    Comparison *comparison = context;
    Capture capture = captures_find(comparison->captures, comparison->model, buffer);
    bool is_output = buffer->kind == BUFFER_OUTPUT;
    if (!capture.tensor.data && !is_output)
        return;

    Finding finding =
        comparison_of_tensors(comparison->arena, &capture.tensor, &(Tensor){buffer->type, *shape, values},
                              comparison->is_quantised, comparison->tolerance);
    finding.tensor = arena_printf(comparison->arena, "%s", is_output ? buffer->name : buffer->tensor.name);
    finding.nodes = capture.nodes;
    finding.is_output = is_output;
    g_array_append_val(comparison->findings, finding);
    if (comparison->is_quantised && !is_output && shape_equal(shape, &capture.tensor.shape))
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

double comparison_default_tolerance(const Model *model, const char *precision) {
    if (g_str_equal(precision, "bf16"))
        return BF16_TOLERANCE;
    for (const Buffer *buffer = model->graph.buffers;
         buffer < model->graph.buffers + model->graph.buffer_count; buffer++)
        if (buffer->kind != BUFFER_CONSTANT && buffer->kind != BUFFER_INPUT && dtype_is_half(buffer->type))
            return NARROW_TOLERANCE;
    return comparison_is_quantised(model) ? NARROW_TOLERANCE : TOLERANCE;
}

tn_status comparison_parse_tolerance(const char *text, double *tolerance, Error *err) {
    char *end = NULL;
    *tolerance = text ? g_ascii_strtod(text, &end) : -1;
    if (text && (end == text || *end || !(*tolerance >= 0) || isinf(*tolerance)))
        return error_usage(err, "--tolerance takes a number such as 1e-4, not \"%s\"", text);
    return TN_OK;
}

tn_status comparison_run(Arena *arena, LoadedLibrary *library, const Model *plain, double tolerance,
                         Findings *findings, Error *err) {
    g_autoptr(CapturedTensors) captures = NULL;
    TRY(captures_take(library, &captures, err));
    g_autoptr(GArray) list = g_array_new(TRUE, FALSE, sizeof(Finding));
    Comparison comparison = {arena, NULL, plain, captures, list, tolerance, comparison_is_quantised(plain)};
    TRY(library_inspector(library, &comparison.inspector, err));
    comparison.tolerance =
        tolerance < 0 ? comparison_default_tolerance(plain, comparison.inspector->precision) : tolerance;

    const NamedTensors *inputs = library_inputs(library);
    void **values = ARENA_NEW(arena, void *, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        values[i] = inputs->tensors[i].data;
    TRY(model_evaluate(plain, NULL, values, compare_buffer, &comparison, err));
    *findings = (Findings){arena_copy(arena, list->data, (list->len + 1) * sizeof(Finding)), (int)list->len,
                           comparison.tolerance, comparison.inspector->precision, comparison.is_quantised};
    return TN_OK;
}
