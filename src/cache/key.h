/* The name of an entry of the cache: a digest of all that its content depends on. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

enum { BULK_DIGEST_BYTES = 16 };

/* Quick enough for all of a model's weights. Collisions can be made on purpose by whoever knows the seed. */
typedef struct {
    uint8_t bytes[BULK_DIGEST_BYTES];
} BulkDigest;

BulkDigest bulk_digest(const void *data, size_t bytes, uint64_t seed);

/* The parts so far. No two lists of parts give the same key. */
typedef GChecksum CacheKey;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CacheKey, g_checksum_free)

/* `kind` keeps different kinds of entries apart. */
CacheKey *cache_key_new(const char *kind);
CacheKey *cache_key_copy(const CacheKey *key);

void cache_key_add(CacheKey *key, const void *data, size_t bytes);
/* It may be null. */
void cache_key_add_text(CacheKey *key, const char *text);
void cache_key_add_number(CacheKey *key, int64_t number);

enum { CACHE_NAME_DIGITS = 40 };

typedef struct {
    char text[CACHE_NAME_DIGITS + 1];
} CacheName;

CacheName cache_key_name(const CacheKey *key);
