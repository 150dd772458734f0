#include "measure/spot_check.h"

#include "te/eval.h"

enum { POINTS = 32 }; /* of each output */

/* The first and the last element, and others that the golden ratio spreads over all axes. */
static int choose_positions(int64_t elements, int64_t positions[POINTS]) {
    int count = (int)MIN(elements, POINTS);
    for (int p = 0; p < count; p++)
        positions[p] = elements <= POINTS
                           ? p
                           : (int64_t)(((uint64_t)p * 0x9e3779b97f4a7c15u >> 16) % (uint64_t)elements);
    positions[count - 1] = elements - 1;
    return count;
}

static tn_status check_output(const TeProgram *task, void *const arguments[], int tensor,
                              const BundleBuffer *buffer, Error *err) {
    int64_t positions[POINTS];
    Scalar values[POINTS];
    int count = choose_positions(shape_elements(&task->tensors[tensor].shape), positions);
    TRY(te_evaluate_points(task, arguments, tensor, count, positions, values, err));
    for (int p = 0; p < count; p++) {
        Scalar compiled =
            dtype_load(buffer->type, buffer->expected, te_place(&task->tensors[tensor], positions[p]));
        if (!value_agrees(buffer->type, compiled, values[p], buffer->tolerance))
            return error_set(
                err, "element %" G_GINT64_FORMAT " of %s is %.9g in plain code, and %.9g by the evaluator",
                positions[p], task->tensors[tensor].name, dtype_to_double(buffer->type, compiled),
                dtype_to_double(buffer->type, values[p]));
    }
    return TN_OK;
}

tn_status spot_check(const TeProgram *task, const Bundle *bundle, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    void *arguments[TE_MAX_TENSORS] = {0};
    int tensors[TE_MAX_TENSORS];
    int count = te_arguments(task, tensors);
    for (int a = 0; a < count; a++) {
        const BundleBuffer *buffer = &bundle->buffers[a];
        if (buffer->role == ROLE_OUTPUT)
            continue;
        arguments[a] = arena_alloc(arena, bundle_buffer_bytes(buffer), 1);
        values_fill(&buffer->fill, buffer->type, arguments[a], buffer->elements);
    }
    for (int a = 0; a < count; a++)
        if (bundle->buffers[a].role == ROLE_OUTPUT)
            TRY(check_output(task, arguments, tensors[a], &bundle->buffers[a], err));
    return TN_OK;
}
