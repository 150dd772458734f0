#include "cache/cache.h"

#include "base/digest.h"
#include "base/file.h"
#include "cache/limit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char DEFAULT_LIMIT[] = "5G";

struct Cache {
    Arena *arena;
    CacheSettings settings;
    uint64_t salt;
    int locks;

    GMutex writing; /* guards the rest */
    TemporaryFolder *workplace;
    uint64_t added_bytes;
    CacheName newest;
};

/* A number, with K, M or G for powers of 1,000. */
static bool parse_size(const char *text, uint64_t *bytes) {
    static const double MAX_BYTES = 1e18;
    if (!g_regex_match_simple("\\A[0-9]+(\\.[0-9]+)? ?[KMG]?B?\\z", text, G_REGEX_CASELESS | G_REGEX_RAW, 0))
        return false;
    double unit = strpbrk(text, "Gg") ? 1e9 : strpbrk(text, "Mm") ? 1e6 : strpbrk(text, "Kk") ? 1e3 : 1;
    *bytes = (uint64_t)MIN(g_ascii_strtod(text, NULL) * unit, MAX_BYTES);
    return true;
}

tn_status cache_read_settings(Arena *arena, CacheSettings *settings, Error *err) {
    const char *folder = g_getenv("TUNED_CACHE_DIR"), *limit = g_getenv("TUNED_CACHE_SIZE");
    g_autofree char *absolute = g_canonicalize_filename(
        folder && *folder ? folder : arena_printf(arena, "%s/tensor-tuned", g_get_user_cache_dir()), NULL);
    settings->folder = arena_printf(arena, "%s", absolute);
    if (parse_size(limit && *limit ? limit : DEFAULT_LIMIT, &settings->limit_bytes))
        return TN_OK;
    return error_usage(err, "TUNED_CACHE_SIZE=%s: expected a size such as 500M or 20G, or 0 for no cache",
                       limit);
}

/* Entries hold code that this user will run. A folder of root's may be a part of a container's image. */
static tn_status check_owner(const char *folder, Error *err) {
    struct stat status;
    if (stat(folder, &status) != 0)
        return error_set(err, "%s: %s", folder, g_strerror(errno));
    if ((status.st_uid != geteuid() && status.st_uid != 0) || status.st_mode & (S_IWGRP | S_IWOTH))
        return error_set(err, "%s: other users can write to it", folder);
    return TN_OK;
}

static const char *own_path(const Cache *cache, const char *name) {
    return arena_printf(cache->arena, "%s/%s", cache->settings.folder, name);
}

/* Of several processes that make one at once, the first wins. */
static tn_status read_salt(Cache *cache, Error *err) {
    const char *path = own_path(cache, "salt");
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && cache_workplace(cache)) {
        g_autofree char *random = g_uuid_string_random();
        TRY(temporary_write(cache->workplace, "salt", random, strlen(random), err));
        if (link(temporary_path(cache->workplace, "salt"), path) != 0 && errno != EEXIST)
            TRY(temporary_deliver(cache->workplace, "salt", path, err));
    }

    g_autoptr(GBytes) salt = NULL;
    TRY(file_read(path, &salt, err));
    cache->salt = digest_of(g_bytes_get_data(salt, NULL), g_bytes_get_size(salt));
    return TN_OK;
}

tn_status cache_open(const CacheSettings *settings, Cache **result, Error *err) {
    if (settings->limit_bytes == 0)
        return error_set(err, "TUNED_CACHE_SIZE is 0");
    Arena *arena = arena_new();
    g_autoptr(Cache) cache = ARENA_NEW(arena, Cache, 1);
    *cache =
        (Cache){arena, {arena_printf(arena, "%s", settings->folder), settings->limit_bytes}, .locks = -1};
    g_mutex_init(&cache->writing);

    const char *entries = own_path(cache, CACHE_ENTRIES);
    if (g_mkdir_with_parents(entries, 0700) != 0)
        return error_set(err, "%s: %s", entries, g_strerror(errno));
    TRY(check_owner(settings->folder, err));
    TRY(check_owner(entries, err));
    TRY(read_salt(cache, err));
    *result = g_steal_pointer(&cache);
    return TN_OK;
}

