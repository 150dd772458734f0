#include "measure/harness/weight_ring.h"

#include "measure/bundle/trial_plan.h"
#include "runtime/session.h"

#include <string.h>

enum { MAX_RING_BYTES = 128 << 20 /* beyond the caches that one model gets to use */ };

static size_t largest_weights(const Bundle *bundle) {
    size_t largest = 0;
    for (int c = 0; c < bundle->candidate_count; c++) {
        size_t bytes = 0;
        for (int t = 0; t < bundle->plan->output_count; t++)
            bytes += region_aligned(trial_weight_bytes(bundle, bundle->candidates[c].kernel, t));
        largest = MAX(largest, bytes);
    }
    return largest;
}

tn_status weight_ring_fit(WeightRing *ring, const Bundle *bundle, size_t cache_bytes, Error *err) {
    size_t model_bytes = bundle->model_weight_bytes, kernel_bytes = largest_weights(bundle);
    ring->bytes = ring->position = 0;
    if (model_bytes <= cache_bytes || kernel_bytes == 0)
        return TN_OK;

    ring->bytes = MAX(region_aligned(MIN(model_bytes, MAX_RING_BYTES)), kernel_bytes);
    if (ring->region.bytes < ring->bytes) {
        TRY(region_map(&ring->region, ring->bytes, err));
        memset(ring->region.start, FILLER_BYTE, ring->bytes + TUNED_PADDING_BYTES);
    }

    for (size_t offset = 0; offset < ring->bytes; offset += TUNED_ALIGNMENT_BYTES)
        (void)*(volatile const char *)(ring->region.start + offset);
    return TN_OK;
}

void weight_ring_advance(WeightRing *ring, const Bundle *bundle, int kernel, void *tensors[]) {
    for (int t = 0; t < bundle->plan->output_count; t++) {
        size_t bytes = region_aligned(trial_weight_bytes(bundle, kernel, t));
        if (bytes == 0)
            continue;
        if (ring->position + bytes > ring->bytes)
            ring->position = 0;
        tensors[t] = ring->region.start + ring->position;
        ring->position += bytes;
    }
}
