/* The folder is listed only when a running total passes the limit, so that a build does not pay for the size
 * of the cache. */
#include "cache/limit.h"

#include "base/integer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096 };
/* Of the limit. The room that this leaves spares the next builds a listing. */
static const double SHARE_AFTER_TRIMMING = 0.9;

typedef struct {
    const char *path;
    uint64_t bytes;
    double used_at;
} Entry;

uint64_t cache_limit_bytes_taken(uint64_t bytes) {
    return (uint64_t)round_up((int64_t)bytes, BLOCK_BYTES);
}

static int oldest_first(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

/* A file of any other name is the user's. */
static bool is_entry_name(const char *name) {
    return strlen(name) == CACHE_NAME_DIGITS && strspn(name, "0123456789abcdef") == CACHE_NAME_DIGITS;
}

static GArray *list_entries(Arena *arena, const CacheSettings *settings, CacheUse *use) {
    GArray *entries = g_array_new(false, false, sizeof(Entry));
    const char *folder = arena_printf(arena, "%s/" CACHE_ENTRIES, settings->folder);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    *use = (CacheUse){0};
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        const char *path = arena_printf(arena, "%s/%s", folder, name);
        struct stat status;
        if (!is_entry_name(name) || lstat(path, &status) != 0)
            continue;
        Entry entry = {path, cache_limit_bytes_taken((uint64_t)status.st_size),
                       (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec};
        g_array_append_val(entries, entry);
        use->count++;
        use->bytes += entry.bytes;
    }
    return entries;
}

static CacheUse trim(const CacheSettings *settings, uint64_t wanted_bytes, const char *kept) {
    g_autoptr(Arena) arena = arena_new();
    CacheUse use;
    g_autoptr(GArray) entries = list_entries(arena, settings, &use);
    g_array_sort(entries, oldest_first);
    for (guint e = 0; e < entries->len && use.bytes >= wanted_bytes; e++) {
        const Entry *entry = &g_array_index(entries, Entry, e);
        if ((kept && g_str_has_suffix(entry->path, kept)) || unlink(entry->path) != 0)
            continue;
        use.count--;
        use.bytes -= entry->bytes;
    }
    return use;
}

/* A total that is too large is harmless: it is corrected when it passes the limit. So is a missing one. */
void cache_limit_enforce(const CacheSettings *settings, uint64_t added_bytes, const char *kept) {
    g_autofree char *path = g_build_filename(settings->folder, "size", NULL);
    int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    (void)flock(file, LOCK_EX);

    uint64_t total;
    if (pread(file, &total, sizeof total, 0) != sizeof total)
        total = cache_measure(settings).bytes;
    else
        total = MIN(total, settings->limit_bytes) + added_bytes;
    if (total > settings->limit_bytes)
        total = trim(settings, (uint64_t)(SHARE_AFTER_TRIMMING * (double)settings->limit_bytes), kept).bytes;
    if (pwrite(file, &total, sizeof total, 0) != sizeof total)
        (void)unlink(path);
    close(file);
}

CacheUse cache_measure(const CacheSettings *settings) {
    g_autoptr(Arena) arena = arena_new();
    CacheUse use;
    g_array_unref(list_entries(arena, settings, &use));
    return use;
}

CacheUse cache_clear(const CacheSettings *settings) {
    return trim(settings, 0, NULL);
}