void cache_close(Cache *cache) {
    if (!cache)
        return;
    if (cache->added_bytes > 0)
        cache_limit_enforce(&cache->settings, cache->added_bytes, cache->newest.text);
    temporary_free(cache->workplace);
    if (cache->locks >= 0)
        close(cache->locks);
    g_mutex_clear(&cache->writing);
    arena_free(cache->arena);
}

tn_status cache_key_add_file(const Cache *cache, CacheKey *key, const char *path, Error *err) {
    g_autoptr(GBytes) content = NULL;
    TRY(file_map(path, &content, err));
    BulkDigest digest = bulk_digest(g_bytes_get_data(content, NULL), g_bytes_get_size(content), cache->salt);
    cache_key_add(key, digest.bytes, sizeof digest.bytes);
    return TN_OK;
}

const char *cache_entry_path(Arena *arena, const Cache *cache, const CacheKey *key) {
    return arena_printf(arena, "%s/" CACHE_ENTRIES "/%s", cache->settings.folder, cache_key_name(key).text);
}

static BulkDigest seal(const CacheKey *key, const void *content, size_t bytes) {
    return bulk_digest(content, bytes, digest_from_hex(cache_key_name(key).text));
}

GBytes *cache_get(const Cache *cache, const CacheKey *key) {
    g_autoptr(Arena) arena = arena_new();
    const char *path = cache_entry_path(arena, cache, key);
    g_autoptr(GBytes) entry = NULL;
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) || file_map(path, &entry, &(Error){0}) != TN_OK ||
        g_bytes_get_size(entry) < BULK_DIGEST_BYTES)
        return NULL;

    const char *content = g_bytes_get_data(entry, NULL);
    size_t bytes = g_bytes_get_size(entry) - BULK_DIGEST_BYTES;
    if (memcmp(seal(key, content, bytes).bytes, content + bytes, BULK_DIGEST_BYTES) != 0)
        return NULL;
    (void)utimensat(AT_FDCWD, path, NULL, 0); /* marks it as used */
    return g_bytes_new_from_bytes(entry, 0, bytes);
}

const TemporaryFolder *cache_workplace(Cache *cache) {
    if (!cache->workplace &&
        temporary_new_beside(own_path(cache, "new"), &cache->workplace, &(Error){0}) != TN_OK)
        return NULL;
    return cache->workplace;
}

static bool append_seal(const char *path, BulkDigest digest) {
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    bool is_written = file >= 0 && write(file, digest.bytes, sizeof digest.bytes) == sizeof digest.bytes;
    return file >= 0 && close(file) == 0 && is_written;
}

bool cache_adopt(Cache *cache, const CacheKey *key, const char *name) {
    const char *path = temporary_path(cache->workplace, name);
    g_autoptr(GBytes) content = NULL;
    Error ignored;
    if (file_map(path, &content, &ignored) != TN_OK)
        return false;

    size_t bytes = g_bytes_get_size(content);
    uint64_t taken = cache_limit_bytes_taken(bytes + BULK_DIGEST_BYTES);
    if (taken > cache->settings.limit_bytes ||
        !append_seal(path, seal(key, g_bytes_get_data(content, NULL), bytes)) ||
        temporary_deliver(cache->workplace, name, cache_entry_path(cache->arena, cache, key), &ignored) !=
            TN_OK)
        return false;
    cache->added_bytes += taken;
    cache->newest = cache_key_name(key);
    return true;
}

void cache_put(Cache *cache, const CacheKey *key, GBytes *content) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->writing);
    size_t bytes;
    const void *data = g_bytes_get_data(content, &bytes);
    if (cache_workplace(cache) &&
        temporary_write(cache->workplace, "entry", bytes ? data : "", bytes, &(Error){0}) == TN_OK)
        cache_adopt(cache, key, "entry");
}

void cache_reserve(Cache *cache, const CacheKey *key) {
    if (cache->locks < 0)
        cache->locks = open(own_path(cache, "locks"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)(digest_from_hex(cache_key_name(key).text) >> 2), .l_len = 1};
    (void)fcntl(cache->locks, F_SETLKW, &byte); /* without locks, both processes do the work */
}
