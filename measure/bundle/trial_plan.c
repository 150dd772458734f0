#include "measure/bundle/trial_plan.h"

#include "plan/draft.h"

static void add_variant(PlanDraft *draft, const Bundle *bundle, const KernelInfo *info,
                        const SizeValues *sizes, int unused) {
    int count = bundle->buffer_count, arguments[MAX_TRIAL_TENSORS];
    size_t bytes[MAX_TRIAL_TENSORS];
    for (int b = 0; b < count; b++)
        bytes[b] = bundle_buffer_bytes(&bundle->buffers[b]);
    bytes[count] = info->prepared_bytes;
    bytes[count + 1] = size_value(info->shared_scratch_bytes) +
                       (size_t)plan_draft_threads(draft) * size_value(info->thread_scratch_bytes);

    int first = plan_draft_add_variant(draft, bytes);
    for (int a = 0; a <= count; a++)
        arguments[a] = a == count || info->uses_argument[a] ? first + a : unused;
    int kernel = plan_draft_add_kernel(draft, (tuned_scratch_size){size_value(info->shared_scratch_bytes),
                                                                   size_value(info->thread_scratch_bytes)});
    plan_draft_add_call(draft, kernel, arguments, count + 1, first + count + 1);
    plan_draft_set_call_sizes(draft, sizes->items, sizes->count);
}

const tuned_plan *trial_plan_new(Arena *arena, const Bundle *bundle, int threads, const SizeValues *sizes,
                                 const KernelInfo *const kernels[], int kernel_count) {
    g_autoptr(PlanDraft) draft = plan_draft_new(threads, 0, bundle->buffer_count + 2);
    int unused = plan_draft_add_buffer(draft, (tuned_buffer){.region = TUNED_NOWHERE});
    for (int k = 0; k < kernel_count; k++)
        add_variant(draft, bundle, kernels[k], sizes, unused);
    return plan_draft_finish(arena, draft);
}

static const tuned_buffer *argument_of(const tuned_plan *plan, int kernel, int argument) {
    const tuned_call *call = &tuned_plan_calls(plan)[kernel];
    return &tuned_plan_buffers(plan)[tuned_plan_arguments(plan)[call->first_argument + argument]];
}

static bool is_sound_variant(const Bundle *bundle, int kernel) {
    const tuned_plan *plan = bundle->plan;
    const tuned_variant *variant = &tuned_plan_variants(plan)[kernel];
    const tuned_call *call = &tuned_plan_calls(plan)[kernel];
    if (variant->first_call != kernel || variant->call_count != 1 || call->kernel != kernel ||
        call->argument_count != plan->output_count)
        return false;

    for (int a = 0; a < call->argument_count; a++) {
        const tuned_buffer *argument = argument_of(plan, kernel, a);
        bool is_buffer = a < bundle->buffer_count;
        if (is_buffer && argument->region == TUNED_NOWHERE)
            continue;
        if (argument->region != TUNED_IN_CALLER || argument->tensor != (uint32_t)a ||
            (is_buffer && argument->bytes != bundle_buffer_bytes(&bundle->buffers[a])))
            return false;
    }
    return true;
}

bool trial_plan_is_sound(const Bundle *bundle) {
    const tuned_plan *plan = bundle->plan;
    bool is_sound = bundle->buffer_count <= TE_MAX_TENSORS && plan->input_count == 0 &&
                    plan->output_count == bundle->buffer_count + 2 &&
                    plan->call_count == plan->kernel_count && plan->variant_count == plan->kernel_count;
    for (int k = 0; is_sound && k < plan->kernel_count; k++)
        is_sound = is_sound_variant(bundle, k);
    return is_sound;
}

size_t trial_prepared_bytes(const Bundle *bundle, int kernel) {
    return argument_of(bundle->plan, kernel, bundle->buffer_count)->bytes;
}

size_t trial_scratch_bytes(const Bundle *bundle, int kernel) {
    return argument_of(bundle->plan, kernel, bundle->buffer_count + 1)->bytes;
}

size_t trial_weight_bytes(const Bundle *bundle, int kernel, int tensor) {
    const tuned_buffer *argument = argument_of(bundle->plan, kernel, tensor);
    bool holds_weights = tensor < bundle->buffer_count ? bundle->buffers[tensor].role == ROLE_CONSTANT
                                                       : tensor == bundle->buffer_count;
    return holds_weights && argument->region == TUNED_IN_CALLER ? argument->bytes : 0;
}
