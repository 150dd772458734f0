#include "apply/build_cache.h"

#include "codegen/compile.h"

tn_status build_cache_open(BuildCache **result, Error *err) {
    g_autoptr(Arena) arena = arena_new();
    CacheSettings settings;
    TRY(cache_read_settings(arena, &settings, err));

    g_autoptr(BuildCache) cache = g_new0(BuildCache, 1);
    cache->program = cache_key_new(codegen_version(arena));
    Error ignored;
    bool is_usable = cache_open(&settings, &cache->entries, &ignored) == TN_OK &&
                     cache_key_add_file(cache->entries, cache->program, "/proc/self/exe", &ignored) == TN_OK;
    *result = is_usable ? g_steal_pointer(&cache) : NULL;
    return TN_OK;
}

void build_cache_close(BuildCache *cache) {
    cache_close(cache->entries);
    g_checksum_free(cache->program);
    g_free(cache);
}
