#include "plan/draft.h"

#include "base/integer.h"
#include "runtime/kernel.h"

#include <stdbool.h>
#include <string.h>

/* With padding, equal plans could have different bytes. */
G_STATIC_ASSERT(sizeof(tuned_plan) == 112 && sizeof(tuned_buffer) == 24);

/* A patch whose place is known once the plan is laid out. */
typedef struct {
    PlanNumber number;
    int index; /* within the array that holds the number */
    int step;
} DraftPatch;

/* What a plan has level after level. */
typedef struct {
    int level;
    union {
        DraftPatch patch;
        tuned_check check;
        tuned_need need;
        int32_t step;
    };
} Levelled;

struct PlanDraft {
    int threads, input_count, output_count;
    size_t memory_bytes;
    bool uses_teams;
    GArray *buffers, *scratch_sizes, *calls, *variants, *arguments, *sizes;
    GArray *kernels; /* the scratch size of each */
    SizeProgram *steps;
    GArray *patches, *checks, *needs; /* of Levelled */
    GArray *dimensions, *text, *controls, *states, *placements;
    int variable_count, block_count;
    GHashTable *known; /* checks and needs, as text */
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
                         .sizes = g_array_new(false, false, sizeof(int64_t)),
                         .kernels = g_array_new(false, false, sizeof(tuned_scratch_size)),
                         .steps = size_program_new(),
                         .patches = g_array_new(false, false, sizeof(Levelled)),
                         .checks = g_array_new(false, false, sizeof(Levelled)),
                         .needs = g_array_new(false, false, sizeof(Levelled)),
                         .controls = g_array_new(false, false, sizeof(tuned_control)),
                         .states = g_array_new(false, false, sizeof(tuned_state)),
                         .placements = g_array_new(false, false, sizeof(tuned_placement)),
                         .dimensions = g_array_new(false, false, sizeof(int32_t)),
                         .text = g_array_new(false, false, sizeof(char)),
                         .known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return draft;
}

void plan_draft_free(PlanDraft *draft) {
    g_array_unref(draft->buffers);
    g_array_unref(draft->scratch_sizes);
    g_array_unref(draft->calls);
    g_array_unref(draft->variants);
    g_array_unref(draft->arguments);
    g_array_unref(draft->sizes);
    g_array_unref(draft->kernels);
    size_program_free(draft->steps);
    g_array_unref(draft->patches);
    g_array_unref(draft->checks);
    g_array_unref(draft->needs);
    g_array_unref(draft->controls);
    g_array_unref(draft->states);
    g_array_unref(draft->placements);
    g_array_unref(draft->dimensions);
    g_array_unref(draft->text);
    g_hash_table_unref(draft->known);
    g_free(draft);
}

int plan_draft_threads(const PlanDraft *draft) {
    return draft->threads;
}

int plan_draft_add_kernel(PlanDraft *draft, tuned_scratch_size scratch) {
    g_array_append_val(draft->kernels, scratch);
    return (int)draft->kernels->len - 1;
}

int plan_draft_add_buffer(PlanDraft *draft, tuned_buffer buffer) {
    g_array_append_val(draft->buffers, buffer);
    return (int)draft->buffers->len - 1;
}

tuned_buffer *plan_draft_buffer(PlanDraft *draft, int index) {
    return &g_array_index(draft->buffers, tuned_buffer, index);
}

int plan_draft_add_variant(PlanDraft *draft, const size_t tensor_bytes[]) {
    tuned_variant variant = {.first_call = (int)draft->calls->len,
                             .first_control = (int)draft->controls->len,
                             .first_buffer = (int)draft->buffers->len};
    g_array_append_val(draft->variants, variant);
    for (int t = 0; t < draft->input_count + draft->output_count; t++)
        plan_draft_add_buffer(
            draft, (tuned_buffer){TUNED_IN_CALLER, .tensor = (uint32_t)t, .bytes = tensor_bytes[t]});
    return variant.first_buffer;
}

void plan_draft_add_call(PlanDraft *draft, int kernel, const int arguments[], int count, int scratch) {
    tuned_call call = {kernel, (int)draft->arguments->len, count + 1, .first_size = (int)draft->sizes->len};
    g_array_append_val(draft->calls, call);
    g_array_append_val(draft->scratch_sizes, g_array_index(draft->kernels, tuned_scratch_size, kernel));
    g_array_append_vals(draft->arguments, arguments, (guint)count);
    g_array_append_val(draft->arguments, scratch);
    g_array_index(draft->variants, tuned_variant, draft->variants->len - 1).call_count++;
}

void plan_draft_set_call_team(PlanDraft *draft, tuned_team team) {
    g_array_index(draft->calls, tuned_call, draft->calls->len - 1).team = team;
}

void plan_draft_set_call_sizes(PlanDraft *draft, const int64_t values[], int count) {
    g_array_index(draft->calls, tuned_call, draft->calls->len - 1).size_count = count;
    g_array_append_vals(draft->sizes, values, (guint)count);
}

