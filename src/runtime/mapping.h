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
    unsigned char *start; /* on a huge page, unless it is growing */
    size_t bytes;         /* and then the padding */
    void *whole;
} tuned_mapping;

/* With `may_stay_unused`, the system is not asked to promise the pages. False if it refuses. */
bool tuned_map(tuned_mapping *mapping, size_t bytes, bool may_stay_unused);
/* For memory that gains a little at a time, and so has small pages. Makes it hold at least so many bytes, of
 * which the new ones are zeros. It may move, and is not copied. */
bool tuned_map_growing(tuned_mapping *mapping, size_t bytes);
/* Gives the whole pages from this offset on back to the system. They then read as zeros. Returns where they
 * start, or the mapping's size if none were given back. */
size_t tuned_release_from(const tuned_mapping *mapping, size_t offset);
void tuned_unmap(tuned_mapping *mapping);
