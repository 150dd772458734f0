#include "plan/draft.h"

#include "base/integer.h"
#include "runtime/kernel.h"

#include <stdbool.h>
#include <string.h>

/* With padding, equal plans could have different bytes. */
G_STATIC_ASSERT(sizeof(tuned_plan) == 56 && sizeof(tuned_buffer) == 24);

struct PlanDraft {
    int threads, input_count, output_count;
    size_t memory_bytes;
    GArray *buffers, *scratch_sizes, *calls, *variants, *arguments, *sizes;
};

PlanDraft *plan_draft_new(int threads, int input_count, int output_count) {
    PlanDraft *draft = g_new(PlanDraft, 1);
    *draft = (PlanDraft){.threads = threads,
                         .input_count = input_count,
                         .output_count = output_count,
                         .buffers = g_array_new(false, false, sizeof(tuned_buffer)),
                         .scratch_sizes = g_array_new(false, false, sizeof(tuned_scratch_size)),
                         .calls = g_array_new(false, false, sizeof(tuned_call)),
                         .variants = g_array_new(false, false, sizeof(tuned_variant)),
                         .arguments = g_array_new(false, false, sizeof(int32_t)),
                         .sizes = g_array_new(false, false, sizeof(int64_t))};
    return draft;
}

void plan_draft_free(PlanDraft *draft) {
    g_array_unref(draft->buffers);
    g_array_unref(draft->scratch_sizes);
    g_array_unref(draft->calls);
    g_array_unref(draft->variants);
    g_array_unref(draft->arguments);
    g_array_unref(draft->sizes);
    g_free(draft);
}

int plan_draft_threads(const PlanDraft *draft) {
    return draft->threads;
}

int plan_draft_add_kernel(PlanDraft *draft, tuned_scratch_size scratch) {
    g_array_append_val(draft->scratch_sizes, scratch);
    return (int)draft->scratch_sizes->len - 1;
}

int plan_draft_add_buffer(PlanDraft *draft, tuned_buffer buffer) {
    g_array_append_val(draft->buffers, buffer);
    return (int)draft->buffers->len - 1;
}

tuned_buffer *plan_draft_buffer(PlanDraft *draft, int index) {
    return &g_array_index(draft->buffers, tuned_buffer, index);
}

int plan_draft_add_variant(PlanDraft *draft, const size_t tensor_bytes[]) {
    tuned_variant variant = {.first_call = (int)draft->calls->len, .first_buffer = (int)draft->buffers->len};
    g_array_append_val(draft->variants, variant);
    for (int t = 0; t < draft->input_count + draft->output_count; t++)
        plan_draft_add_buffer(
            draft, (tuned_buffer){TUNED_IN_CALLER, .tensor = (uint32_t)t, .bytes = tensor_bytes[t]});
    return variant.first_buffer;
}

void plan_draft_add_call(PlanDraft *draft, int kernel, const int arguments[], int count, int scratch) {
    tuned_call call = {kernel, (int)draft->arguments->len, count + 1, (int)draft->sizes->len, 0};
    g_array_append_val(draft->calls, call);
    g_array_append_vals(draft->arguments, arguments, (guint)count);
    g_array_append_val(draft->arguments, scratch);
    g_array_index(draft->variants, tuned_variant, draft->variants->len - 1).call_count++;
}

void plan_draft_set_call_sizes(PlanDraft *draft, const int64_t values[], int count) {
    g_array_index(draft->calls, tuned_call, draft->calls->len - 1).size_count = count;
    g_array_append_vals(draft->sizes, values, (guint)count);
}

void plan_draft_reserve_memory(PlanDraft *draft, size_t bytes) {
    draft->memory_bytes = MAX(draft->memory_bytes, bytes);
}

static size_t weights_end(const PlanDraft *draft) {
    size_t end = 0;
    for (guint b = 0; b < draft->buffers->len; b++) {
        const tuned_buffer *buffer = &g_array_index(draft->buffers, tuned_buffer, b);
        if (buffer->region == TUNED_IN_WEIGHTS)
            end = MAX(end, buffer->offset + buffer->bytes);
    }
    return end;
}

static void copy_array(const void *place, GArray *array) {
    if (array->len > 0)
        memcpy((void *)place, array->data, (size_t)array->len * g_array_get_element_size(array));
}

const tuned_plan *plan_draft_finish(Arena *arena, const PlanDraft *draft) {
    tuned_plan head = {.memory_bytes = (size_t)round_up((int64_t)draft->memory_bytes, TUNED_ALIGNMENT_BYTES),
                       .weight_bytes = (size_t)round_up((int64_t)weights_end(draft), TUNED_ALIGNMENT_BYTES),
                       .threads = draft->threads,
                       .input_count = draft->input_count,
                       .output_count = draft->output_count,
                       .buffer_count = (int)draft->buffers->len,
                       .kernel_count = (int)draft->scratch_sizes->len,
                       .call_count = (int)draft->calls->len,
                       .variant_count = (int)draft->variants->len,
                       .argument_count = (int)draft->arguments->len,
                       .size_count = draft->sizes->len};
    tuned_plan *plan =
        (tuned_plan *)ARENA_NEW(arena, uint64_t, tuned_plan_bytes(&head) / sizeof(uint64_t) + 1);

    *plan = head;
    copy_array(tuned_plan_buffers(plan), draft->buffers);
    copy_array(tuned_plan_scratch_sizes(plan), draft->scratch_sizes);
    copy_array(tuned_plan_sizes(plan), draft->sizes);
    copy_array(tuned_plan_calls(plan), draft->calls);
    copy_array(tuned_plan_variants(plan), draft->variants);
    copy_array(tuned_plan_arguments(plan), draft->arguments);
    return plan;
}
