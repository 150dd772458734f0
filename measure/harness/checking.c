#include "measure/harness/checking.h"

#include "measure/harness/results.h"
#include "measure/harness/sampling.h"

tn_status checking_run(TrialSet *set, int candidate, int kept, TimeSample *first, Error *err) {
    TrialMemory *memory = &set->memory;
    const Bundle *bundle = memory->bundle;
    LoadedCandidate *own = &set->candidates[candidate];
    /* Cold samples read the ring, so then the kept candidate needs no memory of its own. */
    own->slot = kept >= 0 && !trial_set_is_cold(set) ? !set->candidates[kept].slot : 0;

    int status = trial_memory_prepare(memory, own->kernel, own->slot, own->prepare);
    trial_memory_poison(memory, own->kernel);
    status |= sampling_run_once(set, candidate, memory->buffers, first);
    if (status & TUNED_KERNEL_INDEX_OUT_OF_RANGE)
        return error_set(err, "it reported an index out of range");

    TRY(trial_memory_check(memory, own->kernel, own->slot, err));
    for (int b = 0; b < bundle->buffer_count; b++)
        if (bundle->buffers[b].role == ROLE_OUTPUT)
            TRY(results_check(&bundle->buffers[b], b, memory->buffers[b], err));
    return TN_OK;
}

/* A kernel may refuse hard data, for an index that is out of range, or as unsuited to a guarded method. */
tn_status checking_run_hard(TrialSet *set, int candidate, Error *err) {
    const TrialMemory *memory = &set->memory;
    const Bundle *bundle = memory->bundle;
    for (int draw = 0; draw < memory->draw_count; draw++) {
        int status = sampling_run_once(set, candidate, memory->hard_buffers[draw], NULL);
        for (int b = 0; status == TUNED_KERNEL_OK && b < bundle->buffer_count; b++)
            TRY(probes_check(&bundle->buffers[b], b, draw, memory->buffers[b], err));
    }

    const LoadedCandidate *own = &set->candidates[candidate];
    return memory->draw_count ? trial_memory_check(memory, own->kernel, own->slot, err) : TN_OK;
}
