/* The user's cache, as a build sees it. */
#pragma once

#include "cache/cache.h"

typedef struct {
    Cache *entries;
    CacheKey *program; /* starts every key: this program's file, and the version of LLVM */
} BuildCache;

/* `*cache` is null if the cache is off or cannot be used. Only wrong settings are a failure. */
MUST_USE tn_status build_cache_open(BuildCache **cache, Error *err);
void build_cache_close(BuildCache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BuildCache, build_cache_close)
