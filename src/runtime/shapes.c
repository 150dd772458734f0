/* Setting a session's shapes. An open plan's steps are evaluated, its checks are made, and the values go into
 * the session's own copy of the plan. Where no input has an open size, only a variant is chosen. */
#include "session_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int evaluate_shapes(tuned_session *session, const int64_t *const shapes[]);

/* Its steps read no input's shape, then. */
static bool has_fixed_inputs(const tuned_plan *plan) {
    for (int s = 0; s < plan->step_count; s++)
        if (tuned_plan_steps(plan)[s].op == TUNED_STEP_GIVEN)
            return false;
    return true;
}

bool tuned_session_own_shapes(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    size_t tensor_count =
        ((size_t)plan->input_count + (size_t)plan->output_count) * (size_t)plan->variant_count;
    OwnShapes *own = &session->own;
    *own = (OwnShapes){malloc(tuned_plan_bytes(plan)),
                       calloc(tensor_count, sizeof(tuned_tensor_info)),
                       calloc((size_t)plan->dimension_count + 1, sizeof(int64_t)),
                       calloc((size_t)plan->step_count, sizeof(int64_t)),
                       calloc((size_t)plan->step_count, sizeof(int64_t)),
                       has_fixed_inputs(plan)};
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
    session->variant = tuned_plan_variants(own->plan);
    return !own->has_fixed_inputs || evaluate_shapes(session, NULL) == TUNED_OK;
}

