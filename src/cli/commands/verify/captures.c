#include "cli/commands/verify/captures.h"

#include "tensor/permute.h"

#include <string.h>

enum { SIGN_BIT = 0x80 };

struct CapturedTensors {
    LoadedLibrary *library;
    const tuned_inspector *inspector;
    GHashTable *by_name;
};

static void capture_free(void *capture) {
    g_free(((Capture *)capture)->tensor.data);
    g_free(capture);
}

/* A dense copy of a result that is some columns of a concatenation. The caller frees it. */
static void *gather_rows(const tuned_result_note *result, int64_t row_length, const Tensor *stored) {
    size_t size = (size_t)dtype_info(stored->type)->bytes, row_bytes = (size_t)row_length * size;
    size_t bytes = shape_bytes(&stored->shape, stored->type);
    char *dense = g_malloc(bytes);
    for (size_t row = 0; row * row_bytes < bytes; row++)
        memcpy(dense + row * row_bytes, (const char *)stored->data + row * (size_t)result->pitch * size,
               row_bytes);
    return dense;
}

static void capture_results(void *context, int call, void *const arguments[]) {
    CapturedTensors *captures = context;
    const tuned_call_note *note = call < 0 ? NULL : &captures->inspector->calls[call];
    library_follow_run(captures->library);
    for (int r = 0; note && r < note->result_count; r++) {
        const tuned_result_note *result = &captures->inspector->results[note->first_result + r];
        Tensor stored = {.shape.rank = result->rank, .data = arguments[result->argument]};
        int order[SHAPE_MAX_RANK] = {0};
        if (!dtype_from_onnx(result->type, &stored.type))
            continue;
        if (stored.type == DTYPE_BF16 && g_hash_table_contains(captures->by_name, result->name))
            continue; /* it is stored in f32 too */
        Capture *capture = g_memdup2(&(Capture){stored, note->nodes, false}, sizeof(Capture));
        for (int d = 0; d < result->rank; d++) {
            stored.shape.dims[d] = library_noted_size(captures->library, result->shape[result->order[d]]);
            capture->tensor.shape.dims[d] = library_noted_size(captures->library, result->shape[d]);
            order[result->order[d]] = d;
        }
        g_autofree void *dense =
            result->pitch
                ? gather_rows(result, library_noted_size(captures->library, result->row_length), &stored)
                : NULL;
        stored.data = dense ? dense : stored.data;
        capture->tensor.data = g_malloc(shape_bytes(&stored.shape, stored.type));
        tensor_permute(&stored, order, capture->tensor.data);
        g_hash_table_insert(captures->by_name, (char *)result->name, capture);
    }
}

tn_status captures_take(LoadedLibrary *library, CapturedTensors **captures, Error *err) {
    g_autoptr(CapturedTensors) taken = g_new(CapturedTensors, 1);
    *taken = (CapturedTensors){library,
                               .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, capture_free)};
    TRY(library_inspector(library, &taken->inspector, err));
    library_seed(library, 0);
    TRY(library_observe(library, capture_results, taken, err));
    library_seed(library, 0);
    TRY(library_run(library, err));
    *captures = g_steal_pointer(&taken);
    return TN_OK;
}

void captures_free(CapturedTensors *captures) {
    g_hash_table_unref(captures->by_name);
    g_free(captures);
}

/* A library keeps signed quantised tensors as unsigned ones. */
static void match_sign(Tensor *captured, DType type) {
    if (captured->type != DTYPE_U8 || type != DTYPE_I8)
        return;
    for (int64_t e = shape_elements(&captured->shape) - 1; e >= 0; e--)
        ((uint8_t *)captured->data)[e] ^= SIGN_BIT;
    captured->type = type;
}

/* With bf16 contractions, it keeps their operands in bf16. */
static void match_precision(const CapturedTensors *captures, Capture *capture, DType type) {
    Tensor *tensor = &capture->tensor;
    if (tensor->type != DTYPE_BF16 || type != DTYPE_F32 ||
        !g_str_equal(captures->inspector->precision, "bf16"))
        return;
    g_autofree void *narrow = tensor->data;
    tensor->type = type;
    tensor->data = g_malloc(shape_bytes(&tensor->shape, type));
    for (int64_t e = shape_elements(&tensor->shape) - 1; e >= 0; e--)
        dtype_store(type, tensor->data, e, dtype_load(DTYPE_BF16, narrow, e));
    capture->is_rounded = true;
}

Capture captures_find(CapturedTensors *captures, const Model *plain, const Buffer *buffer) {
    Capture *capture =
        buffer->tensor.name ? g_hash_table_lookup(captures->by_name, buffer->tensor.name) : NULL;
    for (int i = 0; buffer->kind == BUFFER_OUTPUT && i < plain->graph.output_count; i++)
        if (&plain->graph.buffers[plain->graph.outputs[i]] == buffer)
            return (Capture){library_outputs(captures->library)->tensors[i], capture ? capture->nodes : NULL,
                             false};
    if (!capture)
        return (Capture){0};

    match_sign(&capture->tensor, buffer->type);
    match_precision(captures, capture, buffer->type);
    bool fits = capture->tensor.type == buffer->type && capture->tensor.shape.rank == buffer->shape.rank;
    for (int d = 0; fits && d < buffer->shape.rank; d++)
        fits = !size_is_fixed(buffer->shape.dims[d]) ||
               size_is(buffer->shape.dims[d], capture->tensor.shape.dims[d]);
    return fits ? *capture : (Capture){0};
}

const char *captures_position_text(Arena *arena, const Shape *shape, int64_t position) {
    Shape index = {.rank = shape->rank};
    for (int d = shape->rank - 1; d >= 0; position /= shape->dims[d--])
        index.dims[d] = position % shape->dims[d];
    return shape_text(arena, &index);
}
