/* Setting a session's shapes. An open plan's steps are evaluated, its checks are made, and the values go into
 * the session's own copy of the plan. A plan that is not open only has a variant chosen. */
#include "session_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TUNED_LINKAGE bool tuned_session_own_shapes(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    size_t tensor_count = (size_t)plan->input_count + (size_t)plan->output_count;
    OwnShapes *own = &session->own;
    *own = (OwnShapes){malloc(tuned_plan_bytes(plan)), calloc(tensor_count, sizeof(tuned_tensor_info)),
                       calloc((size_t)plan->dimension_count, sizeof(int64_t)),
                       calloc((size_t)plan->step_count, sizeof(int64_t)),
                       calloc((size_t)plan->step_count, sizeof(int64_t))};
    if (!own->plan || !own->tensors || !own->dimensions || !own->values || !own->tried_values)
        return false;

    memcpy(own->plan, plan, tuned_plan_bytes(plan));
    int64_t *dimensions = own->dimensions;
    for (size_t t = 0; t < tensor_count; t++) {
        const tuned_tensor_info *declared = &session->program.tensors[t];
        own->tensors[t] = *declared;
        own->tensors[t].shape = memcpy(dimensions, declared->shape, (size_t)declared->rank * sizeof(int64_t));
        dimensions += declared->rank;
    }
    session->program.plan = own->plan;
    session->program.tensors = own->tensors;
    return true;
}

TUNED_LINKAGE void tuned_session_free_shapes(tuned_session *session) {
    free(session->own.plan);
    free(session->own.tensors);
    free(session->own.dimensions);
    free(session->own.values);
    free(session->own.tried_values);
}

static const tuned_tensor_info *tensors_of_variant(const tuned_session *session, int variant) {
    const tuned_plan *plan = session->program.plan;
    return session->program.tensors + (ptrdiff_t)variant * (plan->input_count + plan->output_count);
}

TUNED_LINKAGE const tuned_tensor_info *tuned_session_tensors(const tuned_session *session) {
    return tensors_of_variant(session, tuned_session_variant(session));
}

typedef struct {
    int input; /* -1 if there is none */
    int dimension;
} ShapeDifference;

/* The first. The shapes have the ranks of the selected variant, so another rank differs at dimension -1. */
static ShapeDifference find_difference(const tuned_session *session, int variant,
                                       const int64_t *const shapes[]) {
    const tuned_tensor_info *selected = tuned_session_tensors(session),
                            *inputs = tensors_of_variant(session, variant);
    for (int i = 0; i < session->program.plan->input_count; i++) {
        if (inputs[i].rank != selected[i].rank)
            return (ShapeDifference){i, -1};
        for (int d = 0; shapes[i] && d < inputs[i].rank; d++)
            if (shapes[i][d] != inputs[i].shape[d])
                return (ShapeDifference){i, d};
    }
    return (ShapeDifference){-1, -1};
}

static int select_fitting_variant(tuned_session *session, const int64_t *const shapes[]) {
    int count = session->program.plan->variant_count, selected = tuned_session_variant(session);
    for (int v = 0; v < count; v++)
        if (find_difference(session, v, shapes).input < 0)
            return tuned_session_select(session, v);

    ShapeDifference at = find_difference(session, selected, shapes);
    const tuned_tensor_info *input = &tuned_session_tensors(session)[at.input];
    return tuned_refusal("%sdimension %d of input \"%s\" is %" PRId64 ", and must be %" PRId64,
                         count > 1 ? "the shapes fit no variant of the library; for the selected one, " : "",
                         at.dimension, input->name, shapes[at.input][at.dimension],
                         input->shape[at.dimension]);
}

static int refuse_with_values(const char *text, const int64_t values[]) {
    enum { MAX_NUMBER_BYTES = 21 };
    char message[TUNED_REFUSAL_BYTES + MAX_NUMBER_BYTES];
    int length = 0;
    for (; *text && length < TUNED_REFUSAL_BYTES; text++) {
        if (*text != TUNED_VALUE_MARK) {
            message[length++] = *text;
            continue;
        }
        int step = 0;
        while (*++text != TUNED_VALUE_MARK)
            step = step * 10 + (*text - '0');
        length += snprintf(message + length, MAX_NUMBER_BYTES, "%" PRId64, values[step]);
    }
    return tuned_refusal("%.*s", length, message);
}

static int make_checks(const tuned_plan *plan, const int64_t values[]) {
    const tuned_check *checks = tuned_plan_checks(plan);
    for (int c = 0; c < plan->check_count; c++) {
        int64_t left = values[checks[c].left], right = values[checks[c].right];
        if (checks[c].is_equality ? left != right : left > right)
            return refuse_with_values(tuned_plan_text(plan) + checks[c].text, values);
    }
    return TUNED_OK;
}

static void patch_plan(tuned_plan *plan, const int64_t values[]) {
    const tuned_patch *patches = tuned_plan_patches(plan);
    for (int p = 0, count = plan->patch_count; p < count; p++)
        memcpy((char *)plan + patches[p].place, &values[patches[p].step], sizeof(int64_t));
}

/* The plan has the tried values already. */
static void adopt_tried_values(OwnShapes *own) {
    int64_t *values = own->tried_values;
    own->tried_values = own->values;
    own->values = values;

    const tuned_plan *plan = own->plan;
    const int32_t *steps = tuned_plan_dimensions(plan);
    for (int d = 0; d < plan->dimension_count; d++)
        own->dimensions[d] = values[steps[d]];
    const tuned_buffer *buffers = &tuned_plan_buffers(plan)[tuned_plan_variants(plan)->first_buffer];
    for (int t = 0; t < plan->input_count + plan->output_count; t++)
        own->tensors[t].bytes = buffers[t].bytes;
}

static int evaluate_shapes(tuned_session *session, const int64_t *const shapes[]) {
    OwnShapes *own = &session->own;
    tuned_steps_evaluate(tuned_plan_steps(own->plan), own->plan->step_count, shapes, own->tried_values);
    int status = make_checks(own->plan, own->tried_values);
    if (status != TUNED_OK)
        return status;

    patch_plan(own->plan, own->tried_values);
    if (!tuned_session_follow_plan(session)) {
        size_t bytes = tuned_session_memory_bytes(session);
        patch_plan(own->plan, own->values);
        return tuned_refusal("there is not enough memory for these shapes: they need %zu bytes of working "
                             "memory, and room for the outputs",
                             bytes);
    }
    adopt_tried_values(own);
    session->has_shapes = true;
    return TUNED_OK;
}

TUNED_LINKAGE int tuned_session_set_shapes(tuned_session *session, const int64_t *const shapes[]) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    const tuned_tensor_info *inputs = tuned_session_tensors(session);
    for (int i = 0; i < session->program.plan->input_count; i++)
        if (!shapes || (!shapes[i] && inputs[i].rank > 0))
            return TUNED_NULL_ARGUMENT;

    if (session->has_shapes && find_difference(session, tuned_session_variant(session), shapes).input < 0)
        return TUNED_OK;
    return session->own.plan ? evaluate_shapes(session, shapes) : select_fitting_variant(session, shapes);
}
