/* Memory for kernels that are timed: aligned to a huge page, on such pages where the system offers them, and
 * with room on either side. */
#pragma once

#include "base/arena.h"
#include "runtime/kernel.h"

/* Zeros are a region that is not mapped. */
typedef struct {
    char *mapping, *start;
    size_t bytes;
} Region;

/* A byte of an ordinary number, in every type: what weights hold where their values do not matter. */
enum { FILLER_BYTE = 0x3c };

/* Rounds up to the alignment that kernels like. */
static inline size_t region_aligned(size_t bytes) {
    return (bytes + TUNED_ALIGNMENT_BYTES - 1) / TUNED_ALIGNMENT_BYTES * TUNED_ALIGNMENT_BYTES;
}

/* Replaces what the region held with zeros. */
MUST_USE tn_status region_map(Region *region, size_t bytes, Error *err);
void region_unmap(Region *region);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Region, region_unmap)
