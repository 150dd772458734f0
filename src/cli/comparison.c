#include "cli/comparison.h"

#include "graph/evaluate.h"
#include "tensor/permute.h"

#include <math.h>
#include <string.h>

/* The second is for a model that rounds to a 16-bit float or to 8 bits: a few last places are that large. The
 * third is for bf16 contractions, which the model itself does not have. */
static const double TOLERANCE = 1e-4, NARROW_TOLERANCE = 2e-2, BF16_TOLERANCE = 5e-2;
enum { BYTE_STEPS = 255, SIGN_BIT = 0x80 };

/* An inner tensor as the library computed it, in the model's own order. */
typedef struct {
    Tensor tensor;
    const char *nodes;
} Capture;

typedef struct {
    Arena *arena;
    const LoadedLibrary *library;
    const tuned_inspector *inspector;
    const Model *model;
    GHashTable *captures; /* by name */
    GArray *findings;
    double tolerance;
    bool is_quantised;
} Comparison;

static void capture_free(void *capture) {
    g_free(((Capture *)capture)->tensor.data);
    g_free(capture);
}

/* A dense copy of a result that is some columns of a concatenation. The caller frees it. */
static void *gather_rows(const tuned_result_note *result, const Tensor *stored) {
    size_t size = (size_t)dtype_info(stored->type)->bytes, row_bytes = (size_t)result->row_length * size;
    size_t bytes = shape_bytes(&stored->shape, stored->type);
    char *dense = g_malloc(bytes);
    for (size_t row = 0; row < bytes / row_bytes; row++)
        memcpy(dense + row * row_bytes, (const char *)stored->data + row * (size_t)result->pitch * size,
               row_bytes);
    return dense;
}

static void capture_results(void *context, int call, void *const arguments[]) {
    Comparison *comparison = context;
    const tuned_call_note *note = call < 0 ? NULL : &comparison->inspector->calls[call];
    for (int r = 0; note && r < note->result_count; r++) {
        const tuned_result_note *result = &comparison->inspector->results[note->first_result + r];
        Tensor stored = {.shape.rank = result->rank, .data = arguments[result->argument]};
        int order[SHAPE_MAX_RANK] = {0};
        if (!dtype_from_onnx(result->type, &stored.type))
            continue;
        Capture *capture = g_memdup2(&(Capture){stored, note->nodes}, sizeof(Capture));
        for (int d = 0; d < result->rank; d++) {
            stored.shape.dims[d] = result->shape[result->order[d]];
            capture->tensor.shape.dims[d] = result->shape[d];
            order[result->order[d]] = d;
        }
        g_autofree void *dense = result->pitch ? gather_rows(result, &stored) : NULL;
        stored.data = dense ? dense : stored.data;
        capture->tensor.data = g_malloc(shape_bytes(&stored.shape, stored.type));
        tensor_permute(&stored, order, capture->tensor.data);
        g_hash_table_insert(comparison->captures, (char *)result->name, capture);
    }
}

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

static const char *position_text(Arena *arena, const Shape *shape, int64_t position) {
    Shape index = {.rank = shape->rank};
    for (int d = shape->rank - 1; d >= 0; position /= shape->dims[d--])
        index.dims[d] = position % shape->dims[d];
    return shape_text(arena, &index);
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
                                      position_text(comparison->arena, &actual->shape, worst),
                                      dtype_to_double(type, dtype_load(type, actual->data, worst)),
                                      dtype_to_double(type, dtype_load(type, expected, worst)));
    g_array_append_val(comparison->findings, finding);
}

/* A library keeps signed quantised tensors as unsigned ones. */
static void match_sign(Tensor *captured, DType type) {
    if (captured->type != DTYPE_U8 || type != DTYPE_I8)
        return;
    for (int64_t e = shape_elements(&captured->shape) - 1; e >= 0; e--)
        ((uint8_t *)captured->data)[e] ^= SIGN_BIT;
    captured->type = type;
}

static void compare_buffer(void *context, const Call *call, const Buffer *buffer, void *values) {
    (void)call;
    Comparison *comparison = context;
    const Model *model = comparison->model;
    const NamedTensors *outputs = library_outputs(comparison->library);
    Capture *capture =
        buffer->tensor.name ? g_hash_table_lookup(comparison->captures, buffer->tensor.name) : NULL;
    const char *nodes = capture ? capture->nodes : NULL;
    for (int i = 0; buffer->kind == BUFFER_OUTPUT && i < model->output_count; i++)
        if (&model->buffers[model->outputs[i]] == buffer)
            compare(comparison, (Finding){outputs->names[i], nodes, .is_output = true}, &outputs->tensors[i],
                    values);
    if (buffer->kind != BUFFER_TEMPORARY || !capture)
        return;
    match_sign(&capture->tensor, buffer->type);
    if (capture->tensor.type != buffer->type || !shape_equal(&capture->tensor.shape, &buffer->shape))
        return;
    compare(comparison, (Finding){arena_printf(comparison->arena, "%s", buffer->tensor.name), .nodes = nodes},
            &capture->tensor, values);
    if (comparison->is_quantised)
        memcpy(values, capture->tensor.data, shape_bytes(&buffer->shape, buffer->type));
}

static bool has_rounding(const TeExpr *expr) {
    bool has = expr->op == TE_ROUND;
    for (int i = 0; i < expr->count; i++)
        has |= has_rounding(expr->args[i]);
    return has;
}

static bool quantises(const Model *model) {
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
    for (const Buffer *buffer = model->buffers; buffer < model->buffers + model->buffer_count; buffer++)
        if (buffer->kind != BUFFER_CONSTANT && buffer->kind != BUFFER_INPUT && dtype_is_half(buffer->type))
            return NARROW_TOLERANCE;
    return comparison->is_quantised ? NARROW_TOLERANCE : TOLERANCE;
}

tn_status comparison_run(Arena *arena, LoadedLibrary *library, const Model *plain, double tolerance,
                         Findings *findings, Error *err) {
    g_autoptr(GHashTable) captures = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free);
    g_autoptr(GArray) list = g_array_new(TRUE, FALSE, sizeof(Finding));
    Comparison comparison = {arena, library, NULL, plain, captures, list, tolerance, quantises(plain)};
    TRY(library_inspector(library, &comparison.inspector, err));
    comparison.tolerance = tolerance < 0 ? default_tolerance(&comparison) : tolerance;
    TRY(library_observe(library, capture_results, &comparison, err));
    TRY(library_run(library, err)); /* the outputs are those of a run as users make it */
    const NamedTensors *inputs = library_inputs(library);
    void **values = ARENA_NEW(arena, void *, inputs->count);
    for (int i = 0; i < inputs->count; i++)
        values[i] = inputs->tensors[i].data;
    TRY(model_evaluate(plain, values, compare_buffer, &comparison, err));
    *findings = (Findings){arena_copy(arena, list->data, (list->len + 1) * sizeof(Finding)), (int)list->len,
                           comparison.tolerance, comparison.inspector->precision, comparison.is_quantised};
    return TN_OK;
}
