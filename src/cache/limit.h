/* Keeps the cache within its size. */
#pragma once

#include "cache/cache.h"

#define CACHE_ENTRIES "entries"

/* Of the disk, by a file of this size. */
uint64_t cache_limit_bytes_taken(uint64_t bytes);

/* Counts new entries. If the limit is then passed, it removes those that were used longest ago, but not the
 * one named `kept`. */
void cache_limit_enforce(const CacheSettings *settings, uint64_t added_bytes, const char *kept);

typedef struct {
    uint64_t count, bytes;
} CacheUse;

CacheUse cache_measure(const CacheSettings *settings);

/* Removes all entries that it may, and returns what is left. */
CacheUse cache_clear(const CacheSettings *settings);