void tuned_session_free_shapes(tuned_session *session) {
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

const tuned_tensor_info *tuned_session_tensors(const tuned_session *session) {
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
    for (int i = 0; i < tuned_caller_inputs(session->program.plan); i++) {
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

static void patch_plan(tuned_plan *plan, int level, const int64_t values[]) {
    const tuned_level *first = &tuned_plan_levels(plan)[level];
    const tuned_patch *patches = tuned_plan_patches(plan);
    for (int p = first->patch, end = first[1].patch; p < end; p++)
        memcpy((char *)plan + patches[p].place, &values[patches[p].step], sizeof(int64_t));
}

int tuned_session_apply_level(tuned_session *session, int level, const int64_t values[]) {
    tuned_plan *plan = session->own.plan;
    const tuned_level *first = &tuned_plan_levels(plan)[level];
    const tuned_check *checks = tuned_plan_checks(plan);
    for (int c = first->check; c < first[1].check; c++) {
        int64_t left = values[checks[c].left], right = values[checks[c].right];
        if (checks[c].is_equality ? left != right : left > right)
            return refuse_with_values(tuned_plan_text(plan) + checks[c].text, values);
    }
    patch_plan(plan, level, values);
    return TUNED_OK;
}

/* Describes one variant's tensors, from `first` on, by the steps' values. */
static void note_tensors(tuned_session *session, int variant, int first, bool has_run) {
    OwnShapes *own = &session->own;
    const tuned_plan *plan = own->plan;
    const tuned_buffer *buffers = &tuned_plan_buffers(plan)[tuned_plan_variants(plan)[variant].first_buffer];
    int count = plan->input_count + plan->output_count;
    for (int t = first; t < count; t++) {
        tuned_tensor_info *tensor = &own->tensors[variant * count + t];
        ptrdiff_t start = tensor->shape - own->dimensions;
        for (ptrdiff_t d = start; d < start + tensor->rank; d++) {
            int32_t step = tuned_plan_dimensions(plan)[d];
            own->dimensions[d] = step >= 0 ? own->values[step] : has_run ? own->values[-1 - step] : -1;
        }

        bool is_dynamic = buffers[t].region == TUNED_IN_BLOCK;
        tensor->bytes = is_dynamic && !has_run ? 0 : buffers[t].bytes;
        if (is_dynamic && has_run)
            session->outputs[t - plan->input_count] =
                session->control.blocks[buffers[t].tensor].mapping.start;
    }
}

void tuned_session_note_outputs(tuned_session *session, bool has_run) {
    note_tensors(session, tuned_session_variant(session), session->own.plan->input_count, has_run);
}

static int evaluate_shapes(tuned_session *session, const int64_t *const shapes[]) {
    OwnShapes *own = &session->own;
    int64_t *values = own->tried_values;
    tuned_steps_evaluate(tuned_plan_steps(own->plan), own->plan->step_count, shapes, values);
    int status = own->plan->state_count ? tuned_states_check(session, values) : TUNED_OK;
    status = status == TUNED_OK ? tuned_session_apply_level(session, 0, values) : status;
    if (status != TUNED_OK)
        return status;

    if (!tuned_session_follow_plan(session)) {
        size_t bytes = tuned_session_memory_bytes(session);
        patch_plan(own->plan, 0, own->values);
        return tuned_refusal("there is not enough memory for these shapes: they need %zu bytes of working "
                             "memory, and room for the outputs%s",
                             bytes, own->plan->state_count ? " and the states" : "");
    }

    own->tried_values = own->values;
    own->values = values;
    for (int v = 0; v < own->plan->variant_count; v++)
        note_tensors(session, v, 0, false);
    if (own->plan->block_count > 0)
        tuned_blocks_reserve(session);
    session->has_shapes = true;
    session->states.is_stale = false;
    return TUNED_OK;
}

int tuned_session_follow_states(tuned_session *session, void *const outputs[]) {
    const tuned_plan *plan = session->program.plan;
    const tuned_tensor_info *tensors = tuned_session_tensors(session);
    SessionStates *states = &session->states;
    if (!session->has_shapes || states->is_stale) {
        for (int i = 0; i < tuned_caller_inputs(plan); i++) {
            states->shapes[i] = tensors[i].shape;
            for (int d = 0; d < tensors[i].rank; d++)
                if (tensors[i].shape[d] < 0)
                    return TUNED_NO_SHAPES;
        }
        int status = evaluate_shapes(session, states->shapes);
        if (status != TUNED_OK)
            return status;
    }

    for (int o = 0; outputs && o < tuned_caller_outputs(plan); o++) {
        const tuned_buffer *output = tuned_session_buffer(session, plan->input_count + o);
        if (outputs[o] && output->region != TUNED_IN_BLOCK && output->bytes != states->output_bytes[o])
            return tuned_refusal(
                "the size of output \"%.200s\" follows the state, so shapes must be set before each run",
                tensors[plan->input_count + o].name);
    }
    return TUNED_OK;
}

static int take_shapes(tuned_session *session, const int64_t *const shapes[]) {
    const tuned_tensor_info *inputs = tuned_session_tensors(session);
    int count = tuned_caller_inputs(session->program.plan);
    for (int i = 0; i < count; i++)
        if (!shapes || (!shapes[i] && inputs[i].rank > 0))
            return TUNED_NULL_ARGUMENT;

    if (session->program.plan->state_count) {
        for (int i = 0; i < count; i++)
            session->states.shapes[i] = shapes[i];
        shapes = session->states.shapes;
    }
    if (session->has_shapes && !session->states.is_stale &&
        find_difference(session, tuned_session_variant(session), shapes).input < 0) {
        if (session->program.plan->control_count > 0)
            tuned_session_note_outputs(session, false);
        return TUNED_OK;
    }
    return session->own.plan && !session->own.has_fixed_inputs ? evaluate_shapes(session, shapes)
                                                               : select_fitting_variant(session, shapes);
}

int tuned_session_set_shapes(tuned_session *session, const int64_t *const shapes[]) {
    int status = session ? take_shapes(session, shapes) : TUNED_NULL_ARGUMENT;
    if (status != TUNED_OK)
        return status;

    const tuned_plan *plan = session->program.plan;
    for (int o = 0; plan->state_count && o < tuned_caller_outputs(plan); o++)
        session->states.output_bytes[o] = tuned_session_buffer(session, plan->input_count + o)->bytes;
    return TUNED_OK;
}
