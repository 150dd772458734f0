/* A user's folder of results that can be made again, shared by any number of processes and threads.
 *
 *     entries/NAME   a content, and then a digest of the content and the name
 *     salt           random; it seeds the digests of files, so that nobody can make two that collide
 *     size           the bytes that the entries take, roughly
 *     locks          empty; a byte of it is locked for each entry that is being made
 *
 * An entry appears whole, by a rename, and is never changed. Each reading checks its digest, so a damaged one
 * counts as missing. The cache is never a reason to fail: what cannot be stored is left out. */
#pragma once

#include "base/temporary.h"
#include "cache/key.h"

#include <stdbool.h>

typedef struct Cache Cache;

typedef struct {
    const char *folder;
    uint64_t limit_bytes;
} CacheSettings;

/* From TUNED_CACHE_DIR and TUNED_CACHE_SIZE. */
MUST_USE tn_status cache_read_settings(Arena *arena, CacheSettings *settings, Error *err);

/* Fails if the cache is off, if its folder cannot be made, or if others could put code into it. */
MUST_USE tn_status cache_open(const CacheSettings *settings, Cache **cache, Error *err);

/* Removes the entries that were used longest ago, if the limit demands that. Accepts null. */
void cache_close(Cache *cache);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cache, cache_close)

/* Adds a file's content to a key. */
MUST_USE tn_status cache_key_add_file(const Cache *cache, CacheKey *key, const char *path, Error *err);

/* Null if there is no sound entry. The caller unrefs the content. */
GBytes *cache_get(const Cache *cache, const CacheKey *key);
void cache_put(Cache *cache, const CacheKey *key, GBytes *content);

/* For large entries, which are used as files. One thread calls these. */

const char *cache_entry_path(Arena *arena, const Cache *cache, const CacheKey *key);

/* Where a file can be made, to become an entry without a copy. Null if the folder cannot be written to. */
const TemporaryFolder *cache_workplace(Cache *cache);

/* Makes an entry of a file in there. False if it is over the limit, or cannot be stored. */
bool cache_adopt(Cache *cache, const CacheKey *key, const char *name);

/* Waits while another process holds this key, and then holds it until the cache is closed. */
void cache_reserve(Cache *cache, const CacheKey *key);
