#include "measure/harness/trial_memory.h"

#include "measure/bundle/trial_plan.h"
#include "measure/harness/results.h"

#include <string.h>

enum {
    GUARD_BYTES = 4096 + 5 * TUNED_ALIGNMENT_BYTES, /* the odd lines put neighbours in different cache sets */
    POISON_BYTE = 0xff,                             /* NaN in every float type */
};

static size_t guarded(size_t bytes) {
    return region_aligned(bytes) + GUARD_BYTES;
}

static void set_guards(char *start, size_t bytes) {
    memset(start - GUARD_BYTES, POISON_BYTE, GUARD_BYTES);
    memset(start + bytes, POISON_BYTE, GUARD_BYTES);
}

static bool is_poison(const char *start, size_t bytes) {
    return *start == (char)POISON_BYTE && memcmp(start, start + 1, bytes - 1) == 0;
}

static bool has_guards(const char *start, size_t bytes) {
    return is_poison(start - GUARD_BYTES, GUARD_BYTES) && is_poison(start + bytes, GUARD_BYTES);
}

/* It reads whole words, so the last may take in the start of a guard. */
static uint64_t checksum(const char *start, size_t bytes) {
    uint64_t sum = 0;
    for (size_t offset = 0; offset < bytes; offset += sizeof sum) {
        uint64_t word;
        memcpy(&word, start + offset, sizeof word);
        sum += word ^ offset;
    }
    return sum;
}

static uint64_t checksum_inputs(const TrialMemory *memory) {
    uint64_t sum = 0;
    for (int b = 0; b < memory->bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &memory->bundle->buffers[b];
        if (buffer->role != ROLE_OUTPUT)
            sum += checksum(memory->buffers[b], bundle_buffer_bytes(buffer));
    }
    return sum;
}

/* Both take memory from `next` on, and return where it ends. */
static char *lay_out_buffers(TrialMemory *memory, char *next) {
    for (int b = 0; b < memory->bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &memory->bundle->buffers[b];
        memory->buffers[b] = next;
        if (buffer->role != ROLE_OUTPUT)
            values_fill(&buffer->fill, buffer->type, next, buffer->elements);
        set_guards(next, bundle_buffer_bytes(buffer));
        next += guarded(bundle_buffer_bytes(buffer));
    }
    return next;
}

static char *lay_out_hard_inputs(TrialMemory *memory, int draw, char *next) {
    for (int b = 0; b < memory->bundle->buffer_count; b++) {
        const BundleBuffer *buffer = &memory->bundle->buffers[b];
        memory->hard_buffers[draw][b] = buffer->role == ROLE_INPUT ? next : memory->buffers[b];
        if (buffer->role == ROLE_INPUT) {
            probes_fill_input(memory->bundle, buffer, draw, next);
            next += guarded(bundle_buffer_bytes(buffer));
        }
    }
    return next;
}

tn_status trial_memory_lay_out(TrialMemory *memory, const Bundle *bundle, Error *err) {
    size_t scratch_bytes = 0, prepared_bytes = 0;
    for (int c = 0; c < bundle->candidate_count; c++) {
        int kernel = bundle->candidates[c].kernel;
        scratch_bytes = MAX(scratch_bytes, trial_scratch_bytes(bundle, kernel));
        scratch_bytes = MAX(scratch_bytes, bundle->kernels[kernel].prepare_scratch_bytes);
        prepared_bytes = MAX(prepared_bytes, trial_prepared_bytes(bundle, kernel));
    }

    memory->bundle = bundle;
    memory->draw_count = probes_count_draws(bundle);
    size_t bytes = GUARD_BYTES + guarded(scratch_bytes) + PREPARED_SLOTS * guarded(prepared_bytes);
    for (int b = 0; b < bundle->buffer_count; b++) {
        size_t copies = bundle->buffers[b].role == ROLE_INPUT ? 1 + (size_t)memory->draw_count : 1;
        bytes += copies * guarded(bundle_buffer_bytes(&bundle->buffers[b]));
    }
    TRY(region_map(&memory->region, bytes, err));

    char *next = lay_out_buffers(memory, memory->region.start + GUARD_BYTES);
    for (int draw = 0; draw < memory->draw_count; draw++)
        next = lay_out_hard_inputs(memory, draw, next);
    memory->scratch = next;
    next += guarded(scratch_bytes);
    for (int slot = 0; slot < PREPARED_SLOTS; slot++, next += guarded(prepared_bytes))
        memory->slots[slot] = (PreparedSlot){next, .kernel = -1};
    memory->inputs_checksum = checksum_inputs(memory);
    return TN_OK;
}

static bool prepare_alike(const Bundle *bundle, int kernel, int other) {
    return g_str_equal(bundle->kernels[kernel].prepare_symbol, bundle->kernels[other].prepare_symbol) &&
           trial_prepared_bytes(bundle, kernel) == trial_prepared_bytes(bundle, other);
}

/* Packing weights can take far longer than timing, so it is not repeated. `prepare` gets null for inputs and
 * outputs. */
int trial_memory_prepare(TrialMemory *memory, int kernel, int slot, tuned_kernel *prepare) {
    const Bundle *bundle = memory->bundle;
    PreparedSlot *own = &memory->slots[slot];
    if (own->kernel >= 0 && prepare_alike(bundle, kernel, own->kernel))
        return TUNED_KERNEL_OK;

    void *arguments[MAX_TRIAL_TENSORS];
    for (int b = 0; b < bundle->buffer_count; b++)
        arguments[b] = bundle->buffers[b].role == ROLE_CONSTANT ? memory->buffers[b] : NULL;
    arguments[bundle->buffer_count] = own->start;

    size_t bytes = trial_prepared_bytes(bundle, kernel);
    set_guards(memset(own->start, 0, bytes), bytes);
    int status = prepare(arguments, memory->scratch, 0, 1, NULL, NULL);
    *own = (PreparedSlot){own->start, kernel, checksum(own->start, bytes)};
    return status;
}

void trial_memory_poison(const TrialMemory *memory, int kernel) {
    const Bundle *bundle = memory->bundle;
    size_t scratch_bytes = trial_scratch_bytes(bundle, kernel);
    set_guards(memset(memory->scratch, POISON_BYTE, scratch_bytes), scratch_bytes);
    for (int b = 0; b < bundle->buffer_count; b++)
        if (bundle->buffers[b].role == ROLE_OUTPUT)
            results_poison(&bundle->buffers[b], memory->buffers[b]);
}

tn_status trial_memory_check(const TrialMemory *memory, int kernel, int slot, Error *err) {
    const Bundle *bundle = memory->bundle;
    for (int b = 0; b < bundle->buffer_count; b++)
        if (!has_guards(memory->buffers[b], bundle_buffer_bytes(&bundle->buffers[b])))
            return error_set(err, "it wrote just outside argument %d", b);
    if (!has_guards(memory->scratch, trial_scratch_bytes(bundle, kernel)))
        return error_set(err, "it wrote outside its scratch memory");

    const PreparedSlot *prepared = &memory->slots[slot];
    size_t prepared_bytes = trial_prepared_bytes(bundle, kernel);
    if (!has_guards(prepared->start, prepared_bytes))
        return error_set(err, "it wrote outside its prepared memory");
    if (checksum(prepared->start, prepared_bytes) != prepared->checksum)
        return error_set(err, "it changed its prepared memory");
    return checksum_inputs(memory) == memory->inputs_checksum ? TN_OK : error_set(err, "it changed an input");
}