int plan_draft_add_control(PlanDraft *draft, tuned_control control) {
    control.call = (int)draft->calls->len;
    g_array_append_val(draft->controls, control);
    g_array_index(draft->variants, tuned_variant, draft->variants->len - 1).control_count++;
    return (int)draft->controls->len - 1;
}

tuned_control *plan_draft_control(PlanDraft *draft, int index) {
    return &g_array_index(draft->controls, tuned_control, index);
}

int plan_draft_add_variables(PlanDraft *draft, int count) {
    return (draft->variable_count += count) - count;
}

int plan_draft_add_blocks(PlanDraft *draft, int count) {
    return (draft->block_count += count) - count;
}

static int latest_level(const PlanDraft *draft, int level, int first, int second) {
    return MAX(level, MAX(size_program_level(draft->steps, first), size_program_level(draft->steps, second)));
}

/* Level 0's are only reserved. They are of blocks that copies fill, and those make them grow. */
void plan_draft_add_need(PlanDraft *draft, tuned_need need, int level) {
    level = latest_level(draft, level, need.bytes, need.thread_bytes);
    if (g_hash_table_add(draft->known, g_strdup_printf("need %d %d %d %d", level, need.block, need.bytes,
                                                       need.thread_bytes)))
        g_array_append_vals(draft->needs, &(Levelled){level, .need = need}, 1);
}

void plan_draft_add_state(PlanDraft *draft, tuned_state state) {
    g_array_append_val(draft->states, state);
}

void plan_draft_add_placement(PlanDraft *draft, tuned_placement placement) {
    placement.call = (int)draft->calls->len - 1;
    g_array_append_val(draft->placements, placement);
}

void plan_draft_reserve_memory(PlanDraft *draft, size_t bytes) {
    draft->memory_bytes = MAX(draft->memory_bytes, bytes);
}

SizeProgram *plan_draft_steps(PlanDraft *draft) {
    return draft->steps;
}

/* Where a number lies in the plan's arrays, or in the draft's. */
static const void *number_in(DraftPatch patch, const tuned_buffer buffers[],
                             const tuned_scratch_size scratch_sizes[], const int64_t sizes[]) {
    switch (patch.number) {
    case PLAN_BUFFER_OFFSET: return &buffers[patch.index].offset;
    case PLAN_BUFFER_BYTES: return &buffers[patch.index].bytes;
    case PLAN_SHARED_SCRATCH: return &scratch_sizes[patch.index].shared_bytes;
    case PLAN_THREAD_SCRATCH: return &scratch_sizes[patch.index].thread_bytes;
    default: return &sizes[patch.index];
    }
}

void plan_draft_set(PlanDraft *draft, PlanNumber number, int index, int step) {
    DraftPatch patch = {number, index, step};
    if (number == PLAN_SHARED_SCRATCH || number == PLAN_THREAD_SCRATCH)
        patch.index = (int)draft->calls->len - 1;
    else if (number == PLAN_CALL_SIZE)
        patch.index += g_array_index(draft->calls, tuned_call, draft->calls->len - 1).first_size;

    int64_t value;
    if (!size_program_is_number(draft->steps, step, &value))
        g_array_append_vals(draft->patches,
                            &(Levelled){size_program_level(draft->steps, step), .patch = patch}, 1);
    else if (number == PLAN_MEMORY_BYTES)
        plan_draft_reserve_memory(draft, (size_t)value);
    else if (number == PLAN_USES_TEAMS)
        draft->uses_teams = value;
    else
        *(int64_t *)number_in(patch, (tuned_buffer *)draft->buffers->data,
                              (tuned_scratch_size *)draft->scratch_sizes->data,
                              (int64_t *)draft->sizes->data) = value;
}

void plan_draft_add_check(PlanDraft *draft, int level, int left, int right, bool is_equality,
                          const char *text) {
    int64_t a, b;
    bool always_holds = left == right || (!is_equality && size_program_is_number(draft->steps, left, &a) &&
                                          size_program_is_number(draft->steps, right, &b) && a <= b);
    level = latest_level(draft, level, left, right);
    if (always_holds || !g_hash_table_add(draft->known, g_strdup_printf("check %d %d %d %d", level, left,
                                                                        right, is_equality)))
        return;

    tuned_check check = {left, right, is_equality, (int)draft->text->len};
    g_array_append_vals(draft->checks, &(Levelled){level, .check = check}, 1);
    g_array_append_vals(draft->text, text, (guint)strlen(text) + 1);
}

