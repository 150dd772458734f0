/* The controls of a plan (plan.h), which one thread performs while the others wait. */
#include "random_key.h"
#include "session_state.h"

#include <string.h>

bool tuned_control_evaluate(const tuned_plan *plan, int level, const int64_t variables[], int64_t values[]) {
    const tuned_level *first = &tuned_plan_levels(plan)[level];
    const tuned_step *steps = tuned_plan_steps(plan);
    const int32_t *listed = tuned_plan_dynamic_steps(plan);
    bool has_overflowed = false;
    for (int i = first->dynamic_step, end = first[1].dynamic_step; i < end; i++) {
        tuned_step step = steps[listed[i]];
        if (step.op == TUNED_STEP_VARIABLE)
            values[listed[i]] = variables ? variables[step.right] : values[step.left];
        else
            values[listed[i]] =
                tuned_step_apply(step.op, values[step.left], values[step.right], &has_overflowed);
    }
    return !has_overflowed;
}

/* A check explains more than an overflow does, so it comes first. */
static int update(tuned_session *session, int level) {
    bool fits =
        tuned_control_evaluate(session->own.plan, level, session->control.variables, session->own.values);
    int status = tuned_session_apply_level(session, level, session->own.values);
    if (status == TUNED_OK && !fits)
        return tuned_refusal("a size that the model computes from its data overflows");
    return status == TUNED_OK ? tuned_blocks_meet_needs(session, level) : status;
}

/* Of a bool, an i32 or an i64. */
static int64_t read_integer(const unsigned char *address, int64_t bytes) {
    int32_t narrow;
    int64_t wide;
    if (bytes == sizeof narrow)
        return memcpy(&narrow, address, sizeof narrow), narrow;
    if (bytes == sizeof wide)
        return memcpy(&wide, address, sizeof wide), wide;
    return *address != 0;
}

static int copy(tuned_session *session, const tuned_control *control) {
    int64_t bytes = session->own.values[control->step], offset = session->own.values[control->target_offset];
    const tuned_buffer *target = &tuned_plan_buffers(session->program.plan)[control->target];
    if (bytes == 0)
        return TUNED_OK;

    int status = target->region == TUNED_IN_BLOCK
                     ? tuned_blocks_provide(session, (int)target->tensor, offset + bytes)
                     : TUNED_OK;
    if (status == TUNED_OK)
        memcpy(tuned_session_address(session, control->target) + offset,
               tuned_session_address(session, control->source) + session->own.values[control->source_offset],
               (size_t)bytes);
    return status;
}

static int jump(const tuned_session *session, int32_t target, RunPosition *at) {
    bool repeats = target < at->control;
    *at = (RunPosition){tuned_plan_controls(session->program.plan)[target].call, target};
    return repeats && atomic_load_explicit(&session->stops, memory_order_relaxed) ? TUNED_STOPPED : TUNED_OK;
}

/* Performs the control at `at`, and moves that past it. */
static int perform(tuned_session *session, RunPosition *at) {
    const tuned_control *control = &tuned_plan_controls(session->program.plan)[at->control];
    const int64_t *values = session->own.values;
    int64_t *variables = session->control.variables;
    *at = (RunPosition){control->call, at->control + 1};
    switch (control->op) {
    case TUNED_CONTROL_SET: variables[control->target] = values[control->step]; return TUNED_OK;
    case TUNED_CONTROL_READ:
        variables[control->target] =
            read_integer(tuned_session_address(session, control->source) + values[control->source_offset],
                         values[control->step]);
        return TUNED_OK;
    case TUNED_CONTROL_UPDATE: return update(session, at->control);
    case TUNED_CONTROL_JUMP: return values[control->step] > 0 ? TUNED_OK : jump(session, control->target, at);
    case TUNED_CONTROL_COPY: return copy(session, control);
    default:
        memcpy(tuned_session_address(session, control->target),
               &(uint64_t){tuned_random_key(session->seed, session->draws++)}, sizeof(uint64_t));
        return TUNED_OK;
    }
}

int tuned_control_perform(tuned_session *session, RunPosition *at) {
    const tuned_control *controls = tuned_plan_controls(session->program.plan);
    int32_t end = session->variant->first_control + session->variant->control_count;
    int status = perform(session, at);
    while (status == TUNED_OK && at->control < end && controls[at->control].call == at->call)
        status = perform(session, at);
    return status;
}
