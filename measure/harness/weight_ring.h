/* In a model, a layer's weights are read once a run, and all the other weights pass through the cache before
 * they are read again. To time that, each call reads its weights from the next stretch of a ring as large as
 * the model's weights. The ring holds a filler, not copies, because copying would take longer than timing and
 * a kernel's speed does not depend on its weights' values. */
#pragma once

#include "measure/bundle/bundle.h"
#include "measure/harness/region.h"

/* It starts as zeros. It keeps its memory from one bundle to the next, since filling it takes long. */
typedef struct {
    Region region;
    size_t bytes; /* in use; 0 if the bundle's weights stay in a core's cache */
    size_t position;
} WeightRing;

/* For a bundle of trials. It ends by reading the ring through, which leaves as much of it in the outer cache
 * as a run of the model would. */
MUST_USE tn_status weight_ring_fit(WeightRing *ring, const Bundle *bundle, size_t cache_bytes, Error *err);

/* Points those of a trial plan's tensors that hold the kernel's weights at the next stretch. */
void weight_ring_advance(WeightRing *ring, const Bundle *bundle, int kernel, void *tensors[]);
