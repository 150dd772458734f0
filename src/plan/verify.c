#include "plan/verify.h"

#include "plan/draft.h"
#include "runtime/kernel.h"

#include <stdbool.h>

enum { MAX_PLAN_THREADS = 1024 };

/* Whether `count` items from `first` on lie within an array of `length`. */
static bool is_within(int64_t first, int64_t count, int64_t length) {
    return first >= 0 && count >= 0 && first + count <= length;
}

static bool has_sound_head(const tuned_plan *plan, size_t size) {
    return size >= sizeof *plan && plan->threads >= 1 && plan->threads <= MAX_PLAN_THREADS &&
           plan->input_count >= 0 && plan->output_count >= 0 && plan->buffer_count >= 0 &&
           plan->kernel_count >= 0 && plan->call_count >= 0 && plan->argument_count >= 0 &&
           plan->size_count >= 0 && !plan->uses_teams &&
           (plan->step_count | plan->patch_count | plan->check_count | plan->dimension_count |
            plan->text_bytes | plan->control_count | plan->variable_count | plan->dynamic_step_count |
            plan->need_count | plan->block_count | plan->level_count | plan->state_count |
            plan->placement_count) == 0 &&
           plan->variant_count >= 1 && (plan->memory_bytes | plan->weight_bytes) < PLAN_MAX_REGION_BYTES &&
           plan->memory_bytes % TUNED_ALIGNMENT_BYTES == 0 && tuned_plan_bytes(plan) == size;
}

static bool is_sound_buffer(const tuned_plan *plan, const tuned_buffer *buffer) {
    if ((buffer->offset | buffer->bytes) >= PLAN_MAX_REGION_BYTES)
        return false;
    switch (buffer->region) {
    case TUNED_NOWHERE: return true;
    case TUNED_IN_CALLER: return buffer->tensor < (int64_t)plan->input_count + plan->output_count;
    case TUNED_IN_WEIGHTS: return buffer->offset + buffer->bytes <= plan->weight_bytes;
    case TUNED_IN_MEMORY: return buffer->offset + buffer->bytes <= plan->memory_bytes;
    default: return false;
    }
}

static bool is_sound_call(const tuned_plan *plan, const tuned_call *call) {
    if (!is_within(call->kernel, 1, plan->kernel_count) || call->argument_count < 1 ||
        !is_within(call->first_size, call->size_count, plan->size_count) ||
        !is_within(call->first_argument, call->argument_count, plan->argument_count))
        return false;
    const int32_t *arguments = &tuned_plan_arguments(plan)[call->first_argument];
    for (int a = 0; a < call->argument_count; a++)
        if (!is_within(arguments[a], 1, plan->buffer_count))
            return false;

    const tuned_scratch_size *needed = &tuned_plan_scratch_sizes(plan)[call - tuned_plan_calls(plan)];
    const tuned_buffer *scratch = &tuned_plan_buffers(plan)[arguments[call->argument_count - 1]];
    return (needed->shared_bytes | needed->thread_bytes) < PLAN_MAX_REGION_BYTES &&
           needed->shared_bytes + (uint64_t)plan->threads * needed->thread_bytes <= scratch->bytes;
}

static bool is_sound_variant(const tuned_plan *plan, const tuned_variant *variant) {
    return is_within(variant->first_call, variant->call_count, plan->call_count) &&
           (variant->first_control | variant->control_count) == 0 &&
           is_within(variant->first_buffer, (int64_t)plan->input_count + plan->output_count,
                     plan->buffer_count);
}

tn_status plan_verify(const void *bytes, size_t size, Error *err) {
    const tuned_plan *plan = bytes;
    if (!has_sound_head(plan, size))
        return error_set(err, "the plan's counts are out of range, or do not match its %zu bytes", size);

    for (int b = 0; b < plan->buffer_count; b++)
        if (!is_sound_buffer(plan, &tuned_plan_buffers(plan)[b]))
            return error_set(err, "buffer %d of the plan lies outside its region", b);

    /* No two calls share an argument, so a session needs one entry for each. */
    for (int c = 0, next_argument = 0; c < plan->call_count; c++) {
        const tuned_call *call = &tuned_plan_calls(plan)[c];
        if (call->first_argument != next_argument || !is_sound_call(plan, call))
            return error_set(err, "call %d of the plan lacks its kernel, an argument or scratch memory", c);
        next_argument += call->argument_count;
    }

    for (int v = 0; v < plan->variant_count; v++)
        if (!is_sound_variant(plan, &tuned_plan_variants(plan)[v]))
            return error_set(err, "variant %d of the plan has calls or buffers that do not exist", v);
    return TN_OK;
}
