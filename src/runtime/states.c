/* What a session keeps from one run to the next. A run never changes what a state holds, except through a
 * placement, which can be undone: it writes a replaced state into other memory, and new rows after the old
 * ones. Only its success makes that the state. */
#include "session_state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Unused pages of a state are given back if they are more than this. Fewer are soon needed again. */
enum { MAX_SPARE_STATE_BYTES = 256 << 10 };

static const tuned_tensor_info *state_tensor(const tuned_session *session, int state) {
    return &tuned_session_tensors(session)[tuned_input_of_state(session->program.plan, state)];
}

static bool is_carried(const tuned_state *state, int dimension) {
    return state->carried >> dimension & 1;
}

bool tuned_states_start(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    SessionStates *states = &session->states;
    states->items = calloc((size_t)plan->state_count, sizeof(HeldState));
    states->shapes = calloc((size_t)plan->input_count, sizeof(int64_t *));
    states->output_bytes = calloc((size_t)plan->output_count, sizeof(size_t));
    states->first_placements = calloc((size_t)plan->call_count + 1, sizeof(int32_t));
    if (!states->items || !states->shapes || !states->output_bytes || !states->first_placements)
        return false;

    for (int o = 0; o < plan->output_count; o++)
        states->output_bytes[o] = tuned_session_tensors(session)[plan->input_count + o].bytes;
    for (int c = 0, p = 0; c < plan->call_count; states->first_placements[++c] = p)
        while (p < plan->placement_count && tuned_plan_placements(plan)[p].call == c)
            p++;

    for (int s = 0; s < plan->state_count; s++) {
        states->items[s].shape = calloc((size_t)state_tensor(session, s)->rank + 1, sizeof(int64_t));
        states->shapes[tuned_input_of_state(plan, s)] = states->items[s].shape;
        if (!states->items[s].shape)
            return false;
    }
    return true;
}

void tuned_states_free(tuned_session *session) {
    SessionStates *states = &session->states;
    for (int s = 0; states->items && s < session->program.plan->state_count; s++) {
        tuned_unmap(&states->items[s].memory);
        tuned_unmap(&states->items[s].next);
        free(states->items[s].shape);
    }
    free(states->items);
    free((void *)states->shapes);
    free(states->output_bytes);
    free(states->first_placements);
    free(states->undo.entries);
}

int tuned_states_check(const tuned_session *session, const int64_t values[]) {
    const tuned_plan *plan = session->program.plan;
    for (int s = 0; session->states.has_history && s < plan->state_count; s++) {
        const tuned_tensor_info *tensor = state_tensor(session, s);
        const int32_t *steps = tuned_plan_dimensions(plan) + (tensor->shape - session->own.dimensions);
        const int64_t *held = session->states.items[s].shape;
        for (int d = 0; d < tensor->rank; d++)
            if (!is_carried(&tuned_plan_states(plan)[s], d) && values[steps[d]] != held[d])
                return tuned_refusal("these shapes make dimension %d of state \"%.200s\" %" PRId64
                                     ", and it is %" PRId64 " until the state is reset",
                                     d, tensor->name, values[steps[d]], held[d]);
    }
    return TUNED_OK;
}

bool tuned_states_grow(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    for (int s = 0; s < plan->state_count; s++) {
        const tuned_state *state = &tuned_plan_states(plan)[s];
        HeldState *held = &session->states.items[s];
        size_t before = tuned_session_buffer(session, tuned_input_of_state(plan, s))->bytes;
        const tuned_buffer *result = tuned_session_buffer(session, tuned_output_of_state(plan, s));
        size_t added = state->axis < 0 ? 0 : tuned_plan_buffers(plan)[state->rows].bytes;
        if (!tuned_map_growing(&held->memory, before + added) ||
            (state->axis < 0 && result->region != TUNED_IN_BLOCK &&
             !tuned_map_growing(&held->next, result->bytes)))
            return false;
    }
    return true;
}

void *tuned_session_state_data(const tuned_session *session, int state, bool is_result, int *axis) {
    const tuned_plan *plan = session->program.plan;
    *axis = tuned_plan_states(plan)[state].axis;
    return is_result ? session->outputs[tuned_caller_outputs(plan) + state]
                     : session->states.items[state].memory.start;
}

void tuned_states_bind(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    for (int s = 0; s < plan->state_count; s++) {
        const HeldState *held = &session->states.items[s];
        bool is_replaced = tuned_plan_states(plan)[s].axis < 0;
        int input = tuned_input_of_state(plan, s);
        session->inputs[input] =
            held->memory.start + (is_replaced ? 0 : tuned_session_buffer(session, input)->bytes);
        session->outputs[tuned_caller_outputs(plan) + s] =
            is_replaced ? held->next.start : held->memory.start;
    }
}

/* A run leaves a state whose shape depends on data in a block. */
static int copy_dynamic_states(tuned_session *session) {
    const tuned_plan *plan = session->program.plan;
    for (int s = 0; s < plan->state_count; s++) {
        const tuned_buffer *result = tuned_session_buffer(session, tuned_output_of_state(plan, s));
        tuned_mapping *next = &session->states.items[s].next;
        if (result->region != TUNED_IN_BLOCK)
            continue;
        if (!tuned_map_growing(next, result->bytes))
            return tuned_refusal("there is not enough memory for state \"%.200s\"",
                                 state_tensor(session, s)->name);
        memcpy(next->start, session->outputs[tuned_caller_outputs(plan) + s], result->bytes);
    }
    return TUNED_OK;
}