void plan_draft_add_dimension(PlanDraft *draft, int step) {
    g_array_append_val(draft->dimensions, step);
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

static int compare_levels(const void *left, const void *right) {
    return ((const Levelled *)left)->level - ((const Levelled *)right)->level;
}

/* Sorts the items, and notes in each of the plan's levels, at this offset, where its own start. */
static const Levelled *sort_by_level(const tuned_plan *plan, GArray *items, size_t offset) {
    g_array_sort(items, compare_levels);
    const Levelled *sorted = (const Levelled *)items->data;
    for (int32_t level = 0, first = 0; level < plan->level_count; level++) {
        while (first < (int32_t)items->len && sorted[first].level < level)
            first++;
        memcpy((char *)&tuned_plan_levels(plan)[level] + offset, &first, sizeof first);
    }
    return sorted;
}

static GArray *list_dynamic_steps(const PlanDraft *draft) {
    GArray *steps = g_array_new(false, false, sizeof(Levelled));
    int count;
    size_program_steps(draft->steps, &count);
    for (int s = 0; s < count; s++)
        if (size_program_level(draft->steps, s) > 0)
            g_array_append_vals(steps, &(Levelled){size_program_level(draft->steps, s), .step = s}, 1);
    return steps;
}

static void copy_patches(const tuned_plan *plan, const PlanDraft *draft) {
    const Levelled *sorted = sort_by_level(plan, draft->patches, offsetof(tuned_level, patch));
    tuned_patch *patches = (tuned_patch *)tuned_plan_patches(plan);
    for (int p = 0; p < plan->patch_count; p++) {
        DraftPatch patch = sorted[p].patch;
        const char *place = patch.number == PLAN_MEMORY_BYTES ? (const void *)&plan->memory_bytes
                            : patch.number == PLAN_USES_TEAMS
                                ? (const void *)&plan->uses_teams
                                : number_in(patch, tuned_plan_buffers(plan), tuned_plan_scratch_sizes(plan),
                                            tuned_plan_sizes(plan));
        patches[p] = (tuned_patch){(uint32_t)(place - (const char *)plan), patch.step};
    }
}

static void copy_open_parts(const tuned_plan *plan, const PlanDraft *draft, GArray *dynamic_steps) {
    memcpy((void *)tuned_plan_steps(plan), size_program_steps(draft->steps, &(int){0}),
           (size_t)plan->step_count * sizeof(tuned_step));
    copy_array(tuned_plan_dimensions(plan), draft->dimensions);
    copy_array(tuned_plan_controls(plan), draft->controls);
    copy_array(tuned_plan_text(plan), draft->text);
    copy_patches(plan, draft);

    const Levelled *checks = sort_by_level(plan, draft->checks, offsetof(tuned_level, check)),
                   *needs = sort_by_level(plan, draft->needs, offsetof(tuned_level, need)),
                   *steps = sort_by_level(plan, dynamic_steps, offsetof(tuned_level, dynamic_step));
    for (int c = 0; c < plan->check_count; c++)
        ((tuned_check *)tuned_plan_checks(plan))[c] = checks[c].check;
    for (int n = 0; n < plan->need_count; n++)
        ((tuned_need *)tuned_plan_needs(plan))[n] = needs[n].need;
    for (int s = 0; s < plan->dynamic_step_count; s++)
        ((int32_t *)tuned_plan_dynamic_steps(plan))[s] = steps[s].step;
}

const tuned_plan *plan_draft_finish(Arena *arena, const PlanDraft *draft) {
    g_autoptr(GArray) dynamic_steps = list_dynamic_steps(draft);
    tuned_plan head = {.memory_bytes = (size_t)round_up((int64_t)draft->memory_bytes, TUNED_ALIGNMENT_BYTES),
                       .weight_bytes = (size_t)round_up((int64_t)weights_end(draft), TUNED_ALIGNMENT_BYTES),
                       .uses_teams = draft->uses_teams,
                       .threads = draft->threads,
                       .input_count = draft->input_count,
                       .output_count = draft->output_count,
                       .buffer_count = (int)draft->buffers->len,
                       .kernel_count = (int)draft->kernels->len,
                       .call_count = (int)draft->calls->len,
                       .variant_count = (int)draft->variants->len,
                       .argument_count = (int)draft->arguments->len,
                       .size_count = (int)draft->sizes->len,
                       .patch_count = (int)draft->patches->len,
                       .check_count = (int)draft->checks->len,
                       .dimension_count = (int)draft->dimensions->len,
                       .text_bytes = (int)draft->text->len,
                       .control_count = (int)draft->controls->len,
                       .variable_count = draft->variable_count,
                       .dynamic_step_count = (int)dynamic_steps->len,
                       .need_count = (int)draft->needs->len,
                       .block_count = draft->block_count,
                       .state_count = (int)draft->states->len,
                       .placement_count = (int)draft->placements->len};
    if (head.check_count + head.control_count > 0) {
        size_program_steps(draft->steps, &head.step_count);
        head.level_count = head.control_count + 2;
    }
    tuned_plan *plan =
        (tuned_plan *)ARENA_NEW(arena, uint64_t, tuned_plan_bytes(&head) / sizeof(uint64_t) + 1);

    *plan = head;
    copy_array(tuned_plan_buffers(plan), draft->buffers);
    copy_array(tuned_plan_scratch_sizes(plan), draft->scratch_sizes);
    copy_array(tuned_plan_sizes(plan), draft->sizes);
    copy_array(tuned_plan_calls(plan), draft->calls);
    copy_array(tuned_plan_variants(plan), draft->variants);
    copy_array(tuned_plan_arguments(plan), draft->arguments);
    copy_array(tuned_plan_states(plan), draft->states);
    copy_array(tuned_plan_placements(plan), draft->placements);
    if (plan->step_count > 0)
        copy_open_parts(plan, draft, dynamic_steps);
    return plan;
}
