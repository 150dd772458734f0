/* A session's large blocks of memory. They come straight from the system, so a page takes room only once it
 * is touched. */
#pragma once

#include "pool.h"

#include <stddef.h>

/* A masked vector access is very slow when its unused lanes touch an unmapped page, so this much follows each
 * block of memory that kernels use. */
enum { TUNED_PADDING_BYTES = 256 };

/* All zeros is no memory. */
typedef struct {
    unsigned char *start; /* on a huge page */
    size_t bytes;         /* and then the padding */
    void *whole;
} tuned_mapping;

/* With `may_stay_unused`, the system is not asked to promise the pages. False if it refuses. */
TUNED_LINKAGE bool tuned_map(tuned_mapping *mapping, size_t bytes, bool may_stay_unused);
TUNED_LINKAGE void tuned_unmap(tuned_mapping *mapping);