static void advance_state(tuned_session *session, int s) {
    const tuned_plan *plan = session->program.plan;
    const tuned_state *state = &tuned_plan_states(plan)[s];
    const tuned_tensor_info *result = &tuned_session_tensors(session)[tuned_output_of_state(plan, s)];
    HeldState *held = &session->states.items[s];
    size_t shape_bytes = (size_t)result->rank * sizeof(int64_t);
    memcpy(held->shape, result->shape, shape_bytes);
    session->states.is_stale |= memcmp(held->shape, state_tensor(session, s)->shape, shape_bytes) != 0;

    if (state->axis < 0) {
        tuned_mapping old = held->memory;
        held->memory = held->next;
        held->next = old;
    } else if (!state->carried && tuned_plan_buffers(plan)[state->rows].bytes > MAX_SPARE_STATE_BYTES) {
        tuned_release_from(&held->memory, result->bytes);
    }
}

int tuned_states_finish(tuned_session *session, int status) {
    SessionStates *states = &session->states;
    const tuned_plan *plan = session->program.plan;
    status = status == TUNED_OK ? copy_dynamic_states(session) : status;
    tuned_placements_end(&states->undo, status != TUNED_OK);
    if (states->is_frozen)
        return status;

    /* Rows that lie after the state now might lie inside it at other shapes. */
    if (status != TUNED_OK && !states->has_history)
        tuned_session_reset_state(session);
    for (int s = 0; s < plan->state_count; s++) {
        if (status == TUNED_OK)
            advance_state(session, s);
        else if (states->has_history && tuned_plan_states(plan)[s].axis >= 0)
            states->items[s].written_rows = states->items[s].shape[tuned_plan_states(plan)[s].axis];
    }
    states->has_history |= status == TUNED_OK;
    return status;
}

static void clear_memory(const tuned_mapping *memory) {
    size_t kept = memory->bytes > MAX_SPARE_STATE_BYTES ? tuned_release_from(memory, 0) : memory->bytes;
    if (kept > 0)
        memset(memory->start, 0, kept);
}

int tuned_session_reset_state(tuned_session *session) {
    if (!session)
        return TUNED_NULL_ARGUMENT;
    const tuned_plan *plan = session->program.plan;
    SessionStates *states = &session->states;
    for (int s = 0; s < plan->state_count; s++) {
        HeldState *held = &states->items[s];
        clear_memory(&held->memory);
        memset(held->shape, 0, (size_t)state_tensor(session, s)->rank * sizeof(int64_t));
        held->written_rows = 0;
        states->is_stale |= tuned_plan_states(plan)[s].carried != 0;
    }
    states->has_history = false;
    return TUNED_OK;
}

static int check_truncation(const tuned_session *session, int s, int64_t length) {
    const tuned_state *state = &tuned_plan_states(session->program.plan)[s];
    const char *name = state_tensor(session, s)->name;
    if (state->axis < 0)
        return tuned_refusal("state \"%.200s\" cannot be truncated, since a run replaces all of it", name);
    if (!state->carried)
        return tuned_refusal(
            "state \"%.200s\" cannot be truncated, since its capacity is fixed and the inputs say "
            "where a run writes",
            name);

    int64_t held = session->states.items[s].shape[state->axis];
    if (length < 0 || length > held)
        return tuned_refusal("state \"%.200s\" has the length %" PRId64
                             ", and cannot be truncated to %" PRId64,
                             name, held, length);
    return TUNED_OK;
}

static void truncate_rows(tuned_session *session, int s, int64_t length) {
    const tuned_plan *plan = session->program.plan;
    const tuned_tensor_info *result = &tuned_session_tensors(session)[tuned_output_of_state(plan, s)];
    HeldState *held = &session->states.items[s];
    int axis = tuned_plan_states(plan)[s].axis;
    size_t row_bytes = result->shape[axis] > 0 ? result->bytes / (size_t)result->shape[axis] : 0;
    if ((size_t)(held->shape[axis] - length) * row_bytes > MAX_SPARE_STATE_BYTES)
        tuned_release_from(&held->memory, (size_t)length * row_bytes);
    held->shape[axis] = length;
}

int tuned_session_truncate_state(tuned_session *session, int64_t length) {
    if (!session || length == 0)
        return tuned_session_reset_state(session);
    int count = session->program.plan->state_count;
    if (count == 0)
        return tuned_refusal("the model has no state to truncate; apply-best was given no --state");

    for (int s = 0; s < count; s++) {
        int status = check_truncation(session, s, length);
        if (status != TUNED_OK)
            return status;
    }
    for (int s = 0; s < count; s++)
        truncate_rows(session, s, length);
    session->states.is_stale = true;
    return TUNED_OK;
}

/* The zeros are written, since untouched pages are all one page, which would stay in the cache. */
int tuned_session_freeze_state(tuned_session *session, const int64_t *const shapes[]) {
    const tuned_plan *plan = session->program.plan;
    SessionStates *states = &session->states;
    tuned_session_reset_state(session);
    for (int s = 0; s < plan->state_count; s++)
        memcpy(states->items[s].shape, shapes[tuned_input_of_state(plan, s)],
               (size_t)state_tensor(session, s)->rank * sizeof(int64_t));
    states->is_frozen = states->has_history = true;

    int status = tuned_session_set_shapes(session, shapes);
    for (int s = 0; status == TUNED_OK && s < plan->state_count; s++) {
        int axis = tuned_plan_states(plan)[s].axis;
        memset(states->items[s].memory.start, 0, state_tensor(session, s)->bytes);
        states->items[s].written_rows = axis < 0 ? 0 : state_tensor(session, s)->shape[axis];
    }
    return status;
}
