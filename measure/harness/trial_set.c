#include "measure/harness/trial_set.h"

tn_status trial_set_load(TrialSet *set, const Harness *harness, Error *err) {
    const Bundle *bundle = harness->bundle;
    set->harness = harness;
    set->candidates = g_renew(LoadedCandidate, set->candidates, bundle->candidate_count);
    for (int c = 0; c < bundle->candidate_count; c++) {
        LoadedCandidate *candidate = &set->candidates[c];
        *candidate = (LoadedCandidate){.kernel = bundle->candidates[c].kernel};
        TRY(harness_find(harness, bundle->kernels[candidate->kernel].prepare_symbol, &candidate->prepare,
                         err));
    }

    TRY(trial_memory_lay_out(&set->memory, bundle, err));
    return weight_ring_fit(&set->ring, bundle, harness->cache_bytes, err);
}

void trial_set_clear(TrialSet *set) {
    region_unmap(&set->memory.region);
    region_unmap(&set->ring.region);
    g_free(set->candidates);
    *set = (TrialSet){0};
}
