#include "cache/key.h"

#include <string.h>
#include <xxhash.h>

BulkDigest bulk_digest(const void *data, size_t bytes, uint64_t seed) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(data, bytes, seed));
    BulkDigest digest;
    memcpy(digest.bytes, canonical.digest, sizeof digest.bytes);
    return digest;
}

CacheKey *cache_key_new(const char *kind) {
    CacheKey *key = g_checksum_new(G_CHECKSUM_SHA256);
    cache_key_add_text(key, kind);
    return key;
}

CacheKey *cache_key_copy(const CacheKey *key) {
    return g_checksum_copy(key);
}

void cache_key_add_number(CacheKey *key, int64_t number) {
    g_checksum_update(key, (const guchar *)&number, sizeof number);
}

void cache_key_add(CacheKey *key, const void *data, size_t bytes) {
    cache_key_add_number(key, (int64_t)bytes);
    g_checksum_update(key, data, (gssize)bytes);
}

void cache_key_add_text(CacheKey *key, const char *text) {
    cache_key_add(key, text, text ? strlen(text) + 1 : 0);
}

CacheName cache_key_name(const CacheKey *key) {
    g_autoptr(CacheKey) closed = cache_key_copy(key);
    CacheName name;
    g_strlcpy(name.text, g_checksum_get_string(closed), sizeof name.text);
    return name;
}
